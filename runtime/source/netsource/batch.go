package netsource

import (
	"slices"
	"sync"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/source"
)

// A batch ends at either of these. Rows of CSV can be far larger than they came.
const maxBatch, maxBatchBytes = 1024, 4 << 20

// batch is frames on their way through the chain. The chain keeps the bytes
// of a message and never the message, so a batch is used again.
type batch struct {
	slots    []slot
	messages []*api.Message
	bytes    int
	// spare is memory for the outcomes, with room for one of each message.
	spare []source.Outcome
}

type slot struct {
	message api.Message
	framing []byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) add(frame *codec.Frame, origin *api.Origin, headers api.Headers) {
	b.slots = append(b.slots, slot{message: api.Message{Body: frame.Body, Headers: headers, Origin: origin}, framing: frame.Framing})
	b.bytes += len(frame.Body)
}

func (b *batch) full() bool { return len(b.slots) >= maxBatch || b.bytes >= maxBatchBytes }

// sealed returns the messages. Nothing may be added until reset.
func (b *batch) sealed() []*api.Message {
	for i := range b.slots {
		b.messages = append(b.messages, &b.slots[i].message)
	}
	b.spare = slices.Grow(b.spare[:0], len(b.slots))[:len(b.slots)]
	return b.messages
}

func (b *batch) reset() {
	for i := range b.spare {
		replies := b.spare[i].Replies
		if cap(replies) > 1 {
			replies = nil // Few frames get more, so the room is not kept.
		}
		clear(replies[:cap(replies)])
		b.spare[i] = source.Outcome{Replies: replies[:0]}
	}
	clear(b.slots)
	clear(b.messages)
	b.slots, b.messages, b.bytes = b.slots[:0], b.messages[:0], 0
}
