package control

import (
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// How many messages a tap shows in a second, unless told, and at most.
const (
	DefaultTapRate = 100
	MaxTapRate     = 1000
)

// Tap asks to watch a destination or an owner.
type Tap struct {
	Target model.Ref
	// Selector is tested on a message as it is sent, or as a chain gets it.
	Selector string
	// Rate is the most messages to show in a second; 0 is DefaultTapRate.
	Rate int
}

// The kinds of TapEvent.
const (
	// TapStarted comes first. All that happens after it is shown, or counted.
	TapStarted = "started"
	TapMessage = "message"
	TapMissed  = "missed"
)

// The outcomes of a chain or a handler, besides the names of api.FailureKind.
const (
	OutcomeOK = "ok"
	// OutcomeSkipped is that of a handler whose when is false.
	OutcomeSkipped = "skipped"
	// OutcomeDropped ends the chain as a success, as filter does.
	OutcomeDropped = "dropped"
	// OutcomeCollected is that of a message that now waits for its group.
	OutcomeCollected = "collected"
	// OutcomeRecovered is that of an on_error that has handled the failure.
	OutcomeRecovered = "recovered"
)

// TapEvent is a message that was sent to a destination, one run of an owner's
// chain, or a notice.
type TapEvent struct {
	Event string
	At    time.Time
	// Missed counts the matching messages left out since the last notice.
	Missed  int64
	Message *Excerpt

	// Chain is empty for an owner's main chain, and else as "on_error".
	Chain          string
	Outcome, Error string
	Steps          []Step
	// MoreSteps counts those that came after Steps was full.
	MoreSteps int
}

// Excerpt is a message whose payload may be cut short.
type Excerpt struct {
	api.Message
	// Size is that of the whole payload.
	Size      int
	Truncated bool
}

// Step is what one handler made of a message.
type Step struct {
	Handler, Position string
	// Depth counts the switch and call handlers that it stands within.
	Depth          int
	Outcome, Error string
	// Took is the time for the whole batch that the message was in.
	Took time.Duration
	// Before is nil if the handler got the message as it was last shown, and
	// After if it left it so. Result is what into kept.
	Before, After, Result *Excerpt
	// Sends lists the destinations of the sends that the handler added. They
	// are stored only if the chain succeeds.
	Sends []model.Ref
	// Parts counts those that it split the message into.
	Parts int
}
