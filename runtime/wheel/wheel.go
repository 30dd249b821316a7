// Package wheel is a hashed, hierarchical timing wheel: one goroutine serves
// any number of timers, each set and stopped in constant time. It is an index
// of what is due, and stores nothing durably.
package wheel

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Resolution is the length of a tick. Due times are rounded up to one.
const Resolution = time.Millisecond

const (
	// wallCheck is how soon a jump of the wall clock is noticed.
	wallCheck = time.Second
	// longestSleep keeps the wait for a far timer within a time.Duration.
	longestSleep = 24 * time.Hour
)

// ErrClosed is what Wait returns once the wheel is closed.
var ErrClosed = errors.New("the timing wheel is closed")

// Wheel runs callbacks at their due times, and never before. It sleeps until
// a slot that holds a timer comes up. It is safe for concurrent use.
type Wheel struct {
	origin    time.Time
	wallClock func() time.Time
	// wallSleep is the longest sleep while a timer follows the wall clock.
	wallSleep time.Duration
	wake      chan struct{}
	closing   chan struct{}
	done      chan struct{}

	mu           sync.Mutex
	steady, wall track
	count        uint64 // of the timers ever set
	closed       bool
	late         func(time.Duration)
}

// track is a clock's timers, and the tick by which the wheel will look at them.
type track struct {
	ring
	alarm tick
}

// Timer is a callback that waits on a wheel.
type Timer struct {
	wheel *Wheel
	fire  func()
	due   tick
	order uint64

	// The wheel's lock guards these. ring is nil unless the timer is pending.
	ring       *ring
	slot       int
	prev, next *Timer
}

// New starts a wheel. Close ends it.
func New() *Wheel { return NewWithClock(time.Now) }

// NewWithClock starts a wheel that reads the wall clock from now.
func NewWithClock(now func() time.Time) *Wheel { return launch(now, wallCheck) }

// NewVirtual starts a wheel for a clock that is never set, as a test's is. It
// does not wake to look for jumps.
func NewVirtual() *Wheel { return launch(time.Now, longestSleep) }

func launch(now func() time.Time, wallSleep time.Duration) *Wheel {
	start := time.Now()
	w := &Wheel{
		// On a whole millisecond, so that the two clocks tick together.
		origin:    start.Add(-time.Duration(start.Nanosecond()) % Resolution),
		wallClock: now,
		wallSleep: wallSleep,
		wake:      make(chan struct{}, 1),
		closing:   make(chan struct{}),
		done:      make(chan struct{}),
	}
	go w.run()
	return w
}

// OnWake has late told how far behind its time the wheel is, whenever it wakes
// from a sleep. late must not block, or use the wheel.
func (w *Wheel) OnWake(late func(time.Duration)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.late = late
}

func (w *Wheel) woke(planned time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.late != nil {
		w.late(time.Since(planned))
	}
}

// Now returns the wall clock's time, with no monotonic reading.
func (w *Wheel) Now() time.Time { return w.wallClock().Round(0) }

// At runs fire at due, or soon if that has passed. Timers due at the same tick
// fire in the order they were set. fire runs on the wheel's goroutine: it may
// set and stop timers, but must not block.
//
// A due time with a monotonic reading, as from time.Now().Add, measures elapsed
// time. Any other follows the wall clock, also when that is set.
func (w *Wheel) At(due time.Time, fire func()) *Timer {
	t := &Timer{wheel: w, fire: fire, due: tickFrom(due.Sub(w.origin))}
	clock := &w.steady
	if due == due.Round(0) { //nolint:staticcheck // Only == sees the monotonic reading.
		clock = &w.wall
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return t
	}
	w.count++
	t.order = w.count
	clock.add(t)
	if t.due < clock.alarm {
		clock.alarm = t.due
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
	return t
}

// Stop cancels the timer, and reports whether that kept it from firing. It
// does not wait for a callback that is running or about to.
func (t *Timer) Stop() bool {
	t.wheel.mu.Lock()
	defer t.wheel.mu.Unlock()
	if t.ring == nil {
		return false
	}
	t.ring.remove(t)
	t.fire = nil
	return true
}

// Wait returns nil at due, ctx's error if that ends first, or ErrClosed.
func (w *Wheel) Wait(ctx context.Context, due time.Time) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	fired := make(chan struct{})
	defer w.At(due, func() { close(fired) }).Stop()
	select {
	case <-fired:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-w.closing:
		return ErrClosed
	}
}

// Close drops the pending timers, and returns once no callback runs. It may be
// called twice, but not from a callback.
func (w *Wheel) Close() {
	w.mu.Lock()
	if !w.closed {
		w.closed = true
		w.steady.clear()
		w.wall.clear()
		close(w.closing)
	}
	w.mu.Unlock()
	<-w.done
}

func (w *Wheel) run() {
	defer close(w.done)
	alarm := time.NewTimer(longestSleep)
	defer alarm.Stop()
	var due []*Timer
	for {
		due = w.collect(due[:0])
		for _, t := range due {
			t.fire()
			t.fire = nil
		}
		clear(due)

		if sleep, pending := w.plan(); pending {
			alarm.Reset(sleep)
		} else {
			alarm.Stop()
			due = nil
		}
		select {
		case planned := <-alarm.C:
			w.woke(planned)
		case <-w.wake:
		case <-w.closing:
			return
		}
	}
}

// collect takes the timers that are due off both rings, in firing order.
func (w *Wheel) collect(due []*Timer) []*Timer {
	w.mu.Lock()
	due = w.steady.advance(tickAt(time.Since(w.origin)), due)
	steady := len(due)
	due = w.wall.advance(tickAt(w.Now().Sub(w.origin)), due)
	w.mu.Unlock()

	if steady > 0 && steady < len(due) {
		slices.SortFunc(due, func(a, b *Timer) int {
			return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.order, b.order))
		})
	}
	return due
}

// plan returns how long the wheel may sleep, and whether it has to wake at all.
func (w *Wheel) plan() (sleep time.Duration, pending bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	sleep = min(
		w.steady.plan(time.Since(w.origin), longestSleep),
		w.wall.plan(w.Now().Sub(w.origin), w.wallSleep),
	)
	return sleep, w.steady.alarm != never || w.wall.alarm != never
}

// plan sets the alarm, and returns the time until then, up to limit.
func (c *track) plan(elapsed, limit time.Duration) time.Duration {
	now := tickAt(elapsed)
	if now < c.cursor {
		c.rewind(now)
	}
	if c.alarm, _ = c.next(); c.alarm == never {
		return longestSleep
	}
	ticks := min(c.alarm-now, tick(limit/Resolution))
	return time.Duration(now+ticks-originTick)*Resolution - elapsed
}
