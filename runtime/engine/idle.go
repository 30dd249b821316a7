package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
)

// AwaitIdle returns once the sources that end have ended, and no running
// listener has anything to do, to aggregate or to retry. Delayed messages that are not yet
// due are left for a later run.
func (e *Engine) AwaitIdle(ctx context.Context) error {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for tidied := false; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-e.store.Failed():
			return e.store.Err()
		}
		// The owners are looked at one after another, so a message could slip
		// from one not yet seen to one already seen; but not unnoticed.
		before, _ := e.store.Activity()
		idle := e.destinations.Resting() && !slices.ContainsFunc(e.owners(), (*owner).busy)
		if after, quiet := e.store.Activity(); !idle || !quiet || after != before {
			tidied = false
			continue
		}
		if e.flush() {
			tidied = false
			continue
		}
		if tidied {
			return nil
		}
		// What has expired unconsumed belongs to this run too.
		if err := e.destinations.Tidy(); err != nil {
			return err
		}
		tidied = true
	}
}

// flush completes some open groups, if there are any: first those of sources,
// which may add to the others.
func (e *Engine) flush() bool {
	for _, own := range slices.Backward(e.owners()) {
		if own.container.Flush() {
			return true
		}
	}
	return false
}

func (o *owner) busy() bool {
	if o.intake != nil {
		if _, resting := o.intake.waiting(); !resting {
			return true
		}
	}
	if o.engine.options.Member != nil {
		o.container.Retries().Refresh()
	}
	return !o.container.Idle()
}

// Unfinished names the owners that keep the engine from being idle.
func (e *Engine) Unfinished() string {
	var busy []string
	for _, own := range e.owners() {
		if !own.busy() {
			continue
		}
		text := string(own.Ref) + " is at work"
		if cause := own.status().LastError; cause != "" {
			text += " (" + cause + ")"
		}
		busy = append(busy, text)
	}
	return cmp.Or(strings.Join(busy, "; "), "messages are on their way")
}

// Processed counts the runs of chains that have succeeded since the engine began.
func (e *Engine) Processed() (total int64) {
	for _, own := range e.owners() {
		total += own.container.Work().Processed
	}
	return total
}

// DeadLettered counts the dead letters made since the engine began.
func (e *Engine) DeadLettered() int64 {
	total := e.destinations.Expired()
	for _, own := range e.owners() {
		total += own.container.DeadLettered()
	}
	return total
}
