package store

import "github.com/flowd/flowd/runtime/broker"

// Claim is a pending record that someone is working on. It ends when the
// record is acknowledged, settled or released.
type Claim struct {
	Record *broker.Record
	// Cursor is nil for a message that is not stored, as one from a source.
	Cursor *Cursor
	// Redelivered says that the record may have been delivered before.
	Redelivered bool
}

// Receipt returns what a record needs to settle this one.
func (c Claim) Receipt() broker.Receipt {
	if c.Cursor == nil {
		return broker.Receipt{}
	}
	return broker.Receipt{Cursor: c.Cursor.id, Seq: c.Record.Seq, Size: len(c.Record.Body)}
}

// Moved returns a copy of the record that, once appended to a log, takes its
// place. It has the message and its note, and nothing of where it was.
func (c Claim) Moved() *broker.Record {
	moved := *c.Record
	moved.Seq, moved.Dedupe, moved.Settles = 0, "", c.Receipt()
	return &moved
}

// Claim adds to claims those of the records that are pending and unclaimed.
func (c *Cursor) Claim(claims []Claim, records ...*broker.Record) []Claim {
	s := c.log.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, record := range records {
		if !c.acked(record.Seq) && c.claimed.CheckedAdd(record.Seq) {
			claims = append(claims, Claim{Record: record, Cursor: c, Redelivered: record.Seq <= c.suspect || c.returned.Contains(record.Seq)})
		}
	}
	return claims
}

// Claimed says whether any of the cursors' records is being worked on.
func (s *Store) Claimed(cursors ...*Cursor) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cursor := range cursors {
		if !cursor.claimed.IsEmpty() {
			return true
		}
	}
	return false
}

// Ack finishes claimed records. The next checkpoint saves that.
func (s *Store) Ack(claims ...Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes++
	for _, claim := range claims {
		if claim.Cursor != nil {
			claim.Cursor.ack(claim.Record.Seq, len(claim.Record.Body))
		}
	}
}

// Release ends claims and leaves their records pending. Those marked
// Redelivered are so at their next delivery.
func (s *Store) Release(claims ...Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes++
	for _, claim := range claims {
		if c := claim.Cursor; c != nil && c.claimed.CheckedRemove(claim.Record.Seq) && claim.Redelivered {
			c.returned.Add(claim.Record.Seq)
			s.touch(c.log)
		}
	}
}
