package store

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/flowd/flowd/runtime/broker"
)

const (
	// stateStream holds the store's values. Each record is a JSON object of
	// those that changed; now and then all are written, and the rest trimmed.
	stateStream = "flowd.state"
	// logKey starts the key of a log's savedLog.
	logKey = "log:"
	// runningKey is set from Open to Close, so a crash leaves it set.
	runningKey = "running"

	checkpointInterval = 100 * time.Millisecond
	trimInterval       = time.Second
)

// savedLog is a log's state as of its record Last.
type savedLog struct {
	Last     uint64                 `json:"last"`
	Bytes    int64                  `json:"bytes"`
	Expiring uint64                 `json:"expiring,omitempty"`
	Cursors  map[string]savedCursor `json:"cursors,omitempty"`
	// Base is what the log's sequences are ahead of its stream's, after a restore.
	Base uint64 `json:"base,omitempty"`
	// Deleted is set while the log's stream is being removed.
	Deleted bool `json:"deleted,omitempty"`
}

type savedCursor struct {
	Floor uint64 `json:"floor"`
	Bytes int64  `json:"bytes"`
	// Done is a bitmap in Roaring's portable format.
	Done    []byte `json:"done,omitempty"`
	Suspect uint64 `json:"suspect,omitempty"`
}

// checkpoints is the part of a Store that saves its state. It is guarded by
// the store's lock, but for the fields that only keepCheckpoints uses.
type checkpoints struct {
	values  map[string][]byte
	changed map[string][]byte
	dirty   map[*Log]struct{}
	// keys are those of values, sorted, or nil if they have changed.
	keys []string
	// untrimmed holds the floor that the last checkpoint saved for each log.
	untrimmed map[*Log]uint64
	closing   bool
	// next is what Sync waits for.
	next   *Commit
	wake   chan struct{}
	urgent chan struct{}
	// stirred is for Stirred.
	stirred chan struct{}
	// between takes what is to run between checkpoints.
	between chan func()

	stream  broker.Stream
	written int // bytes since all values were
}

func newCheckpoints() checkpoints {
	return checkpoints{
		values: map[string][]byte{}, changed: map[string][]byte{},
		dirty: map[*Log]struct{}{}, untrimmed: map[*Log]uint64{},
		next: &Commit{done: make(chan struct{})}, wake: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		between: make(chan func()), stirred: make(chan struct{}, 1),
	}
}

// Stirred is nudged whenever a log or a cursor changes. It has one reader.
func (s *Store) Stirred() <-chan struct{} { return s.checkpoints.stirred }

func (s *Store) touch(log *Log) {
	Nudge(s.checkpoints.stirred)
	if !log.dirty {
		log.dirty = true
		s.checkpoints.dirty[log] = struct{}{}
		Nudge(s.checkpoints.wake)
	}
}

func (s *Store) put(key string, value []byte) {
	s.checkpoints.set(key, value)
	Nudge(s.checkpoints.wake)
}

func (c *checkpoints) set(key string, value []byte) {
	before := len(c.values)
	if c.changed[key] = value; value == nil {
		delete(c.values, key)
	} else {
		c.values[key] = value
	}
	if len(c.values) != before {
		c.keys = nil
	}
}

// Sync returns once every acknowledgement, cursor and value so far is on disk.
func (s *Store) Sync() error {
	if s.keeper != nil {
		return s.keeper.Sync()
	}
	s.mu.Lock()
	next := s.checkpoints.next
	s.mu.Unlock()
	Nudge(s.checkpoints.urgent)
	select {
	case <-next.done:
		return nil
	case <-s.ctx.Done():
		return s.Err()
	}
}

// keepCheckpoints saves and trims, prompted by changes. It sleeps while there
// are none.
func (s *Store) keepCheckpoints() {
	c := &s.checkpoints
	var save, trim <-chan time.Time
	for {
		var err error
		select {
		case <-c.wake:
			if save == nil {
				save = time.After(checkpointInterval)
			}
			if trim == nil {
				trim = time.After(trimInterval)
			}
		case <-c.urgent:
			err = s.checkpoint()
		case run := <-c.between:
			run()
		case <-save:
			save, err = nil, s.checkpoint()
		case <-trim:
			if err = s.checkpoint(); err == nil {
				trim, err = nil, s.trim()
			}
		case <-s.ctx.Done():
			return
		}
		if err != nil {
			s.fail(err)
			return
		}
	}
}

