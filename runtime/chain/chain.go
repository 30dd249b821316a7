// Package chain runs an owner's handlers.
//
// As in Netty, a message travels from head to tail, and a reply travels back
// through the handlers that it has passed and that have an outbound side. A
// chain moves a whole batch through one handler at a time, and each message
// has its own outcome. What a message sends is held in its Exchange: it is for
// the chain's caller to store that, once the chain has succeeded.
package chain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// Type is a kind of handler, as a chain runs it.
type Type struct {
	api.Component
	New func(ctx context.Context, env Env, handler *model.Handler) (Step, error)
}

// Traits are the ways in which a step bears on how its chain must be run. See
// WithTraits.
type Traits uint8

const (
	// Splits may call Exchange.Split.
	Splits Traits = 1 << iota
	// Follows may call Exchange.Follow.
	Follows
	// Bears has an effect on what happens to the next message, so messages and
	// parts go through the chain one at a time.
	Bears
	// Persists changes the owner's values, which all its messages share.
	Persists
	// Collects ends a stage. The remaining handlers run on groups.
	Collects
)

// WithTraits gives a step traits.
func WithTraits(step Step, traits Traits) Step { return traitStep{step, traits} }

type traitStep struct {
	Step
	traits Traits
}

// Step is a running handler that sees whole exchanges. Most handlers need only
// the message, and are written against package api: see Adapt.
type Step interface {
	// Run sets Call.Err in each exchange. It runs on several goroutines at
	// once, and must not keep or reorder the batch.
	Run(ctx context.Context, batch []*Exchange)
}

// StepFunc is a Step that is a function.
type StepFunc func(ctx context.Context, batch []*Exchange)

// Run calls f.
func (f StepFunc) Run(ctx context.Context, batch []*Exchange) { f(ctx, batch) }

// Env is what a chain is built in.
type Env struct {
	api.Env
	Types        map[string]Type
	Destinations *destination.Set
	// Listing has the destinations that handlers name, which a reload may not
	// yet have put in force.
	Listing *destination.Listing
	Poster  *destination.Poster
	Store   *store.Store
	// Count returns how many times it has been called with that name, over all
	// the owner's chains. It tells the state of like handlers apart.
	Count     func(name string) int
	Observers []Observer
}

// Chain is a list of running handlers. It is safe for concurrent use.
type Chain struct {
	// stages has the nodes that a message runs, and then those for the groups
	// of each aggregate handler.
	stages [][]*node
	// all has the nodes of branches and called chains too.
	all    []*node
	traits Traits
	pure   bool
	// batches has an entry for each stage.
	batches []bool
	taps    tapPoint
	// whole is runWhole as the observers have wrapped it.
	whole StepFunc
}

// New starts the handlers.
func New(ctx context.Context, env Env, handlers []*model.Handler) (*Chain, error) {
	b := builder{env: env, chain: &Chain{}, called: map[*model.Chain][]*node{}}
	nodes, err := b.build(ctx, handlers)
	if err != nil {
		return nil, errors.Join(err, b.chain.Close())
	}
	b.chain.stages = [][]*node{nodes}
	for i, n := range nodes {
		if n.traits&Collects != 0 {
			b.chain.stages = append(b.chain.stages, nodes[i+1:])
		}
	}
	b.chain.pure = !slices.ContainsFunc(b.chain.all, func(n *node) bool { return !n.spec.Pure })
	for _, stage := range b.chain.stages {
		end := slices.IndexFunc(stage, func(n *node) bool { return n.traits&Collects != 0 && n.Condition == nil })
		if end >= 0 {
			stage = stage[:end]
		}
		b.chain.batches = append(b.chain.batches, allBatch(stage))
	}
	b.chain.observe(env)
	return b.chain, nil
}

type builder struct {
	env    Env
	chain  *Chain
	called map[*model.Chain][]*node
}

func (b *builder) build(ctx context.Context, handlers []*model.Handler) ([]*node, error) {
	nodes := make([]*node, len(handlers))
	for i, handler := range handlers {
		n := &node{Handler: handler, Site: &Site{Name: handler.Name, Where: handler.Where}}
		if n.Site.Name == "" {
			n.Site.Name = handler.Type
		}
		if err := b.start(ctx, n); err != nil {
			return nil, err
		}
		nodes[i], b.chain.all = n, append(b.chain.all, n)
		b.chain.traits |= n.traits
	}
	return nodes, nil
}

