package delays

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/wheel"
)

const (
	// A message that is due within horizon goes on the wheel, which saves its
	// moves through the shortest lanes. Once the wheel holds half of mostHeld,
	// only those that no lane is short enough for do.
	horizon  = 2 * time.Second
	mostHeld = 12 << 20

	// A lane is read a little at a time while its messages are not yet due.
	leastRead, mostRead = 16, 2048
)

// waiter is a record that is still pending in its lane.
type waiter struct {
	cursor *store.Cursor
	record *broker.Record
}

// reader is a position in a lane.
type reader struct {
	cursor *store.Cursor
	next   uint64
	ahead  []*broker.Record
	count  int
	// unwatch is set while it has taken all that the lane has. Only then can a
	// new record matter, and a log that is watched keeps its newest in memory.
	unwatch func()
}

// drained says that there is nothing to read. wake is then told when there is.
func (lane *reader) drained(wake chan<- struct{}) bool {
	log := lane.cursor.Log()
	if lane.unwatch == nil && lane.next > log.Last() {
		lane.unwatch = log.Watch(wake)
	}
	return lane.unwatch != nil && lane.next > log.Last()
}

func (lane *reader) lookAway() {
	if lane.unwatch != nil {
		lane.unwatch()
		lane.unwatch = nil
	}
}

// detached returns a copy of a record that is to be kept for a while. The
// record itself may share its memory with all of the batch that it came in.
func detached(record *broker.Record) *broker.Record {
	own := *record
	own.Body = bytes.Clone(own.Body)
	return &own
}

// run is the state of one call of Run.
type run struct {
	*Lanes
	deliver func([]store.Claim)
	readers [laneCount]*reader
	moving  store.Commits

	// heldMu guards what the wheel's callbacks touch.
	heldMu sync.Mutex
	held   map[waiter]*wheel.Timer
	weight int
	due    []waiter
}

// Run hands messages to deliver as they come due, until ctx ends or the store
// fails. deliver owns the claims, and may block. One Run is under way at a time.
func (l *Lanes) Run(ctx context.Context, deliver func([]store.Claim)) {
	r := &run{Lanes: l, deliver: deliver, held: map[waiter]*wheel.Timer{}}
	defer r.close()
	for ctx.Err() == nil {
		l.mu.Lock()
		cursors := l.cursors
		l.mu.Unlock()
		var busy bool
		var next time.Time
		// After a pause the shorter lanes hold the older messages, so a lane
		// is served only once those before it are up to date.
		for index := 0; index < laneCount && !busy; index++ {
			if cursors[index] == nil {
				continue
			}
			if r.readers[index] == nil {
				r.readers[index] = &reader{cursor: cursors[index], count: leastRead}
				defer r.readers[index].lookAway()
			}
			until, moved, err := r.advance(ctx, r.readers[index])
			if err != nil {
				return
			}
			if busy = moved; !until.IsZero() && (next.IsZero() || until.Before(next)) {
				next = until
			}
		}
		if !r.deliverDue() && !busy {
			r.rest(ctx, next)
		}
	}
}

// advance takes out of a lane some of what has stayed long enough. It returns
// when the lane's next message will have, if that is known.
func (r *run) advance(ctx context.Context, lane *reader) (until time.Time, moved bool, err error) {
	if len(lane.ahead) == 0 {
		if lane.drained(r.wake) {
			return until, false, nil
		}
		if lane.ahead, lane.next, err = lane.cursor.Read(ctx, lane.next, lane.count, lane.count<<10); err != nil {
			return until, false, err
		}
		lane.count, moved = min(lane.count*2, mostRead), true
	}
	now := time.Now()
	var onward []*broker.Record
	for ; len(lane.ahead) > 0; lane.ahead[0], lane.ahead, moved = nil, lane.ahead[1:], true {
		record := lane.ahead[0]
		// The second case arises only when the clock has jumped.
		if record.Until.After(now) && record.Due.After(now) {
			if until = record.Until; until.Sub(now) > time.Second {
				lane.count = leastRead
			}
			break
		}
		held, room := r.hold(waiter{lane.cursor, record}, record.Due.Sub(now))
		if !room {
			break // The wheel wakes Run as it empties.
		}
		if !held {
			onward = append(onward, record)
		}
	}
	if len(lane.ahead) > 0 {
		lane.lookAway()
	}
	if len(onward) > 0 {
		if err := r.moving.Wait(); err != nil {
			return until, false, err
		}
		claims := lane.cursor.Claim(nil, onward...)
		for i, claim := range claims {
			onward[i] = claim.Moved()
		}
		r.moving = r.Put(onward[:len(claims)])
	}
	return until, moved, nil
}

// hold puts w on the wheel, unless it should move to a shorter lane.
func (r *run) hold(w waiter, wait time.Duration) (held, room bool) {
	r.heldMu.Lock()
	defer r.heldMu.Unlock()
	switch {
	case wait >= horizon, wait >= unit && r.weight > mostHeld/2:
		return false, true
	case r.weight > mostHeld:
		return false, false
	}
	r.weight += store.Weight(w.record)
	if wait <= 0 && len(r.held) == 0 {
		r.due = append(r.due, w)
		return true, true
	}
	w.record = detached(w.record)
	r.held[w] = r.wheel.At(w.record.Due, func() {
		r.heldMu.Lock()
		defer r.heldMu.Unlock()
		delete(r.held, w)
		r.due = append(r.due, w)
		store.Nudge(r.wake)
	})
	return true, true
}

func (r *run) deliverDue() bool {
	r.heldMu.Lock()
	due := r.due
	r.due = nil
	for _, w := range due {
		r.weight -= store.Weight(w.record)
	}
	r.heldMu.Unlock()
	var claims []store.Claim
	for _, w := range due {
		claims = w.cursor.Claim(claims, w.record)
	}
	if len(claims) > 0 {
		r.deliver(claims)
	}
	return len(due) > 0
}

func (r *run) rest(ctx context.Context, until time.Time) {
	if !until.IsZero() {
		defer r.wheel.At(until, func() { store.Nudge(r.wake) }).Stop()
	}
	r.resting.Store(true)
	defer r.resting.Store(false)
	select {
	case <-r.wake:
	case <-ctx.Done():
	}
}

func (r *run) close() {
	_ = r.moving.Wait() // The store reports its own failure.
	r.heldMu.Lock()
	defer r.heldMu.Unlock()
	for _, timer := range r.held {
		timer.Stop()
	}
}
