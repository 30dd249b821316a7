package chain

import (
	"fmt"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

const (
	// maxHeldBytes is the most that one message may have held, headers included.
	maxHeldBytes = 256 << 20
	// maxHeld leaves room for what the chain's caller adds: a dead letter, the
	// state, and a trigger's next run.
	maxHeld = destination.MaxSends - 3
)

// Terms are what an exchange starts with, besides its message.
type Terms struct {
	// Caller says that someone waits for the outcome, and takes the replies.
	Caller bool
	// Stage is how many aggregate handlers the message is past: 0 but for a group.
	Stage  int
	Round  *Round
	Memory *Memory

	tapping *tapping
}

// Held are the effects that wait for the chain to succeed.
type Held struct {
	Sends   []destination.Send
	Replies []api.Message
	// Remembered is Terms.Memory as the chain has changed it, or nil.
	Remembered *Memory
	// Again asks for another run of the trigger, and Close for the end of the
	// connection.
	Again, Close bool
}

// Exchange is one message's way through a chain.
type Exchange struct {
	model.Scope
	// Call is the exchange as the running handler sees it.
	Call api.Call
	Terms
	Held

	// Span is where a trace has got to. Only the observer that traces uses it.
	Span any

	// Err is why the chain failed, and At is where, if in a handler.
	Err error
	At  *Site
	// Recovered says that on_error has handled the failure.
	Recovered bool
	// Acted says that a handler may have had an effect outside.
	Acted bool

	// ran says that the latest handler was not skipped.
	ran, dropped         bool
	heldSends, heldBytes int
	// turns are the outbound sides that a reply has to pass, last first.
	turns []turn
	// parts go on in its place once it is split, and whole is the exchange that
	// a part came from at first.
	parts    []*Exchange
	whole    *Exchange
	numParts int
	fate     *Fate
	// failedAt is At for this very part.
	failedAt *Site
	// peak is the most bytes that it has had, and partsSize the sum of its parts'.
	peak, partsSize int
	growth          *growth
}

// Reset starts the exchange anew with m, keeping its memory.
func (x *Exchange) Reset(m *api.Message, terms Terms) {
	clear(x.Sends)
	clear(x.Call.Args)
	sends, args := x.Sends[:0], x.Call.Args[:0]
	*x = Exchange{}
	x.Message, x.Terms, x.State, x.Sends, x.Call.Args = *m, terms, terms.Memory.State(), sends, args
	x.Call.Message = &x.Message
}

// Whole returns the exchange that x is a part of, or x itself.
func (x *Exchange) Whole() *Exchange {
	if x.whole != nil {
		return x.whole
	}
	return x
}

// Hold keeps a send until the chain has succeeded.
func (x *Exchange) Hold(send destination.Send) error {
	whole := x.Whole()
	whole.heldSends++
	if whole.heldBytes += store.Weight(send.Record); whole.heldSends > maxHeld || whole.heldBytes > maxHeldBytes {
		return api.Reject(fmt.Errorf("one message may send at most %d messages of %s in all", maxHeld, api.Size(maxHeldBytes)))
	}
	x.Sends = append(x.Sends, send)
	return nil
}

// Recall returns what is remembered, with the changes that the chain holds.
func (x *Exchange) Recall() *Memory {
	if remembered := x.Whole().Remembered; remembered != nil {
		return remembered
	}
	return x.Memory
}

// fail ends the chain for the message that x is, or is a part of.
func (x *Exchange) fail(err error, at *Site) {
	if x.failedAt = at; x.whole != nil {
		err = fmt.Errorf("%w (in part %s)", err, x.Message.ID[len(x.whole.Message.ID)+1:])
	}
	if x = x.Whole(); x.Err == nil {
		x.Err, x.At = err, at
	}
}

func (x *Exchange) over() bool { return x.dropped || x.Whole().Err != nil }
