package cluster

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// keeper is one term of keeping the store.
type keeper struct {
	node   *Node
	log    *slog.Logger
	term   broker.Term
	engine *engine.Keeper
	store  *store.Store
	// leaving ends when no more work is taken on, and busy counts what has been.
	leaving context.Context
	leave   context.CancelCauseFunc
	busy    sync.WaitGroup
	// retire asks for a handover, and review for a look at the grants.
	retire, review chan struct{}
	// opened and ended are closed in turn. err is how it ended.
	opened, ended chan struct{}
	err           error

	// adopting is taken before mu. priorities has that setting of each open destination.
	adopting   sync.Mutex
	priorities map[model.Ref]bool

	mu       sync.Mutex
	sessions []*session
	duties   []duty
	serial   uint64
	// changed is closed, and replaced, when a grant or an answer has.
	changed chan struct{}
}

func newKeeper(n *Node) *keeper {
	k := &keeper{
		node: n, log: n.log, retire: make(chan struct{}, 1), review: make(chan struct{}, 1),
		opened: make(chan struct{}), ended: make(chan struct{}), changed: make(chan struct{}),
	}
	k.leaving, k.leave = context.WithCancelCause(context.Background())
	return k
}

// open recovers the store, and the sessions that were handed on. If it fails,
// abort must follow.
func (k *keeper) open(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(k.term.Context(), cancel)()
	streams, err := k.term.Open(ctx)
	if err != nil {
		return err
	}
	if k.engine, err = engine.Keep(ctx, engine.KeeperOptions{Broker: streams, Wheel: k.node.wheel, Log: k.log, Settle: k.settle, Answer: k.answer}); err != nil {
		return err
	}
	k.store = k.engine.Store()
	context.AfterFunc(k.term.Context(), func() { k.store.Fail(context.Cause(k.term.Context())) })
	if err := k.inherit(ctx); err != nil {
		return err
	}
	k.log.Info("this daemon keeps the store", "daemon", k.node.fleet.Self())
	close(k.opened)
	k.node.workers.Go(k.run)
	return nil
}

func (k *keeper) abort() {
	k.leave(errMoved)
	if k.engine != nil {
		k.store.Fail(errMoved)
		_ = k.engine.Close() // Why it could not open matters more.
	}
	if k.term != nil {
		k.term.Release()
	}
	k.node.keeper.Store(nil)
	close(k.opened)
}

// enter counts work as busy, unless the keeper is leaving.
func (k *keeper) enter() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.leaving.Err() != nil {
		return false
	}
	k.busy.Add(1)
	return true
}

func (k *keeper) run() {
	const sweepEvery = 10 * time.Second
	reviews, sweeps := time.NewTicker(time.Second), time.NewTicker(sweepEvery)
	defer reviews.Stop()
	defer sweeps.Stop()
	for running := true; running; {
		select {
		case <-reviews.C:
			k.reassess()
		case <-k.review:
			k.reassess()
		case <-sweeps.C:
			k.busy.Go(k.engine.Sweep)
		case <-k.retire:
			running = false
		case <-k.store.Failed():
			k.log.Error("this daemon no longer keeps the store", "error", k.store.Err())
			running = false
		}
	}
	k.mu.Lock()
	k.leave(errMoved)
	k.mu.Unlock()
	k.err = k.handOver()
	close(k.ended)
}

// resign hands over, and says how that went.
func (k *keeper) resign() error {
	failed := k.store.Err() != nil
	store.Nudge(k.retire)
	if <-k.ended; failed {
		return nil // That has been told.
	}
	return k.err
}

var errUnknownSession = errors.New("the daemon that keeps the store now does not know this one's session")

// serve runs a session on a link, and ends it with the link.
func (k *keeper) serve(c *conn, h hello) error {
	k.mu.Lock()
	s := k.session(h.Session)
	switch {
	case k.leaving.Err() != nil:
		k.mu.Unlock()
		return errNotKeeper
	case h.Resume && (s == nil || s.conn != nil || s.alive.Err() != nil):
		k.mu.Unlock()
		return errUnknownSession
	case !h.Resume:
		s = k.newSession(dossier{ID: h.Session, Daemon: h.Daemon})
		k.sessions = append(k.sessions, s)
	}
	s.conn = c
	k.busy.Add(1) // The welcome must not come after the last word.
	k.mu.Unlock()
	_ = c.send(reply{})
	k.busy.Done()
	store.Nudge(k.review)
	s.listen(c)
	k.end(s)
	return nil
}

