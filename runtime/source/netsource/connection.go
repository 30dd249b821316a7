package netsource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/source"
)

const (
	// During a stop a socket is read until it has been silent for stopSilence,
	// or within a frame for stopMidFrame, and for stopReading in all.
	stopSilence  = 50 * time.Millisecond
	stopMidFrame = 500 * time.Millisecond
	stopReading  = 2 * time.Second
	// stopWriting is how long a stop waits for a peer to take a batch's replies.
	stopWriting = 5 * time.Second
)

// ending is why a connection ends, as on_disconnect is told. It is empty while
// the connection goes on.
type ending string

const (
	endPeer  ending = "peer"
	endLost  ending = "lost"
	endClose ending = "close"
	endIdle  ending = "idle"
	endError ending = "error"
	endStop  ending = "stop"
)

// wire carries a connection's bytes: a socket, or a pipe in a flow's test.
type wire interface {
	receive() ([]byte, error)
	send(data []byte) error
	hangUp()
	linger()
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// connection is one peer of a tcp source.
type connection struct {
	server *server
	socket wire
	// stop ends with the source's run. work outlives it, so that a stop cuts
	// no chain short.
	stop, work context.Context
	chains     source.Connection
	decoder    *codec.Decoder
	encoder    *codec.Encoder
	origin     api.Origin
	headers    api.Headers

	// unfinished is its share of server.unfinished.
	unfinished int64
	// stopped is when it learned of the stop.
	stopped time.Time
	// fault is what went wrong, if that is why it ends.
	fault error
	// logged says that the fault is in the log already.
	logged bool

	// mu guards the socket's deadlines, which a stop moves, and these.
	mu      sync.Mutex
	closing bool
	// writeBy is the end of a stop's patience with the present replies.
	writeBy time.Time
}

func (s *server) serve(stop, work context.Context, accepted *net.TCPConn, inlet source.Inlet) {
	defer accepted.Close()
	c := &connection{server: s, stop: stop, work: work, origin: api.Origin{RemoteAddr: accepted.RemoteAddr().String()}}
	if err := c.open(accepted); err != nil {
		// A health check that only connects ends here too.
		if !errors.Is(err, io.EOF) && stop.Err() == nil {
			s.env.Log.Warn("a TLS handshake failed", "remote_addr", c.origin.RemoteAddr, "error", err)
		}
		c.socket.linger()
		return
	}
	c.converse(inlet)
}

func (c *connection) converse(inlet source.Inlet) {
	c.chains, c.decoder, c.encoder = inlet.Connect(), c.server.codec.NewDecoder(), c.server.codec.NewEncoder()
	defer context.AfterFunc(c.stop, c.hurry)()

	end := c.event(model.OnConnect)
	for end == "" {
		end = c.turn()
	}
	c.finish(end)
}

func (c *connection) open(accepted *net.TCPConn) error {
	opened, err := newSocket(accepted)
	if c.socket = opened; err != nil || c.server.secure == nil {
		return err
	}
	name, err := opened.handshake(c.stop, c.server.secure)
	if name != "" {
		c.headers = api.Headers{{Name: "Tls-Client-Name", Value: name}}
	}
	return err
}

// turn waits for bytes, and handles their frames.
func (c *connection) turn() ending {
	data, err := c.await()
	c.decoder.Feed(data)
	if errors.Is(err, io.EOF) {
		c.decoder.End()
	}
	switch end := c.handleFrames(); {
	case end != "" || err == nil:
		return end
	case errors.Is(err, io.EOF):
		return endPeer
	case !errors.Is(err, os.ErrDeadlineExceeded):
		c.fault = err
		return endLost
	case !c.stopped.IsZero():
		return endStop
	case !c.chains.Has(model.OnIdle):
		return endIdle
	}
	return c.event(model.OnIdle)
}

// await returns the next bytes, or a missed deadline once the peer has been
// silent for too long. The socket's deadline is moved only when it passes.
func (c *connection) await() ([]byte, error) {
	var since time.Time
	if c.server.IdleTimeout > 0 || !c.stopped.IsZero() {
		since = time.Now()
	}
	for {
		data, err := c.socket.receive()
		if err == nil || len(data) > 0 || !errors.Is(err, os.ErrDeadlineExceeded) || !c.extend(since) {
			return data, err
		}
	}
}

// extend moves the read deadline for a peer that has been silent since that
// time. It returns false if the peer's time is up.
func (c *connection) extend(since time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, due := time.Now(), since.Add(c.server.IdleTimeout)
	if c.stop.Err() != nil {
		if c.stopped.IsZero() {
			c.stopped = now
		}
		silence := stopSilence
		if c.unfinished > 0 {
			silence = stopMidFrame
		}
		due = c.stopped.Add(min(max(0, since.Sub(c.stopped))+silence, stopReading))
	}
	return now.Before(due) && c.socket.SetReadDeadline(due) == nil
}

// hurry tells the connection of a stop, from another goroutine.
func (c *connection) hurry() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); !c.closing {
		c.writeBy = now.Add(stopWriting)
		_, _ = c.socket.SetReadDeadline(now), c.socket.SetWriteDeadline(c.writeBy)
	}
}

