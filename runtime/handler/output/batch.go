package output

import (
	"context"
	"slices"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
)

// processOne gives a handler of batches a single message.
func processOne[C any](ctx context.Context, handler api.BatchProcessor[C], settings *C, message *api.Message) error {
	items := []api.Item[C]{{Settings: settings, Message: message}}
	handler.ProcessBatch(ctx, items)
	return items[0].Err
}

func pointers[C any](items []api.Item[C]) []*api.Item[C] {
	batch := make([]*api.Item[C], len(items))
	for i := range items {
		batch[i] = &items[i]
	}
	return batch
}

// encode appends the items' records to dst, and rejects those that have none.
func encode[C any](encoder *codec.Encoder, dst []byte, items []*api.Item[C]) []byte {
	size := 0
	for _, item := range items {
		size += len(item.Message.Body) + 1
	}
	dst = slices.Grow(dst, size)
	for _, item := range items {
		dst, item.Err = encoder.Append(dst, item.Message.Body)
	}
	return dst
}

// fail gives err to the items that have not failed already.
func fail[C any](items []*api.Item[C], err error) {
	for _, item := range items {
		if item.Err == nil {
			item.Err = err
		}
	}
}

// turn is a lock whose wait ends with a context.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) give() { <-t }

// finish runs a write that must not be interrupted, and waits for it until ctx
// ends. The write keeps the turn until it ends, so there is never more than one.
func (t turn) finish(ctx context.Context, write func() error) error {
	written := make(chan error, 1)
	go func() {
		defer t.give()
		written <- write()
	}()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
