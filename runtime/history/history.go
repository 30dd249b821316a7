// Package history remembers a daemon's last minutes, so that the console has
// charts from the moment that it is opened.
package history

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

const (
	every = 5 * time.Second
	kept  = int(5*time.Minute/every) + 1
)

// Recorder samples a status. The zero Recorder is ready.
type Recorder struct {
	// latest is replaced, never changed.
	latest atomic.Pointer[control.History]
}

// Run takes samples until ctx ends. Call it at most once.
func (r *Recorder) Run(ctx context.Context, status func(context.Context) (control.Status, error)) {
	ticks := time.NewTicker(every)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
			if now, err := status(ctx); err == nil {
				r.add(now)
			}
		}
	}
}

// History returns the samples, which the caller must not change.
func (r *Recorder) History() control.History {
	history := control.History{Times: []time.Time{}, Series: map[model.Ref]control.Series{}}
	if latest := r.latest.Load(); latest != nil {
		history = *latest
	}
	history.Now = time.Now()
	return history
}

func (r *Recorder) add(status control.Status) {
	before := r.History()
	next := control.History{Times: push(before.Times, before.Now), Series: map[model.Ref]control.Series{}}
	note := func(ref model.Ref, count, failures, depth, deadLetters int64) {
		s := before.Series[ref]
		next.Series[ref] = control.Series{
			Count: push(s.Count, count), Failures: push(s.Failures, failures), Depth: push(s.Depth, depth), DeadLetters: push(s.DeadLetters, deadLetters),
		}
	}
	for kind, all := range map[string]map[string]control.DestinationStatus{model.KindQueue: status.Queues, model.KindTopic: status.Topics} {
		for name, d := range all {
			note(model.NewRef(kind, name), d.Sent, 0, d.Depth, d.DeadLetters)
		}
	}
	for kind, all := range map[string]map[string]control.OwnerStatus{model.KindListener: status.Listeners, model.KindSource: status.Sources, model.KindTrigger: status.Triggers} {
		for name, o := range all {
			note(model.NewRef(kind, name), o.Processed, o.Failures, int64(o.InFlight)+o.Retrying+o.Blocked, o.DeadLetters)
		}
	}
	r.latest.Store(&next)
}

// push writes only past the end of list, which those who hold it do not read.
func push[T any](list []T, value T) []T {
	return append(list[max(0, len(list)+1-kept):], value)
}
