package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// afterCancel is how long work that is cancelled is waited for.
const afterCancel = 2 * time.Second

// Drain stops every owner, and lets the work in flight finish. Once ctx ends
// that work is cancelled, and the error names what was stuck. Messages can
// still be published and acknowledged afterwards.
func (e *Engine) Drain(ctx context.Context) error {
	e.stop()
	stopped := make(chan error, 1)
	go func() {
		e.changing.Lock()
		defer e.changing.Unlock()
		r := e.roster.Load()
		var err error
		if r.Definition.Daemon.Drain && e.store.Err() == nil {
			err = e.emptyQueues(ctx, r)
		}
		r.stopInTurn(r.owners)
		stopped <- err
	}()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	err := errCancelled(context.Cause(ctx), e.owners())
	e.cancel()
	select {
	case <-stopped:
	case <-time.After(afterCancel):
		e.abandoned = true
	}
	return err
}

// emptyQueues stops what brings new messages, and lets the listeners work on.
// It leaves a fifth of the time for them to stop cleanly.
func (e *Engine) emptyQueues(ctx context.Context, r *roster) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)*4/5)
		defer cancel()
	}
	r.stopInTurn(slices.DeleteFunc(slices.Clone(r.owners), func(own *owner) bool { return own.Listener != nil }))
	if e.AwaitIdle(ctx) != nil && ctx.Err() != nil {
		return errors.New("the queues were not drained within the shutdown_timeout, and keep their messages: " + e.Unfinished())
	}
	for _, d := range e.destinations.All() {
		if status := d.Status(); status.Depth > 0 {
			e.options.Log.Warn("the drain leaves messages that are delayed, or that no running listener takes",
				"destination", d.Ref, "messages", status.Depth, "delayed", status.Delayed)
		}
	}
	return nil // If the store has failed, Close says why.
}

// stopInTurn stops owners in reverse, those of one wave together.
func (r *roster) stopInTurn(owners []*owner) {
	var wave sync.WaitGroup
	for i, own := range slices.Backward(owners) {
		if wave.Go(own.stop); i == 0 || r.compare(owners[i-1], own) != 0 {
			wave.Wait()
		}
	}
}

// errCancelled names what the owners are stuck in.
func errCancelled(cause error, owners []*owner) error {
	var stuck []string
	for _, own := range owners {
		before := len(stuck)
		for _, handlers := range own.chains {
			for _, site := range handlers.Busy() {
				stuck = append(stuck, fmt.Sprintf("%s in %s", own.Ref, site))
			}
		}
		if len(stuck) == before && own.halting.Load() {
			stuck = append(stuck, string(own.Ref))
		}
	}
	return fmt.Errorf("%w: cancelled %s; unfinished messages will be delivered again", cause, strings.Join(stuck, ", "))
}
