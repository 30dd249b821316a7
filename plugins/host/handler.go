package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

// handler is the proxy of a handler that runs in each of a plugin's processes.
type handler struct {
	plugin   *Plugin
	id       uint64
	name     string
	env      *protocol.Env
	config   *protocol.Config
	culprits *culprits
}

func (p *Plugin) newHandler(ctx context.Context, name string, env api.Env, config api.Config) (api.Handler, error) {
	h := &handler{plugin: p, id: p.lastHandler.Add(1), name: name, env: wireEnv(env), config: protocol.ConfigOf(config), culprits: newCulprits()}
	if err := p.onEach(ctx, func(proc *process) error { return h.open(ctx, proc) }); err != nil {
		_ = h.Close()
		return nil, err
	}
	return h, nil
}

// opening is the start of a handler in one process.
type opening struct {
	once sync.Once
	err  error
}

// open starts the handler in proc, unless it has been. A start that failed is
// tried again by the next call.
func (h *handler) open(ctx context.Context, proc *process) error {
	stored, _ := proc.handlers.LoadOrStore(h.id, new(opening))
	start := stored.(*opening)
	start.once.Do(func() {
		// A start has its own time: the handler's timeout is for messages.
		ctx, cancel := h.plugin.outlast(ctx)
		defer cancel()
		request := &protocol.OpenHandlerRequest{Handler: h.id, Name: h.name, Env: h.env, Config: h.config, TimeoutNanos: int64(h.plugin.timing.call)}
		start.err = proc.ask(ctx, func(ctx context.Context) (*protocol.Verdict, error) { return proc.client.OpenHandler(ctx, request) })
		if start.err != nil {
			proc.handlers.Delete(h.id)
		}
	})
	return start.err
}

// outlast returns a context without the deadline of ctx. It ends when ctx is
// cancelled, or the plugin is closed.
func (p *Plugin) outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(p.life)
	stop := whenCancelled(ctx, cancel)
	return longer, func() { stop(); cancel() }
}

func (h *handler) Close() error {
	var errs []error
	for _, in := range h.plugin.instances {
		proc, _ := in.state()
		if proc == nil {
			continue
		}
		if _, open := proc.handlers.LoadAndDelete(h.id); open {
			errs = append(errs, proc.ask(h.plugin.life, func(ctx context.Context) (*protocol.Verdict, error) {
				return proc.client.CloseHandler(ctx, &protocol.CloseHandlerRequest{Handler: h.id})
			}))
		}
	}
	return errors.Join(errs...)
}

func (h *handler) Handle(ctx context.Context, calls []*api.Call) {
	(&batch{handler: h, limit: h.plugin.timeLeft(ctx)}).run(ctx, calls)
}

func (h *handler) HandleReplies(ctx context.Context, calls []*api.Call) {
	(&batch{handler: h, limit: h.plugin.timeLeft(ctx), replies: true}).run(ctx, calls)
}

// batch is one use of a handler.
type batch struct {
	*handler
	replies bool
	limit   time.Duration // The time that it was given.
	// halted is set once the remaining calls are not to be tried. They keep
	// their order, and spend no attempt.
	halted error
}

func (b *batch) run(ctx context.Context, calls []*api.Call) {
	calls, known := b.culprits.separate(calls)
	for part := range protocol.Parts(calls, sizeOf) {
		if b.halted == nil && ctx.Err() != nil {
			b.halted = b.plugin.unavailable(fmt.Errorf("the message was not tried: %w", ctx.Err()))
		}
		if b.halted != nil || !b.together(ctx, part) {
			fail(part, b.halted)
		}
	}
	if len(known) > 0 {
		b.isolate(ctx, b.plugin.instances[b.id%uint64(len(b.plugin.instances))], known)
	}
}

// together sends calls as one. It returns false, having set halted, if it gave
// them no outcome.
func (b *batch) together(ctx context.Context, calls []*api.Call) bool {
	in, proc, err := b.plugin.pick()
	if err != nil {
		b.halted = err
		return false
	}
	if b.ready(ctx, proc) {
		err = b.exchange(ctx, proc, b.plugin.timeLeft(ctx), calls)
	} else {
		err = b.halted
	}
	in.gate.Release(1)
	if b.halted == nil && isCrash(err) {
		b.isolate(ctx, in, calls)
		return true
	}
	return err == nil
}

