// Package engine runs a definition. It puts the store, the destinations, and a
// container for each owner together, starts, changes and stops them in order,
// and answers for them as a control.Daemon.
package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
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

// Config is a definition with the components that it names.
type Config struct {
	Definition *model.Definition
	// Handlers, Sources and Triggers are keyed as flows name them.
	Handlers          map[string]chain.Type
	Sources, Triggers map[string]source.Type
	// Plugins are keyed by name. A reload that brings another under the same
	// name restarts the owners that use it.
	Plugins map[string]Plugin
	// Loaded is when the definition was read.
	Loaded time.Time
}

// Plugin is a running plugin.
type Plugin interface{ Status() api.PluginStatus }

// Options are what an engine is handed. It closes none of them.
type Options struct {
	Config
	// One of Broker and Member is set.
	Broker broker.Broker
	Member Member
	Wheel  *wheel.Wheel
	Log    *slog.Logger
	// Observers measure and trace every chain.
	Observers []chain.Observer
	// UntilIdle makes sources end when they have read what is there.
	UntilIdle bool
	// Reread, if set, loads the configuration anew and hands it to apply. If
	// that returns nil the old one is out of use, and otherwise the new one.
	Reread func(ctx context.Context, apply func(Config) error) error
}

// Engine is a definition that is ready to run, or running. Its life is
// Prepare, Begin, any number of Reloads, Drain and Close.
type Engine struct {
	*receiver.Leases
	options Options
	// keeper is set if the engine is one.
	keeper       *Keeper
	store        *store.Store
	destinations *destination.Set
	poster       *destination.Poster
	startedAt    time.Time
	taps         tap.Hub

	// changing is held by a reload or the drain, and shared by the requests
	// that start, stop or delete something.
	changing   sync.RWMutex
	roster     atomic.Pointer[roster]
	lastReload atomic.Pointer[control.Reload]
	secrets    logging.Secrets

	// life ends when the drain begins, and work when what is in flight is to be
	// cancelled.
	life, work   context.Context
	stop, cancel context.CancelFunc
	deleting     sync.Mutex
	// abandoned says that some work never ended.
	abandoned bool
}

var _ control.Daemon = (*Engine)(nil)

// Prepare does all that can fail: it recovers the store, makes the
// subscriptions, starts the handlers and takes the sources' ports. No message
// moves until Begin.
func Prepare(ctx context.Context, options Options) (*Engine, error) {
	e := &Engine{options: options, startedAt: time.Now()}
	e.work, e.cancel = context.WithCancel(context.WithoutCancel(ctx))
	e.life, e.stop = context.WithCancel(e.work)
	e.roster.Store(&roster{})
	e.secrets.Add(options.Definition.Secrets)
	if err := e.prepare(ctx); err != nil {
		_ = e.Close() // Why it could not start matters more.
		return nil, errors.New(e.redact(err.Error()))
	}
	return e, nil
}

func (e *Engine) prepare(ctx context.Context) (err error) {
	o := e.options
	if o.Member != nil {
		e.store = o.Member.Store()
		e.destinations = destination.NewClient(e.store, o.Member.Destinations(), o.Definition.Daemon.MaxMessageSize)
	} else if e.store, err = store.Open(ctx, o.Broker); err != nil {
		return err
	} else if e.destinations, err = destination.Open(ctx, e.store, o.Wheel, o.Definition.Daemon.MaxMessageSize); err != nil {
		return err
	}
	e.destinations.Taps = &e.taps
	e.poster, e.Leases = e.destinations.Poster(""), receiver.New(e.store, o.Wheel)
	first, err := e.plan(ctx, o.Config)
	if err != nil {
		return err
	}
	if err := first.declare(ctx); err != nil {
		first.abandon()
		return err
	}
	return first.install(ctx)
}

func (e *Engine) redact(text string) string { return e.secrets.Redact(text) }

// Definition returns the one that is in force.
func (e *Engine) Definition() *model.Definition { return e.roster.Load().Definition }

// Begin starts the owners that start by themselves.
func (e *Engine) Begin() error { return e.begin(e.owners()) }

func (e *Engine) begin(owners []*owner) (err error) {
	e.destinations.Start()
	for _, own := range owners {
		if e.options.Member != nil {
			_ = own.comply() // It reports its own failure, and tries again.
		} else if own.wanted {
			err = errors.Join(err, own.named(own.start()))
		}
	}
	return err
}

// Failed is closed when the store has failed. Ready then says why.
func (e *Engine) Failed() <-chan struct{} { return e.store.Failed() }

func (e *Engine) stopping() bool { return e.life.Err() != nil }

// Ready implements control.Daemon.
func (e *Engine) Ready() error {
	return cmp.Or(e.refusal(), e.store.Room())
}

// Close closes the handlers and the store. Owners must have been drained.
func (e *Engine) Close() (err error) {
	e.cancel()
	if !e.abandoned {
		err = closeAll(e.owners())
	}
	if e.destinations != nil {
		e.destinations.Close()
	}
	if e.store != nil {
		err = errors.Join(err, e.store.Close())
	}
	return err
}
