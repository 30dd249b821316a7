package sdk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/flowd/flowd/plugins/api"
)

// Writer is a handler for a server that takes messages in batches, and may
// refuse a whole batch for one of them. It may also be an io.Closer.
type Writer[C any] interface {
	// Write sets Err in each item that the server has not confirmed. It runs
	// on several goroutines at once.
	Write(ctx context.Context, items []*api.Item[C])
}

// Together marks an error that another message may have caused: one of the
// same batch, or of another call on the same connection. Such items are written
// again in halves, in order and with no other call under way. Only a message
// that fails by itself keeps err, with its kind.
func Together(err error) error { return &together{err} }

type together struct{ error }

func (t *together) Unwrap() error { return t.error }

// FailAll gives each item the outcome err.
func FailAll[C any](items []*api.Item[C], err error) {
	for _, item := range items {
		item.Err = err
	}
}

// WriterOf makes a handler type of a Writer, so that one bad message fails
// alone. start gets the fixed settings.
func WriterOf[C any, W Writer[C]](spec api.Spec, start func(ctx context.Context, env api.Env, settings *C) (W, error)) api.HandlerType {
	return api.BatchHandlerOf(spec, func(ctx context.Context, env api.Env, settings *C) (*isolator[C], error) {
		writer, err := start(ctx, env, settings)
		return &isolator[C]{writer: writer}, err
	})
}

type isolator[C any] struct {
	writer Writer[C]
	// turn is shared by first tries, and held alone by a search for a culprit.
	turn sync.RWMutex
}

func (s *isolator[C]) ProcessBatch(ctx context.Context, batch []api.Item[C]) {
	items := make([]*api.Item[C], len(batch))
	for i := range batch {
		items[i] = &batch[i]
	}
	if suspects := s.firstTry(ctx, items); len(suspects) > 0 {
		s.turn.Lock()
		defer s.turn.Unlock()
		s.search(ctx, suspects)
	}
}

func (s *isolator[C]) firstTry(ctx context.Context, items []*api.Item[C]) []*api.Item[C] {
	s.turn.RLock()
	defer s.turn.RUnlock()
	return s.write(ctx, items)
}

func (s *isolator[C]) search(ctx context.Context, suspects []*api.Item[C]) {
	middle := len(suspects) / 2
	for _, half := range [][]*api.Item[C]{suspects[:middle], suspects[middle:]} {
		if left := s.write(ctx, half); len(half) > 1 && len(left) > 0 {
			s.search(ctx, left)
		}
	}
}

// write returns the items that failed together.
func (s *isolator[C]) write(ctx context.Context, items []*api.Item[C]) (suspects []*api.Item[C]) {
	if err := ctx.Err(); err != nil || len(items) == 0 {
		FailAll(items, api.Unavailability(fmt.Errorf("no time was left to try the message: %w", err), 0))
		return nil
	}
	FailAll(items, nil)
	s.writer.Write(ctx, items)
	for _, item := range items {
		if _, shared := errors.AsType[*together](item.Err); shared {
			suspects = append(suspects, item)
		}
	}
	return suspects
}

func (s *isolator[C]) Close() error {
	if closer, ok := s.writer.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
