package api

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
)

// adapter runs a Processor as a Handler.
type adapter[C any] struct {
	binder    *Binder[C]
	processor any // A BatchProcessor, or else a Processor.
	pure      bool
	log       *slog.Logger
}

func (a *adapter[C]) Handle(ctx context.Context, calls []*Call) {
	batcher, ok := a.processor.(BatchProcessor[C])
	if !ok {
		a.each(ctx, calls, a.processor.(Processor[C]).Process)
		return
	}
	items, bound := make([]Item[C], 0, len(calls)), make([]*Call, 0, len(calls))
	for _, call := range calls {
		var settings *C
		if settings, call.Err = a.binder.Bind(call.Args, nil); call.Err == nil {
			items, bound = append(items, Item[C]{Settings: settings, Message: call.Message}), append(bound, call)
		}
	}
	if len(items) > 0 {
		a.batch(ctx, batcher, items)
	}
	for i, call := range bound {
		call.Err = items[i].Err
	}
}

// batch processes the items together. If that panics it runs each again alone,
// from the message as it was, so that only the one at fault fails.
func (a *adapter[C]) batch(ctx context.Context, batcher BatchProcessor[C], items []Item[C]) {
	before := make([]Message, len(items))
	for i, item := range items {
		before[i] = *item.Message
	}
	panicked := a.guard(func() error { batcher.ProcessBatch(ctx, items); return nil })
	if panicked == nil {
		for i := range items {
			items[i].Err = Usable(items[i].Err)
		}
		return
	}
	for i := range items {
		if *items[i].Message, items[i].Err = before[i], panicked; len(items) > 1 {
			items[i].Err = nil
			a.batch(ctx, batcher, items[i:i+1])
		}
	}
}

// guard runs the author's code, and makes a failure of its panic.
func (a *adapter[C]) guard(run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			if a.log != nil {
				a.log.Error(err.Error(), "stack", string(debug.Stack()))
			}
		}
	}()
	return Usable(run())
}

func (a *adapter[C]) HandleReplies(ctx context.Context, calls []*Call) {
	if replier, ok := a.processor.(ReplyProcessor[C]); ok {
		a.each(ctx, calls, replier.ProcessReply)
	}
}

// each processes the calls in order. Once time is up or the dependency is
// away, the rest are not tried: they keep their order, and spend no attempt.
func (a *adapter[C]) each(ctx context.Context, calls []*Call, process processFunc[C]) {
	var scratch C
	var halted error
	for i, call := range calls {
		if halted == nil && i > 0 && !a.pure && ctx.Err() != nil {
			halted = Unavailability(ctx.Err(), 0)
		}
		if call.Err = halted; halted != nil {
			continue
		}
		var settings *C
		if settings, call.Err = a.binder.Bind(call.Args, &scratch); call.Err == nil {
			call.Err = a.guard(func() error { return process(ctx, settings, call.Message) })
		}
		if call.Err != nil {
			if kind, _ := Classify(call.Err); kind == Unavailable {
				halted = call.Err
			}
		}
	}
}

func (a *adapter[C]) Close() error {
	if closer, ok := a.processor.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
