package wheel

import (
	"math"
	"math/bits"
	"time"
)

const (
	slotBits = 6
	slots    = 1 << slotBits
	levels   = 8 // 48 bits of ticks, which is more than a time.Duration spans
)

// tick counts milliseconds. The wheel's origin is originTick, so that times
// before it are positive too.
type tick int64

const (
	originTick tick = 1 << 44
	never      tick = math.MaxInt64
)

// tickAt returns the last tick that is not after the origin plus elapsed.
func tickAt(elapsed time.Duration) tick {
	whole := tick(elapsed / Resolution)
	if elapsed%Resolution < 0 {
		whole--
	}
	return originTick + whole
}

// tickFrom returns the first tick that is not before the origin plus elapsed.
func tickFrom(elapsed time.Duration) tick {
	if elapsed%Resolution == 0 {
		return tickAt(elapsed)
	}
	return tickAt(elapsed) + 1
}

// ring holds the timers of one clock. A tick is read as digits of slotBits
// each, and a timer lies at the level of the highest digit in which it differs
// from the cursor, in the slot of that digit. When the cursor reaches a slot,
// its timers move down. So those of one tick always share a slot, and keep
// their order.
type ring struct {
	cursor   tick
	occupied [levels]uint64 // a bit for each slot that holds a timer
	slots    [levels * slots]struct{ first, last *Timer }
}

func (r *ring) add(t *Timer) {
	due := max(t.due, r.cursor)
	level := (bits.Len64(uint64(due^r.cursor)|1) - 1) / slotBits
	digit := int(due>>(level*slotBits)) % slots
	r.occupied[level] |= 1 << digit

	t.ring, t.slot = r, level*slots+digit
	slot := &r.slots[t.slot]
	if t.prev = slot.last; t.prev == nil {
		slot.first = t
	} else {
		t.prev.next = t
	}
	slot.last = t
}

func (r *ring) remove(t *Timer) {
	slot := &r.slots[t.slot]
	if t.prev == nil {
		slot.first = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		slot.last = t.prev
	} else {
		t.next.prev = t.prev
	}
	if slot.first == nil {
		r.occupied[t.slot/slots] &^= 1 << (t.slot % slots)
	}
	t.ring, t.prev, t.next = nil, nil, nil
}

// next returns the start of the earliest slot that holds a timer, and that
// timer; or never.
func (r *ring) next() (tick, *Timer) {
	for level, occupied := range r.occupied {
		if occupied != 0 {
			digit, shift := bits.TrailingZeros64(occupied), level*slotBits
			start := r.cursor&^(slots<<shift-1) | tick(digit)<<shift
			return start, r.slots[level*slots+digit].first
		}
	}
	return never, nil
}

// advance moves the cursor to now, and appends the timers that are due.
func (r *ring) advance(now tick, due []*Timer) []*Timer {
	if now < r.cursor {
		r.rewind(now)
	}
	for start, t := r.next(); start <= now; start, t = r.next() {
		r.cursor = start
		for t != nil {
			following := t.next
			r.remove(t)
			if t.due <= start {
				due = append(due, t)
			} else {
				r.add(t)
			}
			t = following
		}
	}
	r.cursor = now
	return due
}

// rewind files every timer anew, for a clock that was set back.
func (r *ring) rewind(now tick) {
	pending := r.clear()
	r.cursor = now
	for _, t := range pending {
		r.add(t)
	}
}

// clear removes every timer, and returns them.
func (r *ring) clear() []*Timer {
	var pending []*Timer
	for _, t := r.next(); t != nil; _, t = r.next() {
		r.remove(t)
		pending = append(pending, t)
	}
	return pending
}
