package store

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/flowd/flowd/runtime/broker"
)

// Cursor is one consumer's progress through a log. Each record is pending
// until it is acknowledged. Whoever works on a pending record claims it first.
type Cursor struct {
	log     *Log
	name    string
	id      string
	durable bool

	// The rest is guarded by store.mu. Every record up to floor is
	// acknowledged, and so are those in done.
	floor   uint64
	done    roaring64.Bitmap
	above   int64 // how many are in done
	bytes   int64 // of every acknowledged payload
	stuck   int64 // of the payloads acknowledged since floor last moved
	claimed roaring64.Bitmap
	// Records in returned, or up to suspect, may have been delivered before.
	returned roaring64.Bitmap
	suspect  uint64

	heads   heads
	removed bool
}

// Backlog is an amount of unfinished messages.
type Backlog struct{ Messages, Bytes int64 }

// Plus returns the sum.
func (b Backlog) Plus(o Backlog) Backlog { return Backlog{b.Messages + o.Messages, b.Bytes + o.Bytes} }

// Minus returns the difference.
func (b Backlog) Minus(o Backlog) Backlog { return Backlog{b.Messages - o.Messages, b.Bytes - o.Bytes} }

// Only returns the cursor of a log that has a single consumer. It is durable,
// and starts at the log's first record.
func (l *Log) Only() *Cursor {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.only()
}

func (l *Log) only() *Cursor {
	cursor, ok := l.cursors[""]
	if !ok {
		cursor = l.addCursor("")
		if l.stream != nil || l.writing != nil {
			l.store.touch(l)
		}
	}
	return cursor
}

// Cursor returns the named cursor. A new one starts after the newest record.
// If it is durable, it outlives a restart once the store has synced.
func (l *Log) Cursor(name string, durable bool) *Cursor {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	cursor, ok := l.cursors[name]
	if !ok {
		cursor = l.addCursor(name)
		cursor.floor, cursor.bytes, cursor.durable = l.Last(), l.bytes, durable
		l.store.touch(l)
	}
	return cursor
}

func (l *Log) addCursor(name string) *Cursor {
	cursor := &Cursor{log: l, name: name, id: l.name + "#" + name, durable: true}
	l.cursors[name], l.store.cursors[cursor.id] = cursor, cursor
	return cursor
}

// Cursors returns the log's cursors, sorted by name.
func (l *Log) Cursors() []*Cursor {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	var cursors []*Cursor
	for _, name := range slices.Sorted(maps.Keys(l.cursors)) {
		cursors = append(cursors, l.cursors[name])
	}
	return cursors
}

// floor returns the record up to which no cursor needs the log.
func (l *Log) floor() uint64 {
	if len(l.cursors) == 0 && !l.fleeting {
		return l.trimmed
	}
	floor := l.Last()
	for _, cursor := range l.cursors {
		floor = min(floor, cursor.floor)
	}
	return floor
}

// Log returns the cursor's log.
func (c *Cursor) Log() *Log { return c.log }

// Name returns the cursor's name.
func (c *Cursor) Name() string { return c.name }

// Floor returns the record up to which all are acknowledged.
func (c *Cursor) Floor() uint64 {
	c.log.store.mu.Lock()
	defer c.log.store.mu.Unlock()
	return c.floor
}

// Remove drops the cursor, and with it the records that only it has pending.
func (c *Cursor) Remove() {
	c.log.store.mu.Lock()
	defer c.log.store.mu.Unlock()
	c.remove()
}

func (c *Cursor) remove() {
	if !c.removed {
		c.removed = true
		delete(c.log.cursors, c.name)
		delete(c.log.store.cursors, c.id)
		c.log.store.touch(c.log)
	}
}

func (c *Cursor) acked(seq uint64) bool {
	return seq <= c.floor || c.removed || c.above > 0 && c.done.Contains(seq)
}

func (c *Cursor) ack(seq uint64, size int) {
	if c.acked(seq) {
		return
	}
	c.bytes += int64(size)
	c.claimed.Remove(seq)
	c.returned.Remove(seq)
	c.log.store.touch(c.log)
	if seq != c.floor+1 {
		c.done.Add(seq)
		c.above++
		c.stuck += int64(size)
		return
	}
	c.floor, c.stuck = seq, 0
	for c.above > 0 && c.done.Contains(c.floor+1) {
		c.floor++
		c.above--
	}
	if c.floor > seq {
		c.done.RemoveRange(seq, c.floor+1)
	}
}

