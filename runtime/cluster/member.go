package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// handoverTime is how long requests wait for the next keeper.
const handoverTime = 15 * time.Second

// member is a daemon's end of a session. It lives as long as its store.
type member struct {
	node  *Node
	id    string
	store *store.Store
	// ctx ends, with the cause, when the store fails or closes.
	ctx context.Context

	// sending keeps requests in order, and is taken before mu. conn is nil
	// between keepers.
	sending sync.Mutex
	conn    *conn

	mu      sync.Mutex
	keeper  string
	lastID  uint64
	pending map[uint64]pending // nil once it has ended
	grants  map[model.Ref]grant

	confirming sync.Mutex
	confirmed  atomic.Pointer[time.Time]
	// changes and writing are what store.Activity gives.
	changes atomic.Uint64
	writing atomic.Int64
}

// pending is a request that has not had its last reply. handle must not block.
type pending struct {
	op     op
	handle func(value any, err error, more bool)
}

// join starts a session, and waits for there to be a keeper.
func (n *Node) join(ctx context.Context) (*member, error) {
	m := &member{node: n, id: rand.Text(), pending: map[uint64]pending{}, grants: map[model.Ref]grant{}}
	link, err := n.find(ctx, hello{Session: m.id})
	if err != nil {
		return nil, err
	}
	var end context.CancelCauseFunc
	m.store = store.NewClient(storeClient{m})
	m.ctx, end = context.WithCancelCause(context.Background())
	m.conn, m.keeper = link.conn, link.to
	m.confirmed.Store(&time.Time{})
	go func() {
		<-m.store.Failed()
		end(m.store.Err())
	}()
	n.workers.Go(func() { m.run(link.conn) })
	return m, nil
}

func (m *member) Store() *store.Store              { return m.store }
func (m *member) Destinations() destination.Keeper { return destinationClient{m} }

// run takes in replies, from one keeper after another, until the session ends.
func (m *member) run(c *conn) {
	var err error
	for err == nil {
		if err = m.receive(c); err == nil {
			c, err = m.resume()
		}
	}
	m.store.Fail(control.Errorf(control.ErrUnavailable, "%w", err))
	m.mu.Lock()
	unanswered := m.pending
	m.pending = nil
	m.mu.Unlock()
	for _, p := range unanswered {
		p.handle(nil, m.store.Err(), false)
	}
}

// receive returns nil if the keeper has handed the session on.
func (m *member) receive(c *conn) error {
	defer func() { m.node.workers.Go(c.close) }()
	defer context.AfterFunc(m.ctx, c.close)()
	for {
		var r reply
		if err := c.in.Decode(&r); err != nil && m.keeperName() == m.node.fleet.Self() {
			return fmt.Errorf("lost the store on the NATS servers: %w", err)
		} else if err != nil {
			return fmt.Errorf("lost the daemon %s, which kept the store: %w", m.keeperName(), err)
		} else if r.Moved {
			return nil
		}
		m.mu.Lock()
		p, awaited := m.pending[r.ID]
		if !r.More {
			delete(m.pending, r.ID)
		}
		m.mu.Unlock()
		if awaited {
			p.handle(r.Value, r.Fault.err(), r.More)
		}
	}
}

// resume finds the next keeper, and asks it all that the last has not answered.
func (m *member) resume() (*conn, error) {
	m.sending.Lock()
	m.conn = nil
	m.sending.Unlock()
	ctx, cancel := context.WithTimeoutCause(m.ctx, handoverTime, fmt.Errorf("no daemon took over the store within %s", handoverTime))
	defer cancel()
	link, err := m.node.find(ctx, hello{Session: m.id, Resume: true})
	if err != nil {
		return nil, err
	}
	m.sending.Lock()
	m.mu.Lock()
	unanswered := maps.Clone(m.pending)
	m.conn, m.keeper = link.conn, link.to
	m.mu.Unlock()
	go func() { // Replies must be read meanwhile.
		defer m.sending.Unlock()
		for _, id := range slices.Sorted(maps.Keys(unanswered)) {
			_ = link.send(request{id, unanswered[id].op})
		}
	}()
	return link.conn, nil
}

func (m *member) keeperName() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.keeper
}

// send returns the request's id. handle gets each reply, or the session's end.
func (m *member) send(o op, handle func(value any, err error, more bool)) uint64 {
	m.sending.Lock()
	defer m.sending.Unlock()
	m.mu.Lock()
	m.lastID++
	id, over := m.lastID, m.pending == nil
	if !over {
		m.pending[id] = pending{o, handle}
	}
	m.mu.Unlock()
	if over {
		handle(nil, m.store.Err(), false)
	} else if m.conn != nil {
		_ = m.conn.send(request{id, o})
	}
	return id
}

// tell sends a request whose reply says nothing.
func (m *member) tell(o op) { m.send(o, func(any, error, bool) {}) }

// ask waits for a reply. If ctx ends first, the reply is dropped.
func ask[T any](ctx context.Context, m *member, o op) (result T, err error) {
	var value T
	done := make(chan error, 1)
	id := m.send(o, func(got any, err error, _ bool) {
		value, _ = got.(T)
		done <- err
	})
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		m.tell(cancelOp{id})
		return result, context.Cause(ctx)
	}
}

// demand is ask for what the session cannot go on without.
func demand[T any](m *member, o op) T {
	result, err := ask[T](context.Background(), m, o)
	m.must(err)
	return result
}

func (m *member) must(err error) {
	if err != nil {
		m.store.Fail(err)
	}
}

// fetch asks for claims, which are never dropped. take does not block, and has
// been called, or never will be, once withdraw returns.
func (m *member) fetch(o op, take func([]store.Claim)) (withdraw func()) {
	done := make(chan struct{})
	id := m.send(o, func(value any, err error, _ bool) {
		defer close(done)
		if d, is := value.(delivery); is {
			claims, err := d.claims(m.store)
			m.must(err)
			m.changes.Add(uint64(len(claims)))
			take(claims)
		} else if !errors.Is(err, control.ErrNotFound) { // A reload has removed the destination.
			m.must(err)
		}
	})
	return func() {
		select {
		case <-done:
		default:
			m.tell(cancelOp{id})
			<-done
		}
	}
}

// confirm keeps a daemon that was paused, or cut off, from starting work that
// may be another's by now.
func (m *member) confirm() error {
	const goodFor = time.Second
	if time.Since(*m.confirmed.Load()) < goodFor {
		return m.store.Err()
	}
	m.confirming.Lock()
	defer m.confirming.Unlock()
	for time.Since(*m.confirmed.Load()) >= goodFor && m.store.Err() == nil {
		asked := time.Now()
		demand[any](m, confirmOp{})
		m.confirmed.Store(&asked)
	}
	return m.store.Err()
}
