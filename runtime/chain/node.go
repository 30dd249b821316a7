package chain

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// node is a handler in a chain, with what every handler has: when, timeout
// and into.
type node struct {
	*model.Handler
	Site   *Site
	step   Step
	spec   api.Spec
	traits Traits
	active atomic.Int32
	// observed is run as the observers have wrapped it.
	observed StepFunc
}

func (n *node) batches() bool { return n.spec.Pure || n.spec.Batch }

func (n *node) run(ctx context.Context, batch []*Exchange) {
	offered := batch
	if batch = without(batch, n.skips); offered[0].tapping != nil {
		defer n.show(offered, batch)()
	}
	if len(batch) == 0 {
		return
	}
	var before []api.Message
	if n.Into != "" {
		before = make([]api.Message, len(batch))
		for i, x := range batch {
			before[i] = x.Message
		}
	}
	started := n.invoke(ctx, func(ctx context.Context) {
		if _, adapted := n.step.(handlerStep); adapted && n.spec.Pure && len(batch) > stride {
			n.runInStrides(ctx, batch)
		} else {
			n.step.Run(ctx, batch)
		}
	}, func(err error) {
		for _, x := range batch {
			x.Call.Err = err
		}
	})
	succeeded := false
	for i, x := range batch {
		succeeded = n.conclude(x) || succeeded
		if before != nil {
			x.Results = append(x.Results, model.Result{Name: n.Into, Body: x.Message.Body, Headers: x.Message.Headers, Status: x.Message.Status})
			x.Message = before[i]
			x.join()
		}
	}
	if succeeded && !n.spec.Pure {
		n.Site.succeeded(started)
		for _, x := range batch {
			x.weigh(n.Site)
		}
	}
}

// skips evaluates when and the per-message settings, and says whether the
// handler is not to run for x.
func (n *node) skips(x *Exchange) bool {
	if x.Call.Args, x.Call.Err, x.ran = x.Call.Args[:0], nil, false; x.over() {
		return true
	}
	holds, err := Holds(n.Condition, x)
	for i := 0; holds && err == nil && i < len(n.Args); i++ {
		var arg api.Arg
		arg, err = n.Args[i].Eval(&x.Scope)
		x.Call.Args = append(x.Call.Args, arg)
	}
	if err != nil {
		x.fail(api.Reject(err), n.Site)
	}
	x.weigh(n.Site)
	return !holds || x.over()
}

// Holds evaluates a condition. A nil one holds.
func Holds(condition model.Expr, x *Exchange) (bool, error) {
	if condition == nil {
		return true, nil
	}
	value, err := condition.Eval(&x.Scope)
	return string(value) == "true", err
}

// invoke runs call under the handler's timeout, and returns when it started.
// A panic fails the call's messages: else one message could stop the daemon
// at every start.
func (n *node) invoke(ctx context.Context, call func(context.Context), fail func(error)) (started time.Time) {
	defer func() {
		if cause := recover(); cause != nil {
			fail(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	if !n.spec.Pure {
		started = time.Now()
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, started.Add(n.Timeout))
		defer cancel()
		n.active.Add(1)
		defer n.active.Add(-1)
	}
	call(ctx)
	return started
}

// conclude turns the outcome of x's call into that of x.
func (n *node) conclude(x *Exchange) (succeeded bool) {
	err := x.Call.Err
	x.Call.Err, x.ran = nil, true
	if succeeded = err == nil || errors.Is(err, api.ErrDrop); succeeded {
		if x.dropped = x.dropped || err != nil; !n.spec.Pure {
			x.Whole().Acted = true
		}
		if n.spec.Outbound {
			x.turns = append(x.turns, turn{node: n, args: append([]api.Arg(nil), x.Call.Args...)})
		}
	} else {
		x.fail(err, n.Site)
	}
	return succeeded
}

// branch is a case of a switch, or the chain that a call runs.
type branch struct {
	condition model.Expr
	nodes     []*node
}

// switchStep runs for each exchange the first branch whose condition holds.
type switchStep struct {
	chain    *Chain
	branches []branch
}

func (s *switchStep) Run(ctx context.Context, batch []*Exchange) {
	for _, b := range s.branches {
		var taken []*Exchange
		batch = without(batch, func(x *Exchange) bool {
			holds, err := Holds(b.condition, x)
			if err != nil {
				x.Call.Err = api.Reject(err)
			} else if holds {
				taken = append(taken, x)
			}
			return holds || err != nil
		})
		s.chain.run(ctx, b.nodes, taken)
	}
}
