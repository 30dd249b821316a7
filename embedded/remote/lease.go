package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/embedded/jetstream"
	"github.com/flowd/flowd/runtime/broker"
)

const (
	renewEvery = time.Second
	// holdWithout is how long a holder goes on that cannot renew. It outlasts an
	// election among the servers. Safety rests on the fences, and not on this.
	holdWithout = 20 * time.Second
)

// Lease implements broker.Fleet.
func (c *Cluster) Lease(ctx context.Context) (broker.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	holder, revision, err := c.trunk.Load().read(ctx, leaseKey)
	return broker.Lease{Holder: string(holder), Revision: revision}, err
}

// term is a broker.Term.
type term struct {
	cluster  *Cluster
	trunk    *trunk
	ctx      context.Context
	lose     context.CancelCauseFunc
	renewing sync.WaitGroup

	mu       sync.Mutex
	revision uint64
	// renewed is when the last write that succeeded began.
	renewed atomic.Pointer[time.Time]
}

// Take implements broker.Fleet.
func (c *Cluster) Take(ctx context.Context, lease broker.Lease) (broker.Term, error) {
	t, err := c.take(ctx, lease)
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (c *Cluster) take(ctx context.Context, lease broker.Lease) (*term, error) {
	t := &term{cluster: c, trunk: c.trunk.Load(), revision: lease.Revision}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := t.write(ctx, c.Self()); err != nil {
		return nil, err
	}
	t.ctx, t.lose = context.WithCancelCause(t.trunk.ctx)
	t.renewing.Go(t.keep)
	return t, nil
}

// takeUnused takes the lease unless a daemon renews it.
func (c *Cluster) takeUnused(ctx context.Context) (*term, error) {
	lease, err := c.Lease(ctx)
	if err != nil {
		return nil, err
	}
	if lease.Holder != "" {
		time.Sleep(broker.StaleAfter)
	}
	t, err := c.take(ctx, lease)
	if errors.Is(err, broker.ErrTaken) {
		err = fmt.Errorf("a daemon is running in the namespace %q: choose another in the broker block", c.options.Namespace)
	}
	return t, err
}

// write sets the lease, if nothing has since this term's last write.
func (t *term) write(ctx context.Context, holder string) error {
	began := time.Now()
	revision, err := t.trunk.bucket.Update(ctx, leaseKey, []byte(holder), t.revision)
	if err == nil {
		t.revision = revision
		t.renewed.Store(&began)
	} else if errors.Is(err, natsjs.ErrKeyRevisionMismatch) {
		return broker.ErrTaken
	}
	return err
}

// confirm renews the lease, and ends the term if it cannot.
func (t *term) confirm(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	limited, cancel := context.WithTimeoutCause(t.ctx, holdWithout, fmt.Errorf("the lease on the store could not be renewed for %s", holdWithout))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	err := jetstream.Insist(limited, func(ctx context.Context) error {
		err := t.write(ctx, t.cluster.Self())
		if !errors.Is(err, broker.ErrTaken) {
			return err
		}
		// It may have been this term's own write, whose answer was lost.
		if lease, failed := t.cluster.Lease(ctx); failed == nil && lease.Revision > t.revision {
			if t.revision = lease.Revision; lease.Holder != t.cluster.Self() {
				t.lose(err)
			}
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		t.lose(err)
	}
	return err
}

func (t *term) keep() {
	for {
		select {
		case <-time.After(renewEvery):
			_ = t.confirm(t.ctx) // The context has the cause.
		case <-t.ctx.Done():
			return
		}
	}
}

func (t *term) Confirm(ctx context.Context) error {
	if time.Since(*t.renewed.Load()) < renewEvery*3/2 {
		return context.Cause(t.ctx)
	}
	return t.confirm(ctx)
}

func (t *term) Context() context.Context { return t.ctx }

func (t *term) Open(ctx context.Context) (broker.Broker, error) {
	if unfinished, err := t.cluster.restoring(ctx); err != nil {
		return nil, err
	} else if unfinished {
		return nil, fmt.Errorf("the namespace %q holds a restore that did not end: run flowd restore again", t.cluster.options.Namespace)
	}
	return t.fence(ctx)
}

func (t *term) fence(ctx context.Context) (broker.Broker, error) {
	c := t.cluster
	return jetstream.Share(ctx, t.trunk.Connections, jetstream.Sharing{
		Namespace: c.options.Namespace, Replicas: c.options.Replicas, Confirm: t.confirm, Room: c.health.room, Space: c.health.space,
	})
}

func (t *term) Release() {
	t.mu.Lock()
	if t.ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(t.ctx, renewEvery)
		defer cancel()
		_ = t.write(ctx, "") // Else the others take it once it is stale.
	}
	t.lose(errors.New("the lease on the store was given up"))
	t.mu.Unlock()
	t.renewing.Wait()
}
