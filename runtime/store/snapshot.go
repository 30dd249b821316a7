package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/flowd/flowd/runtime/broker"
)

// ErrSnapshotting says that a snapshot has yet to be released.
var ErrSnapshotting = errors.New("a backup is under way")

// Snapshot is a store's durable state as of one moment. Its parts, each
// appended to a new stream of its name, make a broker from which Open recovers
// as from a crash at that moment.
//
// The store goes on meanwhile. It only keeps from trimming what the snapshot
// has yet to read, and from deleting logs.
type Snapshot struct {
	Taken time.Time
	// Parts has the smallest first, so that a long backlog in one log does not
	// keep the others from being trimmed.
	Parts []*Part

	store    *Store
	released chan struct{}
}

// Part is what a snapshot has of one stream.
type Part struct {
	Name string

	log    *Log
	stream broker.Stream
	// span is to be read from stream, and extra comes after it.
	span  Span
	extra []*broker.Record
	// cursors are copies of the log's durable ones.
	cursors []progress
}

type progress struct {
	floor uint64
	done  *roaring64.Bitmap
}

// Records counts those that Read gives.
func (p *Part) Records() uint64 { return p.span.To + 1 - p.span.From + uint64(len(p.extra)) }

// Snapshot returns one that must be released. There is one at a time.
func (s *Store) Snapshot(ctx context.Context) (snapshot *Snapshot, err error) {
	var values map[string][]byte
	taken := make(chan struct{})
	// Within a checkpoint, marks are on their way from a table to its log.
	select {
	case s.checkpoints.between <- func() { snapshot, values = s.cut(); close(taken) }:
		<-taken
	case <-s.ctx.Done():
		return nil, s.Err()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if snapshot == nil {
		return nil, ErrSnapshotting
	}
	state := &Part{Name: stateStream, span: Span{From: 1}}
	if state.extra, err = encodeValues(values); err != nil {
		snapshot.Release()
		return nil, err
	}
	snapshot.Parts = append(snapshot.Parts, state)
	slices.SortFunc(snapshot.Parts, func(a, b *Part) int {
		return cmp.Or(cmp.Compare(a.Records(), b.Records()), strings.Compare(a.Name, b.Name))
	})
	return snapshot, nil
}

// cut is a checkpoint of everything, which goes to a snapshot and not to disk.
func (s *Store) cut() (*Snapshot, map[string][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot != nil {
		return nil, nil
	}
	s.snapshot = &Snapshot{Taken: time.Now(), store: s, released: make(chan struct{})}
	values := maps.Clone(s.checkpoints.values)
	maps.DeleteFunc(values, func(key string, _ []byte) bool { return strings.HasPrefix(key, logKey) })
	for name, log := range s.logs {
		if log.volatile || !log.dirty && s.checkpoints.values[logKey+name] == nil && s.tables[name] == nil {
			continue
		}
		part := log.part()
		saved := log.state()
		saved.Base = part.span.From - 1
		values[logKey+name], _ = json.Marshal(saved) // It holds only numbers and strings.
		if table := s.tables[name]; table != nil && len(table.unsaved) > 0 {
			part.extra = []*broker.Record{{Body: slices.Clone(table.unsaved), Timestamp: s.snapshot.Taken}}
		}
		if part.span.From <= part.span.To {
			log.held = part.span.From
		}
		if part.span.To > 0 || part.extra != nil {
			s.snapshot.Parts = append(s.snapshot.Parts, part)
		}
	}
	return s.snapshot, values
}

// part spans the records that a restart would need.
func (l *Log) part() *Part {
	part := &Part{Name: l.name, log: l, stream: l.stream}
	floor := l.Last()
	for _, cursor := range l.cursors {
		if cursor.durable {
			floor, part.cursors = min(floor, cursor.floor), append(part.cursors, progress{cursor.floor, cursor.done.Clone()})
		}
	}
	if part.cursors == nil && !l.fleeting {
		floor = 0
	}
	part.span = Span{From: max(floor, l.trimmed) + 1, To: l.Last()}
	return part
}

func (p *Part) finished(seq uint64) bool {
	return p.cursors != nil && !slices.ContainsFunc(p.cursors, func(c progress) bool { return seq > c.floor && !c.done.Contains(seq) })
}

// Read hands the part's records to take, in batches. One that was finished out
// of turn is empty: it only keeps the others in their places. Call it once.
func (p *Part) Read(ctx context.Context, take func([]*broker.Record) error) error {
	blank := new(broker.Record)
	err := readAll(ctx, p.Name, p.stream, p.span, func(records []*broker.Record) error {
		next := records[len(records)-1].Seq + 1
		if next > p.span.To {
			next = 0
		}
		p.hold(next)
		for i, record := range records {
			if p.finished(record.Seq) {
				records[i] = blank
			}
		}
		return take(records)
	})
	if err != nil || p.extra == nil {
		return err
	}
	return take(p.extra)
}

// hold keeps the log's records from that one on, or none if it is 0.
func (p *Part) hold(from uint64) {
	s := p.log.store
	s.mu.Lock()
	defer s.mu.Unlock()
	p.log.held = from
	Nudge(s.checkpoints.wake)
}

// Release lets the store trim and delete again. Call it once.
func (snapshot *Snapshot) Release() {
	for _, part := range snapshot.Parts {
		if part.log != nil {
			part.hold(0)
		}
	}
	s := snapshot.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.snapshot = nil
	close(snapshot.released)
}

// Snapshotting says whether there is a snapshot, for which Delete may wait.
func (s *Store) Snapshotting() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshot != nil
}

// lockUnheld takes the store's lock once no snapshot needs any of the logs.
func (s *Store) lockUnheld(logs []*Log) {
	for s.mu.Lock(); slices.ContainsFunc(logs, func(log *Log) bool { return log.held > 0 }); s.mu.Lock() {
		released := s.snapshot.released
		s.mu.Unlock()
		<-released
	}
}

// rebased is the stream of a restored log. A stream starts at 1, but a log's
// records keep their sequences, since cursors and saved values name them.
type rebased struct {
	broker.Stream
	base uint64
}

func (r rebased) Bounds() (first, last uint64) {
	first, last = r.Stream.Bounds()
	return first + r.base, last + r.base
}

func (r rebased) Append(ctx context.Context, records []*broker.Record, atomic bool) (uint64, error) {
	last, err := r.Stream.Append(ctx, records, atomic)
	return last + r.base, err
}

func (r rebased) Fetch(ctx context.Context, from uint64, count, size int) ([]*broker.Record, error) {
	records, err := r.Stream.Fetch(ctx, max(from, r.base+1)-r.base, count, size)
	for _, record := range records {
		record.Seq += r.base
	}
	return records, err
}

func (r rebased) Trim(ctx context.Context, through uint64) error {
	return r.Stream.Trim(ctx, max(through, r.base)-r.base)
}
