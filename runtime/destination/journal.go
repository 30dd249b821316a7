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
	note.Target, note.Rank = send.Log.Name(), int(send.Rank)
	send.Record.Note = &note
}

// writeJournal ships the first stage, and puts in its place what that has put in
// the journal.
func (p *Poster) writeJournal(stages *[ranks]plan) error {
	first := &stages[Plain]
	if err := first.ship().Wait(); err != nil {
		return err
	}
	var claims []store.Claim
	journal := p.journal()
	for _, s := range first.shipments {
		if s.log == journal.Log() {
			claims = journal.Claim(claims, s.records...)
		}
	}
	*first = plan{}
	p.set.relay(claims, stages)
	return nil
}

// relay adds records from a journal to the stages.
func (s *Set) relay(claims []store.Claim, stages *[ranks]plan) {
	for _, claim := range claims {
		record := claim.Moved()
		note := *record.Note
		stages[note.Rank].add(s.store.Log(note.Target), record)
		note.Target, note.Rank, record.Note = "", 0, nil
		if note != (broker.Note{}) {
			record.Note = new(note)
		}
	}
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
		var stages [ranks]plan
		s.relay(claims, &stages)
		commits, err := s.ship(&stages, nil)
		if err == nil {
			err = commits.Wait()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
