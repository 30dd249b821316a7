package store

import (
	"context"
	"time"
)

// head is a cursor's first pending record, as Oldest last found it.
type head struct {
	seq  uint64
	sent time.Time
}

// Oldest returns the timestamp of the first pending record, or zero if there is
// none. It reads that record once, however long it stays the first.
func (c *Cursor) Oldest(ctx context.Context) (time.Time, error) {
	const farthest = 4096
	// A busy consumer finishes records while they are read, so each try looks further.
	for count := 1; ; count = min(8*count, farthest) {
		c.log.store.mu.Lock()
		first, empty, known := c.floor+1, c.backlog().Messages == 0, c.head
		c.log.store.mu.Unlock()
		if empty {
			return time.Time{}, nil
		}
		if known.seq == first {
			return known.sent, nil
		}
		records, _, err := c.Read(ctx, first, count, count<<10)
		if err != nil {
			return time.Time{}, err
		}
		if len(records) > 0 {
			c.log.store.mu.Lock()
			defer c.log.store.mu.Unlock()
			c.head = head{records[0].Seq, records[0].Timestamp}
			return c.head.sent, nil
		}
	}
}
