package flowtest

import (
	"fmt"
	"net"
	"sync/atomic"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/model"
)

// peer is a client of a tcp source, on a pipe.
type peer struct {
	door    *door
	name    string
	conn    net.Conn
	encoder *codec.Encoder
	// written is closed once the latest write has ended.
	written chan struct{}
	closed  atomic.Bool
}

// connect returns the client of that name, which it connects if need be.
func (d *door) connect(name string) *peer {
	if p := d.peers[name]; p != nil && !p.closed.Load() {
		return p
	}
	near, far := net.Pipe()
	p := &peer{door: d, name: name, conn: near, encoder: d.codec.NewEncoder(), written: make(chan struct{})}
	close(p.written)
	d.inputs++
	d.peers[name] = p
	address := fmt.Sprintf("%s:%d", clientHost, 49151+d.inputs)
	d.serving.Go(func() { d.serve(d.stop, far, address, d.inlet) })
	d.serving.Go(p.read)
	return p
}

func (d *door) disconnect(name string) error {
	p := d.peers[name]
	if p == nil || p.closed.Swap(true) {
		return fmt.Errorf("the connection %q to %s is not open", name, d.ref)
	}
	return p.conn.Close()
}

func (p *peer) write(input *model.Input, data []byte) (err error) {
	if input.Raw == nil {
		if data, err = p.encoder.Append(nil, data); err != nil {
			return fmt.Errorf("the codec of %s cannot carry the message: %w", p.door.ref, err)
		}
	}
	before, written := p.written, make(chan struct{})
	p.written = written
	p.door.serving.Go(func() {
		defer close(written)
		<-before
		_, _ = p.conn.Write(data) // read notes a connection that is closed.
	})
	return nil
}

func (p *peer) read() {
	r, decoder := p.door.run, p.door.codec.NewDecoder()
	for ended := false; !ended; {
		data := make([]byte, 4<<10)
		n, err := p.conn.Read(data)
		if decoder.Feed(data[:n]); err != nil {
			decoder.End()
			ended = true
		}
		for frame, ok := decoder.Next(); ok; frame, ok = decoder.Next() {
			r.record(&event{kind: model.ExpectReply, owner: p.door.ref, connection: p.name, message: api.Message{Body: frame.Body}})
		}
	}
	if !p.closed.Swap(true) {
		r.record(&event{kind: model.ExpectClosed, owner: p.door.ref, connection: p.name})
	}
}
