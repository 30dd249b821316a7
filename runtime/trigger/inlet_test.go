package trigger

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/wheel"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is the engine as a trigger sees it. Its time starts at midnight, UTC.
type rig struct {
	source.Inlet
	t         *testing.T
	wheel     *wheel.Wheel
	cron      source.Type
	skew      atomic.Int64
	untilIdle bool

	mu sync.Mutex
	// work is how long an Emit takes. A stop cuts it short unless it is stubborn.
	work             time.Duration
	stubborn         bool
	emitErr, saveErr error
	position         []byte
	done             []*api.Message
	batches          []int
	running, busiest int
	log              strings.Builder
}

func inBubble(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) }) })
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	r.wheel = wheel.NewWithClock(func() time.Time { return time.Now().Add(time.Duration(r.skew.Load())) })
	t.Cleanup(r.wheel.Close)
	r.cron = Cron(r.wheel)
	return r
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) Emit(ctx context.Context, messages []*api.Message) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.emitErr != nil {
		return 0, r.emitErr
	}
	if r.stubborn {
		ctx = context.WithoutCancel(ctx)
	}
	r.running++
	r.busiest = max(r.busiest, r.running)
	worked := time.After(r.work)
	r.mu.Unlock()
	select {
	case <-worked:
	case <-ctx.Done():
	}
	r.mu.Lock()
	r.running--
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	r.done, r.batches = append(r.done, messages...), append(r.batches, len(messages))
	return len(messages), nil
}

func (r *rig) Load(context.Context) (position []byte, _ error) {
	r.locked(func() { position = r.position })
	return position, nil
}

func (r *rig) Save(ctx context.Context, position []byte) (err error) {
	r.locked(func() {
		if err = r.saveErr; err == nil && ctx.Err() == nil {
			r.position = position
		}
	})
	return err
}

func (r *rig) make(kind source.Type, settings any) source.Source {
	fixed, _ := json.Marshal(settings)
	env := api.Env{Owner: "trigger.job", Log: slog.New(slog.NewTextHandler(&r.log, nil)), UntilIdle: r.untilIdle}
	made, err := kind.New(source.Env{Env: env}, api.Config{Fixed: fixed})
	if err != nil {
		r.t.Fatal(err)
	}
	return made
}

func (r *rig) newCron(schedule, missed, overlap string) source.Source {
	return r.make(r.cron, cronConfig{Schedule: schedule, Missed: missed, Overlap: overlap})
}

// runFor runs a trigger, and stops it cleanly after a time.
func (r *rig) runFor(trigger source.Source, d time.Duration) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), d)
	defer cancel()
	if err := trigger.Run(ctx, r); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) jumpAfter(wait, by time.Duration) {
	time.AfterFunc(wait, func() { r.skew.Add(int64(by)) })
}

// expect checks the scheduled times of the firings done, in the given layout.
func (r *rig) expect(layout, want string) {
	r.t.Helper()
	var times []string
	for _, m := range r.done {
		times = append(times, m.Timestamp.Format(layout))
	}
	if got := strings.Join(times, " "); got != want {
		r.t.Errorf("fired for %q, want %q", got, want)
	}
}

func (r *rig) expectLog(text string) {
	r.t.Helper()
	if !strings.Contains(r.log.String(), text) {
		r.t.Errorf("the log lacks %q:\n%s", text, r.log.String())
	}
}
