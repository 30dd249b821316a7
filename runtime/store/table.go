package store

import (
	"context"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/flowd/flowd/runtime/broker"
)

// MaxMarks is the most ids that one table remembers.
const MaxMarks = 4_000_000

// mark is the hash of an id.
type mark [16]byte

func markOf(id string) mark {
	sum := sha256.Sum256([]byte(id))
	return mark(sum[:len(mark{})])
}

// Table remembers for a while the ids of the records that name it in Dedupe.
// An id is marked by the write of its record, so neither outlives a crash
// without the other. Each checkpoint copies the new marks to the table's log.
type Table struct {
	*table
	window time.Duration
}

// table is what the Tables of one name share.
type table struct {
	log    *Log
	cursor *Cursor

	// The rest is guarded by store.mu. marks holds, for each id, when it was
	// stored in Unix nanoseconds, or 0 while it is on its way.
	marks   map[mark]int64
	unsaved []byte
	changed chan struct{}
	// saved are the records of the table's log, oldest first.
	saved  []*broker.Record
	loaded bool
}

func (s *Store) table(name string) *table {
	t, ok := s.tables[name]
	if !ok {
		t = &table{log: s.log(name), cursor: s.log(name).only(), marks: map[mark]int64{}}
		s.tables[name] = t
	}
	return t
}

// Table loads the table whose log has that name, unless it is loaded, and
// returns it as one that keeps ids for window.
func (s *Store) Table(ctx context.Context, name string, window time.Duration) (*Table, error) {
	s.mu.Lock()
	t := &Table{table: s.table(name), window: window}
	loaded := t.loaded
	s.mu.Unlock()
	if loaded || s.keeper != nil {
		return t, nil
	}
	var saved []*broker.Record
	for records, err := range t.cursor.Scan(ctx, All()) {
		if err != nil {
			return nil, err
		}
		saved = append(saved, records...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t.saved, t.loaded = saved, true
	for _, record := range saved {
		for id := range slices.Chunk(record.Body, len(mark{})) {
			t.marks[mark(id)] = record.Timestamp.UnixNano()
		}
	}
	return t, nil
}

// Name returns what a record gives as its Dedupe.
func (t *Table) Name() string { return t.log.name }

// Reserve says whether id is new. If it is, the caller must append a record
// that marks it.
func (t *Table) Reserve(id string, now time.Time) bool {
	key := markOf(id)
	t.log.store.mu.Lock()
	defer t.log.store.mu.Unlock()
	if stored, known := t.marks[key]; known && (stored == 0 || now.UnixNano()-stored < int64(t.window)) {
		return false
	}
	t.marks[key] = 0
	return true
}

// Has says whether a record with that id was stored within the window.
func (t *Table) Has(id string, now time.Time) bool {
	key := markOf(id)
	t.log.store.mu.Lock()
	defer t.log.store.mu.Unlock()
	stored := t.marks[key]
	return stored != 0 && now.UnixNano()-stored < int64(t.window)
}

// Known says of each id whether the table Has it, and whether it is Full, having
// forgotten what is past the window. Unlike those, it serves a client too.
func (t *Table) Known(ids []string) (known []bool, full bool, err error) {
	if keeper := t.log.store.keeper; keeper != nil {
		return keeper.Known(t.Name(), t.window, ids)
	}
	now := time.Now()
	t.Expire(now)
	known = make([]bool, len(ids))
	for i, id := range ids {
		known[i] = t.Has(id, now)
	}
	return known, t.Full(), nil
}

// Await returns once the record that reserved id is on disk.
func (t *Table) Await(id string) error {
	key, s := markOf(id), t.log.store
	for {
		s.mu.Lock()
		if stored, known := t.marks[key]; stored != 0 || !known {
			s.mu.Unlock()
			return nil
		}
		if t.changed == nil {
			t.changed = make(chan struct{})
		}
		changed := t.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-s.Failed():
			return s.Err()
		}
	}
}

// Full says that the table has no room for more ids.
func (t *Table) Full() bool {
	t.log.store.mu.Lock()
	defer t.log.store.mu.Unlock()
	return len(t.marks) >= MaxMarks
}

// Expire forgets the ids that are past the window.
func (t *Table) Expire(now time.Time) {
	t.log.store.mu.Lock()
	defer t.log.store.mu.Unlock()
	for len(t.saved) > 0 && now.Sub(t.saved[0].Timestamp) >= t.window {
		record := t.saved[0]
		for id := range slices.Chunk(record.Body, len(mark{})) {
			if stored := t.marks[mark(id)]; stored != 0 && stored <= record.Timestamp.UnixNano() {
				delete(t.marks, mark(id))
			}
		}
		t.cursor.ack(record.Seq, len(record.Body))
		t.saved[0], t.saved = nil, t.saved[1:]
	}
}

func (t *table) stored(record *broker.Record) {
	key := markOf(record.ID)
	t.marks[key] = time.Now().UnixNano()
	t.unsaved = append(t.unsaved, key[:]...)
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

func (s *Store) unsavedMarks() map[*table]*broker.Record {
	records := map[*table]*broker.Record{}
	for _, t := range s.tables {
		if len(t.unsaved) > 0 {
			records[t], t.unsaved = &broker.Record{Body: t.unsaved, Timestamp: time.Now()}, nil
			s.touch(t.log)
		}
	}
	return records
}

// save runs inside a checkpoint, and is the only writer of the table's log. It
// cannot use Append, whose first write waits for a checkpoint.
func (t *table) save(record *broker.Record) (err error) {
	l, s := t.log, t.log.store
	stream := l.stream
	if stream == nil {
		if !l.volatile {
			s.mu.Lock()
			state := map[string][]byte{logKey + l.name: l.save()}
			s.mu.Unlock()
			if err := s.saveValues(state, false); err != nil {
				return err
			}
		}
		if stream, err = s.broker.Open(s.ctx, l.name, l.volatile); err != nil {
			return err
		}
	}
	records := []*broker.Record{record}
	if _, err := stream.Append(s.ctx, records, false); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.stream = stream
	l.stored(records)
	t.saved = append(t.saved, record)
	return nil
}
