package netsource

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/source"
)

const (
	// maxWaiting is how many datagrams are read ahead of the chain.
	maxWaiting = 512
	// receiveBuffer is what the system is asked to hold beyond that.
	receiveBuffer = 8 << 20
)

type udpSettings struct {
	Listen string       `json:"listen" flowd:"required" doc:"The address to listen on, such as 127.0.0.1:9000. Use 0.0.0.0:PORT to be reached from other machines."`
	Codec  codec.Config `json:"codec" flowd:"choice" default:"lines" doc:"How each datagram is cut into messages, and how replies are framed. With whole, a datagram is a message."`
}

// Check finds what is wrong with the settings.
func (s *udpSettings) Check() error {
	return errors.Join(checkListen("udp", s.Listen), s.Codec.Check())
}

// UDP returns the udp source. Each has a method Addr() net.Addr.
func UDP() source.Type {
	open := &ports[*net.UDPConn]{
		bind:     func(listen string) (*net.UDPConn, error) { return as[*net.UDPConn](net.ListenPacket("udp", listen)) },
		fromFile: func(file *os.File) (*net.UDPConn, error) { return as[*net.UDPConn](net.FilePacketConn(file)) },
	}
	return source.TypeOf(api.Spec{
		Name: "udp",
		Doc: "Takes UDP datagrams, and runs their frames through the chain in order. Each reply is a datagram to the sender. " +
			"A frame that fails is not retried: it goes to `on_error`, and is logged.",
	}, func(env source.Env, settings *udpSettings) (_ source.Source, err error) {
		r := &receiver{env: env, ports: open}
		if r.codec, err = codec.New(settings.Codec, env.MaxMessageSize); err != nil {
			return nil, err
		}
		if r.socket, err = open.take(env, settings.Listen); err != nil {
			return nil, err
		}
		_ = r.socket.SetReadBuffer(receiveBuffer) // The system may allow less.
		return r, nil
	})
}

// receiver is one udp source.
type receiver struct {
	env    source.Env
	codec  *codec.Codec
	ports  *ports[*net.UDPConn]
	socket *net.UDPConn
}

type datagram struct {
	from netip.AddrPort
	data []byte
}

// Run takes datagrams until ctx ends, and then finishes those that have arrived.
func (r *receiver) Run(ctx context.Context, inlet source.Inlet) (err error) {
	if err := r.socket.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	r.env.Log.Info("listening", "address", r.Addr().String(), "network", "udp")
	waiting := make(chan datagram, maxWaiting)
	go func() {
		defer close(waiting)
		err = r.read(ctx, waiting)
	}()
	r.handle(context.WithoutCancel(ctx), waiting, inlet)
	return err
}

func (r *receiver) read(ctx context.Context, waiting chan<- datagram) error {
	woken := make(chan struct{})
	defer context.AfterFunc(ctx, func() {
		_ = r.socket.SetReadDeadline(time.Now())
		close(woken)
	})()
	buffer := make([]byte, bufferSize)
	next := func() error {
		n, from, err := r.socket.ReadFromUDPAddrPort(buffer)
		if err == nil {
			waiting <- datagram{netip.AddrPortFrom(from.Addr().Unmap(), from.Port()), bytes.Clone(buffer[:n])}
		}
		return err
	}
	for ctx.Err() == nil {
		if err := next(); err != nil && ctx.Err() == nil {
			return err
		}
	}
	<-woken
	for limit := time.Now().Add(stopReading); time.Now().Before(limit); {
		if r.socket.SetReadDeadline(time.Now().Add(stopSilence)) != nil || next() != nil {
			break
		}
	}
	return nil
}

// handle runs the frames of all the datagrams that wait as one batch.
func (r *receiver) handle(ctx context.Context, waiting <-chan datagram, inlet source.Inlet) {
	var b batch
	var senders []netip.AddrPort
	call := func() {
		for i, outcome := range inlet.Call(ctx, b.sealed()) {
			for _, reply := range outcome.Replies {
				r.reply(senders[i], reply.Body, b.slots[i].framing)
			}
		}
		b.reset()
		senders = senders[:0]
	}
	for d := range waiting {
		origin, decoder := &api.Origin{RemoteAddr: d.from.String()}, r.codec.NewDecoder()
		decoder.Feed(d.data)
		decoder.End()
		for frame, ok := decoder.Next(); ok; frame, ok = decoder.Next() {
			if frame.Err != nil {
				r.dropped(d.from, frame.Err)
				continue
			}
			b.add(&frame, origin, nil)
			if senders = append(senders, d.from); b.full() {
				call()
			}
		}
		if len(waiting) == 0 && len(senders) > 0 {
			call()
		}
	}
}

func (r *receiver) reply(to netip.AddrPort, body, framing []byte) {
	framed, err := r.codec.NewEncoder().AppendReply(nil, body, framing)
	if err == nil {
		_, err = r.socket.WriteToUDPAddrPort(framed, to)
	}
	if err != nil {
		r.dropped(to, fmt.Errorf("its reply cannot be sent: %w", err))
	}
}

func (r *receiver) dropped(peer netip.AddrPort, err error) {
	r.env.Log.Warn("a frame failed", "remote_addr", peer.String(), "error", err)
}

func (r *receiver) Addr() net.Addr { return r.socket.LocalAddr() }
func (r *receiver) Finite() bool   { return false }
func (r *receiver) Close() error   { return r.ports.release(r.socket) }
