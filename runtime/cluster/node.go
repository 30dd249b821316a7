package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/wheel"
)

// Node is a daemon's place in a cluster, from its start to its end. It outlasts
// its sessions, and keeps the store whenever no other daemon does.
type Node struct {
	fleet broker.Fleet
	wheel *wheel.Wheel
	log   *slog.Logger
	// keeper and engine are the latest, or nil.
	keeper  atomic.Pointer[keeper]
	engine  atomic.Pointer[engine.Engine]
	taking  sync.Mutex
	closing atomic.Bool

	// lease has been as it is since that time.
	mu    sync.Mutex
	lease broker.Lease
	since time.Time

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New returns a node that must be closed, before the fleet is.
func New(fleet broker.Fleet, w *wheel.Wheel, log *slog.Logger) *Node {
	register()
	n := &Node{fleet: fleet, wheel: w, log: log}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.workers.Go(n.accept)
	// By the time that a session is lost, the node knows whether the lease is stale.
	n.workers.Go(func() {
		for pause(n.ctx, 500*time.Millisecond) {
			_, _, _ = n.look(n.ctx)
		}
	})
	return n
}

// pause says whether the time has passed before ctx ended.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

// Close hands the store on, if this daemon keeps it. Its engine must be closed.
func (n *Node) Close() (err error) {
	n.closing.Store(true)
	n.taking.Lock()
	k := n.keeper.Load()
	n.taking.Unlock()
	if k != nil {
		err = k.resign()
	}
	n.stop()
	n.workers.Wait()
	return err
}

func (n *Node) accept() {
	for {
		select {
		case link := <-n.fleet.Links():
			n.workers.Go(func() { n.greet(link) })
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) greet(link io.ReadWriteCloser) {
	c := newConn(link)
	defer c.close()
	defer context.AfterFunc(n.ctx, c.close)()
	var h hello
	err := c.in.Decode(&h)
	switch {
	case err != nil:
	case h.Version != protocolVersion:
		err = fmt.Errorf("the daemon %s speaks version %d of the cluster's protocol, and this one %d: stop the older daemons first", n.fleet.Self(), protocolVersion, h.Version)
	case h.Call != nil:
		n.answer(c, h.Call)
		return
	default:
		var k *keeper
		if k, err = n.keeping(); err == nil {
			err = k.serve(c, h)
		}
	}
	if err != nil {
		_ = c.send(reply{Fault: faultOf(err)})
	}
}

// keeping returns this daemon's keeper, once that is open.
func (n *Node) keeping() (*keeper, error) {
	k := n.keeper.Load()
	if k == nil {
		return nil, errNotKeeper
	}
	if <-k.opened; k.leaving.Err() != nil {
		return nil, errNotKeeper
	}
	return k, nil
}

// look reads the lease, and says whether it can be taken.
func (n *Node) look(ctx context.Context) (_ broker.Lease, free bool, err error) {
	lease, err := n.fleet.Lease(ctx)
	n.mu.Lock()
	defer n.mu.Unlock()
	if err != nil {
		return n.lease, false, err
	}
	if n.since.IsZero() || lease.Revision > n.lease.Revision || lease != n.lease && time.Since(n.since) > broker.StaleAfter {
		n.lease, n.since = lease, time.Now()
	}
	return n.lease, n.lease.Holder == "" || n.lease.Holder == n.fleet.Self() || time.Since(n.since) > broker.StaleAfter, nil
}

// take makes this daemon the keeper, unless another is quicker. It fails if the
// store cannot be opened.
func (n *Node) take(ctx context.Context, lease broker.Lease) error {
	n.taking.Lock()
	defer n.taking.Unlock()
	if n.keeper.Load() != nil || n.closing.Load() {
		return nil
	}
	k := newKeeper(n)
	n.keeper.Store(k) // Those who see the lease first are to wait for it.
	var err error
	if k.term, err = n.fleet.Take(ctx, lease); err != nil {
		k.abort()
		return nil
	}
	if err = k.open(ctx); err != nil {
		if k.term.Context().Err() != nil {
			n.log.Warn("lost the lease while opening the store", "error", err)
			err = nil
		}
		k.abort()
	}
	return err
}

// approach is a hello to a daemon that may be the keeper.
type approach struct {
	*conn
	to     string
	answer chan error
}

func (n *Node) approach(to string, h hello) *approach {
	a := &approach{conn: newConn(n.fleet.Dial(to)), to: to, answer: make(chan error, 1)}
	go func() {
		var welcome reply
		if a.send(h) != nil || a.in.Decode(&welcome) != nil {
			a.answer <- errNotKeeper
		} else {
			a.answer <- welcome.Fault.err()
		}
	}()
	return a
}

func (a *approach) abandon() {
	if a != nil {
		go a.close()
	}
}

// find returns a link on which the keeper has accepted h.
func (n *Node) find(ctx context.Context, h hello) (*approach, error) {
	h.Version, h.Daemon = protocolVersion, n.fleet.Self()
	var a *approach
	warn := time.Now().Add(10 * time.Second)
	for wait := 5 * time.Millisecond; ctx.Err() == nil; wait = min(2*wait, 200*time.Millisecond) {
		lease, free, trouble := n.look(ctx)
		if free {
			if err := n.take(ctx, lease); err != nil {
				a.abandon()
				return nil, err
			}
		}
		if n.keeper.Load() != nil {
			lease.Holder = n.fleet.Self()
		}
		if a != nil && a.to != lease.Holder && len(a.answer) == 0 {
			a.abandon()
			a = nil
		}
		if a == nil && lease.Holder != "" {
			a = n.approach(lease.Holder, h)
		}
		var answer chan error
		if a != nil {
			answer = a.answer
		}
		select {
		case err := <-answer:
			if err == nil {
				return a, nil
			} else if a.abandon(); !errors.Is(err, errNotKeeper) {
				return nil, err
			}
			a = nil
			pause(ctx, wait)
		case <-time.After(wait):
		case <-ctx.Done():
		}
		if time.Now().After(warn) {
			warn = time.Now().Add(30 * time.Second)
			n.log.Warn("no daemon keeps the store yet: are most of the NATS servers up?", "lease", lease.Holder, "error", trouble)
		}
	}
	a.abandon()
	return nil, context.Cause(ctx)
}
