package tap

import (
	"bytes"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

const (
	// shown is how much of a payload or an error is shown. As much again is
	// kept, to recognize a secret that lies across the cut.
	shown = 16 << 10
	kept  = 2 * shown
	// A trace is full at either of these.
	maxSteps     = 200
	maxTraceSize = 1 << 20
)

// Trace is what is noted of one message. One goroutine fills it in.
type Trace struct {
	takers Watchers
	event  control.TapEvent
	size   int64
	// last is the message as it was last noted. It shares the flow's bytes.
	last api.Message
}

// Step notes a handler's work, with the message as it got it and as it left it.
// result is what into kept, and err the handler's failure; either may be nil.
func (t *Trace) Step(step control.Step, before, after, result *api.Message, err error) {
	if len(t.event.Steps) == maxSteps || t.size >= maxTraceSize {
		t.event.MoreSteps++
		return
	}
	const overhead = 200
	t.size += overhead
	lent, _ := before.Headers.Get(api.HeaderTraceParent)
	step.Before = t.change(t.withOwnContext(*before, lent))
	step.After, step.Error = t.change(t.withOwnContext(*after, lent)), t.text(err)
	if result != nil {
		step.Result = t.excerpt(result)
	}
	t.event.Steps = append(t.event.Steps, step)
}

// End hands the trace to its watchers. At a destination it has no outcome.
func (t *Trace) End(chain, outcome string, err error) {
	t.event.Chain, t.event.Outcome, t.event.Error = chain, outcome, t.text(err)
	takers := t.takers
	t.takers, t.last = nil, api.Message{}
	for _, w := range takers {
		w.offer(t)
	}
}

// withOwnContext takes out the trace context that a tracer lends a message for
// the time of one handler, which would make every step look like a change.
func (t *Trace) withOwnContext(m api.Message, lent string) *api.Message {
	m.Headers = model.RestoreTraceContext(m.Headers, lent, t.last.Headers)
	return &m
}

// change returns nil if m is as it was last noted.
func (t *Trace) change(m *api.Message) *control.Excerpt {
	if m.ID == t.last.ID && bytes.Equal(m.Body, t.last.Body) && slices.Equal(m.Headers, t.last.Headers) {
		return nil
	}
	t.last = *m
	return t.excerpt(m)
}

// excerpt copies the payload, which may be a small part of a large buffer.
func (t *Trace) excerpt(m *api.Message) *control.Excerpt {
	e := &control.Excerpt{Message: *m, Size: len(m.Body), Truncated: len(m.Body) > shown}
	e.Body, e.Origin, e.Headers = bytes.Clone(m.Body[:min(len(m.Body), kept)]), nil, slices.Clone(m.Headers)
	t.size += int64(len(e.Body) + len(e.ID) + len(e.CorrelationID))
	for _, header := range e.Headers {
		t.size += int64(len(header.Name) + len(header.Value))
	}
	return e
}

func (t *Trace) text(err error) string {
	if err == nil {
		return ""
	}
	text := err.Error()
	text = strings.Clone(text[:min(len(text), kept)])
	t.size += int64(len(text))
	return text
}
