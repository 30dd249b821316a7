package wheel

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The ring is compared with a sorted list, over every level and with a clock
// that also goes back.
func TestRingAgreesWithASortedList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	span := func() tick { return tick(random.Int64N(1 << random.IntN(34))) }
	now := originTick
	r := ring{cursor: now}
	var pending []*Timer
	fired := 0
	for step := range 30_000 {
		switch choice := random.IntN(20); {
		case choice < 12:
			timer := &Timer{due: now + span()}
			if len(pending) > 0 && choice < 4 {
				timer.due = pending[random.IntN(len(pending))].due
			}
			r.add(timer)
			pending = append(pending, timer)
		case choice < 14 && len(pending) > 0:
			i := random.IntN(len(pending))
			r.remove(pending[i])
			pending = slices.Delete(pending, i, i+1)
		default:
			if choice == 19 {
				now -= span()
			} else {
				now += span()
			}
			slices.SortStableFunc(pending, func(a, b *Timer) int { return cmp.Compare(a.due, b.due) })
			n, _ := slices.BinarySearchFunc(pending, now+1, func(a *Timer, at tick) int { return cmp.Compare(a.due, at) })
			if got := r.advance(now, nil); !slices.Equal(got, pending[:n]) {
				t.Fatalf("step %d: %d timers came due, want %d, in order", step, len(got), n)
			}
			pending, fired = pending[n:], fired+n
		}
	}
	if fired < 10_000 {
		t.Fatalf("only %d timers fired", fired)
	}
}

func TestFiresAtTheFirstTickThatIsNotEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := New()
		defer w.Close()
		for _, wait := range []time.Duration{0, 1, 999_999, time.Millisecond, 64*time.Millisecond + 1, 4097 * time.Millisecond, time.Hour} {
			start := time.Now()
			if err := w.Wait(t.Context(), start.Add(wait)); err != nil {
				t.Fatal(err)
			}
			if late := time.Since(start) - wait; late < 0 || late >= Resolution {
				t.Errorf("a wait of %s ended %s late", wait, late)
			}
		}
		if err := w.Wait(t.Context(), time.Time{}); err != nil {
			t.Fatal(err)
		}
	})
}

func TestRealClocksKeepOrderAndAreNeverEarly(t *testing.T) {
	w := New()
	defer w.Close()
	const count = 2000
	fired := make(chan int, count)
	// Set from a callback, so that none fires before all are set.
	w.At(time.Now(), func() {
		due := time.Now().Add(70 * time.Millisecond)
		for i := range count {
			w.At(due, func() {
				if time.Now().Before(due) {
					t.Errorf("timer %d is early", i)
				}
				fired <- i
			})
		}
	})
	for want := range count {
		if got := <-fired; got != want {
			t.Fatalf("timer %d fired in place %d", got, want)
		}
	}
}

func TestStopAndClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := New()
		unwanted := func() { t.Error("a cancelled timer fired") }
		stopped := w.At(time.Now().Add(time.Second), unwanted)
		ran := w.At(time.Now().Add(time.Second), func() {})
		if !stopped.Stop() || stopped.Stop() {
			t.Error("Stop should succeed once")
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		if err := w.Wait(ctx, time.Now().AddDate(1000, 0, 0)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Wait = %v", err)
		}
		if ran.Stop() {
			t.Error("Stop succeeded after the timer fired")
		}

		w.At(time.Now().Add(time.Minute), unwanted)
		time.AfterFunc(time.Second, w.Close)
		if err := w.Wait(t.Context(), time.Now().Add(time.Minute)); !errors.Is(err, ErrClosed) {
			t.Errorf("Wait = %v", err)
		}
		w.At(time.Now(), unwanted)
		time.Sleep(time.Hour)
		w.Close()
	})
}

// settableClock is a wall clock that can jump, and counts its readings.
type settableClock struct{ skew, readings atomic.Int64 }

func (c *settableClock) now() time.Time {
	c.readings.Add(1)
	return time.Now().Add(time.Duration(c.skew.Load()))
}

func TestWallTimersFollowAClockThatJumps(t *testing.T) {
	for _, jump := range []time.Duration{-3 * time.Hour, 30 * time.Minute, 48 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			var clock settableClock
			w := NewWithClock(clock.now)
			defer w.Close()
			start := time.Now()
			time.AfterFunc(time.Minute, func() { clock.skew.Store(int64(jump)) })
			if err := w.Wait(t.Context(), w.Now().Add(time.Hour)); err != nil {
				t.Fatal(err)
			}
			want := max(time.Hour-jump, time.Minute)
			if took := time.Since(start); took < want || took > want+wallCheck {
				t.Errorf("after a jump of %s the timer took %s, want %s", jump, took, want)
			}
		})
	}
}

func TestMonotonicTimersIgnoreTheWallClock(t *testing.T) {
	var clock settableClock
	w := NewWithClock(clock.now)
	defer w.Close()
	far := w.At(time.Now().Add(time.Hour), func() {})
	clock.skew.Store(int64(48 * time.Hour))
	if err := w.Wait(t.Context(), w.Now()); err != nil {
		t.Fatal(err)
	}
	if !far.Stop() {
		t.Error("the timer fired with the jump")
	}
}

func TestSleepsWhileNothingIsNear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock settableClock
		w := NewWithClock(clock.now)
		defer w.Close()
		readingsInAMinute := func() int64 {
			synctest.Wait()
			clock.readings.Store(0)
			time.Sleep(time.Minute)
			return clock.readings.Load()
		}
		if n := readingsInAMinute(); n != 0 {
			t.Errorf("an empty wheel read the clock %d times", n)
		}
		w.At(time.Now().Add(time.Hour), func() {})
		if n := readingsInAMinute(); n > 130 {
			t.Errorf("a far timer had the clock read %d times", n)
		}
	})
}

func BenchmarkSetAndStopAmongAMillion(b *testing.B) {
	w := New()
	defer w.Close()
	start, nothing := time.Now().Add(time.Hour), func() {}
	for i := range 1_000_000 {
		w.At(start.Add(time.Duration(i)*time.Millisecond), nothing)
	}
	for i := 0; b.Loop(); i++ {
		w.At(start.Add(time.Duration(i%1_000_000)*time.Millisecond), nothing).Stop()
	}
}

// BenchmarkLateness fires a million timers, set in random order, over 5 seconds.
func BenchmarkLateness(b *testing.B) {
	w := New()
	defer w.Close()
	for b.Loop() {
		late := make([]time.Duration, 0, 1_000_000)
		start := time.Now().Add(2 * time.Second)
		for range cap(late) {
			due := start.Add(rand.N(5 * time.Second))
			w.At(due, func() { late = append(late, time.Since(due)) })
		}
		if err := w.Wait(b.Context(), start.Add(5*time.Second)); err != nil {
			b.Fatal(err)
		}
		slices.Sort(late)
		b.ReportMetric(late[0].Seconds()*1000, "min-ms")
		b.ReportMetric(late[len(late)*99/100].Seconds()*1000, "p99-ms")
	}
}
