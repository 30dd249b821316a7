package trigger

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func (r *rig) expectTicks(count int, every time.Duration) {
	r.t.Helper()
	if len(r.done) != count {
		r.t.Fatalf("%d ticks, want %d", len(r.done), count)
	}
	for i, m := range r.done {
		if m.Timestamp.Sub(r.done[0].Timestamp) != time.Duration(i)*every || !strings.HasSuffix(string(m.Body), fmt.Sprintf(`"tick":%d}`, i+1)) {
			r.t.Fatalf("tick %d is %s, at %s", i+1, m.Body, m.Timestamp)
		}
	}
}

func TestTimer(t *testing.T) {
	inBubble(t, "does not drift", func(t *testing.T, r *rig) {
		r.work = 300 * time.Microsecond
		trigger := r.make(Timer(r.wheel), timerConfig{Every: 1500 * time.Microsecond})
		r.runFor(trigger, 3001*time.Millisecond)
		r.expectTicks(2000, 1500*time.Microsecond)
		if body := string(r.done[0].Body); trigger.Finite() || body != `{"scheduled":"2000-01-01T00:00:00.0015Z","tick":1}` {
			t.Errorf("finite: %t, body: %s", trigger.Finite(), body)
		}
	})
	inBubble(t, "batches what is behind, and ends at its count", func(t *testing.T, r *rig) {
		r.work, r.untilIdle = 2*time.Second, true
		trigger := r.make(Timer(r.wheel), timerConfig{Every: time.Millisecond, Count: 2500})
		if err := trigger.Run(t.Context(), r); err != nil || !trigger.Finite() {
			t.Fatal(err, trigger.Finite())
		}
		r.expectTicks(2500, time.Millisecond)
		if !slices.Equal(r.batches, []int{1, 1000, 1000, 499}) {
			t.Errorf("batches of %v", r.batches)
		}
	})
	inBubble(t, "carries on after an error", func(t *testing.T, r *rig) {
		trigger := r.make(Timer(r.wheel), timerConfig{Every: time.Second, Count: 5})
		r.runFor(trigger, 2500*time.Millisecond)
		r.emitErr = errors.New("disk full")
		if err := trigger.Run(t.Context(), r); !errors.Is(err, r.emitErr) {
			t.Fatalf("Run = %v", err)
		}
		r.emitErr = nil
		r.runFor(trigger, hour)
		r.expectTicks(5, time.Second)
	})
	inBubble(t, "an endless one does not hold up until-idle", func(_ *testing.T, r *rig) {
		r.untilIdle = true
		r.runFor(r.make(Timer(r.wheel), timerConfig{Every: time.Second}), minute)
		r.expectTicks(0, 0)
	})
}

// This needs real time, as a bubble has no monotonic clock.
func TestTimerKeepsItsPaceWhenTheClockIsSet(t *testing.T) {
	r := newRig(t)
	trigger := r.make(Timer(r.wheel), timerConfig{Every: time.Millisecond, Count: 20})
	r.emitErr = errors.New("not yet")
	if err := trigger.Run(t.Context(), r); !errors.Is(err, r.emitErr) {
		t.Fatalf("Run = %v", err)
	}
	r.emitErr = nil
	r.skew.Store(int64(-year))
	r.runFor(trigger, minute)
	if len(r.done) != 20 || r.done[19].Timestamp.After(r.wheel.Now()) {
		t.Errorf("%d ticks, or one stamped by the old clock", len(r.done))
	}
}
