package cluster

import (
	"context"
	"maps"
	"slices"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/model"
)

// news is what a keeper has for a member that has not asked for it.
type news struct {
	Grants map[model.Ref]grant
	// Serial is the keeper's latest.
	Serial  uint64
	Answers []answer
}

// answer is a reply on its way to the member whose request waits for it.
type answer struct {
	Address string
	Record  packs
}

func (k *keeper) answer(member, address string, record *broker.Record) {
	packed, err := pack([]*broker.Record{record})
	k.mu.Lock()
	defer k.mu.Unlock()
	if s := k.session(member); s != nil && err == nil {
		s.Answers = append(s.Answers, answer{address, packed})
		k.announce()
	}
}

// grantsAfter returns those with a later serial. s.mu is held.
func (s *session) grantsAfter(serial uint64) map[model.Ref]grant {
	grants := map[model.Ref]grant{}
	if serial < s.serial {
		for ref, g := range s.Grants {
			if g.Serial > serial {
				grants[ref] = *g
			}
		}
	}
	return grants
}

type newsOp struct{ After uint64 }

func (o newsOp) serve(s *session) (any, error) {
	return poll(func(ctx context.Context) (any, error) {
		for after := o.After; ; {
			s.mu.Lock()
			latest, changed := news{Grants: s.grantsAfter(after), Serial: s.serial, Answers: s.Answers}, s.changed
			after, s.Answers = s.serial, nil
			s.mu.Unlock()
			if len(latest.Grants)+len(latest.Answers) > 0 {
				return latest, nil
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
	}), nil
}

// follow acts on the news until the session ends.
func (m *member) follow(e *engine.Engine) {
	for after := uint64(0); ; {
		latest := demand[news](m, newsOp{after})
		if after = latest.Serial; m.store.Err() != nil {
			return
		}
		for _, a := range latest.Answers {
			records, err := a.Record.records()
			if m.must(err); err == nil {
				e.Set().Answer(a.Address, records[0])
			}
		}
		if len(latest.Grants) == 0 {
			continue
		}
		m.note(latest.Grants)
		go e.Comply(slices.Collect(maps.Keys(latest.Grants)), func(ref model.Ref, err error) {
			done := doneOp{Owner: ref, Serial: latest.Grants[ref].Serial}
			if err != nil {
				done.Error = err.Error()
			}
			m.tell(done)
		})
	}
}

// note takes in the grants that are later than those that it knows.
func (m *member) note(grants map[model.Ref]grant) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for ref, g := range grants {
		if known := m.grants[ref]; g.Serial > known.Serial || g.Serial == known.Serial && !g.On {
			m.grants[ref] = g
		}
	}
}

// Grant implements engine.Member.
func (m *member) Grant(owner model.Ref) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.grants[owner]; g.On {
		return g.Serial
	}
	return 0
}

type declareOp struct {
	Outline engine.Outline
	Stopped []model.Ref
}

// Declare implements engine.Member. It goes on if ctx ends, since the keeper does.
func (m *member) Declare(_ context.Context, outline engine.Outline, stopped []model.Ref) error {
	latest, err := ask[news](context.Background(), m, declareOp{outline, stopped})
	m.note(latest.Grants)
	return err
}

func (o declareOp) serve(s *session) (any, error) {
	return task(func() (any, error) {
		if err := s.adopt(s, o.Outline, o.Stopped); err != nil {
			return nil, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		grants := s.grantsAfter(0)
		for _, ref := range o.Stopped {
			if _, anew := grants[ref]; !anew {
				grants[ref] = grant{Serial: s.voided}
			}
		}
		return news{Grants: grants}, nil
	}), nil
}
