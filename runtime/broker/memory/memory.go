// Package memory is a broker.Broker that keeps its streams in memory, for
// running flows and tests without a disk.
package memory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/flowd/flowd/runtime/broker"
)

// Broker holds streams. It starts no goroutine, and needs no closing.
type Broker struct {
	mu   sync.Mutex
	logs map[string]*log
}

// log is what a stream holds.
type log struct {
	volatile bool
	trimmed  uint64
	records  []broker.Record
}

func (l *log) last() uint64 { return l.trimmed + uint64(len(l.records)) }

// New returns a broker with no streams.
func New() *Broker { return &Broker{logs: map[string]*log{}} }

// Restarted returns what a restart at this moment would find: a broker with a
// copy of the streams that are not volatile. b goes on by itself.
func (b *Broker) Restarted() *Broker {
	b.mu.Lock()
	defer b.mu.Unlock()
	next := New()
	for name, l := range b.logs {
		if !l.volatile {
			next.logs[name] = &log{trimmed: l.trimmed, records: slices.Clone(l.records)}
		}
	}
	return next
}

// Room implements broker.Broker.
func (b *Broker) Room() error { return nil }

// Streams implements broker.Broker.
func (b *Broker) Streams(context.Context) ([]string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.logs)), nil
}

// Open implements broker.Broker.
func (b *Broker) Open(_ context.Context, name string, volatile bool) (broker.Stream, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.logs[name]
	if l == nil {
		l = &log{volatile: volatile}
		b.logs[name] = l
	}
	return &stream{broker: b, name: name, first: l.trimmed + 1, last: l.last()}, nil
}

// Delete implements broker.Broker.
func (b *Broker) Delete(_ context.Context, name string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.logs, name)
	return nil
}

type stream struct {
	broker      *Broker
	name        string
	first, last uint64
}

func (s *stream) Bounds() (first, last uint64) { return s.first, s.last }

func (s *stream) use(do func(*log)) error {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	l := s.broker.logs[s.name]
	if l == nil {
		return fmt.Errorf("the stream %s has been deleted", s.name)
	}
	do(l)
	return nil
}

func (s *stream) Append(_ context.Context, records []*broker.Record, _ bool) (last uint64, err error) {
	err = s.use(func(l *log) {
		for _, record := range records {
			last = l.last() + 1
			l.records = append(l.records, *record)
			l.records[len(l.records)-1].Seq = last
		}
	})
	return last, err
}

func (s *stream) Fetch(_ context.Context, from uint64, count, size int) (records []*broker.Record, err error) {
	err = s.use(func(l *log) {
		for seq := max(from, l.trimmed+1); seq <= l.last() && len(records) < count; seq++ {
			record := l.records[seq-l.trimmed-1]
			if size -= len(record.Body); size < 0 && len(records) > 0 {
				break
			}
			records = append(records, &record)
		}
	})
	return records, err
}

func (s *stream) Trim(_ context.Context, through uint64) error {
	return s.use(func(l *log) {
		if through = min(through, l.last()); through > l.trimmed {
			clear(l.records[:through-l.trimmed]) // Lets go of their payloads.
			l.records, l.trimmed = l.records[through-l.trimmed:], through
		}
	})
}
