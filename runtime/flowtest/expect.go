package flowtest

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/flowd/flowd/runtime/model"
)

// A failure shows at most this much.
const (
	mostListed    = 8
	mostCompared  = 100
	mostDiffLines = 60
	mostLineBytes = 400
)

// expect takes the events that match from the journal, if there are as many as
// it wants. An event matches if it reads the same as the expectation, so the
// diff that explains a failure is the comparison itself.
func (r *run) expect(want *model.Expectation) *Failure {
	var matches, others []*event
	fits := bodyFits(want)
	for _, e := range r.events() {
		if e.taken || !concerns(want, e) {
			continue
		}
		if fits(e) && compare(want, e).same() {
			matches = append(matches, e)
		} else {
			others = append(others, e)
		}
	}
	var failure *Failure
	switch {
	case want.Bodies != nil:
		if c := compareBodies(want, matches); !c.same() {
			failure = failf("%s have other bodies, or another order", subject(want, "the", true)).with(r.diff(c)...)
		}
	case len(matches) != want.Count:
		failure = r.miscount(want, matches, others)
	}
	if failure != nil {
		return failure.with(r.clues(want, len(matches)+len(others) == 0)...)
	}
	for _, e := range matches {
		e.taken = true
	}
	return nil
}

// concerns says whether e is the sort of event that want is about.
func concerns(want *model.Expectation, e *event) bool {
	owner := cmp.Or(want.From, want.In)
	return e.kind == want.Kind && (owner == "" || owner == e.owner) && (want.To == "" || want.To == e.to) &&
		(want.Handler == "" || e.handler != nil && e.handler.Named(want.Handler)) &&
		(want.Connection == nil || *want.Connection == e.connection)
}

// bodyFits returns a quick test, which spares compare most events that differ.
func bodyFits(want *model.Expectation) func(*event) bool {
	text, partly := want.Body, want.Body == nil
	if partly {
		text = want.Includes
	}
	if text == nil {
		return func(*event) bool { return true }
	}
	wanted := parseJSON(text)
	return func(e *event) bool { return reflect.DeepEqual(wanted, align(e.body(), wanted, partly)) }
}

// subject names what want is about, as "2 messages sent to queue.orders".
func subject(want *model.Expectation, count string, many bool) string {
	nouns := map[string][2]string{
		model.ExpectSent: {"message sent", "messages sent"}, model.ExpectReply: {"reply", "replies"}, model.ExpectCall: {"call", "calls"},
		model.ExpectDeadLetter: {"dead letter", "dead letters"}, model.ExpectClosed: {"closed connection", "closed connections"},
	}[want.Kind]
	text := count + " " + nouns[0]
	if many {
		text = count + " " + nouns[1]
	}
	if want.Handler != "" {
		text += " of " + strconv.Quote(want.Handler)
	}
	for _, place := range [][2]model.Ref{{"to", want.To}, {"from", want.From}, {"in", want.In}} {
		if place[1] != "" {
			text += fmt.Sprintf(" %s %s", place[0], place[1])
		}
	}
	return text
}

// comparison is an expectation and an event, written out alike.
type comparison struct{ want, got strings.Builder }

func (c *comparison) add(name string, want, got any) {
	fmt.Fprintf(&c.want, "%s = %v\n", name, want)
	fmt.Fprintf(&c.got, "%s = %v\n", name, got)
}

func (c *comparison) same() bool { return c.want.String() == c.got.String() }

func (c *comparison) addJSON(name string, want []byte, got any, partly bool) {
	wanted := parseJSON(want)
	c.add(name, show(wanted), show(align(got, wanted, partly)))
}

// given adds a setting, unless the expectation leaves it out.
func given[T string | int](c *comparison, name string, want, got T) {
	if want != *new(T) {
		c.add(name, show(want), show(got))
	}
}

func compare(want *model.Expectation, e *event) *comparison {
	c, m := new(comparison), &e.message
	given(c, "status", want.Status, m.Status)
	given(c, "method", strings.ToUpper(want.Method), e.method)
	given(c, "url", want.URL, e.url)
	given(c, "kind", want.FailureKind, e.death.Kind)
	given(c, "attempts", want.Attempts, m.Attempt)
	if !strings.Contains(e.death.Cause, want.Cause) {
		given(c, "cause", "…"+want.Cause+"…", e.death.Cause)
	}
	if want.Delay != nil {
		c.add("delay", *want.Delay, e.delay)
	}
	for _, name := range slices.Sorted(maps.Keys(want.Settings)) {
		c.addJSON("settings."+name, want.Settings[name], e.settings[name], false)
	}
	for _, name := range slices.Sorted(maps.Keys(want.Headers)) {
		wanted, got := "null", "null"
		if value := want.Headers[name]; value != nil {
			wanted = strconv.Quote(*value)
		}
		if value, ok := m.Headers.Get(name); ok {
			got = strconv.Quote(value)
		}
		c.add("headers."+name, wanted, got)
	}
	switch {
	case want.Body != nil:
		c.addJSON("body", want.Body, e.body(), false)
	case want.Includes != nil:
		c.addJSON("includes", want.Includes, e.body(), true)
	case want.Text != nil:
		c.add("text", strconv.Quote(*want.Text), strconv.Quote(string(m.Body)))
	}
	if ok, err := holds(want.Condition, &model.Scope{Message: *m}); err != nil {
		c.add("("+want.CheckText+")", true, err)
	} else if !ok {
		c.add("("+want.CheckText+")", true, false)
	}
	return c
}

