package store

import (
	"slices"

	"github.com/flowd/flowd/runtime/broker"
)

// The most that one log's tail, and all of them together, may weigh.
const (
	tailWeight  = 8 << 20
	tailsWeight = 24 << 20
)

// tail holds a log's newest records, so that a reader that keeps up is handed
// them with no read from the broker.
type tail struct {
	records []*broker.Record
	weight  int
}

// Weight is about how much memory a record takes.
func Weight(record *broker.Record) int {
	weight := 320 + len(record.Body) + len(record.ID) + len(record.CorrelationID)
	for _, header := range record.Headers {
		weight += 32 + len(header.Name) + len(header.Value)
	}
	return weight
}

// Watch nudges wake whenever the log has new records, until stop is called.
func (l *Log) Watch(wake chan<- struct{}) (stop func()) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.watchers = append(l.watchers, wake)
	unfollow := func() {}
	if l.store.keeper != nil {
		unfollow = l.follow()
	}
	return func() {
		unfollow()
		l.store.mu.Lock()
		defer l.store.mu.Unlock()
		if i := slices.Index(l.watchers, wake); i >= 0 {
			l.watchers = slices.Delete(l.watchers, i, i+1)
		}
	}
}

func (l *Log) cache(records []*broker.Record) {
	s, t := l.store, &l.tail
	if len(l.watchers) > 0 {
		t.records = append(t.records, records...)
		for _, record := range records {
			weight := Weight(record)
			t.weight += weight
			s.cached += weight
		}
	}
	l.shrinkTail()
}

// shrinkTail drops what every cursor is done with, and then what does not fit.
func (l *Log) shrinkTail() {
	s, t := l.store, &l.tail
	floor := l.floor()
	for len(t.records) > 0 && (t.records[0].Seq <= floor || len(l.watchers) == 0 || t.weight > tailWeight || s.cached > tailsWeight) {
		weight := Weight(t.records[0])
		t.weight -= weight
		s.cached -= weight
		t.records[0], t.records = nil, t.records[1:]
	}
	if len(t.records) == 0 {
		t.records = nil
	}
}

// read returns up to count records and about size bytes, starting at from, or
// nil if the tail does not reach back so far.
func (t *tail) read(from uint64, count, size int) []*broker.Record {
	if len(t.records) == 0 || from < t.records[0].Seq {
		return nil
	}
	records := t.records[from-t.records[0].Seq:]
	n := 0
	for ; n < min(count, len(records)) && size > 0; n++ {
		size -= len(records[n].Body)
	}
	return slices.Clone(records[:n])
}
