package sdk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

// handler is a handler that flowd has opened.
type handler struct {
	running api.Handler
	maxSize api.Size
	// busy is shared by calls, so that close waits even for cancelled ones.
	busy sync.RWMutex
}

func (h *handler) close() error {
	h.busy.Lock()
	defer h.busy.Unlock()
	return h.running.Close()
}

func (s *server) Handle(request *protocol.HandleRequest, stream protocol.Plugin_HandleServer) error {
	open, ok := s.handlers.Load(request.Handler)
	if !ok {
		return fmt.Errorf("handler %d is not open", request.Handler)
	}
	results := open.(*handler).handle(stream.Context(), request)
	for part := range protocol.Parts(results, (*protocol.Result).SizeVT) {
		if err := stream.Send(&protocol.HandleResponse{Results: part}); err != nil {
			return err
		}
	}
	return nil
}

func (h *handler) handle(ctx context.Context, request *protocol.HandleRequest) []*protocol.Result {
	h.busy.RLock()
	defer h.busy.RUnlock()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.TimeoutNanos))
	defer cancel()

	calls := unpack(request.Calls)
	if request.Replies {
		h.running.HandleReplies(ctx, calls)
	} else {
		h.running.Handle(ctx, calls)
	}
	slab, results := make([]protocol.Result, len(calls)), make([]*protocol.Result, len(calls))
	for i, call := range calls {
		results[i] = &slab[i]
		h.report(results[i], request.Calls[i].Message, call)
	}
	return results
}

// unpack gives each call a copy of its body. Were a handler to write into the
// original, the change could not be seen, and would be lost.
func unpack(wire []*protocol.Call) []*api.Call {
	size := 0
	for _, call := range wire {
		size += len(call.Message.GetBody())
	}
	bodies := make([]byte, 0, size)
	slab := make([]struct {
		call    api.Call
		message api.Message
	}, len(wire))
	calls := make([]*api.Call, len(wire))
	destination := ""
	for i, from := range wire {
		call, message := &slab[i].call, &slab[i].message
		message.Destination = destination // Nearly always the same, and then shared.
		destination = from.Message.Into(message).Destination
		start := len(bodies)
		bodies = append(bodies, message.Body...)
		message.Body = slices.Clip(bodies[start:])
		call.Message, call.Args, calls[i] = message, make([]api.Arg, len(from.Args)), call
		for j, arg := range from.Args {
			call.Args[j] = slices.Clip(arg.Value)
		}
	}
	return calls
}

// report puts in result how the call ended, and what it changed of sent.
func (h *handler) report(result *protocol.Result, sent *protocol.Message, call *api.Call) {
	message, err := call.Message, call.Err
	changed := !bytes.Equal(message.Body, sent.GetBody())
	if err == nil && changed {
		err = protocol.CheckSize(message.Body, h.maxSize)
	}
	if err != nil {
		if result.Drop = errors.Is(err, api.ErrDrop); !result.Drop {
			result.Failure = protocol.FailureOf(err)
		}
		return
	}
	if changed {
		if result.Body = message.Body; result.Body == nil {
			result.Body = []byte{}
		}
	}
	if !sent.SameEnvelope(message) {
		result.Envelope = new(protocol.Message).From(message)
		result.Envelope.Body = nil
	}
}
