package store

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/flowd/flowd/runtime/broker"
)

// A group commit stops taking appends at about this size.
const (
	groupRecords = 8192
	groupBytes   = 4 << 20
)

// Log is a stream with its cursors.
type Log struct {
	store    *Store
	name     string
	volatile bool
	// last is the newest record that is on disk. It changes under store.mu.
	last atomic.Uint64

	// The rest is guarded by store.mu.
	stream   broker.Stream // nil until the first append
	bytes    int64         // of every payload up to last
	trimmed  uint64
	base     uint64 // see savedLog
	held     uint64 // the first record that a snapshot needs, or 0
	cursors  map[string]*Cursor
	fleeting bool
	// latest says that each record replaces the one before.
	latest   bool
	dirty    bool
	groups   []*Commit // waiting, oldest first
	writing  *Commit
	queued   Backlog
	watchers []chan<- struct{}
	tail     tail
	expiries expiries
}

// Commit is a group of records on its way to disk. A nil Commit is done.
type Commit struct {
	records []*broker.Record
	size    Backlog
	atomic  bool
	done    chan struct{}
	err     error
}

// Wait returns once the records are on disk, and then have their Seq, but on a
// client. An error means that the store has failed.
func (c *Commit) Wait() error {
	if c == nil {
		return nil
	}
	<-c.done
	return c.err
}

// Commits are several commits to wait for.
type Commits []*Commit

// Wait waits for them all.
func (commits Commits) Wait() error {
	for _, commit := range commits {
		if err := commit.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// Name returns the log's name.
func (l *Log) Name() string { return l.name }

// Last returns the sequence of the newest record that is on disk.
func (l *Log) Last() uint64 { return l.last.Load() }

// Fleeting says that the log keeps nothing while it has no cursor.
func (l *Log) Fleeting() {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.fleeting = true
}

// Latest returns the newest record, or nil. From then on the log keeps only
// its newest.
func (l *Log) Latest(ctx context.Context) (*broker.Record, error) {
	last, err := l.Current(ctx)
	if err != nil {
		return nil, err
	}
	records, _, err := l.Only().Read(ctx, last, 1, 1)
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.latest = true; len(records) == 0 {
		return nil, err
	}
	return records[0], nil
}

// Append queues the records, which become the log's, behind all that were
// appended before. It does not block: callers bound what they have in flight.
func (l *Log) Append(records ...*broker.Record) *Commit {
	if l.store.keeper != nil && len(records) > 0 {
		return l.appendAtKeeper(records, false)
	}
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	var commit *Commit
	for len(records) > 0 {
		n, size := 0, 0
		for ; n < min(len(records), groupRecords) && size < groupBytes; n++ {
			size += len(records[n].Body)
		}
		commit, records = l.enqueue(records[:n], false), records[n:]
	}
	return commit
}

// AppendAtomic is Append for records of which a crash must keep all or none. It
// takes at most broker.MaxAppend less groupRecords.
func (l *Log) AppendAtomic(records ...*broker.Record) *Commit {
	if l.store.keeper != nil {
		return l.appendAtKeeper(records, true)
	}
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.enqueue(records, true)
}

func (l *Log) enqueue(records []*broker.Record, atomic bool) *Commit {
	s := l.store
	if err := s.Err(); err != nil {
		failed, end := NewCommit()
		end(err)
		return failed
	}
	var group *Commit
	if n := len(l.groups); n > 0 && len(l.groups[n-1].records) < groupRecords && l.groups[n-1].size.Bytes < groupBytes {
		group = l.groups[n-1]
	} else {
		group = &Commit{done: make(chan struct{})}
		l.groups = append(l.groups, group)
	}
	added := Backlog{Messages: int64(len(records))}
	for _, record := range records {
		added.Bytes += int64(len(record.Body))
	}
	group.records, group.atomic = append(group.records, records...), group.atomic || atomic
	group.size, l.queued = group.size.Plus(added), l.queued.Plus(added)
	s.changes++
	if l.writing == nil {
		l.writing = group
		s.writing++
		s.workers.Go(l.write)
	}
	return group
}

// write commits the waiting groups, and ends when there are none. It never
// waits for a group to fill: what arrives during one write makes the next.
func (l *Log) write() {
	s := l.store
	s.mu.Lock()
	for len(l.groups) > 0 {
		group, stream := l.groups[0], l.stream
		l.writing, l.groups[0], l.groups = group, nil, l.groups[1:]
		s.mu.Unlock()
		stream, group.err = l.commit(stream, group)
		s.mu.Lock()
		if group.err == nil {
			l.stream = stream
			l.queued = l.queued.Minus(group.size)
			l.stored(group.records)
		}
		group.records = nil
		close(group.done)
	}
	l.writing = nil
	s.writing--
	s.mu.Unlock()
}

func (l *Log) commit(stream broker.Stream, group *Commit) (_ broker.Stream, err error) {
	s := l.store
	defer func() {
		if err != nil {
			s.fail(err)
			err = s.Err()
		}
	}()
	if err := s.Err(); err != nil {
		return nil, err
	}
	if stream == nil {
		if stream, err = l.create(); err != nil {
			return nil, err
		}
	}
	last, err := stream.Append(s.ctx, group.records, group.atomic)
	if want := l.Last() + uint64(len(group.records)); err == nil && last != want {
		err = fmt.Errorf("something else writes to %s: its last record is %d, not %d", l.name, last, want)
	}
	return stream, err
}

// create makes the log's stream. Its cursors are saved first, so that recovery
// knows every cursor that a stored receipt can name.
func (l *Log) create() (broker.Stream, error) {
	s := l.store
	if !l.volatile {
		s.mu.Lock()
		s.touch(l)
		s.mu.Unlock()
		if err := s.Sync(); err != nil {
			return nil, err
		}
	}
	return s.broker.Open(s.ctx, l.name, l.volatile)
}

// stored takes in records that are on disk: as they are written, and again at
// recovery if no checkpoint covers them.
func (l *Log) stored(records []*broker.Record) {
	s := l.store
	seq := l.Last()
	var settled *Cursor
	for _, record := range records {
		seq++
		record.Seq = seq
		l.bytes += int64(len(record.Body))
		if receipt := record.Settles; receipt.Cursor != "" {
			if settled == nil || settled.id != receipt.Cursor {
				settled = s.cursors[receipt.Cursor]
			}
			if settled != nil {
				settled.settle(receipt)
			}
		}
		if record.Dedupe != "" {
			s.table(record.Dedupe).stored(record)
		}
		l.expiries.note(record)
	}
	if l.last.Store(seq); l.latest {
		l.only().passTo(records[len(records)-1])
	}
	l.cache(records)
	s.changes++
	s.touch(l)
	for _, watcher := range l.watchers {
		Nudge(watcher)
	}
}

// Nudge signals on a channel with room for one, unless a signal is waiting.
func Nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