func compareBodies(want *model.Expectation, events []*event) *comparison {
	wanted, got := make([]any, len(want.Bodies)), make([]any, len(events))
	for i, body := range want.Bodies {
		wanted[i] = parseJSON(body)
	}
	for i, e := range events {
		got[i] = e.body()
		if i < len(wanted) && wanted[i] == any(string(e.message.Body)) {
			got[i] = wanted[i]
		}
	}
	c := new(comparison)
	c.add("bodies", show(wanted), show(align(got, wanted, false)))
	return c
}

func (r *run) miscount(want *model.Expectation, matches, others []*event) *Failure {
	wanted := subject(want, strconv.Itoa(want.Count), want.Count != 1)
	switch {
	case len(matches) > want.Count:
		return failf("expected %s, but found %d", wanted, len(matches)).with(r.list(matches)...)
	case len(others) == 0:
		return failf("expected %s, but found %d", wanted, len(matches))
	}
	var nearest *event
	var lines []string
	least := 0
	for _, e := range others[:min(len(others), mostCompared)] {
		changes := r.diff(compare(want, e))
		distance := len(slices.DeleteFunc(slices.Clone(changes), func(line string) bool { return strings.HasPrefix(line, " ") }))
		if nearest == nil || distance < least {
			nearest, lines, least = e, changes, distance
		}
	}
	failure := failf("expected %s, but %d of %d match", wanted, len(matches), len(matches)+len(others))
	return failure.with("The nearest: " + r.describe(nearest)).with(lines...)
}

func (r *run) diff(c *comparison) []string {
	text := diff.Diff("", []byte(c.want.String()), "", []byte(c.got.String()))
	lines := []string{"--- expected", "+++ got"}
	// It opens with three lines of names, and that of its first hunk.
	for _, line := range strings.Split(strings.TrimSuffix(r.redact(string(text)), "\n"), "\n")[4:] {
		if strings.HasPrefix(line, "@@") {
			line = " …"
		}
		if lines = append(lines, shorten(line, mostLineBytes)); len(lines) == mostDiffLines {
			return append(lines, " …")
		}
	}
	return lines
}

func (r *run) list(events []*event) (lines []string) {
	for _, e := range events[:min(len(events), mostListed)] {
		lines = append(lines, "  "+r.describe(e))
	}
	if more := len(events) - mostListed; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return lines
}

// clues says what may have become of a message that did not arrive.
func (r *run) clues(want *model.Expectation, foundNone bool) (lines []string) {
	var others []*event
	taken := 0
	for _, e := range r.events() {
		if concerns(want, e) && e.taken {
			taken++
		} else if !concerns(want, e) && (e.unexplained() || foundNone && !e.taken && e.kind == want.Kind) {
			others = append(others, e)
		}
	}
	if foundNone && taken > 0 {
		lines = append(lines, fmt.Sprintf("Earlier expect steps have taken %d.", taken))
	}
	if len(others) > 0 {
		lines = append(append(lines, "Meanwhile:"), r.list(others)...)
	}
	return append(lines, r.waiting()...)
}

// waiting names the messages that only the clock or a start holds up.
func (r *run) waiting() (lines []string) {
	status, err := r.engine.Status(r.ctx)
	if err != nil {
		return nil
	}
	for _, owner := range r.Definition.Owners {
		name := owner.Ref.Name()
		s := status.Listeners[name]
		if owner.Ref.Kind() == model.KindSource {
			s = status.Sources[name]
		} else if owner.Ref.Kind() == model.KindTrigger {
			s = status.Triggers[name]
		}
		var states []string
		for state, count := range map[string]int64{"in flight": int64(s.InFlight), "awaiting a retry": s.Retrying, "aggregating": s.Aggregating, "armed": s.Armed} {
			if count > 0 {
				states = append(states, fmt.Sprint(count, " ", state))
			}
		}
		if slices.Sort(states); len(states) > 0 {
			lines = append(lines, fmt.Sprintf("%s has %s: an advance step moves the clock.", owner.Ref, strings.Join(states, ", ")))
		}
		if s.LastError != "" {
			lines = append(lines, fmt.Sprintf("The last error of %s: %s", owner.Ref, s.LastError))
		}
	}
	for _, d := range r.Definition.Destinations {
		s := status.Queues[d.Ref.Name()]
		if d.Ref.Kind() == model.KindTopic {
			s = status.Topics[d.Ref.Name()]
		}
		if s.Delayed > 0 {
			lines = append(lines, fmt.Sprintf("%s has %d delayed: an advance step moves the clock.", d.Ref, s.Delayed))
		}
	}
	return lines[:min(len(lines), mostListed)]
}
