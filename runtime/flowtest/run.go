package flowtest

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/runtime/broker/memory"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/logging"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/wheel"
)

// run is one test under way.
type run struct {
	Options
	test    *model.Test
	redact  func(string) string
	errands *errands
	log     tail
	// line is that of the step that is running.
	line atomic.Int64
	// overdue says that the test has used up its real time.
	overdue atomic.Bool

	engine       *engine.Engine
	destinations *destination.Set
	// ctx ends with the test, or once it has been aborted.
	ctx context.Context
	end context.CancelFunc
	// clients are the goroutines that stand for callers.
	clients sync.WaitGroup

	// mu guards the rest.
	mu      sync.Mutex
	aborted *Failure
	journal []*event
	noted   tally
	mocks   []*mock
	// doors lead into the sources and triggers that are running.
	doors map[model.Ref]*door
}

// play runs the test, inside the bubble.
func (r *run) play() *Failure {
	r.line.Store(int64(r.test.Pos.Line))
	time.Sleep(time.Until(r.test.StartAt))
	r.ctx, r.end = context.WithCancel(context.Background())
	defer r.end()
	clock := wheel.NewVirtual()
	defer clock.Close()
	r.doors = map[model.Ref]*door{}
	var err error
	if r.engine, err = engine.Prepare(context.Background(), r.engineOptions(clock)); err != nil {
		return r.locate(failf("the flows cannot start: %v", err))
	}
	r.destinations = r.engine.Rehearse(r.witness)
	err = r.engine.Begin()

	// An abort must end the work too, or a flow that loops would never rest.
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		<-r.ctx.Done()
		_ = r.engine.Drain(r.ctx) // It says only that work was cancelled.
	}()
	var failure *Failure
	if err != nil {
		failure = failf("the flows cannot start: %v", err)
	} else {
		failure = r.steps()
	}
	r.log.seal()
	r.end()
	<-stopped
	r.clients.Wait()
	if err := r.engine.Close(); err != nil && failure == nil {
		failure = failf("the flows did not stop cleanly: %v", err)
	}
	return r.locate(failure)
}

func (r *run) locate(failure *Failure) *Failure {
	if failure != nil && failure.Line == 0 {
		failure.Line = int(r.line.Load())
	}
	return failure
}

func (r *run) engineOptions(clock *wheel.Wheel) engine.Options {
	log := logging.New(&r.log)
	log.Configure(r.Definition.Daemon, r.Definition.Secrets)
	handlers, triggers := r.BuiltIns(clock)
	options := engine.Options{Broker: memory.New(), Wheel: clock, Log: log.Logger(), Observers: []chain.Observer{warden{r}}, Config: engine.Config{
		Definition: r.Definition, Handlers: r.handlerTypes(handlers), Sources: map[string]source.Type{}, Triggers: map[string]source.Type{},
	}}
	for _, kind := range triggers {
		options.Triggers[kind.Spec.Name] = r.triggerType(kind)
	}
	for _, owner := range r.Definition.Owners {
		if owner.Ref.Kind() == model.KindSource {
			options.Sources[owner.Type] = r.sourceType(owner.Type)
		}
	}
	return options
}

func (r *run) steps() *Failure {
	synctest.Wait()
	for _, step := range r.test.Steps {
		r.line.Store(int64(step.Pos.Line))
		var failure *Failure
		var err error
		switch action := step.Action.(type) {
		case *model.Mock:
			err = r.addMock(action)
		case *model.Input:
			err = r.send(action)
		case *model.Advance:
			err = r.advance(action)
		case *model.Operation:
			err = r.operate(action)
		case *model.Expectation:
			failure = r.expect(action)
		}
		if err = cmp.Or(err, r.settle()); err != nil {
			failure = failf("%v", err)
		}
		r.keepTime()
		r.mu.Lock()
		failure = cmp.Or(r.aborted, failure)
		r.mu.Unlock()
		if failure != nil {
			return failure
		}
	}
	return r.leftOver()
}

// settle waits until nothing more can happen without the clock moving.
func (r *run) settle() error {
	synctest.Wait()
	if err := r.destinations.Tidy(); err != nil {
		return err
	}
	synctest.Wait()
	return r.collectDeadLetters()
}

// abort fails the test from within the flows, and stops them.
func (r *run) abort(failure *Failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.aborted = cmp.Or(r.aborted, failure)
	r.log.seal()
	r.end()
}

func (r *run) advance(step *model.Advance) error {
	const lastYear = 2200
	now := time.Now().UTC()
	to := cmp.Or(step.To, now.Add(step.By))
	if to.Before(now) || to.Year() >= lastYear {
		return fmt.Errorf("the clock shows %s, and cannot move to %s", now.Format(time.RFC3339Nano), to.Format(time.RFC3339Nano))
	}
	// An abort is reported in its own right.
	for time.Now().Before(to) && pause(r.ctx, min(time.Until(to), time.Hour)) == nil {
		r.keepTime()
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *run) operate(step *model.Operation) error {
	switch step.Verb {
	case model.VerbFire:
		return r.engine.Fire(r.ctx, step.Trigger)
	case model.VerbStart:
		return r.engine.Start(r.ctx, step.Owner)
	case model.VerbStop:
		return r.engine.Stop(r.ctx, step.Owner)
	}
	d, err := r.door(step.Source)
	if err != nil {
		return err
	}
	if step.Verb == model.VerbConnect {
		d.connect(step.Connection)
		return nil
	}
	return d.disconnect(step.Connection)
}
