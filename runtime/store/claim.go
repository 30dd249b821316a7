package store

import (
	"encoding/binary"

	"github.com/flowd/flowd/runtime/broker"
)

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

// ReceiptFor returns one receipt for records of the cursor, given in order.
func (c *Cursor) ReceiptFor(records []*broker.Record) broker.Receipt {
	receipt := broker.Receipt{Cursor: c.id, Seq: records[0].Seq}
	var also []byte
	for i, record := range records {
		if receipt.Size += len(record.Body); i > 0 {
			also = binary.AppendUvarint(also, record.Seq-records[i-1].Seq)
		}
	}
	receipt.Also = string(also)
	return receipt
}

func (c *Cursor) settle(receipt broker.Receipt) {
	c.ack(receipt.Seq, receipt.Size)
	for seq, also := receipt.Seq, []byte(receipt.Also); len(also) > 0; {
		distance, n := binary.Uvarint(also)
		if n <= 0 {
			return
		}
		seq, also = seq+distance, also[n:]
		c.ack(seq, 0)
	}
}

// passTo acknowledges all before the log's newest record. Nothing else may have
// acknowledged any.
func (c *Cursor) passTo(newest *broker.Record) {
	c.floor, c.bytes = newest.Seq-1, c.log.bytes-int64(len(newest.Body))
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
	if s.keeper != nil && len(records) > 0 {
		return append(claims, s.keeper.Claim(c, records)...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(records) > 0 {
		c.heads.note(records[0])
	}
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
	if s.keeper != nil {
		s.keeper.Ack(claims)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes++
	for len(claims) > 0 {
		// A bitmap drops a run of neighbours much faster than each alone.
		c, first, n := claims[0].Cursor, claims[0].Record, 1
		if c != nil {
			for n < len(claims) && claims[n].Cursor == c && claims[n].Record.Seq == first.Seq+uint64(n) {
				n++
			}
			c.claimed.RemoveRange(first.Seq, first.Seq+uint64(n))
			for _, claim := range claims[:n] {
				c.ack(claim.Record.Seq, len(claim.Record.Body))
			}
		}
		claims = claims[n:]
	}
}

// Release ends claims and leaves their records pending. Those marked
// Redelivered are so at their next delivery.
func (s *Store) Release(claims ...Claim) {
	if s.keeper != nil {
		s.keeper.Release(claims)
		return
	}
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
