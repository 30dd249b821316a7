package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

// sourceCredit is how many requests a source may have unanswered.
const sourceCredit = 64

// source is the proxy of a source. Each run is in one of the plugin's processes.
type source struct {
	plugin *Plugin
	name   string
	env    *protocol.Env
	config *protocol.Config

	unheard *unheard
}

func (s *source) Run(ctx context.Context, inlet api.Inlet) error {
	in, proc, err := s.plugin.pick()
	if err != nil {
		return err
	}
	proc.used.Store(true)
	in.gate.Release(1)

	streamCtx, cancel := context.WithCancel(proc.life)
	defer cancel()
	stream, err := proc.client.RunSource(streamCtx, receiveLimit(s.env))
	if err != nil {
		return s.plugin.unavailable(proc.broke(err))
	}
	s.unheard.beginRun()
	r := &sourceRun{life: streamCtx, stream: stream, inlet: inlet, unheard: s.unheard, credit: make(chan struct{}, sourceCredit)}
	start := &protocol.SourceCommand_Start{Name: s.name, Env: s.env, Config: s.config, Credit: sourceCredit}
	r.send(&protocol.SourceCommand{Command: &protocol.SourceCommand_Start_{Start: start}})

	// Requests outlive ctx, so that a source that is stopping can finish. The
	// source cancels those that it no longer wants.
	requestCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(streamCtx, abandon)()
	r.workers.Go(func() { s.relayStop(ctx, streamCtx, proc, r) })
	done, err := r.serve(requestCtx)
	if err != nil && s.plugin.life.Err() == nil {
		err = proc.broke(err)
	}
	cancel()
	abandon()
	r.workers.Wait()
	if err != nil {
		return s.plugin.unavailable(err)
	}
	s.unheard.forget()
	return done.Failure.Err()
}

// relayStop asks the source to stop when ctx ends, and kills its process if
// the run is not over in time.
func (s *source) relayStop(ctx, run context.Context, proc *process, r *sourceRun) {
	select {
	case <-run.Done():
		return
	case <-ctx.Done():
	}
	limit := s.plugin.timing.call / 2
	overdue := time.AfterFunc(limit, func() {
		proc.kill(fmt.Errorf("it hung: the source %q did not stop within %s, so it was killed", s.name, limit))
	})
	defer overdue.Stop()
	r.send(&protocol.SourceCommand{Command: &protocol.SourceCommand_Stop_{Stop: &protocol.SourceCommand_Stop{}}})
	<-run.Done()
}

// sourceRun carries out a source's requests.
type sourceRun struct {
	life    context.Context // Ends when the source can be told no more.
	stream  protocol.Plugin_RunSourceClient
	inlet   api.Inlet
	unheard *unheard
	sending sync.Mutex
	credit  chan struct{} // Holds a token for each request under way.
	cancels sync.Map      // An Emit's id, to its context.CancelFunc.
	workers sync.WaitGroup
}

// send leaves errors to serve, which gets the same from the stream.
func (r *sourceRun) send(command *protocol.SourceCommand) {
	r.sending.Lock()
	defer r.sending.Unlock()
	_ = r.stream.Send(command)
}

// serve starts each request that comes, until the source is done.
func (r *sourceRun) serve(ctx context.Context) (*protocol.SourceRequest_Done, error) {
	for {
		request, err := r.stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil, errors.New("a source ended without Done")
		case err != nil:
			return nil, err
		case request.GetDone() != nil:
			return request.GetDone(), nil
		case request.GetCancel() != nil:
			if cancel, ok := r.cancels.Load(request.Id); ok {
				cancel.(context.CancelFunc)()
			}
			continue
		}
		// A source that overdraws its credit is not read until it is paid back.
		select {
		case r.credit <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		requestCtx, cancel := context.WithCancel(ctx)
		if request.GetEmit() != nil {
			r.cancels.Store(request.Id, cancel)
		}
		r.workers.Go(func() {
			defer func() { <-r.credit }()
			answer := r.carryOut(requestCtx, request)
			r.cancels.Delete(request.Id)
			cancel()
			r.send(&protocol.SourceCommand{Command: &protocol.SourceCommand_Answer_{Answer: answer}})
		})
	}
}

func (r *sourceRun) carryOut(ctx context.Context, request *protocol.SourceRequest) *protocol.SourceCommand_Answer {
	answer := &protocol.SourceCommand_Answer{Request: request.Id}
	var err error
	switch {
	case request.GetEmit() != nil:
		var safe int
		safe, err = r.unheard.emit(ctx, r.life, r.inlet, request.GetEmit().Messages)
		answer.Safe = uint32(safe)
	case request.GetReject() != nil:
		reject := request.GetReject()
		err = r.inlet.Reject(ctx, reject.Message.Into(new(api.Message)), errors.New(string(reject.Cause)))
	case request.GetLoad() != nil:
		answer.Position, err = r.inlet.Load(ctx)
	case request.GetSave() != nil:
		err = r.inlet.Save(ctx, request.GetSave().Position)
	default:
		err = errors.New("this flowd does not know the source's request: upgrade flowd")
	}
	answer.Failure = protocol.FailureOf(err)
	return answer
}
