package chaos

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// Promise is a kind of breach.
type Promise string

const (
	// Loss is an accepted message, or a firing, that has not come out.
	Loss Promise = "loss"
	// Repeat is a second effect where there may be only one.
	Repeat Promise = "repeat"
	// Order is a message that has passed an earlier one of its key, or of a higher priority.
	Order Promise = "order"
	// Stray is an effect that nothing called for, as of a refused message or a failed chain.
	Stray Promise = "stray"
	// Payload is a message that has changed on its way.
	Payload Promise = "payload"
	// Early is a delay or a trigger that did not wait.
	Early Promise = "early"
	// State is a remembered value that has lost or gained an update.
	State Promise = "state"
	// Stall is a destination that did not empty, or a feed that has gone dead.
	Stall Promise = "stall"
)

// Breach is a promise that was broken.
type Breach struct {
	Promise Promise
	Detail  string
}

// Report is the judgement of a run.
type Report struct {
	Counts
	// Repeats counts the effects that faults have repeated and Dropped the
	// at_most_once messages that they have cost, both as is allowed.
	Repeats, Dropped int
	Breaches         []Breach
}

// Has says whether a promise was broken.
func (r Report) Has(promise Promise) bool {
	return slices.ContainsFunc(r.Breaches, func(b Breach) bool { return b.Promise == promise })
}

// String has the counts, and the first few breaches of each promise.
func (r Report) String() string {
	text := fmt.Sprintf("%d faults; %d messages accepted, %d requests refused; %d effects, %d firings, %d dead letters; allowed: %d repeats, %d dropped; %d breaches",
		r.Faults, r.Accepted, r.Refused, r.Effects, r.Firings, r.DeadLetters, r.Repeats, r.Dropped, len(r.Breaches))
	kinds, details := map[Promise]int{}, ""
	for _, b := range r.Breaches {
		if kinds[b.Promise]++; kinds[b.Promise] <= 5 {
			details += fmt.Sprintf("\n%s: %s", b.Promise, b.Detail)
		}
	}
	if details != "" {
		text += " " + strings.TrimPrefix(fmt.Sprint(kinds), "map") + details
	}
	return text
}

// Require fails the test if a promise was broken.
func (r Report) Require(t testing.TB) {
	t.Helper()
	if t.Log(r); len(r.Breaches) > 0 {
		t.Fail()
	}
}

// judge makes a report, with the ledger locked.
type judge struct {
	*ledger
	Report
	// end is when the last message had been sent.
	end time.Time
}

func (l *ledger) report(end time.Time) Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	j := &judge{ledger: l, Report: Report{Counts: l.total, Breaches: slices.Clone(l.noted)}, end: end}
	for _, f := range feeds {
		for _, m := range l.messages[f.lane] {
			j.passage(f, m, m.passages[f.name])
		}
		if f.ordered {
			j.order(f)
		}
	}
	j.places()
	j.cron()
	j.timer()
	return j.Report
}

func (j *judge) breach(promise Promise, format string, args ...any) {
	j.Breaches = append(j.Breaches, Breach{promise, fmt.Sprintf(format, args...)})
}

// passage judges what one feed has made of one message.
func (j *judge) passage(f *feed, m *message, p *passage) {
	breach := func(promise Promise, what string) { j.breach(promise, "%s in %s %s:%s", m, f.name, what, p) }
	if !f.takes(m) || !m.accepted && !m.doubtful {
		if !p.last.IsZero() {
			breach(Stray, "came out, though it was refused or is not for it")
		}
		return
	}
	runs, fewest, most := map[string]bool{}, len(p.effects), 0
	for _, via := range f.outputs {
		times := count(p.effects, func(e effect) bool { return e.via == via })
		fewest, most = min(fewest, times), max(most, times)
	}
	for _, e := range p.effects {
		if runs[e.run] = true; e.id != p.effects[0].id {
			breach(Repeat, "came again with another id")
		}
	}
	ends := most
	if !f.replayed {
		ends += len(p.letters)
	}
	successes := count(p.calls, func(c call) bool { return c.status == http.StatusOK })

	switch owed := m.accepted || !p.last.IsZero(); {
	case fewest == 0 && most > 0:
		breach(Loss, "reached only some of its destinations")
	case ends > 0 || !owed || f.name == "due" && m.disarm != nil:
	case f.delivery == atMostOnce && j.troubled(m.sent, j.end):
		j.Dropped++
	default:
		breach(Loss, "is lost")
	}
	switch {
	case f.delivery != atLeastOnce && (ends > 1 || len(runs) > 1 || len(p.letters) > 1):
		breach(Repeat, "took effect more than once")
	case f.delivery == atMostOnce && len(p.calls) > 1:
		breach(Repeat, "ran more than once")
	case max(ends, successes) > 1 && !j.troubled(m.sent, p.last):
		breach(Repeat, "was repeated with no fault")
	default:
		j.Repeats += max(ends-1, 0)
	}
	if f.app && most > 0 && successes == 0 {
		breach(Stray, "took effect, though its chain never succeeded")
	}
	if what := wrongLetter(f, m, p); what != "" {
		breach(Stray, what)
	}
	if len(p.calls) > 0 && p.calls[0].at.Before(m.sent.Add(m.delay)) {
		breach(Early, "ran before its delay was over")
	}
	if len(p.calls) > 0 && m.ttl > 0 && m.ttl < m.delay {
		breach(Stray, "ran after it had expired")
	}
	if f.name == "due" && len(p.effects) > 0 {
		j.deadline(m, p.effects[0], breach)
	}
}

