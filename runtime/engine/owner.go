package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/container"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/trigger"
)

// owner is a listener, source or trigger, with its container.
type owner struct {
	*model.Owner
	engine *Engine
	log    *slog.Logger
	// digest is made when the first reload asks for it.
	digester model.Digester
	digest   model.Digest
	// wanted says that it starts once it is installed.
	wanted bool
	chains []*chain.Chain
	// parts are what install makes the container of.
	parts     container.Config
	container *container.Container
	// from and subscription, which is the latest, are a listener's. intake is
	// set for the others.
	from         *destination.Destination
	subscription atomic.Pointer[destination.Subscription]
	intake       *intake

	// work ends when what it has in flight is to be cancelled.
	work             context.Context
	cancel           context.CancelFunc
	halting, leaving atomic.Bool

	// mu is held while the owner starts or stops.
	mu      sync.Mutex
	running bool
	feed    container.Feed
	// grant is the one under which a member last started it.
	grant uint64

	// These are a stand-in's.
	standing    atomic.Int32
	stopLending func()
}

// newOwner returns the owner that is to replace old, which may be nil. One that
// was started or stopped by hand stays so, unless its auto_start changes.
func (e *Engine) newOwner(declared *model.Owner, digester model.Digester, old *owner) *owner {
	o := &owner{Owner: declared, engine: e, log: e.options.Log.With("owner", string(declared.Ref)), digester: digester, wanted: declared.AutoStart}
	o.work, o.cancel = context.WithCancel(e.work)
	if e.keeper != nil {
		e.keeper.recall(o)
	} else if old != nil && old.AutoStart == declared.AutoStart {
		old.mu.Lock()
		defer old.mu.Unlock()
		o.wanted = old.running
	}
	return o
}

func (o *owner) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", o.Ref, err)
}

func (o *owner) env() api.Env {
	daemon := o.engine.options.Definition.Daemon
	return api.Env{Owner: string(o.Ref), Log: o.log, MaxMessageSize: daemon.MaxMessageSize, Tracing: daemon.Tracing != nil}
}

// prepare does what can be refused. The owner that it replaces may be running.
func (o *owner) prepare(ctx context.Context, config *Config, listing *destination.Listing) (err error) {
	e, counts := o.engine, map[string]int{}
	env := chain.Env{
		Env: o.env(), Types: config.Handlers, Observers: e.options.Observers,
		Destinations: e.destinations, Listing: listing, Poster: e.destinations.Poster(o.Ref), Store: e.store,
		Count: func(name string) int {
			counts[name]++
			return counts[name]
		},
	}
	build := func(handlers []*model.Handler) (built *chain.Chain) {
		if e.keeper != nil {
			handlers = nil
		}
		if err == nil {
			if built, err = chain.New(ctx, env, handlers); err == nil {
				o.chains = append(o.chains, built)
			}
		}
		return built
	}
	o.parts = container.Config{
		Owner: o.Owner, Chain: build(o.Chain), OnError: build(o.OnError), Events: map[string]*chain.Chain{},
		Exclusive: o.Ref.Kind() == model.KindTrigger && !trigger.Overlaps(o.Config), MaxMessageSize: env.MaxMessageSize,
		Store: e.store, Wheel: e.options.Wheel, Destinations: e.destinations, Poster: env.Poster, Log: o.log, Redact: e.redact,
	}
	member := e.options.Member
	if member != nil {
		o.parts.Due = func(ctx context.Context, deliver func([]store.Claim)) { member.Due(ctx, o.Ref, deliver) }
	}
	for _, name := range slices.Sorted(maps.Keys(o.Events)) {
		o.parts.Events[name] = build(o.Events[name])
	}
	if err == nil && o.DeadLetter != "" {
		o.parts.DeadQueue, err = listing.Get(o.DeadLetter)
	}
	if err != nil {
		return err
	}
	e.showChains(&o.parts)
	if o.Listener != nil {
		if o.from, err = listing.Get(o.Listener.From); err != nil {
			return err
		}
		return o.from.CheckName(o.terms())
	}
	if e.keeper != nil {
		return nil
	}
	if o.intake, err = newIntake(o, config); err != nil || !o.wanted || member != nil && o.leased() {
		return err
	}
	return o.intake.open()
}

