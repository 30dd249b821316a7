package container

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/model"
)

// doubtsForOutage is how many different messages in a row must fail in a way
// that may be the dependency's fault before the container backs off. With
// fewer, the next message is the quickest way to find out.
const doubtsForOutage = 3

// trouble is what a job has learnt against a dependency.
type trouble struct {
	site  *chain.Site
	cause string
	// away is set if the dependency is known to be so. Else suspects are the
	// ids of the messages that may be at fault themselves.
	away       bool
	suspects   []string
	retryAfter time.Duration
}

// outage decides when a container backs off, and when it probes.
type outage struct {
	backoff model.Backoff
	report  *report

	active bool
	// probing says that a probe is running. Else the next is due at probeAt.
	probing bool
	probeAt time.Time
	probes  int
	// site is where the last trouble was. doubts counts the failures there
	// since it last succeeded, and suspect is the message of the latest.
	site    *chain.Site
	doubts  int
	suspect string
}

// allows says whether a job may start now.
func (o *outage) allows(now time.Time) bool {
	return !o.active || !o.probing && !now.Before(o.probeAt)
}

// observe takes in the result of a job, whose trouble may be nil.
func (o *outage) observe(probe bool, t *trouble, now time.Time) {
	if probe {
		o.probing = false
	}
	if t == nil {
		o.untroubled(probe)
		return
	}
	if o.site != t.site {
		o.site, o.doubts, o.suspect = t.site, 0, ""
	}
	for _, id := range t.suspects {
		if id != o.suspect {
			o.doubts, o.suspect = o.doubts+1, id
			o.report.suspect.Store(nil)
		} else if o.doubts == 1 {
			o.report.suspect.Store(&id)
		}
	}
	if !o.active && !t.away && t.retryAfter == 0 && o.doubts < doubtsForOutage {
		return
	}
	// Jobs that were under way when the outage began do not lengthen the wait.
	if probe || !o.active {
		o.probeAt = now.Add(backoffDelay(o.backoff, o.probes))
		o.probes++
	}
	if asked := now.Add(t.retryAfter); asked.After(o.probeAt) {
		o.probeAt = asked
	}
	o.active = true
	o.report.backingOff.Store(true)
	o.report.log.Warn("backing off", "error", t.cause, "next_probe_in", o.probeAt.Sub(now).Round(time.Millisecond).String())
}

func (o *outage) untroubled(probe bool) {
	if probe {
		o.active = false
		o.report.backingOff.Store(false)
	}
	// A message that never reached the handler shows nothing about it.
	if o.active || o.site == nil || o.site.InDoubt() {
		return
	}
	if o.probes > 0 {
		o.report.recoveries.Do(func() { o.report.log.Info("working again", "handler", o.site.Name) })
	}
	o.site, o.probes, o.doubts, o.suspect = nil, 0, 0, ""
	o.report.suspect.Store(nil)
}

func backoffDelay(backoff model.Backoff, probes int) time.Duration {
	return grow(backoff.Delay, backoff.MaxDelay, 2, probes)
}

// grow returns delay times factor to the power of steps, and up to a fifth more
// at random, but at most limit.
func grow(delay, limit time.Duration, factor float64, steps int) time.Duration {
	grown := float64(delay) * min(math.Pow(factor, float64(steps)), math.MaxInt64) * (1 + rand.Float64()/5)
	if grown >= float64(limit) {
		return limit
	}
	return time.Duration(grown)
}