func (k *keeper) session(id string) *session {
	if i := slices.IndexFunc(k.sessions, func(s *session) bool { return s.ID == id }); i >= 0 {
		return k.sessions[i]
	}
	return nil
}

// end frees a session's claims, and only then its grants.
func (k *keeper) end(s *session) {
	if !k.enter() {
		s.gone.Store(true)
		return
	}
	defer k.busy.Done()
	s.wrapUp()
	k.mu.Lock()
	k.sessions = slices.DeleteFunc(k.sessions, func(other *session) bool { return other == s })
	if len(s.Grants) > 0 && !s.Stopping {
		k.log.Warn("lost a daemon, whose work goes to the others", "daemon", s.Daemon)
	}
	k.announce()
	k.mu.Unlock()
	store.Nudge(k.review)
	if err := k.adopt(nil, engine.Outline{}, nil); err != nil {
		k.store.Fail(err)
	}
}

// duty is an owner as the members have declared it between them.
type duty struct {
	engine.Duty
	// able are the sessions that can run it.
	able []*session
	// rivals must have stopped before it starts.
	rivals []rival
}

// rival is a session's listener to the messages that another version of the
// flows gives to a listener with order_by, as when that is renamed.
type rival struct {
	*session
	listener model.Ref
}

func (r rival) lingers() bool { return r.Grants[r.listener] != nil }

// adopt puts in force all that the members have declared, with outline as that
// of s, which may be nil. The grants of s for the stopped owners end.
func (k *keeper) adopt(s *session, outline engine.Outline, stopped []model.Ref) error {
	k.adopting.Lock()
	defer k.adopting.Unlock()
	k.mu.Lock()
	outlines := map[*session]engine.Outline{}
	for _, other := range k.sessions {
		if outlines[other] = other.Outline; other == s {
			outlines[other] = outline
		}
	}
	k.mu.Unlock()
	union, duties := unite(outlines)
	priorities, reopen := map[model.Ref]bool{}, false
	for _, d := range union.Destinations {
		if was, open := k.priorities[d.Ref]; open && was != d.Priorities {
			d.Priorities, reopen = was, true
		}
		priorities[d.Ref] = d.Priorities
	}
	if err := k.engine.Adopt(union); err != nil {
		return err
	}
	// That setting changes only when the store is opened, which a handover does.
	if k.priorities = priorities; reopen {
		store.Nudge(k.retire)
	}
	k.mu.Lock()
	if k.duties = duties; s != nil {
		s.Outline = outline
		for _, ref := range stopped {
			delete(s.Grants, ref)
		}
		s.voided = k.serial
	}
	k.announce()
	k.mu.Unlock()
	k.reassess()
	return nil
}

// unite returns each block as the latest outline that has it says, sorted by name.
func unite(outlines map[*session]engine.Outline) (union engine.Outline, all []duty) {
	destinations, duties := map[model.Ref]model.Destination{}, map[model.Ref]duty{}
	sessions := slices.SortedFunc(maps.Keys(outlines), func(a, b *session) int { return outlines[a].Loaded.Compare(outlines[b].Loaded) })
	sole, rivals := map[string]model.Ref{}, map[model.Ref][]rival{}
	for _, s := range sessions {
		for _, d := range outlines[s].Duties {
			if d.Ordered {
				sole[d.Feed()] = d.Ref
			}
		}
	}
	for _, s := range sessions {
		for _, d := range outlines[s].Destinations {
			destinations[d.Ref] = *d
		}
		for _, d := range outlines[s].Duties {
			able := []*session{s}
			if ordered := sole[d.Feed()]; ordered != "" && ordered != d.Ref {
				able, rivals[ordered] = nil, append(rivals[ordered], rival{s, d.Ref})
			}
			// While any daemon leases an owner, only such daemons run it.
			switch known := duties[d.Ref]; {
			case d.Leased && !known.Leased:
				duties[d.Ref] = duty{Duty: d, able: able}
			case d.Leased == known.Leased:
				duties[d.Ref] = duty{Duty: d, able: append(known.able, able...)}
			}
		}
	}
	for _, ref := range slices.Sorted(maps.Keys(destinations)) {
		union.Destinations = append(union.Destinations, new(destinations[ref]))
	}
	for _, ref := range slices.Sorted(maps.Keys(duties)) {
		union.Duties, all = append(union.Duties, duties[ref].Duty), append(all, duty{duties[ref].Duty, duties[ref].able, rivals[ref]})
	}
	return union, all
}