func (c *Cursor) backlog() Backlog {
	if c.removed {
		return Backlog{}
	}
	return Backlog{Messages: int64(c.log.Last()-c.floor) - c.above, Bytes: c.log.bytes - c.bytes}
}

// Backlog returns what the cursors have pending, in sum and at one moment.
func (s *Store) Backlog(cursors ...*Cursor) Backlog { return s.sum(cursors, false) }

// Load is Backlog with the records that are still on their way to disk.
func (s *Store) Load(cursors ...*Cursor) Backlog { return s.sum(cursors, true) }

func (s *Store) sum(cursors []*Cursor, queued bool) (total Backlog) {
	if s.keeper != nil {
		return s.keeper.Backlog(cursors)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cursor := range cursors {
		if total = total.Plus(cursor.backlog()); queued {
			total = total.Plus(cursor.log.queued)
		}
	}
	return total
}

// Pinned says that the oldest pending record is not being worked on, and keeps
// much that is acknowledged from being trimmed. It returns the newest of that.
func (c *Cursor) Pinned() (through uint64, pinned bool) {
	c.log.store.mu.Lock()
	defer c.log.store.mu.Unlock()
	if c.above < 4096 && c.stuck < 32<<20 || c.claimed.Contains(c.floor+1) {
		return 0, false
	}
	return c.done.Maximum(), true
}

// Read returns pending records in order, from that sequence on, and where to
// go on. It looks at up to count records and about size bytes, so it may
// return none though next is not yet past the log's last.
func (c *Cursor) Read(ctx context.Context, from uint64, count, size int) (records []*broker.Record, next uint64, err error) {
	l, s := c.log, c.log.store
	if s.keeper != nil {
		if records, next, err = s.keeper.Read(ctx, c, from, count, size); len(records) > 0 {
			l.reach(records[len(records)-1].Seq)
		}
		return records, next, err
	}
	s.mu.Lock()
	last, stream := l.Last(), l.stream
	for from = max(from, c.floor+1); from <= last && c.acked(from); {
		from++
	}
	if from > last {
		s.mu.Unlock()
		return nil, from, nil
	}
	count = int(min(uint64(count), last-from+1))
	if records = l.tail.read(from, count, size); records == nil {
		s.mu.Unlock()
		if records, err = stream.Fetch(ctx, from, count, size); err != nil {
			if ctx.Err() == nil {
				s.fail(err)
			}
			return nil, from, err
		}
		s.mu.Lock()
	}
	defer s.mu.Unlock()
	// A fetch skips what was trimmed meanwhile, and so may run ahead of last.
	records = slices.DeleteFunc(records, func(record *broker.Record) bool { return record.Seq > last })
	next = from
	for _, record := range records {
		if record.Seq != next && !c.acked(record.Seq-1) {
			break
		}
		next = record.Seq + 1
	}
	if next == from && !c.acked(from) {
		err = fmt.Errorf("%w: record %d of %s is missing", broker.ErrDamaged, from, l.name)
		s.fail(err)
		return nil, from, err
	}
	return slices.DeleteFunc(records, func(record *broker.Record) bool { return record.Seq >= next || c.acked(record.Seq) }), next, nil
}

// Scan yields, in batches, the records of span that are pending.
func (c *Cursor) Scan(ctx context.Context, span Span) iter.Seq2[[]*broker.Record, error] {
	return func(yield func([]*broker.Record, error) bool) {
		last, err := c.log.Current(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for from, to := span.From, min(span.To, last); from <= to; {
			records, next, err := c.Read(ctx, from, int(min(to-from+1, 2048)), 2<<20)
			records = slices.DeleteFunc(records, func(record *broker.Record) bool { return record.Seq > to })
			if (err != nil || len(records) > 0) && !yield(records, err) || err != nil {
				return
			}
			from = next
		}
	}
}

// All is the span of every record that a log has when a scan starts.
func All() Span { return Span{From: 1, To: 1<<64 - 1} }
