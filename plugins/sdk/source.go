package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

func (s *server) RunSource(stream protocol.Plugin_RunSourceServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	start := first.GetStart()
	ctx, stop := context.WithCancel(stream.Context())
	defer stop()
	in := &inlet{stream: stream, credit: make(chan struct{}, start.GetCredit())}
	var listening sync.WaitGroup
	listening.Go(func() { in.listen(stop) })
	defer listening.Wait() // The host closes its side once it has Done.

	err = s.guard(func() error {
		sourceType, ok := s.sourceTypes[start.GetName()]
		if !ok {
			return fmt.Errorf("the plugin has no source %q", start.GetName())
		}
		source, err := sourceType.New(s.env(start.Env), start.Config.API())
		if err != nil {
			return err
		}
		return source.Run(ctx, in)
	})
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil // The stop that was asked for.
	}
	done := &protocol.SourceRequest_Done{Failure: protocol.FailureOf(err)}
	return in.send(&protocol.SourceRequest{Request: &protocol.SourceRequest_Done_{Done: done}})
}

// inlet is an api.Inlet whose work the host does.
type inlet struct {
	stream  protocol.Plugin_RunSourceServer
	sending sync.Mutex
	credit  chan struct{} // Holds a token for each unanswered request.
	lastID  atomic.Uint64
	waiting sync.Map // A request's id, to the channel for its answer.
}

// listen hands out the host's answers until the stream ends.
func (in *inlet) listen(stop func()) {
	defer stop()
	for {
		command, err := in.stream.Recv()
		if err != nil {
			return
		}
		if command.GetStop() != nil {
			stop()
		} else if waiter, ok := in.waiting.LoadAndDelete(command.GetAnswer().GetRequest()); ok {
			waiter.(chan *protocol.SourceCommand_Answer) <- command.GetAnswer()
		}
	}
}

func (in *inlet) send(request *protocol.SourceRequest) error {
	in.sending.Lock()
	defer in.sending.Unlock()
	return in.stream.Send(request)
}

// ask sends a request and waits for its answer. When cancelled closes it asks
// the host to give up, but still waits: only the host knows what became safe.
func (in *inlet) ask(cancelled <-chan struct{}, request *protocol.SourceRequest) (*protocol.SourceCommand_Answer, error) {
	select {
	case in.credit <- struct{}{}:
		defer func() { <-in.credit }()
	case <-cancelled:
		return nil, context.Canceled
	}
	request.Id = in.lastID.Add(1)
	answered := make(chan *protocol.SourceCommand_Answer, 1)
	in.waiting.Store(request.Id, answered)
	err := in.send(request)
	for err == nil {
		select {
		case answer := <-answered:
			return answer, answer.Failure.Err()
		case <-cancelled:
			cancelled = nil
			err = in.send(&protocol.SourceRequest{Id: request.Id, Request: &protocol.SourceRequest_Cancel_{Cancel: &protocol.SourceRequest_Cancel{}}})
		case <-in.stream.Context().Done():
			err = errors.New("the source's run is over")
		}
	}
	return nil, api.Unavailability(err, 0)
}

func (in *inlet) Emit(ctx context.Context, messages []*api.Message) (int, error) {
	safe := 0
	for part := range protocol.Parts(messages, protocol.SizeOf) {
		if err := ctx.Err(); err != nil {
			return safe, err
		}
		slab, emit := make([]protocol.Message, len(part)), &protocol.SourceRequest_Emit{Messages: make([]*protocol.Message, len(part))}
		for i, message := range part {
			emit.Messages[i] = slab[i].From(message)
		}
		answer, err := in.ask(ctx.Done(), &protocol.SourceRequest{Request: &protocol.SourceRequest_Emit_{Emit: emit}})
		if safe += int(answer.GetSafe()); err != nil {
			return safe, cmp.Or(ctx.Err(), err)
		}
	}
	return safe, nil
}

// Reject, Load and Save ignore the end of their context, so that a source that
// is stopping can still record how far it got.

func (in *inlet) Reject(_ context.Context, message *api.Message, cause error) error {
	reject := &protocol.SourceRequest_Reject{Message: new(protocol.Message).From(message), Cause: protocol.FailureOf(cause).GetText()}
	_, err := in.ask(nil, &protocol.SourceRequest{Request: &protocol.SourceRequest_Reject_{Reject: reject}})
	return err
}

func (in *inlet) Load(context.Context) ([]byte, error) {
	answer, err := in.ask(nil, &protocol.SourceRequest{Request: &protocol.SourceRequest_Load_{Load: &protocol.SourceRequest_Load{}}})
	return answer.GetPosition(), err
}

func (in *inlet) Save(_ context.Context, position []byte) error {
	_, err := in.ask(nil, &protocol.SourceRequest{Request: &protocol.SourceRequest_Save_{Save: &protocol.SourceRequest_Save{Position: position}}})
	return err
}
