package flowtest

import (
	"context"
	"sync"

	"github.com/flowd/flowd/plugins/api"
)

// errands runs functions outside the bubble, where a plugin's connection lives.
// Its channels are made outside too, so the virtual clock stands still while
// anything waits on them.
type errands struct {
	mu   sync.Mutex
	jobs chan func(context.Context)
	done chan struct{}
}

func newErrands(ctx context.Context) *errands {
	e := &errands{jobs: make(chan func(context.Context)), done: make(chan struct{})}
	go func() {
		defer close(e.done)
		for job := range e.jobs {
			job(ctx)
			e.done <- struct{}{}
		}
	}()
	return e
}

func (e *errands) run(job func(context.Context)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.jobs <- job
	<-e.done
}

func (e *errands) close() {
	close(e.jobs)
	<-e.done
}

// relay returns a plugin's handler type whose every call is an errand.
func (e *errands) relay(kind api.HandlerType) api.HandlerType {
	return api.HandlerType{Component: kind.Component, New: func(_ context.Context, env api.Env, config api.Config) (_ api.Handler, err error) {
		relayed := relayedHandler{errands: e}
		e.run(func(ctx context.Context) { relayed.handler, err = kind.New(ctx, env, config) })
		return relayed, err
	}}
}

type relayedHandler struct {
	errands *errands
	handler api.Handler
}

func (h relayedHandler) Handle(_ context.Context, calls []*api.Call) {
	h.errands.run(func(ctx context.Context) { h.handler.Handle(ctx, calls) })
}

func (h relayedHandler) HandleReplies(_ context.Context, calls []*api.Call) {
	h.errands.run(func(ctx context.Context) { h.handler.HandleReplies(ctx, calls) })
}

func (h relayedHandler) Close() (err error) {
	h.errands.run(func(context.Context) { err = h.handler.Close() })
	return err
}
