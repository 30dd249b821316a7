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
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/trigger"
)

// owner is a listener, source or trigger, with its container.
type owner struct {
	*model.Owner
	engine    *Engine
	log       *slog.Logger
	wave      int
	chains    []*chain.Chain
	container *container.Container
	halting   atomic.Bool
	// subscription is a listener's latest, and intake is set for the others.
	subscription atomic.Pointer[destination.Subscription]
	intake       *intake

	// mu is held while the owner starts or stops.
	mu      sync.Mutex
	running bool
	feed    container.Feed
}

func (o *owner) env() api.Env {
	daemon := o.engine.options.Definition.Daemon
	return api.Env{Owner: string(o.Ref), Log: o.log, MaxMessageSize: daemon.MaxMessageSize, Tracing: daemon.Tracing != nil}
}

func (o *owner) prepare(ctx context.Context, cycles map[model.Ref]destination.Cycle) (err error) {
	e := o.engine
	poster := e.destinations.Poster(o.Ref)
	if o.Listener != nil {
		poster.Cycle = cycles[o.Listener.From]
	}
	counts := map[string]int{}
	env := chain.Env{Env: o.env(), Types: e.options.Handlers, Destinations: e.destinations, Poster: poster, Store: e.store, Count: func(name string) int {
		counts[name]++
		return counts[name]
	}, Observers: e.options.Observers}
	build := func(handlers []*model.Handler) (built *chain.Chain) {
		if err == nil {
			if built, err = chain.New(ctx, env, handlers); err == nil {
				o.chains = append(o.chains, built)
			}
		}
		return built
	}
	config := container.Config{
		Owner: o.Owner, Chain: build(o.Chain), OnError: build(o.OnError), Events: map[string]*chain.Chain{},
		Exclusive: o.Ref.Kind() == model.KindTrigger && !trigger.Overlaps(o.Config), MaxMessageSize: env.MaxMessageSize,
		Store: e.store, Wheel: e.options.Wheel, Destinations: e.destinations, Poster: poster, Log: o.log, Redact: e.redact,
	}
	for _, name := range slices.Sorted(maps.Keys(o.Events)) {
		config.Events[name] = build(o.Events[name])
	}
	if err != nil {
		return err
	}
	e.showChains(&config)
	o.container, err = container.New(ctx, config)
	if err != nil || o.Listener != nil {
		return err
	}
	if o.intake = (&intake{owner: o}); o.AutoStart {
		return o.intake.open()
	}
	return nil
}

// subscribe returns a listener's subscription, which it makes if need be.
func (o *owner) subscribe() (*destination.Subscription, error) {
	from, err := o.engine.destinations.Get(o.Listener.From)
	if err != nil {
		return nil, err
	}
	terms := destination.Terms{Name: o.Listener.Subscription, Durable: o.Listener.Durable, Configured: true}
	if terms.Selector = strings.TrimSpace(o.Listener.Selector); o.Listener.NoLocal {
		terms.Skip = o.Ref
	}
	subscription, err := from.Subscribe(terms)
	if err == nil {
		subscription.Hold(o.container)
		o.subscription.Store(subscription)
	}
	return subscription, err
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
		feed.Consumer, _ = feed.Subscription.Consume(chosen)
	}
	return feed, nil
}

func (o *owner) start() (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.engine.stopping.Load() {
		return control.ErrStopping
	}
	if o.running && (o.intake == nil || !o.intake.finished.Load()) {
		return nil
	}
	o.halt()
	if o.intake != nil {
		err = o.intake.open()
	} else {
		o.feed, err = o.attach()
	}
	if err != nil {
		return err
	}
	o.container.Start(o.engine.work, o.feed)
	if o.running = true; o.intake != nil {
		o.intake.start()
	}
	return nil
}

func (o *owner) stop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.halt()
}

func (o *owner) halt() {
	if !o.running {
		return
	}
	o.halting.Store(true)
	defer o.halting.Store(false)
	if o.running = false; o.intake != nil {
		o.intake.stop()
		o.container.Stop()
		return
	}
	o.container.Stop()
	o.feed.Consumer.Close()
	if subscription := o.feed.Subscription; !subscription.Durable {
		// It lives on if another listener shares it.
		_ = subscription.Destination().Unsubscribe(subscription)
	}
}

// pause stops a listener's container, which then holds no message, until
// resume is called.
func (o *owner) pause() (resume func()) {
	o.mu.Lock()
	o.container.Stop()
	return func() {
		defer o.mu.Unlock()
		if o.running {
			o.container.Start(o.engine.work, o.feed)
		}
	}
}

func (o *owner) close() (err error) {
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

func (e *Engine) owner(ref model.Ref) (*owner, error) {
	own, ok := e.byRef[ref]
	if !ok {
		return nil, control.Errorf(control.ErrNotFound, "there is no listener, source or trigger %q", ref)
	}
	return own, nil
}

// Start implements control.Daemon.
func (e *Engine) Start(_ context.Context, ref model.Ref) error {
	own, err := e.owner(ref)
	if err != nil {
		return err
	}
	if err = own.start(); err != nil && !errors.Is(err, control.ErrStopping) {
		return control.Errorf(control.ErrConflict, "%s cannot start: %s", ref, e.redact(err.Error()))
	}
	return err
}

// Stop implements control.Daemon.
func (e *Engine) Stop(_ context.Context, ref model.Ref) error {
	own, err := e.owner(ref)
	if err == nil {
		own.stop()
	}
	return err
}
