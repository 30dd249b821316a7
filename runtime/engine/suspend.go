package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/flowd/flowd/runtime/control"
)

// Fail makes the store fail.
func (e *Engine) Fail(cause error) { e.store.Fail(cause) }

// refusal says why the engine takes no new work, or is nil.
func (e *Engine) refusal() error {
	if e.stopping() {
		return cmp.Or(e.unavailable(), control.ErrStopping)
	}
	return e.unavailable()
}

// unavailable returns the store's failure as callers are told of it, or nil.
func (e *Engine) unavailable() error {
	if err := e.store.Err(); err != nil {
		return control.Errorf(control.ErrUnavailable, "the store is unavailable: %s", e.redact(err.Error()))
	}
	return nil
}

// Suspend makes way for another engine, after the store has failed. It cancels
// and stops the owners, but for the sources that only answer callers: those
// keep their ports, which the next engine's take over, until Drain.
func (e *Engine) Suspend() {
	e.stop()
	stopped := make(chan struct{})
	halt := func() []*owner {
		others := slices.DeleteFunc(slices.Clone(e.owners()), func(own *owner) bool {
			own.leaving.Store(true)
			return own.answers() && !own.leased()
		})
		for _, own := range others {
			own.cancel()
		}
		return others
	}
	halt() // A reload may be waiting for them.
	e.changing.Lock()
	defer e.changing.Unlock()
	others := halt()
	go func() {
		defer close(stopped)
		e.roster.Load().stopInTurn(others)
	}()
	select {
	case <-stopped:
	case <-time.After(afterCancel): // What is stuck can store nothing any more.
	}
	e.destinations.Close()
	_ = e.store.Close() // It has failed.
}
