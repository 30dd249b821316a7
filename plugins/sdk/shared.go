package sdk

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/flowd/flowd/plugins/api"
)

// Shared is one connection or pool for all the handlers and sources of a
// plugin's process. It is opened at its first use, so that a flow starts while
// its dependency is away. It is safe for concurrent use.
type Shared[T comparable] struct {
	open    func(context.Context) (T, error)
	close   func(T) error
	opening *semaphore.Weighted // A lock whose waiters can give up.
	current atomic.Pointer[T]
}

// Share returns a Shared that is not open yet. open may read the plugin's
// Config, and its context bounds only the opening.
func Share[T comparable](open func(context.Context) (T, error), close func(T) error) *Shared[T] {
	return &Shared[T]{open: open, close: close, opening: semaphore.NewWeighted(1)}
}

// Get returns the value, opening it if need be. An error is Unavailable, unless
// open gave it a kind, and the next call tries again.
func (s *Shared[T]) Get(ctx context.Context) (value T, err error) {
	if held := s.current.Load(); held != nil {
		return *held, nil
	}
	if err := s.opening.Acquire(ctx, 1); err != nil {
		return value, api.Unavailability(err, 0)
	}
	defer s.opening.Release(1)
	if held := s.current.Load(); held != nil {
		return *held, nil
	}
	opened, err := s.open(ctx)
	if _, hasKind := errors.AsType[*api.Failure](err); hasKind {
		return value, err
	} else if err != nil {
		return value, api.Unavailability(err, 0)
	}
	s.current.Store(&opened)
	return opened, nil
}

// Discard closes a value that has broken, so that the next Get opens another.
// Of several callers that find it broken, only the first has any effect.
func (s *Shared[T]) Discard(broken T) {
	if held := s.current.Load(); held != nil && *held == broken && s.current.CompareAndSwap(held, nil) {
		_ = s.close(broken) // That it cannot be closed well is no news.
	}
}

// Close closes the value, if it is open. Call it once Serve has returned.
func (s *Shared[T]) Close() error {
	if held := s.current.Swap(nil); held != nil {
		return s.close(*held)
	}
	return nil
}
