package container

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/flowd/flowd/runtime/control"
)

// report is what a container tells of itself, in status and in the log.
type report struct {
	processed, failures, deadLettered atomic.Int64
	// held counts the messages in memory, and starved the jobs that wait for
	// room in a destination.
	held, starved atomic.Int64
	backingOff    atomic.Bool
	lastError     atomic.Pointer[lastError]
	suspect       atomic.Pointer[string]

	log *slog.Logger
	// recoveries paces the one line that the log does not thin out, as it is no warning.
	recoveries rate.Sometimes
}

type lastError struct {
	cause string
	at    time.Time
}

func (r *report) init(log *slog.Logger) {
	r.log, r.recoveries.First, r.recoveries.Interval = log, 10, time.Minute
}

func (r *report) failed(cause string) {
	r.failures.Add(1)
	r.note(cause)
}

func (r *report) note(cause string) { r.lastError.Store(&lastError{cause, time.Now()}) }

// Note makes an error that is no message's the last one in the status.
func (c *Container) Note(err error) { c.report.note(c.cause(err)) }

func (r *report) status() control.OwnerStatus {
	status := control.OwnerStatus{
		State: control.OwnerRunning, InFlight: int(r.held.Load()),
		Processed: r.processed.Load(), Failures: r.failures.Load(), DeadLettered: r.deadLettered.Load(),
	}
	if r.backingOff.Load() || r.starved.Load() > 0 {
		status.State = control.OwnerBackingOff
	}
	if last := r.lastError.Load(); last != nil {
		status.LastError, status.LastErrorAt = last.cause, last.at
	}
	if id := r.suspect.Load(); id != nil {
		status.Suspect = *id
	}
	return status
}
