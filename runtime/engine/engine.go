// Package engine runs a definition. It puts the store, the destinations, and a
// container for each owner together, starts and stops them in order, and
// answers for them as a control.Daemon.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/logging"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/receiver"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/tap"
	"github.com/flowd/flowd/runtime/wheel"
)

// Options are what an engine is handed. It closes none of them.
type Options struct {
	Definition *model.Definition
	Broker     broker.Broker
	Wheel      *wheel.Wheel
	Log        *slog.Logger
	// Handlers, Sources and Triggers are keyed as flows name them.
	Handlers          map[string]chain.Type
	Sources, Triggers map[string]source.Type
	// Plugins reports on each plugin, by its name.
	Plugins map[string]func() api.PluginStatus
	// Observers measure and trace every chain.
	Observers []chain.Observer
	// UntilIdle makes sources end when they have read what is there.
	UntilIdle bool
}

// Engine is a definition that is ready to run, or running. Its life is
// Prepare, Begin, Drain and Close.
type Engine struct {
	*receiver.Leases
	options      Options
	store        *store.Store
	destinations *destination.Set
	poster       *destination.Poster
	owners       []*owner
	byRef        map[model.Ref]*owner
	redact       func(string) string
	startedAt    time.Time
	taps         tap.Hub

	// work ends when what is in flight is to be cancelled.
	work     context.Context
	cancel   context.CancelFunc
	stopping atomic.Bool
	deleting sync.Mutex
	// abandoned says that some work never ended.
	abandoned bool
}

var _ control.Daemon = (*Engine)(nil)

// Prepare does all that can fail: it recovers the store, makes the
// subscriptions, starts the handlers and takes the sources' ports. No message
// moves until Begin.
func Prepare(ctx context.Context, options Options) (*Engine, error) {
	e := &Engine{options: options, byRef: map[model.Ref]*owner{}, redact: logging.Redactor(options.Definition.Secrets), startedAt: time.Now()}
	e.work, e.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if err := e.prepare(ctx); err != nil {
		_ = e.Close() // Why it could not start matters more.
		return nil, errors.New(e.redact(err.Error()))
	}
	return e, nil
}

func (e *Engine) prepare(ctx context.Context) (err error) {
	o := e.options
	if e.store, err = store.Open(ctx, o.Broker); err != nil {
		return err
	}
	if e.destinations, err = destination.Open(ctx, e.store, o.Wheel, o.Definition); err != nil {
		return err
	}
	e.destinations.Taps = &e.taps
	e.poster, e.Leases = e.destinations.Poster(""), receiver.New(e.store, o.Wheel)
	cycles, waves := cyclesOf(o.Definition), wavesOf(o.Definition)
	for _, declared := range o.Definition.Owners {
		own := &owner{Owner: declared, engine: e, wave: waves[declared.Ref], log: o.Log.With("owner", string(declared.Ref))}
		e.owners, e.byRef[declared.Ref] = append(e.owners, own), own
		if err := own.prepare(ctx, cycles); err != nil {
			return fmt.Errorf("%s: %w", declared.Ref, err)
		}
	}
	// Subscriptions come last, so that a flow that cannot start leaves none.
	for _, own := range e.owners {
		if own.Listener != nil && (own.Listener.Durable || own.AutoStart) {
			if _, err := own.subscribe(); err != nil {
				return fmt.Errorf("%s: %w", own.Ref, err)
			}
		}
	}
	slices.SortStableFunc(e.owners, compareWaves)
	return e.store.Sync()
}

// compareWaves orders owners as they start: by phase, and within a phase those
// that others depend on first. They stop in reverse.
func compareWaves(a, b *owner) int {
	return cmp.Or(cmp.Compare(a.Phase, b.Phase), cmp.Compare(a.wave, b.wave))
}

// Begin starts the owners that start by themselves.
func (e *Engine) Begin() error {
	e.destinations.Start()
	for _, own := range e.owners {
		if own.AutoStart {
			if err := own.start(); err != nil {
				return fmt.Errorf("%s: %w", own.Ref, err)
			}
		}
	}
	return nil
}

// Failed is closed when the store has failed. Close then says why.
func (e *Engine) Failed() <-chan struct{} { return e.store.Failed() }

// Ready implements control.Daemon.
func (e *Engine) Ready() error {
	if e.stopping.Load() {
		return control.ErrStopping
	}
	return cmp.Or(e.store.Err(), e.store.Room())
}

// Drain stops every owner, and lets the work in flight finish. Once ctx ends
// that work is cancelled, and the error names what was stuck. Messages can
// still be published and acknowledged afterwards.
func (e *Engine) Drain(ctx context.Context) error {
	const afterCancel = 2 * time.Second
	e.stopping.Store(true)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		var wave sync.WaitGroup
		for i, own := range slices.Backward(e.owners) {
			if wave.Go(own.stop); i == 0 || compareWaves(e.owners[i-1], own) != 0 {
				wave.Wait()
			}
		}
	}()
	select {
	case <-stopped:
		return nil
	case <-ctx.Done():
	}
	var stuck []string
	for _, own := range e.owners {
		for _, handlers := range own.chains {
			for _, site := range handlers.Busy() {
				stuck = append(stuck, fmt.Sprintf("%s in %s", own.Ref, site))
			}
		}
		if own.halting.Load() && !slices.ContainsFunc(stuck, func(s string) bool { return strings.HasPrefix(s, string(own.Ref)+" ") }) {
			stuck = append(stuck, string(own.Ref))
		}
	}
	e.cancel()
	select {
	case <-stopped:
	case <-time.After(afterCancel):
		e.abandoned = true
	}
	return fmt.Errorf("%w: cancelled %s; unfinished messages will be delivered again", context.Cause(ctx), strings.Join(stuck, ", "))
}

// Close closes the handlers and the store. Owners must have been drained.
func (e *Engine) Close() (err error) {
	e.cancel()
	if !e.abandoned {
		for _, own := range e.owners {
			err = errors.Join(err, own.close())
		}
	}
	if e.destinations != nil {
		e.destinations.Close()
	}
	if e.store != nil {
		err = errors.Join(err, e.store.Close())
	}
	return err
}
