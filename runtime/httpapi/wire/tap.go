package wire

import (
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// TapEvent is a line of a tap: see control.TapEvent.
type TapEvent struct {
	Event     string    `json:"event"`
	At        time.Time `json:"at"`
	Missed    int64     `json:"missed,omitempty"`
	Chain     string    `json:"chain,omitempty"`
	Outcome   string    `json:"outcome,omitempty"`
	Error     string    `json:"error,omitempty"`
	Message   *Excerpt  `json:"message,omitempty"`
	Steps     []Step    `json:"steps,omitempty"`
	MoreSteps int       `json:"more_steps,omitempty"`
}

// Excerpt is a tapped message.
type Excerpt struct {
	Message
	Attempt   int  `json:"attempt,omitempty"`
	Status    int  `json:"status,omitempty"`
	Size      int  `json:"size"`
	Truncated bool `json:"truncated,omitempty"`
}

// Step is what one handler made of a tapped message: see control.Step.
type Step struct {
	Handler    string      `json:"handler"`
	Position   string      `json:"position"`
	Depth      int         `json:"depth,omitempty"`
	Outcome    string      `json:"outcome"`
	Error      string      `json:"error,omitempty"`
	TookMillis float64     `json:"took_ms"`
	Before     *Excerpt    `json:"before,omitempty"`
	After      *Excerpt    `json:"after,omitempty"`
	Result     *Excerpt    `json:"result,omitempty"`
	Sends      []model.Ref `json:"sends,omitempty"`
	Parts      int         `json:"parts,omitempty"`
}

// NewTapEvent returns the JSON form of e.
func NewTapEvent(e control.TapEvent) TapEvent {
	out := TapEvent{
		Event: e.Event, At: e.At.UTC(), Missed: e.Missed, Chain: e.Chain, Outcome: e.Outcome, Error: e.Error,
		Message: newExcerpt(e.Message), MoreSteps: e.MoreSteps,
	}
	for _, s := range e.Steps {
		out.Steps = append(out.Steps, Step{
			Handler: s.Handler, Position: s.Position, Depth: s.Depth, Outcome: s.Outcome, Error: s.Error,
			TookMillis: float64(s.Took.Microseconds()) / 1000, Sends: s.Sends, Parts: s.Parts,
			Before: newExcerpt(s.Before), After: newExcerpt(s.After), Result: newExcerpt(s.Result),
		})
	}
	return out
}

func newExcerpt(e *control.Excerpt) *Excerpt {
	if e == nil {
		return nil
	}
	return &Excerpt{newMessage(e.Message), e.Attempt, e.Status, e.Size, e.Truncated}
}
