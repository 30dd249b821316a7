package netsource

import (
	"sync"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
)

// maxBatch is the most frames that go through the chain together.
const maxBatch = 1024

// batch is frames on their way through the chain. The chain keeps the bytes
// of a message and never the message, so a batch is used again.
type batch struct {
	slots    []slot
	messages []*api.Message
}

type slot struct {
	message api.Message
	framing []byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) add(frame *codec.Frame, origin *api.Origin, headers api.Headers) {
	b.slots = append(b.slots, slot{message: api.Message{Body: frame.Body, Headers: headers, Origin: origin}, framing: frame.Framing})
}

func (b *batch) full() bool { return len(b.slots) >= maxBatch }

// sealed returns the messages. Nothing may be added until reset.
func (b *batch) sealed() []*api.Message {
	for i := range b.slots {
		b.messages = append(b.messages, &b.slots[i].message)
	}
	return b.messages
}

func (b *batch) reset() {
	clear(b.slots)
	clear(b.messages)
	b.slots, b.messages = b.slots[:0], b.messages[:0]
}
