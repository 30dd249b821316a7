package destination

import (
	"context"
	"strings"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/store"
)

// journalSuffix ends the name of an owner's journal. One write is atomic only
// within a log, so sends to several that must happen together go there first,
// and are then relayed, each by a move of its own.
const journalSuffix = "/journal"

func (p *Poster) journal() *store.Cursor {
	return p.set.store.Log(string(p.owner) + journalSuffix).Only()
}

// address notes in a send's record where the journal is to relay it.
func address(send Send) {
	note := broker.Note{}
	if send.Record.Note != nil {
		note = *send.Record.Note
	}
	note.Target, note.Last = send.Log.Name(), send.Last
	send.Record.Note = &note
}

// relay moves records from a journal to their logs, and then ships last.
func (s *Set) relay(claims []store.Claim, last *plan, reserved reservation) (store.Commits, error) {
	var first plan
	for _, claim := range claims {
		record, stage := claim.Moved(), &first
		note := *record.Note
		if note.Last {
			stage = last
		}
		stage.add(s.store.Log(note.Target), record)
		note.Target, note.Last, record.Note = "", false, nil
		if note != (broker.Note{}) {
			record.Note = new(note)
		}
	}
	if len(last.shipments) == 0 {
		return s.redeem(reserved, &first), nil
	}
	if err := first.ship().Wait(); err != nil {
		return nil, err
	}
	return s.redeem(reserved, last), nil
}

func (s *Set) relayJournals(ctx context.Context) error {
	for _, log := range s.store.Logs("") {
		if !strings.HasSuffix(log.Name(), journalSuffix) || strings.Count(log.Name(), "/") > 1 {
			continue
		}
		// All that it holds was in flight at once, so it fits in memory.
		var claims []store.Claim
		for records, err := range log.Only().Scan(ctx, store.All()) {
			if err != nil {
				return err
			}
			claims = log.Only().Claim(claims, records...)
		}
		commits, err := s.relay(claims, &plan{}, nil)
		if err == nil {
			err = commits.Wait()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
