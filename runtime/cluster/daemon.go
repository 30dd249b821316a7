package cluster

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/model"
)

// Daemon is a member's engine, and answers for the whole cluster. It is good for
// one session: when that is lost, its store fails.
type Daemon struct {
	*engine.Engine
	member *member
}

var _ control.Daemon = (*Daemon)(nil)

// Prepare is engine.Prepare for a new session. It waits for there to be a keeper.
func (n *Node) Prepare(ctx context.Context, options engine.Options) (*Daemon, error) {
	for {
		m, err := n.join(ctx)
		if err != nil {
			return nil, err
		}
		options.Member = m
		stop := context.AfterFunc(ctx, func() { m.store.Fail(context.Cause(ctx)) })
		e, err := engine.Prepare(ctx, options)
		if stop(); err == nil {
			return &Daemon{Engine: e, member: m}, nil
		} else if !errors.Is(m.store.Err(), control.ErrUnavailable) {
			return nil, err
		}
	}
}

// Begin starts the owners that the keeper grants, now and later.
func (d *Daemon) Begin() error {
	n := d.member.node
	err := d.Engine.Begin()
	n.engine.Store(d.Engine)
	n.workers.Go(func() { d.member.follow(d.Engine) })
	return err
}

// Browse implements control.Daemon.
func (d *Daemon) Browse(ctx context.Context, filter control.Filter) iter.Seq2[control.Stored, error] {
	return callKeeper[control.Stored](ctx, d.member, browseCall{filter})
}

// Purge implements control.Daemon.
func (d *Daemon) Purge(ctx context.Context, filter control.Filter) (int, error) {
	return last(callKeeper[int](ctx, d.member, clearCall{Filter: filter}))
}

// DeadLetters implements control.Daemon.
func (d *Daemon) DeadLetters(ctx context.Context, filter control.Filter) iter.Seq2[control.DeadLetter, error] {
	return callKeeper[control.DeadLetter](ctx, d.member, deadLettersCall{filter})
}

// Replay implements control.Daemon.
func (d *Daemon) Replay(ctx context.Context, filter control.Filter) (int, error) {
	return last(callKeeper[int](ctx, d.member, clearCall{Filter: filter, Replay: true}))
}

// PurgeDeadLetters implements control.Daemon.
func (d *Daemon) PurgeDeadLetters(ctx context.Context, filter control.Filter) (int, error) {
	return last(callKeeper[int](ctx, d.member, clearCall{Filter: filter, Dead: true}))
}

func (d *Daemon) order(ctx context.Context, what keeperCall) error {
	_, err := last(callKeeper[any](ctx, d.member, what))
	return err
}

// Start implements control.Daemon, for all the daemons.
func (d *Daemon) Start(ctx context.Context, owner model.Ref) error {
	return d.order(ctx, ownerCall{Owner: owner, Start: true})
}

// Stop implements control.Daemon, for all the daemons.
func (d *Daemon) Stop(ctx context.Context, owner model.Ref) error {
	return d.order(ctx, ownerCall{Owner: owner})
}

// Fire implements control.Daemon.
func (d *Daemon) Fire(ctx context.Context, trigger model.Ref) error {
	return d.order(ctx, ownerCall{Owner: trigger, Fire: true})
}

// Delete implements control.Daemon.
func (d *Daemon) Delete(ctx context.Context, name string) error {
	return d.order(ctx, deleteCall{name})
}

// Backup implements control.Daemon.
func (d *Daemon) Backup(ctx context.Context, out io.Writer) error {
	for data, err := range callKeeper[[]byte](ctx, d.member, backupCall{}) {
		if err == nil {
			_, err = out.Write(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
