package cluster

import (
	"cmp"
	"errors"
	"slices"

	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// grant tells a member to run an owner, or to stop. One for a leased owner is
// its lease: no other is given until the member has said that it has stopped,
// or its session has ended.
type grant struct {
	On bool
	// Serial orders all the grants of a keeper, and of those that it hands over to.
	Serial uint64
	// Done says that the member has acted on it, and Error why it could not.
	Done  bool
	Error string
}

// announce wakes those who wait for a change. k.mu is held.
func (k *keeper) announce() {
	close(k.changed)
	k.changed = make(chan struct{})
}

func (s *session) runs(ref model.Ref) bool { return s.Grants[ref] != nil && s.Grants[ref].On }

func (s *session) set(ref model.Ref, on bool) {
	if s.runs(ref) != on {
		s.issue(ref, on)
	}
}

func (s *session) issue(ref model.Ref, on bool) {
	s.serial++
	s.Grants[ref] = &grant{On: on, Serial: s.serial}
}

// willing says that the session can be given an owner that it does not run.
func (s *session) willing() bool { return !s.Stopping && s.alive.Err() == nil }

// reassess brings the grants a step nearer to how they should be.
func (k *keeper) reassess() {
	k.mu.Lock()
	defer k.mu.Unlock()
	before := k.serial
	load := map[*session]int{}
	var vacant, held []duty
	for _, d := range k.duties {
		wanted, leased := k.engine.Wanted(d.Ref), d.Leased || k.engine.Burdened(d.Ref)
		var holder *session
		for _, s := range k.sessions {
			switch able := wanted && slices.Contains(d.able, s); {
			case !able, leased && holder != nil:
				s.set(d.Ref, false)
			case leased && s.runs(d.Ref):
				holder = s
			case !leased && s.willing():
				s.set(d.Ref, true)
			}
		}
		if holder != nil {
			load[holder], held = load[holder]+1, append(held, d)
		} else if wanted && leased {
			vacant = append(vacant, d)
		}
	}
	moving := false
	for _, d := range vacant {
		if slices.ContainsFunc(k.sessions, func(s *session) bool { return s.Grants[d.Ref] != nil }) || slices.ContainsFunc(d.rivals, rival.lingers) {
			moving = true
		} else if s := d.idlest(load); s != nil {
			s.set(d.Ref, true)
			load[s]++
		}
	}
	if !moving {
		balance(held, load)
	}
	if k.serial != before {
		k.announce()
	}
}

// idlest returns the willing session with the fewest leases, or nil.
func (d duty) idlest(load map[*session]int) (idlest *session) {
	for _, s := range d.able {
		if s.willing() && s.conn != nil && (idlest == nil || load[s] <= load[idlest]) {
			idlest = s
		}
	}
	return idlest
}

// balance takes leases from those who have two more than another. Once they
// have stopped, reassess gives them to the idlest.
func balance(held []duty, load map[*session]int) {
	for _, d := range held {
		from, to := d.able[slices.IndexFunc(d.able, func(s *session) bool { return s.runs(d.Ref) })], d.idlest(load)
		if !d.Settled && to != nil && from.willing() && from.Grants[d.Ref].Done && load[from] > load[to]+1 {
			from.set(d.Ref, false)
			load[from], load[to] = load[from]-1, load[to]+1
		}
	}
}

// settle returns once every member has acted on its grant for an owner, or the
// keeper is leaving.
func (k *keeper) settle(ref model.Ref) {
	for {
		k.reassess()
		k.mu.Lock()
		changed := k.changed
		awaited := slices.ContainsFunc(k.sessions, func(s *session) bool { return s.Grants[ref] != nil && !s.Grants[ref].Done })
		k.mu.Unlock()
		if !awaited {
			return
		}
		select {
		case <-changed:
		case <-k.leaving.Done():
			return
		}
	}
}

// start has the members start an owner that is wanted, also where it has
// finished, and says why one could not.
func (k *keeper) start(ref model.Ref) (err error) {
	k.mu.Lock()
	for _, s := range k.sessions {
		if s.runs(ref) {
			s.issue(ref, true)
		}
	}
	k.announce()
	k.mu.Unlock()
	k.settle(ref)
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.sessions {
		if s.runs(ref) && s.Grants[ref].Error != "" {
			err = cmp.Or(err, errors.New("on "+s.Daemon+": "+s.Grants[ref].Error))
		}
	}
	return err
}

type doneOp struct {
	Owner  model.Ref
	Serial uint64
	Error  string
}

func (o doneOp) serve(s *session) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.Grants[o.Owner]; g != nil && g.Serial == o.Serial {
		if g.Done, g.Error = true, o.Error; !g.On {
			delete(s.Grants, o.Owner)
		}
		s.announce()
		store.Nudge(s.review)
	}
	return nil, nil
}

type resignOp struct{ Owner model.Ref }

// Resign implements engine.Member.
func (m *member) Resign(owner model.Ref) { m.tell(resignOp{owner}) }

func (o resignOp) serve(s *session) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Stopping = true
	delete(s.Grants, o.Owner)
	s.announce()
	store.Nudge(s.review)
	return nil, nil
}
