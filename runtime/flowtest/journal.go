package flowtest

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

// event is something that a test can expect.
type event struct {
	kind    string
	message api.Message
	parsed  any
	// owner is where it happened, and to is where a message was sent.
	owner, to model.Ref
	// line is that of the step that led to it.
	line int
	// alarming events fail the test unless it expects them.
	alarming bool
	taken    bool
	// twin is the send of a dead letter to a dead_letter queue.
	twin *event

	delay       time.Duration
	connection  string
	handler     *model.Handler
	method, url string
	settings    map[string]any
	death       control.DeadLetter
}

// body returns the payload as parseJSON does.
func (e *event) body() any {
	if e.parsed == nil {
		e.parsed = parseJSON(e.message.Body)
	}
	return e.parsed
}

func (r *run) record(e *event) {
	e.line = cmp.Or(e.line, int(r.line.Load()))
	r.mu.Lock()
	past := r.noted.add(e.message.Body, r.Limits)
	if past == "" {
		r.journal = append(r.journal, e)
	}
	r.mu.Unlock()
	if past != "" {
		r.abort(failf("the flows have made more than %s sends, calls and replies", past).
			with("Look for a loop, or advance the clock less far. The latest:", r.describe(e)))
	}
}

// witness notes what the flows send.
func (r *run) witness(sender model.Ref, send destination.Send) {
	if sender == "" {
		return // The test itself.
	}
	sent := &event{kind: model.ExpectSent, owner: sender, to: send.To.Ref, message: send.Record.Message()}
	if sent.message.Destination = string(sent.to); !send.Record.Due.IsZero() {
		sent.delay = send.Record.Due.Sub(send.Record.Timestamp)
	}
	r.record(sent)
	fact := func(name string) string {
		value, _ := sent.message.Headers.Get("flowd_" + name)
		return value
	}
	if send.Forced && fact("kind") != "" {
		letter := control.DeadLetter{Message: sent.message, Owner: sender, Handler: fact("handler"), Position: fact("position"), Cause: fact("cause"), Kind: fact("kind")}
		letter.Message.Attempt, _ = strconv.Atoi(fact("attempts"))
		r.recordDeath(letter, sent)
	}
}

func (r *run) recordDeath(letter control.DeadLetter, twin *event) {
	e := &event{kind: model.ExpectDeadLetter, owner: letter.Owner, message: letter.Message, death: letter, alarming: true, twin: twin}
	for _, owner := range r.Definition.Owners {
		if owner.Ref == letter.Owner {
			model.Walk(owner.Handlers(), func(handler *model.Handler) {
				if handler.Name == letter.Handler && handler.Pos.String() == letter.Position {
					e.handler = handler
				}
			})
		}
	}
	r.record(e)
}

// collectDeadLetters moves the engine's dead letters to the journal.
func (r *run) collectDeadLetters() error {
	found := false
	for letter, err := range r.engine.DeadLetters(r.ctx, control.Filter{}) {
		if err != nil {
			return err
		}
		r.recordDeath(letter, nil)
		found = true
	}
	if !found {
		return nil
	}
	_, err := r.engine.PurgeDeadLetters(r.ctx, control.Filter{})
	return err
}

// events returns the journal. While the flows are at rest, the test's goroutine
// may change its events.
func (r *run) events() []*event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.journal
}

func (e *event) unexplained() bool {
	return e.alarming && !e.taken && (e.twin == nil || !e.twin.taken)
}

// leftOver fails a test that has let a dead letter or an HTTP error pass.
func (r *run) leftOver() *Failure {
	for _, e := range r.events() {
		if !e.unexplained() {
			continue
		}
		failure, step := failf("this step made a dead letter that the test does not expect"), `expect "dead_letter" {}`
		if e.kind == model.ExpectReply {
			failure, step = failf("this request got an error that the test does not expect"), fmt.Sprintf(`expect "reply" { status = %d }`, e.message.Status)
		}
		failure.Line = e.line
		return failure.with(r.describe(e), "If that is right, add "+step+".")
	}
	return nil
}

// describe puts an event on one line.
func (r *run) describe(e *event) string {
	var text string
	switch e.kind {
	case model.ExpectSent:
		text = fmt.Sprintf("%s sent to %s", e.owner, e.to)
	case model.ExpectReply:
		if text = fmt.Sprintf("%s replied", cmp.Or(e.owner, "a listener")); e.message.Status != 0 {
			text += " " + strconv.Itoa(e.message.Status)
		}
	case model.ExpectCall:
		text = strings.TrimSpace(fmt.Sprintf("%s called %q %s %s", e.owner, e.handler.Name, e.method, e.url))
	case model.ExpectDeadLetter:
		text = fmt.Sprintf("%s has a dead letter (%s: %s)", e.owner, e.death.Kind, e.death.Cause)
	case model.ExpectClosed:
		return fmt.Sprintf("%s closed the connection %q", e.owner, e.connection)
	}
	return text + ": " + r.excerpt(e.message.Body)
}

// excerpt returns the start of a payload, on one line. It hides secrets first,
// since a part of one could not be found later.
func (r *run) excerpt(payload []byte) string {
	text := strings.TrimSpace(r.redact(string(payload)))
	if text == "" || strings.ContainsFunc(text, func(c rune) bool { return !strconv.IsPrint(c) || c == '\uFFFD' }) {
		text = strconv.Quote(r.redact(string(payload)))
	}
	return shorten(text, 200)
}

func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
