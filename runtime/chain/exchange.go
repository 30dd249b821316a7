package chain

import (
	"fmt"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

// maxHeldBytes is the most payload that one message may have held.
const maxHeldBytes = 256 << 20

// Exchange is one message's way through a chain.
type Exchange struct {
	model.Scope
	// Call is the exchange as the running handler sees it.
	Call api.Call
	// Caller says that someone waits for the outcome, and takes the replies.
	Caller bool

	// Sends and Replies are held until the chain has succeeded.
	Sends   []destination.Send
	Replies []api.Message

	// Err is why the chain failed, and At is where, if in a handler.
	Err error
	At  *Site
	// Recovered says that on_error has handled the failure.
	Recovered bool
	// Acted says that a handler may have had an effect outside.
	Acted bool

	dropped   bool
	heldBytes int
	// turns are the outbound sides that a reply has to pass, last first.
	turns []turn
}

// Reset starts the exchange anew with m, keeping its memory.
func (x *Exchange) Reset(m *api.Message) {
	clear(x.Sends)
	clear(x.Call.Args)
	sends, args := x.Sends[:0], x.Call.Args[:0]
	*x = Exchange{}
	x.Message, x.Sends, x.Call.Args = *m, sends, args
	x.Call.Message = &x.Message
}

// Hold keeps a send until the chain has succeeded.
func (x *Exchange) Hold(send destination.Send) error {
	// One more is kept free for a dead letter.
	if x.heldBytes += len(send.Record.Body); len(x.Sends) >= destination.MaxSends-1 || x.heldBytes > maxHeldBytes {
		return api.Reject(fmt.Errorf("one message may send at most %d messages of %s in all", destination.MaxSends-1, api.Size(maxHeldBytes)))
	}
	x.Sends = append(x.Sends, send)
	return nil
}

func (x *Exchange) over() bool { return x.Err != nil || x.dropped }
