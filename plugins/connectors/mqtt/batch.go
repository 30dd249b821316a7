package mqtt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/eclipse/paho.golang/packets"

	"github.com/flowd/flowd/plugins/api"
)

var errUnanswered = errors.New("not answered")

// batch is one call's publications. A broker's window is often only 20 wide, so
// they are all encoded first, and room in it is filled at once.
type batch struct {
	*connection
	encoded      bytes.Buffer
	publications []publication
	answers      chan answer
	awaited      int
}

// publication is where an item's packet is in encoded. idAt is the place of its
// packet id, or 0 at qos 0, where it has none and gets no answer.
type publication struct{ index, start, idAt, end int }

// add returns errUnanswered, unless the packet cannot be sent.
func (b *batch) add(index int, packet *packets.Publish) error {
	start := b.encoded.Len()
	size, err := packet.WriteTo(&b.encoded)
	if most := b.connack.Properties.MaximumPacketSize; most != nil && size > int64(*most) {
		err = fmt.Errorf("the message takes %d bytes, and the broker allows %d", size, *most)
	}
	if err != nil {
		b.encoded.Truncate(start)
		return api.Reject(err)
	}
	p := publication{index: index, start: start, end: b.encoded.Len()}
	if packet.QoS > 0 {
		// The id follows a byte of flags, the packet's length, and the topic with its own.
		_, lengthSize := binary.Uvarint(b.encoded.Bytes()[start+1:])
		p.idAt = start + 1 + lengthSize + 2 + len(packet.Topic)
	}
	b.publications = append(b.publications, p)
	return errUnanswered
}

// send writes the publications as the window lets it, until the connection ends.
func (b *batch) send() {
	b.window.turn.Lock()
	defer b.window.turn.Unlock()
	written := 0
	for i, p := range b.publications {
		if p.idAt == 0 {
			continue
		}
		if len(b.window.free) == 0 {
			b.write(b.publications[written:i])
			written = i
		}
		select {
		case id := <-b.window.free:
			binary.BigEndian.PutUint16(b.encoded.Bytes()[p.idAt:], id)
			b.window.swap(id, waiter{b.answers, p.index})
			b.awaited++
		case <-b.life.Done():
			return
		}
	}
	b.write(b.publications[written:])
}

// write leaves a failure to end the connection.
func (b *batch) write(run []publication) {
	if len(run) == 0 {
		return
	}
	lock := b.socket.(sync.Locker)
	lock.Lock()
	defer lock.Unlock()
	if _, err := b.socket.Write(b.encoded.Bytes()[run[0].start:run[len(run)-1].end]); err != nil {
		return
	}
	for _, p := range run {
		if p.idAt == 0 {
			b.answers <- answer{index: p.index}
			b.awaited++
		}
	}
}

// finish yields the answers, until all have come or the connection has ended.
func (b *batch) finish(yield func(answer) bool) {
	b.waiters.Add(1)
	defer b.waiters.Add(-1)
	for b.awaited > 0 && (b.life.Err() == nil || len(b.answers) > 0) {
		select {
		case answered := <-b.answers:
			if b.awaited--; !yield(answered) {
				return
			}
		case <-b.life.Done():
		}
	}
}
