// Package delays keeps messages on disk until they are due.
//
// Waiting is cheap only when messages are stored in the order in which they
// leave. So there is a lane for each power of two: a message goes into the
// longest lane that its wait fills, stays for just that long, and then moves
// to a shorter lane for the rest. Its last moments are spent on the wheel.
package delays

import (
	"math/bits"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/wheel"
)

// unit is the stay in lane 1. Each further lane doubles it; lane 0 has none.
const unit = 128 * time.Millisecond

// laneCount is enough for the longest time.Duration.
const laneCount = 38

// Lanes are the waiting messages of one owner or destination.
type Lanes struct {
	store *store.Store
	wheel *wheel.Wheel
	name  string
	wake  chan struct{}
	// resting is set while Run has nothing to do but wait.
	resting atomic.Bool

	mu      sync.Mutex
	cursors [laneCount]*store.Cursor
}

// Open returns the lanes whose logs are named below name.
func Open(s *store.Store, w *wheel.Wheel, name string) *Lanes {
	l := &Lanes{store: s, wheel: w, name: name + "/", wake: make(chan struct{}, 1)}
	l.find()
	return l
}

// Refresh finds the lanes that other daemons have made.
func (l *Lanes) Refresh() {
	l.store.Learn(l.name)
	l.find()
}

func (l *Lanes) find() {
	for _, log := range l.store.Logs(l.name) {
		l.Notice(log)
	}
}

// Notice takes in a log that another daemon writes to, if it is one of the lanes.
func (l *Lanes) Notice(log *store.Log) bool {
	number, below := strings.CutPrefix(log.Name(), l.name)
	index, err := strconv.Atoi(number)
	if below = below && err == nil && index < laneCount; below {
		l.lane(index)
	}
	return below
}

func (l *Lanes) lane(index int) *store.Log {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cursors[index] == nil {
		l.cursors[index] = l.store.Log(l.name + strconv.Itoa(index)).Only()
		store.Nudge(l.wake)
	}
	return l.cursors[index].Log()
}

// Place returns the log in which a record that has a Due is to wait, and sets
// the record's Until.
func (l *Lanes) Place(record *broker.Record, now time.Time) *store.Log {
	now = now.Round(0) // Only wall time outlives a restart.
	index := bits.Len64(uint64(max(record.Due.Sub(now), 0) / unit))
	if record.Until = now; index > 0 {
		record.Until = now.Add(unit << (index - 1))
	}
	return l.lane(index)
}

// Put stores records that have a Due.
func (l *Lanes) Put(records []*broker.Record) store.Commits {
	now, placed := time.Now(), map[*store.Log][]*broker.Record{}
	for _, record := range records {
		log := l.Place(record, now)
		placed[log] = append(placed[log], record)
	}
	var commits store.Commits
	for log, records := range placed {
		commits = append(commits, log.Append(records...))
	}
	return commits
}

// Cursors returns the cursors at which the waiting messages are pending.
func (l *Lanes) Cursors() []*store.Cursor {
	l.mu.Lock()
	defer l.mu.Unlock()
	var cursors []*store.Cursor
	for _, cursor := range l.cursors {
		if cursor != nil {
			cursors = append(cursors, cursor)
		}
	}
	return cursors
}

// Resting says that Run is under way, and that nothing it knows of is due.
func (l *Lanes) Resting() bool { return l.resting.Load() && len(l.wake) == 0 }
