package trigger

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/wheel"
)

// maxTickBatch is the most ticks that go into the chain at once.
const maxTickBatch = 1000

type timerConfig struct {
	Every time.Duration `json:"every" min:"1ms" flowd:"required" doc:"The time between ticks, and before the first."`
	Count int64         `json:"count" min:"1" doc:"How many ticks there are from each start. Without it the timer never ends."`
}

// Timer returns the trigger type that ticks at a fixed interval.
func Timer(w *wheel.Wheel) source.Type {
	return source.TypeOf(api.Spec{
		Name: "timer",
		Doc: "Runs its chain at a fixed interval, without drift. It keeps nothing across restarts. " +
			"A tick's payload is a JSON object with the time it was `scheduled` for, and the number of the `tick`, from 1.",
	}, func(env source.Env, settings *timerConfig) (source.Source, error) {
		return &timer{timerConfig: *settings, env: env, wheel: w}, nil
	})
}

// timer keeps its place between runs, so that one after an error carries on.
type timer struct {
	timerConfig
	env   source.Env
	wheel *wheel.Wheel

	// Tick n is due at start plus n intervals, by the monotonic clock.
	start time.Time
	// wallStart is start by the wall clock, as that is now set.
	wallStart time.Time
	done      int64
	// began is start by the wheel's clock, for other goroutines to read.
	began atomic.Pointer[time.Time]
}

func (t *timer) Finite() bool { return t.Count > 0 || t.env.UntilIdle }
func (t *timer) Close() error { return nil }

func (t *timer) Run(ctx context.Context, inlet source.Inlet) error {
	if t.start.IsZero() {
		t.start = time.Now()
		t.began.Store(new(t.wheel.Now()))
	}
	for !t.Finite() || t.done < t.Count {
		err := t.wheel.Wait(ctx, t.start.Add(time.Duration(t.done+1)*t.Every))
		if err == nil {
			var safe int
			safe, err = inlet.Emit(ctx, t.dueTicks())
			t.done += int64(safe)
		}
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *timer) dueTicks() []*api.Message {
	elapsed := time.Since(t.start)
	// Timestamps stay exactly an interval apart, unless the wall clock was set.
	if start := t.wheel.Now().Add(-elapsed); start.Sub(t.wallStart).Abs() > time.Second {
		t.wallStart = start.UTC()
	}
	last := min(int64(elapsed/t.Every), t.done+maxTickBatch)
	if t.Count > 0 {
		last = min(last, t.Count)
	}
	ticks := make([]*api.Message, 0, last-t.done)
	for n := t.done + 1; n <= last; n++ {
		ticks = append(ticks, firing(t.env.Owner, t.wallStart.Add(time.Duration(n)*t.Every), n))
	}
	return ticks
}
