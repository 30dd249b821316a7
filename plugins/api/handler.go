package api

import (
	"context"
	"log/slog"
)

// Env is what flowd tells a component as it starts.
type Env struct {
	// Owner is the listener, source or trigger it works for: "listener.price".
	Owner string
	Log   *slog.Logger
	// MaxMessageSize is the largest payload that flowd takes.
	MaxMessageSize Size
	// UntilIdle asks a source that could wait for more input, as one that
	// follows a file does, to end once it has read what is there.
	UntilIdle bool
	// Tracing tells a built-in handler that flowd records traces, so that it
	// passes Message.TraceContext on to what it calls.
	Tracing bool
}

// Call is one message on its way through a handler.
type Call struct {
	// Message is the handler's to change, field by field, until it returns.
	Message *Message
	// Args holds the values of Config.PerMessage for this message.
	Args []Arg
	// Err is the outcome: nil passes the message on, ErrDrop ends its chain as
	// a success, and any other error is a failure.
	Err error
}

// Handler is a running handler, built in or in a plugin. Authors do not
// implement it themselves: see HandlerFunc and HandlerOf.
type Handler interface {
	// Handle sets the outcome of every call, and keeps none of them. It runs
	// on several goroutines at once, and returns soon after ctx ends.
	Handle(ctx context.Context, calls []*Call)
	// HandleReplies is Handle for replies on their way back. Each call has
	// the Args of its request. It runs only if Spec.Outbound is set.
	HandleReplies(ctx context.Context, calls []*Call)
	// Close is called once, after the last call has returned.
	Close() error
}

// HandlerType is a kind of handler that flows can name.
type HandlerType struct {
	Component
	// New starts a handler. ctx bounds only the start. A dependency that is
	// away is no reason to fail here: report it from Handle, as Unavailable.
	New func(ctx context.Context, env Env, config Config) (Handler, error)
}

// Processor is a handler as its author writes it, for the config struct C.
// It may also be a BatchProcessor, a ReplyProcessor and an io.Closer.
type Processor[C any] interface {
	// Process handles one message, with the settings as they are for that
	// message. It must neither change settings nor keep it. It runs on several
	// goroutines at once. A panic is that message's failure.
	Process(ctx context.Context, settings *C, message *Message) error
}

// Item is one message of a batch, with its settings and outcome.
type Item[C any] struct {
	Settings *C
	Message  *Message
	Err      error
}

// BatchProcessor takes many messages at once, in place of Process.
type BatchProcessor[C any] interface {
	// ProcessBatch sets Err in each item that did not succeed, and leaves the
	// items in their order. If it panics, each item is run again alone.
	ProcessBatch(ctx context.Context, items []Item[C])
}

// ReplyProcessor has an outbound side.
type ReplyProcessor[C any] interface {
	ProcessReply(ctx context.Context, settings *C, reply *Message) error
}

type processFunc[C any] func(context.Context, *C, *Message) error

func (f processFunc[C]) Process(ctx context.Context, settings *C, message *Message) error {
	return f(ctx, settings, message)
}

// HandlerFunc makes a handler type from a config struct and a function of one
// message.
func HandlerFunc[C any](spec Spec, process func(ctx context.Context, settings *C, message *Message) error) HandlerType {
	return HandlerOf(spec, func(context.Context, Env, *C) (processFunc[C], error) { return process, nil })
}

// HandlerOf makes a handler type whose handlers keep state. start gets the
// fixed settings. The methods of P set Spec.Batch and Spec.Outbound.
func HandlerOf[C any, P Processor[C]](spec Spec, start func(ctx context.Context, env Env, settings *C) (P, error)) HandlerType {
	return handlerType(spec, start)
}

// BatchHandlerOf is HandlerOf for a handler that takes only batches, and so
// needs no Process.
func BatchHandlerOf[C any, P BatchProcessor[C]](spec Spec, start func(ctx context.Context, env Env, settings *C) (P, error)) HandlerType {
	return handlerType(spec, start)
}

func handlerType[C, P any](spec Spec, start func(context.Context, Env, *C) (P, error)) HandlerType {
	var zero P
	_, batch := any(zero).(BatchProcessor[C])
	_, spec.Outbound = any(zero).(ReplyProcessor[C])
	spec.Batch = spec.Batch || batch
	return HandlerType{
		Component: Describe[C](spec),
		New: func(ctx context.Context, env Env, config Config) (Handler, error) {
			binder, err := NewBinder[C](config)
			if err != nil {
				return nil, err
			}
			processor, err := start(ctx, env, binder.Fixed())
			if err != nil {
				return nil, err
			}
			return &adapter[C]{binder: binder, processor: processor, pure: spec.Pure, log: env.Log}, nil
		},
	}
}
