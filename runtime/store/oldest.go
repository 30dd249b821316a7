package store

import (
	"context"
	"slices"
	"time"

	"github.com/flowd/flowd/runtime/broker"
)

// heads are a few records that are, or may soon be, a cursor's first pending
// one: those that start the latest claims, and those that Oldest has read.
type heads struct {
	seqs [8]uint64
	sent [8]time.Time
	next int
}

func (h *heads) note(record *broker.Record) {
	h.seqs[h.next], h.sent[h.next], h.next = record.Seq, record.Timestamp, (h.next+1)%len(h.seqs)
}

// Oldest returns the timestamp of the first pending record, or zero if there is
// none. It reads that record once, however long it stays the first.
func (c *Cursor) Oldest(ctx context.Context) (time.Time, error) {
	const farthest = 4096
	// A busy consumer finishes records while they are read, so each try looks further.
	for count := 1; ; count = min(8*count, farthest) {
		c.log.store.mu.Lock()
		first, empty, known := c.floor+1, c.backlog().Messages == 0, c.heads
		c.log.store.mu.Unlock()
		if empty {
			return time.Time{}, nil
		}
		if i := slices.Index(known.seqs[:], first); i >= 0 {
			return known.sent[i], nil
		}
		records, _, err := c.Read(ctx, first, count, count<<10)
		if err != nil {
			return time.Time{}, err
		}
		if len(records) > 0 {
			c.log.store.mu.Lock()
			defer c.log.store.mu.Unlock()
			c.heads.note(records[0])
			return records[0].Timestamp, nil
		}
	}
}
