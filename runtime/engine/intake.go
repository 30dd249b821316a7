package engine

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/runtime/container"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/store"
)

// positionKey starts the store's key of what a source or trigger has saved.
const positionKey = "position:"

// intake runs a source or trigger. Its methods are called under owner.mu.
type intake struct {
	owner   *owner
	kind    source.Type
	source  source.Source
	cancel  context.CancelFunc
	running sync.WaitGroup
	// awaited says that it is running and will end by itself.
	awaited, finished atomic.Bool
	// waiter and timed are set while one runs.
	waiter atomic.Pointer[source.Waiter]
	timed  atomic.Pointer[source.Timed]
}

func newIntake(o *owner, config *Config) (*intake, error) {
	types := config.Sources
	if o.Ref.Kind() == model.KindTrigger {
		types = config.Triggers
	}
	kind, known := types[o.Type]
	if !known {
		return nil, fmt.Errorf("there is no %s %q", o.Ref.Kind(), o.Type)
	}
	return &intake{owner: o, kind: kind}, nil
}

func (i *intake) open() error {
	if i.source != nil {
		return nil
	}
	o := i.owner
	env := source.Env{Env: o.env(), Leaving: &o.leaving, Store: o.engine.store, Backlog: o.backlog}
	env.UntilIdle = o.engine.options.UntilIdle
	opened, err := i.kind.New(env, o.Config)
	if err == nil {
		i.source = opened
	}
	return err
}

func (i *intake) start() {
	var ctx context.Context
	ctx, i.cancel = context.WithCancel(i.owner.work)
	i.awaited.Store(i.source.Finite())
	i.finished.Store(false)
	if waiter, ok := i.source.(source.Waiter); ok {
		i.waiter.Store(&waiter)
	}
	if timed, ok := i.source.(source.Timed); ok {
		i.timed.Store(&timed)
	}
	i.running.Go(func() {
		defer i.timed.Store(nil)
		defer i.waiter.Store(nil)
		defer i.awaited.Store(false)
		i.run(ctx)
	})
}

func (i *intake) run(ctx context.Context) {
	o := i.owner
	in := inlet{Container: o.container, store: o.engine.store, key: positionKey + string(o.Ref)}
	for wait := o.Backoff.Delay; ; wait = min(2*wait, o.Backoff.MaxDelay) {
		began := time.Now()
		err := i.source.Run(ctx, in)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			i.finished.Store(true)
			return
		}
		if time.Since(began) > o.Backoff.MaxDelay {
			wait = o.Backoff.Delay
		}
		o.container.Note(err)
		o.log.Error("failed, and will run again", "in", wait.String(), "error", err)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
	}
}

// waiting is source.Waiter's, for any source.
func (i *intake) waiting() (pending int64, resting bool) {
	if waiter := i.waiter.Load(); waiter != nil {
		return (*waiter).Waiting()
	}
	return 0, !i.awaited.Load()
}

func (i *intake) stop() {
	i.cancel()
	i.owner.container.Hurry()
	i.running.Wait()
	i.finished.Store(false)
	if err := i.close(); err != nil {
		i.owner.log.Warn("did not close cleanly", "error", err)
	}
}

func (i *intake) close() (err error) {
	if i.source != nil {
		i.source, err = nil, i.source.Close()
	}
	return err
}

// inlet is a source.Inlet.
type inlet struct {
	*container.Container
	store *store.Store
	key   string
}

func (in inlet) Load(context.Context) ([]byte, error) { return in.store.Get(in.key), in.store.Err() }

func (in inlet) Save(_ context.Context, position []byte) error {
	const largest = 8 << 20
	if len(position) > largest {
		return fmt.Errorf("a position of %d bytes is past the limit of %d", len(position), largest)
	}
	in.store.Put(in.key, bytes.Clone(position))
	return in.store.Sync()
}
