package aggregate

import (
	"context"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// lag is how long after a message is stored its source has saved its position, or
// acknowledged it upstream.
const lag = 5 * time.Second

// Repeats keeps what a source reads again after a crash out of a second group. Each
// member marks its message in the write that stores it. The marks of the last
// moments before a crash are kept, however long flowd is down, until the source has
// got past them. A nil Repeats finds none.
type Repeats struct {
	store      *store.Store
	collectors []*Collector
	// all, recent and none are one table, as it is kept at a start, later, and at a stop.
	all, recent, none *store.Table

	mu sync.Mutex
	// passed has the marks since the start. It is nil once repeats are past.
	passed map[string]bool
	// last is when a repeat last came, or else the first message.
	last time.Time
}

// NewRepeats returns nil for an owner that gathers nothing which could come again.
func NewRepeats(ctx context.Context, s *store.Store, owner *model.Owner, collectors []*Collector) (_ *Repeats, err error) {
	if owner.Listener != nil || len(collectors) == 0 || slices.Contains([]string{"stdin", "http", "tcp", "udp", "timer"}, owner.Type) {
		return nil, nil
	}
	table := func(window time.Duration) (t *store.Table) {
		if err == nil {
			t, err = s.Table(ctx, string(owner.Ref)+"/gathered"+destination.IDsSuffix, window)
		}
		return t
	}
	r := &Repeats{store: s, collectors: collectors, all: table(math.MaxInt64), recent: table(lag), none: table(0)}
	return r, err
}

// markOf covers the payload, since some upstreams give an id again to what has changed.
func markOf(m *api.Message) string {
	return m.ID + "#" + strconv.FormatUint(uint64(crc32.ChecksumIEEE(m.Body)), 36)
}

// Start is called before the source runs.
func (r *Repeats) Start() {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.passed, r.last = map[string]bool{}, time.Time{}
	}
}

// Stop is called once the source has stopped cleanly, and so will repeat nothing.
func (r *Repeats) Stop() {
	if r != nil && r.store.Sync() == nil {
		_, _, _ = r.none.Known(nil) // The store reports its own failure.
	}
}

// Find says of each message whether it was gathered before the start. It returns
// nil if none was.
func (r *Repeats) Find(messages []*api.Message) (repeated []bool, err error) {
	const mostPassed = 1 << 17
	if r == nil || len(messages) == 0 {
		return nil, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.passed == nil {
		_, _, err = r.recent.Known(nil)
		return nil, err
	}
	marks := make([]string, len(messages))
	for i, message := range messages {
		marks[i] = markOf(message)
	}
	if repeated, _, err = r.all.Known(marks); err != nil {
		return nil, err
	}
	now := time.Now()
	for i, mark := range marks {
		if repeated[i] = repeated[i] && !r.passed[mark]; repeated[i] || r.last.IsZero() {
			r.last = now
		}
		r.passed[mark] = true
	}
	if now.Sub(r.last) > lag || len(r.passed) > mostPassed && !now.Equal(r.last) {
		r.passed = nil
	}
	return repeated, nil
}

// Sift returns a message's sends: without its members if it is a repeat, and else
// with its mark on the last of them.
func (r *Repeats) Sift(message *api.Message, repeat bool, sends []destination.Send) []destination.Send {
	if r == nil {
		return sends
	}
	isMember := func(send destination.Send) bool {
		return slices.ContainsFunc(r.collectors, func(c *Collector) bool { return c.cursor.Log() == send.Log })
	}
	if repeat {
		return slices.DeleteFunc(sends, isMember)
	}
	var last *destination.Send
	for i, send := range sends {
		if !isMember(send) {
			continue
		}
		if last != nil && last.Log != send.Log {
			return sends // A crash could keep the mark, and lose a member.
		}
		last = &sends[i]
	}
	if last != nil {
		last.Record.ID, last.Record.Dedupe = markOf(message), r.all.Name()
	}
	return sends
}
