package store

import (
	"slices"
	"time"

	"github.com/flowd/flowd/runtime/broker"
)

// spanLength is how many records share one entry of the index of expiries.
const spanLength = 4096

// expiries is a coarse index of when a log's records expire, so that finding
// the expired ones takes neither memory for each nor a scan of all.
type expiries struct {
	// earliest is keyed by sequence divided by spanLength.
	earliest map[uint64]time.Time
	// last is the newest record that expires. It alone is saved.
	last uint64
}

func (e *expiries) note(record *broker.Record) {
	if !record.ExpiresAt.IsZero() {
		e.last = max(e.last, record.Seq)
		e.set(record.Seq, record.ExpiresAt)
	}
}

func (e *expiries) set(seq uint64, at time.Time) {
	if e.earliest == nil {
		e.earliest = map[uint64]time.Time{}
	}
	if known, ok := e.earliest[seq/spanLength]; !ok || at.Before(known) {
		e.earliest[seq/spanLength] = at
	}
}

// Span is a range of sequences, both ends included.
type Span struct{ From, To uint64 }

// Expiring returns the spans in which a record may have expired by now, and
// forgets them. Whoever looks through one calls Expires for what is left.
func (l *Log) Expiring(now time.Time) []Span {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	var spans []Span
	floor := l.floor()
	for index, earliest := range l.expiries.earliest {
		span := Span{From: index * spanLength, To: min(index*spanLength+spanLength-1, l.Last())}
		if span.To <= floor {
			delete(l.expiries.earliest, index)
		} else if !earliest.After(now) {
			delete(l.expiries.earliest, index)
			spans = append(spans, span)
		}
	}
	slices.SortFunc(spans, func(a, b Span) int { return int(a.From - b.From) })
	return spans
}

// Expires notes that a record in the same span as seq expires at that time.
func (l *Log) Expires(seq uint64, at time.Time) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.expiries.set(seq, at)
}
