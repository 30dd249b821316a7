package chain

import (
	"context"
	"errors"
	"fmt"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// Adapt makes a Type of a handler, built in or from a plugin, that is written
// against package api.
func Adapt(kind api.HandlerType) Type {
	return Type{Component: kind.Component, New: func(ctx context.Context, env Env, declared *model.Handler) (Step, error) {
		handler, err := kind.New(ctx, env.Env, declared.Config)
		return handlerStep{handler}, err
	}}
}

type handlerStep struct{ api.Handler }

func (h handlerStep) Run(ctx context.Context, batch []*Exchange) {
	calls := make([]*api.Call, len(batch))
	for i, x := range batch {
		calls[i] = &x.Call
	}
	h.Handle(ctx, calls)
}

// Each returns a step that calls do for each exchange, with its settings.
func Each[C any](handler *model.Handler, do func(ctx context.Context, settings *C, x *Exchange) error) (Step, error) {
	binder, err := api.NewBinder[C](handler.Config)
	return StepFunc(func(ctx context.Context, batch []*Exchange) {
		var scratch C
		for _, x := range batch {
			var settings *C
			if settings, x.Call.Err = binder.Bind(x.Call.Args, &scratch); x.Call.Err == nil {
				x.Call.Err = do(ctx, settings, x)
			}
		}
	}), err
}

// turn is a handler with an outbound side that a message has passed.
type turn struct {
	node *node
	args []api.Arg
}

// HasWayBack says that x has passed a handler with an outbound side.
func (x *Exchange) HasWayBack() bool { return len(x.turns) > 0 }

// Return takes each exchange's reply back through the outbound sides that its
// message has passed. It returns the outcome of each, as a call whose Err may
// be api.ErrDrop.
func Return(ctx context.Context, batch []*Exchange, replies []api.Message) []api.Call {
	calls, left := make([]api.Call, len(batch)), make([][]turn, len(batch))
	for i, x := range batch {
		calls[i].Message, left[i] = &replies[i], x.turns
	}
	for first := 0; first < len(batch); {
		if len(left[first]) == 0 || calls[first].Err != nil {
			first++
			continue
		}
		n := left[first][len(left[first])-1].node
		var together []*api.Call
		for i := first; i < len(batch); i++ {
			if last := len(left[i]) - 1; last >= 0 && left[i][last].node == n && calls[i].Err == nil {
				calls[i].Args, left[i] = left[i][last].args, left[i][:last]
				together = append(together, &calls[i])
			}
		}
		n.invoke(ctx, func(ctx context.Context) { n.step.(handlerStep).HandleReplies(ctx, together) }, func(err error) {
			for _, call := range together {
				call.Err = err
			}
		})
		for _, call := range together {
			if call.Err != nil && !errors.Is(call.Err, api.ErrDrop) {
				call.Err = fmt.Errorf("on the way back through %s: %w", n.Site, call.Err)
			}
		}
	}
	return calls
}
