package mqtt

import (
	"io"
	"sync"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho/session/state"
)

// maxWindow is the most publications that are unanswered, if the broker allows so many.
const maxWindow = 1024

// window takes over the publications of Paho's session, in both directions.
// That would acknowledge each as it comes or on a timer, and spend a goroutine
// and a stored copy on each that goes.
type window struct {
	*state.State
	socket io.Writer
	// free holds the packet ids that are not in use.
	free chan uint16
	// turn is held while a batch takes ids. Batches that took them by turns
	// would each wake for one answer, and write one packet.
	turn sync.Mutex

	mu      sync.Mutex
	waiting [maxWindow + 1]waiter
}

// waiter is a publication's place in its batch, whose channel has room for every answer.
type waiter struct {
	answers chan<- answer
	index   int
}

type answer struct {
	index int
	code  byte
}

func newWindow(socket io.Writer) *window {
	return &window{State: state.NewInMemory(), socket: socket, free: make(chan uint16, maxWindow)}
}

// open takes the broker's Receive Maximum, which may be absent.
func (w *window) open(most *uint16) {
	for id := uint16(1); id <= maxWindow && (most == nil || id <= *most); id++ {
		w.free <- id
	}
}

// swap sets who waits for a packet id, and returns who did.
func (w *window) swap(id uint16, next waiter) (previous waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if id <= maxWindow {
		previous, w.waiting[id] = w.waiting[id], next
	}
	return previous
}

// Ack is called by the client as a message comes, which is too soon.
func (*window) Ack(*packets.Publish) error { return nil }

// PacketReceived is called by the client's reader.
func (w *window) PacketReceived(packet *packets.ControlPacket, publications chan<- *packets.Publish) error {
	var code byte
	switch content := packet.Content.(type) {
	case *packets.Puback:
		code = content.ReasonCode
	case *packets.Pubcomp:
		code = content.ReasonCode
	case *packets.Pubrec:
		if code = content.ReasonCode; code < firstFailure {
			_, err := (&packets.Pubrel{PacketID: content.PacketID}).WriteTo(w.socket)
			return err
		}
	default:
		return w.State.PacketReceived(packet, publications)
	}
	if waiting := w.swap(packet.PacketID(), waiter{}); waiting.answers != nil {
		waiting.answers <- answer{waiting.index, code}
		w.free <- packet.PacketID()
	}
	return nil
}
