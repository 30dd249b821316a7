package cluster

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/model"
)

// A call is answered with any number of values, by a keeper or by a member.
type (
	keeperCall interface {
		atKeeper(ctx context.Context, k *keeper, emit func(any) error) error
	}
	memberCall interface {
		atMember(ctx context.Context, e *engine.Engine, emit func(any) error) error
	}
)

// answer serves a call, until it is done or the caller closes the link.
func (n *Node) answer(c *conn, call any) {
	ctx, cancel := context.WithCancelCause(n.ctx)
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		cancel(c.in.Decode(new(bool)))
	}()
	emit := func(value any) error { return c.send(reply{Value: value, More: true}) }
	err := errNotKeeper
	if call, is := call.(memberCall); is && n.engine.Load() != nil {
		err = call.atMember(ctx, n.engine.Load(), emit)
	}
	if call, is := call.(keeperCall); is {
		if k, _ := n.keeping(); k != nil && k.enter() {
			// A caller that reads slowly must not hold up a handover.
			stop := context.AfterFunc(k.leaving, func() {
				cancel(errMoved)
				if pause(n.ctx, resumeTime/4) {
					c.close()
				}
			})
			if err = call.atKeeper(ctx, k, emit); !stop() {
				err = errMoved
			}
			k.busy.Done()
		}
	}
	_ = c.send(reply{Fault: faultOf(err)})
	<-hungUp
}

// call yields what a daemon answers.
func call[T any](ctx context.Context, n *Node, daemon string, what any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		c := newConn(n.fleet.Dial(daemon))
		defer func() { go c.close() }()
		defer context.AfterFunc(ctx, c.close)()
		_ = c.send(hello{Version: protocolVersion, Daemon: n.fleet.Self(), Call: what})
		for {
			var r reply
			if err := c.in.Decode(&r); err != nil {
				yield(none, cmp.Or(context.Cause(ctx), control.Errorf(control.ErrUnavailable, "lost the daemon %s: %w", daemon, err)))
				return
			}
			if value, _ := r.Value.(T); !r.More {
				if r.Fault != nil {
					yield(none, r.Fault.err())
				}
				return
			} else if !yield(value, nil) {
				return
			}
		}
	}
}

// callKeeper is call for whichever daemon keeps the store.
func callKeeper[T any](ctx context.Context, m *member, what keeperCall) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		for again := true; again; {
			// A session's request is answered only once a handover is complete.
			if _, err := ask[any](ctx, m, confirmOp{}); err != nil {
				yield(none, err)
				return
			}
			again = false
			for value, err := range call[T](ctx, m.node, m.keeperName(), what) {
				if again = errors.Is(err, errNotKeeper); again || !yield(value, err) {
					break
				}
			}
		}
	}
}

// last returns the last value of an answer, and its error.
func last[T any](answer iter.Seq2[T, error]) (result T, failure error) {
	for value, err := range answer {
		if failure = err; err == nil {
			result = value
		}
	}
	return result, failure
}

func relay[T any](values iter.Seq2[T, error], emit func(any) error) error {
	for value, err := range values {
		if err == nil {
			err = emit(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type browseCall struct{ Filter control.Filter }

func (c browseCall) atKeeper(ctx context.Context, k *keeper, emit func(any) error) error {
	return relay(k.engine.Browse(ctx, c.Filter), emit)
}

type deadLettersCall struct{ Filter control.Filter }

func (c deadLettersCall) atKeeper(ctx context.Context, k *keeper, emit func(any) error) error {
	return relay(k.engine.DeadLetters(ctx, c.Filter), emit)
}

// clearCall purges messages or dead letters, or replays those.
type clearCall struct {
	Filter       control.Filter
	Dead, Replay bool
}

func (c clearCall) atKeeper(ctx context.Context, k *keeper, emit func(any) error) error {
	act := k.engine.Purge
	if c.Replay {
		act = k.engine.Replay
	} else if c.Dead {
		act = k.engine.PurgeDeadLetters
	}
	count, err := act(ctx, c.Filter)
	return cmp.Or(emit(count), err)
}

// ownerCall stops an owner, unless it says otherwise.
type ownerCall struct {
	Owner       model.Ref
	Start, Fire bool
}

func (c ownerCall) atKeeper(ctx context.Context, k *keeper, _ func(any) error) error {
	if c.Fire {
		return k.engine.Fire(ctx, c.Owner)
	} else if !c.Start {
		return k.engine.Stop(ctx, c.Owner)
	}
	if err := k.engine.Start(ctx, c.Owner); err != nil {
		return err
	}
	if err := k.start(c.Owner); err != nil {
		return control.Errorf(control.ErrConflict, "%s cannot start %w", c.Owner, err)
	}
	return nil
}

type deleteCall struct{ Name string }

func (c deleteCall) atKeeper(ctx context.Context, k *keeper, _ func(any) error) error {
	return k.engine.Delete(ctx, c.Name)
}

type backupCall struct{ Unused bool }

// emitter is an io.Writer.
type emitter func(any) error

func (emit emitter) Write(data []byte) (int, error) { return len(data), emit(data) }

func (backupCall) atKeeper(ctx context.Context, k *keeper, emit func(any) error) error {
	out := bufio.NewWriterSize(emitter(emit), 256<<10)
	if err := k.engine.Backup(ctx, out); err != nil {
		return err
	}
	return out.Flush()
}

type tapCall struct{ Request control.Tap }

func (c tapCall) atMember(ctx context.Context, e *engine.Engine, emit func(any) error) error {
	return relay(e.Tap(ctx, c.Request), emit)
}

type workCall struct{ Unused bool }

func (workCall) atMember(ctx context.Context, e *engine.Engine, emit func(any) error) error {
	status, err := e.Status(ctx)
	return cmp.Or(err, emit(status))
}