// install takes over what is stored under the owner's name. old is the owner
// that it replaces, which has stopped, or nil.
func (o *owner) install(ctx context.Context, old *owner) (err error) {
	if o.container, err = container.New(ctx, o.parts); err != nil {
		return err
	}
	if old != nil {
		o.container.Succeed(old.container)
	}
	if o.Listener != nil && (o.Listener.Durable || o.wanted) {
		_, err = o.subscribe()
	}
	return err
}

func (o *owner) terms() destination.Terms {
	terms := destination.Terms{Name: o.Listener.Subscription, Durable: o.Listener.Durable, Configured: true}
	if terms.Selector = strings.TrimSpace(o.Listener.Selector); o.Listener.NoLocal {
		terms.Skip = o.Ref
	}
	return terms
}

// subscribe returns a listener's subscription, which it makes if need be.
func (o *owner) subscribe() (*destination.Subscription, error) {
	subscription, err := o.from.Subscribe(o.terms())
	if err == nil {
		subscription.Supplant()
		subscription.Hold(o.Ref, o.container)
		o.subscription.Store(subscription)
	}
	return subscription, err
}

// leaveSubscription ends one that is not durable, unless a listener shares it.
func (o *owner) leaveSubscription() {
	switch subscription := o.subscription.Load(); {
	case subscription == nil || subscription.Durable:
	case o.engine.keeper != nil:
		o.engine.keeper.Abandon(subscription)
	default:
		_ = o.from.Unsubscribe(subscription)
	}
}

func (o *owner) attach() (feed container.Feed, err error) {
	var chosen *selector.Selector
	if o.Listener.From.Kind() == model.KindQueue {
		if chosen, err = selector.Parse(o.Listener.Selector); err != nil {
			return feed, err
		}
	}
	// The last other listener of a shared subscription may be ending it.
	for feed.Consumer == nil {
		if feed.Subscription, err = o.subscribe(); err != nil {
			return feed, err
		}
		if feed.Consumer, err = feed.Subscription.Consume(chosen); err != nil && (o.from.Err() != nil || o.engine.options.Member != nil) {
			return feed, err
		}
	}
	return feed, nil
}

func (o *owner) start() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.launch()
}

func (o *owner) launch() (err error) {
	if o.running && (o.intake == nil || !o.intake.finished.Load()) {
		return nil
	}
	o.halt()
	if keeper := o.engine.keeper; keeper != nil {
		err = keeper.open(o)
		o.running = err == nil
		return err
	}
	if o.engine.options.Member != nil {
		if err := o.container.Refresh(o.work); err != nil {
			return err
		}
	}
	if o.intake != nil {
		err = o.intake.open()
	} else {
		o.feed, err = o.attach()
	}
	if err != nil {
		return err
	}
	o.container.Start(o.work, o.feed)
	if o.running = true; o.intake != nil {
		o.intake.start()
	}
	return nil
}

func (o *owner) stop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.halt(); o.engine.options.Member != nil && o.engine.stopping() {
		o.engine.options.Member.Resign(o.Ref)
	}
}

func (o *owner) halt() {
	if !o.running {
		return
	}
	o.halting.Store(true)
	defer o.halting.Store(false)
	switch o.running = false; {
	case o.engine.keeper != nil:
		o.engine.keeper.shut(o, standingStopped)
	case o.intake != nil:
		o.intake.stop()
		o.container.Stop()
	default:
		o.container.Stop()
		o.feed.Consumer.Close()
	}
	if !o.leaving.Load() { // Or its successor may go on with it.
		o.leaveSubscription()
	}
}

// pause stops a listener's container, which then holds no message, until
// resume is called.
func (o *owner) pause() (resume func()) {
	o.mu.Lock()
	keeper := o.engine.keeper
	if o.container.Stop(); keeper != nil && o.running {
		keeper.shut(o, standingPaused)
	}
	return func() {
		defer o.mu.Unlock()
		if o.running && keeper != nil {
			keeper.lend(o)
			keeper.settle(o.Ref)
		} else if o.running {
			o.container.Start(o.work, o.feed)
		}
	}
}

func (o *owner) close() (err error) {
	o.cancel()
	if o.intake != nil {
		err = o.intake.close()
	}
	for _, built := range o.chains {
		err = errors.Join(err, built.Close())
	}
	if err != nil {
		return fmt.Errorf("closing %s: %s", o.Ref, o.engine.redact(err.Error()))
	}
	return nil
}