// wrongLetter says what is amiss with a message's dead letters, if anything.
func wrongLetter(f *feed, m *message, p *passage) string {
	for _, letter := range p.letters {
		switch {
		case letter.Cause == "":
			return "is a dead letter with no cause"
		case letter.Kind == "expired" && m.ttl > 0 && !letter.FailedAt.Before(m.sent.Add(m.ttl)):
		case letter.Kind == "rejected" && f.app && m.fate == rejected:
		case letter.Kind == "failed" && f.app && m.fate == failsAlways && letter.Attempts == attempts:
		default:
			return "should not be such a dead letter"
		}
	}
	return ""
}

func (j *judge) deadline(m *message, firing effect, breach func(Promise, string)) {
	// Times in a store may be cut to the millisecond.
	if firing.due.Add(time.Millisecond).Before(m.sent.Add(deadlineAfter)) || firing.seen.Before(firing.due) {
		breach(Early, "fired before it was due")
	}
	if m.disarm == nil {
		return
	}
	if done := m.disarm.passages["deadlines"].effects; len(done) > 0 && done[0].seen.Before(firing.due) {
		breach(Stray, "fired, though it was disarmed at "+clock(done[0].seen))
	}
}

// order checks that no message of a key had an effect before the earlier ones
// were done. A fault may repeat those, so first effects are compared.
func (j *judge) order(f *feed) {
	called, stored := map[int]*message{}, map[int]*message{}
	for _, m := range j.messages[f.lane] {
		p := m.passages[f.name]
		breach := func(before *message) {
			j.breach(Order, "in %s, %s:%s passed %s:%s", f.name, m, p, before, before.passages[f.name])
		}
		if before := called[m.key]; len(p.calls) > 0 {
			if called[m.key] = m; before != nil && !doneBy(before.passages[f.name], p.calls[0].at) {
				breach(before)
			}
		}
		if before := stored[m.key]; len(p.effects) > 0 {
			if stored[m.key] = m; before != nil && firstPlace(p) < firstPlace(before.passages[f.name]) {
				breach(before)
			}
		}
	}
}

// doneBy says whether the app had given a message a final answer by then.
func doneBy(p *passage, t time.Time) bool {
	return slices.ContainsFunc(p.calls, func(c call) bool {
		final := c.status == http.StatusOK || c.status == http.StatusUnprocessableEntity || c.attempt == attempts
		return final && c.at.Before(t)
	})
}

func firstPlace(p *passage) int {
	return slices.MinFunc(p.effects, func(a, b effect) int { return a.place - b.place }).place
}

// places checks that the listener that remembers has counted without a slip.
func (j *judge) places() {
	var places []int
	for _, f := range feeds {
		for _, m := range j.messages[f.lane] {
			for _, e := range m.passages[f.name].effects {
				if e.via == "sequenced" {
					places = append(places, e.place)
				}
			}
		}
	}
	slices.Sort(places)
	last := 0
	for _, place := range places {
		if place != last+1 {
			j.breach(State, "the remembered count went from %d to %d", last, place)
		}
		last = place
	}
}

// firingsOf returns a trigger's first firing for each time, oldest first, and
// checks that they went on until the end, none early or repeated without a fault.
func (j *judge) firingsOf(trigger string) []effect {
	first := map[int64]effect{}
	for _, e := range j.firings[trigger] {
		if e.seen.Before(e.due) {
			j.breach(Early, "the %s firing of %s came at %s", trigger, clock(e.due), clock(e.seen))
		}
		if _, again := first[e.due.UnixNano()]; !again {
			first[e.due.UnixNano()] = e
		} else if !j.troubled(e.due, e.seen) {
			j.breach(Repeat, "the %s firing of %s came again at %s, with no fault", trigger, clock(e.due), clock(e.seen))
		}
	}
	all := slices.SortedFunc(maps.Values(first), func(a, b effect) int { return a.due.Compare(b.due) })
	after := slices.IndexFunc(all, func(e effect) bool { return e.due.After(j.end) })
	if after < 0 {
		j.breach(Loss, "the %s trigger has ceased to fire", trigger)
		return all
	}
	return all[:after+1]
}

// cron checks that it has fired for every second since its first.
func (j *judge) cron() {
	all := j.firingsOf("cron")
	for i := 1; i < len(all); i++ {
		if all[i].due.Sub(all[i-1].due) != time.Second {
			j.breach(Loss, "the cron trigger went from %s to %s", clock(all[i-1].due), clock(all[i].due))
		}
	}
}

// timer checks that it has dropped no tick since each of its starts, and that no
// two daemons ran it at once unless one was in trouble.
func (j *judge) timer() {
	var before effect
	for _, e := range j.firingsOf("timer") {
		if e.tick != 1 && e.tick != before.tick+1 && !j.troubled(before.due, e.seen) {
			j.breach(Loss, "the timer went from tick %d at %s to tick %d at %s", before.tick, clock(before.due), e.tick, clock(e.due))
		}
		before = e
	}
}

func count[T any](all []T, holds func(T) bool) (n int) {
	for _, each := range all {
		if holds(each) {
			n++
		}
	}
	return n
}