// ready opens the handler in proc, or else halts the batch.
func (b *batch) ready(ctx context.Context, proc *process) bool {
	err := b.open(ctx, proc)
	if err != nil {
		b.halted = api.Unavailability(fmt.Errorf("starting the handler again: %w", err), 0)
	}
	return err == nil
}

// exchange has proc handle the calls. After an error they are untouched, and
// unless it is a crash the batch is halted.
func (b *batch) exchange(ctx context.Context, proc *process, limit time.Duration, calls []*api.Call) error {
	if limit <= 0 {
		b.halted = b.plugin.unavailable(errors.New("no time was left to try the message"))
		return b.halted
	}
	request := &protocol.HandleRequest{Handler: b.id, Replies: b.replies, TimeoutNanos: int64(limit), Calls: pack(calls)}
	var results []*protocol.Result
	proc.used.Store(true)
	began := time.Now()
	err := proc.call(ctx, limit, func(ctx context.Context) (err error) {
		results, err = b.collect(ctx, proc, request)
		return err
	})
	if err != nil {
		if !isCrash(err) {
			b.halted = b.plugin.unavailable(err)
		}
		return err
	}
	b.plugin.recordCall(time.Since(began))
	succeeded := false
	for i, call := range calls {
		call.Err = apply(results[i], call.Message)
		succeeded = succeeded || call.Err == nil || results[i].Drop
	}
	if succeeded {
		proc.succeeded.Store(true)
		b.culprits.handlerWorks()
	}
	last := calls[len(calls)-1].Err
	if kind, _ := api.Classify(last); kind == api.Unavailable {
		b.halted = last
	}
	return nil
}

func (b *batch) collect(ctx context.Context, proc *process, request *protocol.HandleRequest) ([]*protocol.Result, error) {
	stream, err := proc.client.Handle(ctx, request, receiveLimit(b.env))
	var results []*protocol.Result
	for err == nil && len(results) <= len(request.Calls) {
		var response *protocol.HandleResponse
		response, err = stream.Recv()
		for _, result := range response.GetResults() {
			// Refused at once, a batch of oversized bodies is never all in memory.
			if err := protocol.CheckSize(result.Body, api.Size(b.env.MaxMessageSize)); err != nil {
				result = &protocol.Result{Failure: protocol.FailureOf(err)}
			}
			results = append(results, result)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(results) != len(request.Calls) {
		return nil, fmt.Errorf("it gave %d results for %d messages, and must give one for each", len(results), len(request.Calls))
	}
	return results, nil
}

func sizeOf(call *api.Call) int {
	size := protocol.SizeOf(call.Message)
	for _, arg := range call.Args {
		size += len(arg)
	}
	return size
}

func pack(calls []*api.Call) []*protocol.Call {
	slab := make([]struct {
		call    protocol.Call
		message protocol.Message
	}, len(calls))
	wire := make([]*protocol.Call, len(calls))
	for i, call := range calls {
		wire[i] = &slab[i].call
		wire[i].Message = slab[i].message.From(call.Message)
		for _, arg := range call.Args {
			wire[i].Args = append(wire[i].Args, &protocol.Arg{Value: arg})
		}
	}
	return wire
}

// apply makes a result's changes to message, and returns its outcome.
func apply(result *protocol.Result, message *api.Message) error {
	if result.Failure != nil {
		return result.Failure.Err()
	}
	if result.Drop {
		return api.ErrDrop
	}
	body := message.Body
	if result.Body != nil {
		body = slices.Clip(result.Body)
	}
	if result.Envelope != nil {
		// An envelope made from nothing must not take away the message's identity.
		id, sent := message.ID, message.Timestamp
		result.Envelope.Into(message)
		message.ID, message.Timestamp = cmp.Or(message.ID, id), cmp.Or(message.Timestamp, sent)
	}
	message.Body = body
	return nil
}

func fail(calls []*api.Call, err error) {
	for _, call := range calls {
		call.Err = err
	}
}
