package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/embedded/server"
	"github.com/flowd/flowd/runtime/bridge"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/httpapi"
)

func (r *runner) prepare(ctx context.Context) (*life, error) {
	options := engine.Options{Config: r.engineConfig(), Wheel: r.wheel, Log: r.log.Logger(), Observers: r.monitor.observers, UntilIdle: r.untilIdle}
	if !r.untilIdle {
		options.Reread = r.reread
	}
	return r.storage.prepare(ctx, options)
}

// serve runs the engine until there is a reason to stop, and drains it. The API
// closes last, so that the app beside flowd can publish to the end.
func (r *runner) serve(ctx context.Context, cmd *cobra.Command, door *httpapi.Server) error {
	log := r.log.Logger()
	reloading, stopReloading := context.WithCancel(ctx)
	err := r.life.Load().daemon.Begin()
	if err == nil {
		r.monitor.life.Store(r.life.Load())
		if r.gateway != nil {
			r.gateway.Serve(bridge.New(func() bridge.Daemon { return r.life.Load().daemon }))
			log.Info("listening", "nats", r.gateway.Addr())
		}
		if door != nil {
			door.Serve(r.life.Load().daemon)
			log.Info("ready", "api", door.Addr())
		}
		go r.keepReloading(reloading)
		if r.untilIdle {
			err = r.awaitIdle(ctx, cmd)
		} else {
			err = r.keepRunning(ctx, door, log)
		}
	}
	stopReloading() // Drain waits for a reload that is under way.
	if ctx.Err() != nil {
		log.Info("stopping")
	}
	e := r.life.Load()
	draining, cancel := drainTime(ctx, e)
	defer cancel()
	if err = errors.Join(err, e.Drain(draining)); door != nil {
		err = cmp.Or(err, door.Close(draining))
	}
	r.gateway.Close()
	return err
}

func drainTime(ctx context.Context, e *life) (context.Context, context.CancelFunc) {
	limit := e.Definition().Daemon.ShutdownTimeout
	return context.WithTimeoutCause(context.WithoutCancel(ctx), limit, fmt.Errorf("work was still in flight after the shutdown_timeout of %s", limit))
}

// keepRunning replaces an engine whose store has failed, until ctx ends. The new
// one recovers as after a crash. The ports stay open meanwhile.
func (r *runner) keepRunning(ctx context.Context, door *httpapi.Server, log *slog.Logger) error {
	const leastWait, mostWait = 100 * time.Millisecond, 5 * time.Second
	for wait := time.Duration(0); ; {
		old, began := r.life.Load(), time.Now()
		select {
		case <-ctx.Done():
			return nil
		case <-old.Failed():
		}
		log.Error("has no store, and refuses work until it has one again", "error", old.Ready())
		if old.Suspend(); time.Since(began) > mostWait {
			wait = 0
		}
		var next *life
		for err := error(nil); next == nil; wait = min(max(2*wait, leastWait), mostWait) {
			select {
			case <-ctx.Done():
				return nil // Close says why it has no store.
			case <-time.After(wait):
			}
			if next, err = r.prepare(ctx); errors.Is(err, broker.ErrDamaged) || errors.Is(err, server.ErrStuck) {
				return err // Waiting does not mend it.
			} else if err != nil && ctx.Err() == nil {
				log.Error("cannot open the store, and will try again", "error", err)
			}
		}
		// What is left of it can store nothing, so it is not waited for long.
		draining, cancel := context.WithTimeout(ctx, time.Second)
		_, _ = old.Drain(draining), old.Close()
		cancel()
		r.life.Store(next)
		if err := next.daemon.Begin(); err != nil {
			return err
		}
		r.monitor.life.Store(next)
		door.Replace(next.daemon)
		log.Info("has its store again")
	}
}

func (r *runner) awaitIdle(ctx context.Context, cmd *cobra.Command) error {
	e := r.life.Load().Engine
	defer showWork(cmd, e)()
	waiting := ctx
	if r.timeout > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, r.timeout)
		defer cancel()
	}
	switch err := e.AwaitIdle(waiting); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted before it was idle: %s", e.Unfinished())
	case waiting.Err() != nil:
		return fmt.Errorf("not idle after %s: %s", r.timeout, e.Unfinished())
	}
	return nil // The store has failed, and Close says why.
}
