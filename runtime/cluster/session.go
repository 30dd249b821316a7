package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// op is what a member can ask. serve runs in the order of the requests, and must
// not wait. Its result is the reply, unless it is one of the three below.
type op interface {
	serve(s *session) (any, error)
}

// task is work that runs beside later requests, and that a keeper finishes
// before it hands over.
type task func() (any, error)

// poll is a task that can be given up, and then has had no effect. The member
// can cancel it, and asks the next keeper again.
type poll func(ctx context.Context) (any, error)

// interim is a reply, and a task that gives the next.
type interim struct {
	value any
	then  task
}

// session is the keeper's end of one.
type session struct {
	*keeper
	// dossier is guarded by the keeper's lock, as is conn, which is nil until a
	// session that was handed on resumes.
	dossier
	conn *conn
	// voided is the serial up to which the grants of its latest reload's stopped
	// owners are void.
	voided uint64
	// gone says that its link ended while the keeper was leaving.
	gone atomic.Bool
	// alive ends when the session does.
	alive context.Context
	kill  context.CancelFunc
	tasks sync.WaitGroup

	own       sync.Mutex
	polls     map[uint64]context.CancelCauseFunc
	claims    map[string]map[uint64]store.Claim
	consumers map[uint64]consumer
}

// dossier is what the keeper knows of a member, but for its claims and consumers.
type dossier struct {
	ID, Daemon string
	Outline    engine.Outline
	Grants     map[model.Ref]*grant
	// Stopping says that it wants no more grants.
	Stopping bool
	Answers  []answer
}

type consumer struct {
	*destination.Consumer
	made consumeOp
}

func (k *keeper) newSession(d dossier) *session {
	s := &session{keeper: k, dossier: d, polls: map[uint64]context.CancelCauseFunc{}, claims: map[string]map[uint64]store.Claim{}, consumers: map[uint64]consumer{}}
	if s.alive, s.kill = context.WithCancel(k.leaving); s.Grants == nil {
		s.Grants = map[model.Ref]*grant{}
	}
	return s
}

// listen serves requests until the link ends. Those that come once the keeper
// is leaving are left for the next.
func (s *session) listen(c *conn) {
	for {
		var r request
		if c.in.Decode(&r) != nil || r.Op == nil {
			return
		}
		if s.enter() {
			value, err := r.Op.serve(s)
			s.respond(c, r.ID, value, err)
			s.busy.Done()
		}
	}
}

var errCancelled = errors.New("cancelled")

func (s *session) respond(c *conn, id uint64, value any, err error) {
	switch next := value.(type) {
	case interim:
		_ = c.send(reply{ID: id, Value: next.value, More: true})
		s.respond(c, id, next.then, nil)
	case task:
		s.beside(func() {
			value, err := next()
			s.respond(c, id, value, err)
		})
	case poll:
		ctx, cancel := context.WithCancelCause(s.alive)
		s.own.Lock()
		s.polls[id] = cancel
		s.own.Unlock()
		s.beside(func() {
			defer cancel(nil)
			value, err := next(ctx)
			s.own.Lock()
			delete(s.polls, id)
			s.own.Unlock()
			if err != nil && errors.Is(context.Cause(ctx), errCancelled) {
				s.respond(c, id, nil, nil)
			} else if err == nil || ctx.Err() == nil {
				s.respond(c, id, value, err)
			}
		})
	default:
		_ = c.send(reply{ID: id, Value: value, Fault: faultOf(err)})
	}
}

// beside is called only from work that is counted as busy.
func (s *session) beside(work func()) {
	s.busy.Add(1)
	s.tasks.Go(func() {
		defer s.busy.Done()
		work()
	})
}

type cancelOp struct{ ID uint64 }

func (o cancelOp) serve(s *session) (any, error) {
	s.own.Lock()
	defer s.own.Unlock()
	if cancel := s.polls[o.ID]; cancel != nil {
		cancel(errCancelled)
	}
	return nil, nil
}

// confirmOp has a field because gob sends no struct without.
type confirmOp struct{ Unused bool }

func (confirmOp) serve(s *session) (any, error) {
	return poll(func(ctx context.Context) (any, error) { return nil, s.term.Confirm(ctx) }), nil
}

func (s *session) hold(claims []store.Claim) {
	s.own.Lock()
	defer s.own.Unlock()
	for _, claim := range claims {
		id := claim.Cursor.ID()
		if s.claims[id] == nil {
			s.claims[id] = map[uint64]store.Claim{}
		}
		s.claims[id][claim.Record.Seq] = claim
	}
}

// deliver gives the member claims.
func (s *session) deliver(claims []store.Claim, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	s.hold(claims)
	records := make([]*broker.Record, len(claims))
	for i, claim := range claims {
		records[i] = claim.Record
	}
	packed, err := pack(records)
	return delivery{runsOf(claims), packed}, err
}

// forget drops the claims that the receipts end.
func (s *session) forget(receipts ...broker.Receipt) {
	s.own.Lock()
	defer s.own.Unlock()
	for _, receipt := range receipts {
		delete(s.claims[receipt.Cursor], receipt.Seq)
	}
}

// wrapUp gives back all that the member had, once its writes are on disk.
func (s *session) wrapUp() {
	s.kill()
	s.tasks.Wait()
	for _, held := range s.claims {
		claims := make([]store.Claim, 0, len(held))
		for _, claim := range held {
			claim.Redelivered = true
			claims = append(claims, claim)
		}
		if len(claims) > 0 {
			s.engine.Release(claims[0].Cursor, claims)
		}
	}
	for _, c := range s.consumers {
		c.Close()
		s.engine.Abandon(c.Subscription())
	}
}
