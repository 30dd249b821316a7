package gateway

import (
	"bufio"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/semaphore"
)

// What a connection reads ahead of what it has stored. Past this it stops
// reading, and TCP holds the client back.
const (
	aheadOperations = 4096
	aheadBytes      = 4 << 20
)

// settings are those of a CONNECT that count here.
type settings struct {
	Protocol     int    `json:"protocol"`
	Verbose      bool   `json:"verbose"`
	Headers      bool   `json:"headers"`
	NoResponders bool   `json:"no_responders"`
	Token        string `json:"auth_token"`
}

// connection is one client.
type connection struct {
	*Gateway
	socket   *net.TCPConn
	in       *bufio.Reader
	settings settings
	informed bool
	ahead    *semaphore.Weighted
	// lost counts the publishes that found no room before the gateway closed.
	lost int
	walk walk

	// mu guards what is written, and the subscriptions that it is written to.
	mu  sync.Mutex
	out *bufio.Writer
	subscriptions
}

func (g *Gateway) serve(socket *net.TCPConn, crowded bool) {
	defer socket.Close()
	c := &connection{Gateway: g, socket: socket, ahead: semaphore.NewWeighted(aheadBytes), subscriptions: newSubscriptions()}
	// What has already arrived can still be read, and is stored.
	defer context.AfterFunc(g.open, func() {
		_ = socket.CloseRead()
		_ = socket.SetDeadline(time.Now().Add(time.Second))
	})()

	err := c.greet(crowded)
	if err == nil {
		operations := make(chan *operation, aheadOperations)
		go func() {
			defer close(operations)
			err = c.read(operations)
		}()
		c.work(operations)
		c.walk.end()
		c.unsubscribeAll()
	}
	if broken, ok := errors.AsType[violation](err); ok {
		g.options.Log.Warn("disconnected a NATS client", "client", socket.RemoteAddr(), "error", broken)
		c.tell(string(broken))
		// To close with input unread would reset the connection, and lose that line.
		_ = socket.CloseWrite()
		_ = socket.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.Copy(io.Discard, socket)
	}
	if c.lost > 0 {
		g.options.Log.Error("stopped while a NATS client waited for room; its messages were not stored", "client", socket.RemoteAddr(), "messages", c.lost)
	}
}

func (c *connection) maxPayload() int { return int(c.options.MaxMessageSize) + maxHeaderBlock }

// info gives the version of the server whose forms the JetStream API answers in.
func (c *connection) info() string {
	info, _ := json.Marshal(map[string]any{ // It holds only plain values.
		"server_id": "flowd", "server_name": "flowd", "version": server.VERSION, "proto": 1, "headers": true, "jetstream": true,
		"max_payload": c.maxPayload(), "auth_required": c.options.Token != "", "tls_required": c.options.TLS != nil,
	})
	return "INFO " + string(info)
}

// greet sends INFO, and takes a CONNECT. Nothing else may come first, so a web
// page cannot talk to the port.
func (c *connection) greet(crowded bool) error {
	c.out = bufio.NewWriterSize(timedWriter{c, c.socket}, 32<<10)
	_ = c.socket.SetReadDeadline(time.Now().Add(patience))
	c.say(c.info())
	var stream net.Conn = c.socket
	if c.options.TLS != nil {
		stream = tls.Server(stream, c.options.TLS)
		c.out.Reset(timedWriter{c, stream})
	}
	c.in = bufio.NewReaderSize(stream, 32<<10)
	op, err := readOperation(c.in, 0)
	if err != nil {
		return err
	}
	c.settings.Verbose = true
	if op.verb != "CONNECT" || json.Unmarshal(op.body, &c.settings) != nil {
		return errParser
	}
	given, wanted := sha256.Sum256([]byte(c.settings.Token)), sha256.Sum256([]byte(c.options.Token))
	if c.options.Token != "" && subtle.ConstantTimeCompare(given[:], wanted[:]) == 0 {
		return errAuthorization
	} else if crowded {
		return errConnections
	}
	c.acknowledge(1)
	_ = c.socket.SetReadDeadline(time.Time{})
	return c.open.Err()
}

