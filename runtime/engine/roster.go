package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

// roster is a configuration with its owners. It never changes: a reload makes
// the next, which shares the owners that stay as they are.
type roster struct {
	Config
	// owners are in the order in which they start. They stop in reverse.
	owners []*owner
	byRef  map[model.Ref]*owner
	waves  map[model.Ref]int
	// listeners are in the order of owners.
	listeners map[feed][]*owner
}

// feed names a queue, or a subscription to a topic.
type feed struct {
	from         model.Ref
	subscription string
}

func feedOf(from model.Ref, subscription string) feed {
	if from.Kind() == model.KindQueue {
		subscription = ""
	}
	return feed{from, subscription}
}

func (e *Engine) owners() []*owner { return e.roster.Load().owners }

func (e *Engine) owner(ref model.Ref) (*owner, error) {
	own, ok := e.roster.Load().byRef[ref]
	if !ok {
		return nil, control.Errorf(control.ErrNotFound, "there is no listener, source or trigger %q", ref)
	}
	return own, nil
}

// compare orders owners by phase, and within a phase puts first those that
// others depend on.
func (r *roster) compare(a, b *owner) int {
	return cmp.Or(cmp.Compare(a.Phase, b.Phase), cmp.Compare(r.waves[a.Ref], r.waves[b.Ref]))
}

// keeps says whether an owner of the roster before can stay as it is.
func (r *roster) keeps(own *owner, digester model.Digester, before *roster) bool {
	i, found := slices.BinarySearchFunc(r.Definition.Owners, own.Ref, func(o *model.Owner, ref model.Ref) int { return cmp.Compare(o.Ref, ref) })
	if own.digest == (model.Digest{}) {
		own.digest = own.digester.Owner(own.Owner)
	}
	if !found || digester.Owner(r.Definition.Owners[i]) != own.digest {
		return false
	}
	samePlugin := func(kind string) bool {
		name, _, offered := strings.Cut(kind, ".")
		return !offered || r.Plugins[name] == before.Plugins[name]
	}
	same := samePlugin(own.Type)
	model.Walk(own.Handlers(), func(handler *model.Handler) { same = same && samePlugin(handler.Type) })
	return same
}

// change is the step from one roster to the next. The first start is one too,
// from an empty roster.
type change struct {
	engine   *Engine
	from, to *roster
	listing  *destination.Listing
	// leaving and coming are in their rosters' order. An owner that is replaced
	// is in both.
	leaving, coming []*owner
}

// plan does all that can be refused: it starts the coming owners' handlers and
// takes their ports. What is running is not touched.
func (e *Engine) plan(ctx context.Context, config Config) (_ *change, err error) {
	definition, digester := config.Definition, config.Definition.Digester()
	c := &change{engine: e, from: e.roster.Load(), to: &roster{Config: config, byRef: map[model.Ref]*owner{}, waves: wavesOf(definition)}}
	if c.listing, err = e.destinations.List(ctx, definition.Destinations); err != nil {
		return nil, err
	}
	for _, own := range c.from.owners {
		if c.to.keeps(own, digester, c.from) {
			c.to.byRef[own.Ref] = own
		} else {
			own.leaving.Store(true)
			c.leaving = append(c.leaving, own)
		}
	}
	for _, declared := range definition.Owners {
		if c.to.byRef[declared.Ref] == nil {
			own := e.newOwner(declared, digester, c.from.byRef[declared.Ref])
			c.to.byRef[own.Ref], c.coming = own, append(c.coming, own)
			if err := own.prepare(ctx, &c.to.Config, c.listing); err != nil {
				c.abandon()
				return nil, own.named(err)
			}
		}
		c.to.owners = append(c.to.owners, c.to.byRef[declared.Ref])
	}
	slices.SortStableFunc(c.to.owners, c.to.compare)
	slices.SortStableFunc(c.coming, c.to.compare)
	c.to.listeners = map[feed][]*owner{}
	for _, own := range c.to.owners {
		if own.Listener != nil {
			at := feedOf(own.Listener.From, own.Listener.Subscription)
			c.to.listeners[at] = append(c.to.listeners[at], own)
		}
	}
	return c, nil
}

func (c *change) abandon() {
	_ = closeAll(c.coming) // Why the change is given up matters more.
	for _, own := range c.leaving {
		own.leaving.Store(false)
	}
}

// install puts the change in force, once the leaving owners have stopped, and
// starts none. Only a store that is damaged or has failed makes it fail.
func (c *change) install(ctx context.Context) error {
	e := c.engine
	for _, own := range c.leaving {
		if subscription := own.subscription.Load(); subscription != nil {
			subscription.Hold(own.Ref, nil)
		}
	}
	e.store.Learn("")
	// Subscriptions exist before anything can be sent to a new topic.
	for _, own := range c.coming {
		if err := own.install(ctx, c.from.byRef[own.Ref]); err != nil {
			return errors.Join(own.named(err), closeAll(c.coming))
		}
	}
	cycles := cyclesOf(c.to.Definition)
	for _, own := range c.to.owners {
		if own.Listener != nil {
			own.parts.Poster.SetCycle(cycles[own.Listener.From])
		}
	}
	err := e.store.Sync()
	e.destinations.Adopt(c.listing)
	e.roster.Store(c.to)
	e.Revoke()
	return err
}

func closeAll(owners []*owner) (err error) {
	for _, own := range owners {
		err = errors.Join(err, own.close())
	}
	return err
}