// handleFrames runs the decoder's whole frames through the chain.
func (c *connection) handleFrames() ending {
	b := batches.Get().(*batch)
	defer batches.Put(b)
	for {
		frame, ok := c.decoder.Next()
		if ok && frame.Err == nil {
			if b.add(&frame, &c.origin, c.headers); !b.full() {
				continue
			}
		}
		switch end := c.call(b); {
		case end != "":
			return end
		case frame.Err != nil:
			return c.failed(frame.Err)
		case !ok:
			return c.holdUnfinished()
		}
	}
}

// holdUnfinished ends the connection if the frame that it has begun is too large.
func (c *connection) holdUnfinished() ending {
	partial := c.decoder.Partial()
	growth := partial - c.unfinished
	if growth == 0 && partial == 0 {
		return ""
	}
	c.unfinished = partial
	total := c.server.unfinished.Add(growth)
	if err := c.decoder.Overflow(); err != nil {
		return c.failed(err)
	}
	// A frame that fits in a buffer is not to blame, and is always let through.
	if most := c.server.maxUnfinished; total > most && partial > bufferSize {
		return c.failed(fmt.Errorf("the unfinished frames of all connections have more than %s", api.Size(most)))
	}
	return ""
}

func (c *connection) failed(err error) ending {
	c.fault = err
	return endError
}

// call empties the batch through the chain, and writes the replies.
func (c *connection) call(b *batch) (end ending) {
	defer b.reset()
	for frames, slots := b.sealed(), b.slots; len(frames) > 0 && end == ""; {
		outcomes := c.chains.Call(c.work, frames, b.spare)
		end = c.answer(outcomes, slots)
		frames, slots = frames[len(outcomes):], slots[len(outcomes):]
	}
	return end
}

// answer writes the outcomes' replies, each framed as the request in its slot was.
func (c *connection) answer(outcomes []source.Outcome, slots []slot) (end ending) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	framed := buffer[:0]
	for i := 0; i < len(outcomes) && end == ""; i++ {
		outcome := &outcomes[i]
		err := outcome.Err
		for j := range outcome.Replies {
			var unfit error
			if framed, unfit = c.encoder.AppendReply(framed, outcome.Replies[j].Body, slots[i].framing); unfit != nil {
				err = errors.Join(err, fmt.Errorf("its reply cannot be framed: %w", unfit))
				break
			}
		}
		if err != nil {
			end, c.logged = c.failed(err), outcome.Logged
		} else if outcome.Close {
			end = endClose
		}
		if len(framed) >= bufferSize/2 || end != "" || i == len(outcomes)-1 {
			if lost := c.write(framed); lost != "" {
				return lost
			}
			framed = buffer[:0]
		}
	}
	return end
}

// write sends framed in pieces, so that idle_timeout spares a peer that is slow.
func (c *connection) write(framed []byte) ending {
	for sent := 0; sent < len(framed); sent += bufferSize {
		if c.server.IdleTimeout > 0 || c.stop.Err() != nil {
			c.allowWrite(sent == 0)
		}
		switch err := c.socket.send(framed[sent:min(sent+bufferSize, len(framed))]); {
		case errors.Is(err, os.ErrDeadlineExceeded):
			c.fault = errors.New("the peer does not take its replies")
			return endLost
		case err != nil:
			c.fault = err
			return endLost
		}
	}
	return ""
}

func (c *connection) allowWrite(first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := time.Now().Add(c.server.IdleTimeout)
	if c.stop.Err() != nil {
		if first || c.writeBy.IsZero() {
			c.writeBy = time.Now().Add(stopWriting)
		}
		due = c.writeBy
	}
	_ = c.socket.SetWriteDeadline(due) // The write reports a closed socket.
}

// notice is the body of an event's message.
type notice struct {
	Event      string `json:"event"`
	RemoteAddr string `json:"remote_addr"`
	Reason     ending `json:"reason,omitempty"`
	Error      string `json:"error,omitempty"`
}

func (c *connection) notify(event string, n notice) source.Outcome {
	if !c.chains.Has(event) {
		return source.Outcome{}
	}
	n.Event, n.RemoteAddr = strings.TrimPrefix(event, "on_"), c.origin.RemoteAddr
	body, _ := json.Marshal(n) // Strings always encode.
	return c.chains.Event(c.work, event, &api.Message{Body: body, Headers: c.headers, Origin: &c.origin})
}

// event runs on_connect or on_idle, after which the peer's silence starts anew.
func (c *connection) event(name string) ending {
	end := c.answer([]source.Outcome{c.notify(name, notice{})}, make([]slot, 1))
	if c.server.IdleTimeout > 0 {
		c.extend(time.Now())
	}
	return end
}

func (c *connection) finish(end ending) {
	c.mu.Lock()
	c.closing = true
	c.mu.Unlock()
	if end == endStop && c.unfinished > 0 {
		c.fault = fmt.Errorf("the source stopped after %d bytes of a frame", c.unfinished)
	}
	c.server.unfinished.Add(-c.unfinished)
	c.decoder = nil

	last := notice{Reason: end}
	if c.fault != nil {
		last.Error = c.fault.Error()
	}
	if c.fault != nil && end != endLost && !c.logged {
		c.server.env.Log.Warn("closed a connection", "remote_addr", c.origin.RemoteAddr, "error", c.fault)
	}
	if end != endLost {
		c.socket.hangUp()
	}
	c.notify(model.OnDisconnect, last)
	if end != endLost && end != endPeer {
		c.socket.linger()
	}
}