func (op *operation) weight() int64 {
	return min(int64(len(op.subject)+len(op.reply)+len(op.sid)+len(op.header)+len(op.body)), aheadBytes)
}

func (c *connection) read(operations chan<- *operation) error {
	for {
		op, err := readOperation(c.in, c.maxPayload())
		if err != nil {
			return err
		}
		_ = c.ahead.Acquire(context.Background(), op.weight()) // work always makes room.
		operations <- &op
	}
}

// work carries out the operations in order, taking together the publishes that
// wait. So a PONG says that all before its PING is stored, or was refused.
func (c *connection) work(operations <-chan *operation) {
	var publishes []*operation
	for op := range operations {
		weight := op.weight()
		for op != nil && op.verb == "PUB" {
			if publishes, op = append(publishes, op), nil; len(operations) > 0 && len(publishes) < aheadOperations {
				op = <-operations
				weight += op.weight()
			}
		}
		if len(publishes) > 0 {
			c.acknowledge(len(publishes))
			c.publish(publishes)
			clear(publishes)
			publishes = publishes[:0]
		}
		if op != nil {
			c.control(op)
		}
		c.ahead.Release(weight)
	}
}

func (c *connection) control(op *operation) {
	switch op.verb {
	case "PING":
		c.say("PONG")
		// Clients of a server of this version wait for INFO again, inside TLS.
		if c.settings.Protocol > 0 && !c.informed {
			c.informed = true
			c.say(c.info())
		}
	case "SUB":
		c.acknowledge(1)
		c.subscribe(op)
	case "UNSUB":
		c.acknowledge(1)
		c.unsubscribe(op.sid, op.limit)
	}
}

func (c *connection) acknowledge(operations int) {
	if c.settings.Verbose {
		c.say(slices.Repeat([]string{"+OK"}, operations)...)
	}
}

// write runs fill under the lock, and sends what it wrote. A client that cannot
// be written to is disconnected by timedWriter, so most callers need no error.
func (c *connection) write(fill func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	fill()
	return c.out.Flush()
}

func (c *connection) say(lines ...string) {
	_ = c.write(func() { _, _ = c.out.WriteString(strings.Join(lines, "\r\n") + "\r\n") })
}

// tell sends an error, as one line that a client's parser has room for.
func (c *connection) tell(problem string) {
	c.say(fmt.Sprintf("-ERR '%.500s'", strings.Join(strings.Fields(problem), " ")))
}

// refuse sends the one kind of error after which clients stay connected.
func (c *connection) refuse(action, subject string, why error) {
	c.options.Log.Warn("refused a NATS client's "+strings.ToLower(action), "client", c.socket.RemoteAddr(), "subject", subject, "error", why)
	c.tell(fmt.Sprintf("Permissions Violation for %s to %q: %v", action, subject, why))
}

// drop disconnects the client. What it has sent so far is still stored.
func (c *connection) drop(why error) {
	c.options.Log.Warn("disconnected a NATS client", "client", c.socket.RemoteAddr(), "error", why)
	_ = c.socket.CloseRead()
	_ = c.socket.CloseWrite()
}

// timedWriter drops a client that stops reading.
type timedWriter struct {
	*connection
	stream net.Conn
}

func (w timedWriter) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, 1<<20) {
		wait := patience
		if w.open.Err() != nil {
			wait = time.Second
		}
		_ = w.stream.SetWriteDeadline(time.Now().Add(wait))
		n, err := w.stream.Write(part)
		if written += n; err != nil {
			if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
				w.drop(fmt.Errorf("it has not read for %s", wait))
			}
			return written, err
		}
	}
	return written, nil
}
