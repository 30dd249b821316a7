package trigger

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

const (
	// maxWaiting caps the firings that wait to run, whether missed or queued.
	maxWaiting = 1000
	// maxRunning caps those that run side by side.
	maxRunning = 100
	// grace is how late a running trigger may be before its firings are missed.
	grace = time.Minute
	// maxSetback is how long a trigger waits for a clock that was set back to
	// catch up. Past that, the earlier time is taken to have been wrong.
	maxSetback = 7 * 24 * time.Hour
)

// position is a cron trigger's saved state. Times are Unix seconds.
type position struct {
	Schedule string `json:"schedule"`
	// Through is the time up to which each firing is done, dropped or owed.
	Through int64 `json:"through"`
	// Peak is what Through was before the clock went back by over maxSetback.
	Peak int64 `json:"peak,omitempty"`
	// Owed lists the firings that were waiting or running.
	Owed []int64 `json:"owed,omitempty"`
}

// entry is a firing that is owed.
type entry struct {
	due int64
	// late ones are being made up for, which happens one at a time.
	late    bool
	running bool
}

// agenda decides which of a schedule's firings run, and when. One goroutine
// uses it.
type agenda struct {
	config   cronConfig
	schedule *Schedule
	log      *slog.Logger

	through, peak int64
	entries       []*entry // oldest first
	running       int
	unsaved       bool
	warnedOfClock bool
}

// resume takes up from a saved position, or from now if there is none.
func resume(config cronConfig, schedule *Schedule, log *slog.Logger, saved []byte, now time.Time) (*agenda, error) {
	var from position
	if len(saved) > 0 {
		if err := json.Unmarshal(saved, &from); err != nil {
			return nil, fmt.Errorf("the saved position is not a cron trigger's; give the trigger a new name to start afresh: %w", err)
		}
	}
	a := &agenda{config: config, schedule: schedule, log: log, through: from.Through, peak: from.Peak}
	if from.Schedule != schedule.fingerprint() {
		// A schedule has missed nothing from before it was in force.
		a.through, a.unsaved = max(a.through, now.Unix()), true
	}
	for _, due := range from.Owed {
		a.entries = append(a.entries, &entry{due: due, late: true})
	}
	if a.anyDue(now) {
		a.makeUp(now)
	}
	return a, nil
}

func (a *agenda) save(ctx context.Context, inlet api.Inlet) error {
	if !a.unsaved {
		return nil
	}
	at := position{Schedule: a.schedule.fingerprint(), Through: a.through, Peak: a.peak}
	for _, e := range a.entries {
		at.Owed = append(at.Owed, e.due)
	}
	encoded, _ := json.Marshal(at) // Strings and integers always encode.
	if err := inlet.Save(ctx, encoded); err != nil {
		return fmt.Errorf("saving the schedule's position: %w", err)
	}
	a.unsaved = false
	return nil
}

// next returns the first firing that the agenda has not yet dealt with.
func (a *agenda) next() time.Time { return a.schedule.Next(time.Unix(a.through, 0)) }

// anyDue allows for a clock that was set back, and says whether next has come.
func (a *agenda) anyDue(now time.Time) bool {
	if a.peak != 0 && now.Unix() >= a.peak {
		// The clock is right again, and what fired before must not fire twice.
		a.through, a.peak, a.unsaved = max(a.through, a.peak), 0, true
	}
	behind := time.Unix(a.through, 0).Sub(now)
	if behind > maxSetback {
		a.log.Warn("the clock went back by more than a week; the schedule goes on from the new time", "was", time.Unix(a.through, 0))
		a.through, a.peak, a.unsaved = now.Unix(), a.through, true
	} else if behind > grace && !a.warnedOfClock {
		a.log.Warn("the clock went back; so that nothing fires twice, the schedule waits for it", "next", a.next())
	}
	a.warnedOfClock = behind > grace
	next := a.next()
	return !next.IsZero() && !next.After(now)
}

// advance takes in the firings that have come due while the trigger runs.
func (a *agenda) advance(now time.Time) {
	if !a.anyDue(now) {
		return
	}
	if now.Sub(a.next()) > grace {
		a.makeUp(now)
		return
	}
	due, _ := a.schedule.latest(time.Unix(a.through, 0), now, maxWaiting)
	if a.config.Overlap == overlapSkip && a.busy() {
		a.log.Warn("skipped a firing, as the one before is still running", "scheduled", due[0])
		due = nil
	}
	a.owe(due, len(due) > 1, now)
}

// busy says whether a new firing would overlap another. While all missed
// firings are being made up for, new ones wait instead, and leave no gap.
func (a *agenda) busy() bool {
	return len(a.entries) > 0 && (a.config.Missed != missedAll || !a.entries[0].late)
}

// makeUp applies the missed setting to the firings that are due.
func (a *agenda) makeUp(now time.Time) {
	limit := 1
	switch a.config.Missed {
	case missedSkip:
		limit = 0
	case missedAll:
		limit = maxWaiting
	}
	due, more := a.schedule.latest(time.Unix(a.through, 0), now, limit)
	if more && a.config.Missed == missedAll {
		a.log.Warn("too many firings were missed; only the latest are made up for", "limit", limit, "missed_since", a.next(), "resuming_at", due[0])
	} else {
		a.log.Info("firings were missed", "since", a.next(), "missed", a.config.Missed, "making_up", len(due))
	}
	a.owe(due, true, now)
}

func (a *agenda) owe(due []time.Time, late bool, through time.Time) {
	for _, at := range due {
		a.entries = append(a.entries, &entry{due: at.Unix(), late: late})
	}
	a.through, a.unsaved = through.Unix(), true

	if excess := len(a.entries) - a.running - maxWaiting; excess > 0 {
		a.log.Warn("too many firings are waiting; the oldest are dropped", "limit", maxWaiting, "dropped", excess)
		a.entries = slices.DeleteFunc(a.entries, func(e *entry) bool {
			if e.running {
				return false
			}
			excess--
			return excess >= 0
		})
	}
}

// start marks the firings that may run now, and returns them.
func (a *agenda) start() []*entry {
	room := 1
	if a.config.Overlap == overlapAllow {
		room = maxRunning
	}
	var started []*entry
	lateOneAhead := false
	for _, e := range a.entries {
		if !e.running && a.running < room && (!e.late || !lateOneAhead) {
			e.running = true
			a.running++
			started = append(started, e)
		}
		lateOneAhead = lateOneAhead || e.late
	}
	return started
}

// finish ends a firing's run. Unless it is safe in flowd, it is still owed.
func (a *agenda) finish(ended *entry, safe bool) {
	ended.running = false
	a.running--
	if safe {
		a.entries = slices.DeleteFunc(a.entries, func(e *entry) bool { return e == ended })
		a.unsaved = true
	}
}
