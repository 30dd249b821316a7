package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/embedded/jetstream"
)

// trunk is a daemon's connections. They reconnect by themselves, but nats.go
// closes one for good after some of a server's errors, as for a message past a
// max_payload that has been lowered. Then the whole trunk is replaced.
type trunk struct {
	jetstream.Connections
	signals *nats.Conn
	manager natsjs.JetStream
	bucket  natsjs.KeyValue
	// ctx ends once one of them is closed, and with it any term.
	ctx context.Context
	end context.CancelCauseFunc
}

// lay makes a trunk, and puts it to use.
func (c *Cluster) lay(ctx context.Context) (err error) {
	t := &trunk{}
	t.ctx, t.end = context.WithCancelCause(c.ctx)
	// A server does not answer what it does not permit, so that would be tried for ever.
	ctx, forbid := context.WithCancelCause(ctx)
	defer forbid(nil)
	defer context.AfterFunc(t.ctx, func() { forbid(context.Cause(t.ctx)) })()
	for _, conn := range []**nats.Conn{&t.signals, &t.Writes, &t.Reads} {
		if *conn, err = c.connect(ctx, conn == &t.signals, forbid, t.end); err != nil {
			t.close()
			return fmt.Errorf("cannot use the NATS servers %s: %w", strings.Join(c.options.URLs, ", "), err)
		}
		c.followMajority(t.ctx, *conn)
	}
	if c.options.Replicas == 0 {
		if c.options.Replicas = 3; t.signals.ConnectedClusterName() == "" {
			c.options.Replicas = 1
		}
	}
	if t.manager, err = natsjs.New(t.signals); err == nil {
		err = t.openBucket(ctx, c.options)
	}
	if err == nil {
		err = c.listen(t.signals)
	}
	if err == nil {
		err = t.trySubjects("$KV."+t.bucket.Bucket()+"."+trialKey, c.prefix+c.self+"."+trialKey)
	} else if errors.Is(context.Cause(ctx), nats.ErrPermissionViolation) {
		err = context.Cause(ctx)
	}
	if err != nil {
		t.close()
		return fmt.Errorf("cannot use the namespace %q on the NATS servers: %w", c.options.Namespace, err)
	}
	c.trunk.Store(t)
	return nil
}

// trySubjects fails if the server forbids one of them, or a subscription made before.
func (t *trunk) trySubjects(subjects ...string) error {
	// A server that has gone meanwhile is waited for later.
	for _, subject := range subjects {
		_ = t.signals.Publish(subject, nil)
	}
	_ = t.signals.FlushTimeout(2 * time.Second)
	if err := t.signals.LastError(); errors.Is(err, nats.ErrPermissionViolation) {
		return err
	}
	return nil
}

func (t *trunk) close() {
	t.end(nil)
	for _, conn := range []*nats.Conn{t.signals, t.Writes, t.Reads} {
		conn.Close()
	}
}

func (c *Cluster) keepTrunk() {
	for {
		t := c.trunk.Load()
		if <-t.ctx.Done(); c.ctx.Err() != nil {
			return
		}
		t.close()
		for err := context.Cause(t.ctx); err != nil; err = c.lay(c.ctx) {
			select {
			case <-time.After(time.Second):
				c.options.Log.Error("connects to NATS anew", "error", err)
			case <-c.ctx.Done():
				return
			}
		}
	}
}