// checkpoint saves, in one write, all that has changed as of one moment.
func (s *Store) checkpoint() error {
	c := &s.checkpoints
	s.mu.Lock()
	waiting := c.next
	c.next = &Commit{done: make(chan struct{})}
	marks := s.unsavedMarks()
	for log := range c.dirty {
		log.dirty = false
		log.shrinkTail()
		if floor := log.floor(); floor > log.trimmed {
			c.untrimmed[log] = floor
		}
		if !log.volatile {
			c.set(logKey+log.name, log.save())
		}
	}
	clear(c.dirty)
	if c.closing {
		s.put(runningKey, nil)
	}
	changed, whole := c.changed, c.written > 1<<20 && c.written > 4*size(c.values)
	if whole {
		changed = maps.Clone(changed)
		maps.Copy(changed, c.values)
	}
	c.changed = map[string][]byte{}
	s.mu.Unlock()

	// Once a checkpoint covers a record, recovery no longer reads its mark.
	for table, record := range marks {
		if err := table.save(record); err != nil {
			return err
		}
	}
	if len(changed) > 0 {
		if err := s.saveValues(changed, whole); err != nil {
			return err
		}
	}
	close(waiting.done)
	return nil
}

func size(values map[string][]byte) (total int) {
	for key, value := range values {
		total += len(key) + len(value)
	}
	return total
}

func (l *Log) state() savedLog {
	saved := savedLog{Last: l.Last(), Bytes: l.bytes, Expiring: l.expiries.last, Base: l.base, Cursors: map[string]savedCursor{}}
	for name, cursor := range l.cursors {
		if !cursor.durable {
			continue
		}
		state := savedCursor{Floor: cursor.floor, Bytes: cursor.bytes, Suspect: cursor.suspect}
		if cursor.above > 0 {
			done := cursor.done.Clone() // Runs are small to store, but slow to add to.
			done.RunOptimize()
			state.Done, _ = done.MarshalBinary() // It writes to memory.
		}
		if !cursor.returned.IsEmpty() {
			state.Suspect = max(state.Suspect, cursor.returned.Maximum())
		}
		if l.store.checkpoints.closing && !cursor.claimed.IsEmpty() {
			state.Suspect = max(state.Suspect, cursor.claimed.Maximum())
		}
		saved.Cursors[name] = state
	}
	return saved
}

func (l *Log) save() []byte {
	value, _ := json.Marshal(l.state()) // It holds only numbers and strings.
	return value
}

func encodeValues(values map[string][]byte) (records []*broker.Record, err error) {
	const recordSize = 4 << 20
	keys := slices.Sorted(maps.Keys(values))
	for len(keys) > 0 {
		part := map[string][]byte{}
		for n := 0; len(keys) > 0 && n < recordSize; keys = keys[1:] {
			part[keys[0]] = values[keys[0]]
			n += len(keys[0]) + len(values[keys[0]])
		}
		body, err := json.Marshal(part)
		if err != nil {
			return nil, err
		}
		records = append(records, &broker.Record{Body: body})
	}
	return records, nil
}

func (s *Store) saveValues(values map[string][]byte, whole bool) error {
	c := &s.checkpoints
	records, err := encodeValues(values)
	if err != nil {
		return err
	}
	for _, record := range records {
		c.written += len(record.Body)
	}
	last, err := c.stream.Append(s.ctx, records, true)
	if err != nil || !whole {
		return err
	}
	c.written = 0
	return c.stream.Trim(s.ctx, last-uint64(len(records)))
}

// trim drops the records that, as of the last checkpoint, no cursor needs, and
// no snapshot.
func (s *Store) trim() error {
	s.mu.Lock()
	floors := s.checkpoints.untrimmed
	s.checkpoints.untrimmed = map[*Log]uint64{}
	s.mu.Unlock()
	for log, floor := range floors {
		s.mu.Lock()
		stream := log.stream
		if log.held > 0 && floor >= log.held {
			s.checkpoints.untrimmed[log], floor = floor, log.held-1
		}
		log.trimmed = floor
		s.mu.Unlock()
		if err := stream.Trim(s.ctx, floor); err != nil {
			return err
		}
	}
	return nil
}