func (b *builder) start(ctx context.Context, n *node) (err error) {
	switch n.Type {
	case model.HandlerSwitch:
		branches := make([]branch, len(n.Cases))
		for i, c := range n.Cases {
			branches[i].condition = c.Condition
			if branches[i].nodes, err = b.build(ctx, c.Chain); err != nil {
				return err
			}
		}
		n.step, n.spec = &switchStep{b.chain, branches}, api.Spec{Pure: true}
	case model.HandlerCall:
		nodes, built := b.called[n.Called]
		if !built {
			if nodes, err = b.build(ctx, n.Called.Handlers); err != nil {
				return err
			}
			b.called[n.Called] = nodes
		}
		n.step, n.spec = &switchStep{b.chain, []branch{{nodes: nodes}}}, api.Spec{Pure: true}
	default:
		kind, known := b.env.Types[n.Type]
		if !known {
			return fmt.Errorf("%s: there is no handler %q", n.Pos, n.Type)
		}
		env := b.env
		env.Log = env.Log.With("handler", n.Site.Name)
		if n.step, err = kind.New(ctx, env, n.Handler); err != nil {
			return fmt.Errorf("%s: handler %q: %w", n.Pos, n.Site.Name, err)
		}
		n.spec = kind.Spec
		if marked, ok := n.step.(traitStep); ok {
			n.step, n.traits = marked.Step, marked.traits
		}
	}
	return nil
}

// Run takes the batch, which is all of one stage, through the chain. It leaves
// each outcome in its exchange.
func (c *Chain) Run(ctx context.Context, batch []*Exchange) {
	if watchers := c.taps.hub.Watchers(); watchers.Watch(c.taps.owner) {
		defer c.taps.begin(watchers, batch)()
	}
	if c.Has(Follows) && len(batch) > 0 {
		c.runFollowing(ctx, batch)
	} else if len(batch) > 0 {
		c.whole(ctx, batch)
	}
}

func (c *Chain) runWhole(ctx context.Context, batch []*Exchange) {
	watchGrowth(batch)
	stage := batch[0].Stage
	switch {
	case stage >= len(c.stages):
		for _, x := range batch {
			x.Err = api.Reject(errors.New("it is a group, and its aggregate handler is gone"))
		}
	case c.Has(Splits):
		for _, portion := range portions(batch) {
			c.run(ctx, c.stages[stage], portion)
			for _, x := range portion {
				x.join()
			}
		}
	default:
		c.run(ctx, c.stages[stage], batch)
	}
}

func (c *Chain) run(ctx context.Context, nodes []*node, batch []*Exchange) {
	for i, n := range nodes {
		if c.Has(Splits) {
			batch = leaves(batch)
		}
		if batch = without(batch, (*Exchange).over); len(batch) == 0 {
			return
		}
		if c.Has(Bears) {
			if len(batch) > 1 {
				for one := range slices.Chunk(batch, 1) {
					c.run(ctx, nodes[i:], one)
				}
				return
			}
			batch[0].State = batch[0].Recall().State() // Another part may have changed it.
		}
		if n.batches() {
			n.observed(ctx, batch)
			continue
		}
		// Each has the whole timeout, and none runs once its message has failed.
		for one := range slices.Chunk(batch, 1) {
			if !one[0].over() {
				n.observed(ctx, one)
			}
		}
	}
}

// Has says whether a handler of the chain has any of the traits.
func (c *Chain) Has(traits Traits) bool { return c.traits&traits != 0 }

// without returns the batch less the exchanges that skip picks, and leaves
// the batch as it was. It calls skip once for each, in order.
func without(batch []*Exchange, skip func(*Exchange) bool) []*Exchange {
	i := slices.IndexFunc(batch, skip)
	if i < 0 {
		return batch
	}
	kept := append(make([]*Exchange, 0, len(batch)-1), batch[:i]...)
	for _, x := range batch[i+1:] {
		if !skip(x) {
			kept = append(kept, x)
		}
	}
	return kept
}

// Pure says that no handler of the chain waits, or has an effect outside.
func (c *Chain) Pure() bool { return c.pure }

// Batches says whether a stage should be given many messages at a time: none of
// its handlers waits for each message in turn.
func (c *Chain) Batches(stage int) bool { return stage >= len(c.batches) || c.batches[stage] }

func allBatch(nodes []*node) bool {
	return !slices.ContainsFunc(nodes, func(n *node) bool {
		if s, ok := n.step.(*switchStep); ok {
			return slices.ContainsFunc(s.branches, func(b branch) bool { return !allBatch(b.nodes) })
		}
		return !n.batches()
	})
}

// Busy returns the handlers that are waiting on something outside now.
func (c *Chain) Busy() []*Site {
	var sites []*Site
	for _, n := range c.all {
		if n.active.Load() > 0 {
			sites = append(sites, n.Site)
		}
	}
	return sites
}

// Close closes the handlers.
func (c *Chain) Close() (err error) {
	for _, n := range c.all {
		n.Site.closed.Store(true)
		if closer, ok := n.step.(interface{ Close() error }); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	return err
}
