// Package gateway lets NATS clients publish to queues and topics, subscribe to
// topics, and inspect destinations as if they were streams.
//
// It speaks the client protocol itself, and the NATS server stays closed. That
// server cannot push back on a publisher, would hand a publish to subscribers
// before it is stored, and writes its answers to any subject that a client
// names. Here a client reaches nothing but a Daemon.
//
// Each connection has a goroutine that reads operations, one that carries them
// out in order, and one for each topic of each subscription.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/bridge"
	"github.com/flowd/flowd/runtime/descriptors"
)

// Daemon is what clients reach. Of its messages only Body, Headers and
// Timestamp count, and the headers are as NATS carries them.
type Daemon interface {
	// Publish stores the messages in order, and returns their ids once all are
	// on disk. If its error is api.Rejected, or api.Unavailable for lack of room,
	// it has stored none.
	Publish(ctx context.Context, to string, messages []api.Message) ([]string, error)
	// Topics lists the topics, as "topic.NAME".
	Topics() []string
	// Subscribe makes a subscription that those with the same group share, if
	// there is one. It lasts until run, which must be called, returns: when
	// ctx ends, when deliver fails, or when it has fallen too far behind.
	Subscribe(topic, group string) (run func(ctx context.Context, deliver func([]api.Message) error) error, err error)
	// Streams describes the destinations, Oldest says how long one has waited,
	// and Messages yields what it holds.
	Streams(ctx context.Context) ([]bridge.Stream, error)
	Oldest(ctx context.Context, stream *bridge.Stream) (time.Time, error)
	Messages(ctx context.Context, stream *bridge.Stream) iter.Seq2[api.Message, error]
}

// Options configure a Gateway.
type Options struct {
	Address string
	// Token, if set, is what clients must give.
	Token          string
	TLS            *tls.Config
	MaxMessageSize api.Size
	Log            *slog.Logger
}

// The limits of a gateway.
const (
	maxConnections = 1024
	maxTurnedAway  = 64
	// maxFollows bounds the subscriptions to topics, over all connections. One
	// with a wildcard counts for each topic that it matches.
	maxFollows = 4096
	// maxSubscriptions bounds those of one connection, its inboxes included.
	maxSubscriptions = 4096
	// patience is how long a client may take to connect, or to read a write.
	patience = 10 * time.Second
)

// Gateway is a port for NATS clients.
type Gateway struct {
	options  Options
	listener net.Listener
	daemon   Daemon

	// open ends when the gateway starts to close.
	open    context.Context
	shut    context.CancelFunc
	running sync.WaitGroup
	clients atomic.Int64
	follows atomic.Int64
}

// Listen takes the port. Clients wait until Serve.
func Listen(options Options) (*Gateway, error) {
	listener, err := net.Listen("tcp", options.Address)
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen for NATS clients on %s: %w; change listen in the broker block", options.Address, err)
	}
	g := &Gateway{options: options, listener: descriptors.Clients.Guard(listener, options.Log)}
	g.open, g.shut = context.WithCancel(context.Background())
	return g, nil
}

// Addr returns the address that it listens on.
func (g *Gateway) Addr() string { return g.listener.Addr().String() }

// Serve starts to take clients.
func (g *Gateway) Serve(daemon Daemon) {
	g.daemon = daemon
	g.running.Go(func() {
		for g.open.Err() == nil {
			socket, err := g.listener.Accept()
			if err == nil {
				g.admit(socket.(*net.TCPConn))
			} else if g.pause() {
				g.options.Log.Warn("cannot accept a NATS client", "error", err)
			}
		}
	})
}

// admit serves a client. One past the limit is told so, unless many are.
func (g *Gateway) admit(socket *net.TCPConn) {
	clients := g.clients.Add(1)
	if clients > maxConnections+maxTurnedAway {
		g.clients.Add(-1)
		_ = socket.Close()
		return
	}
	g.running.Go(func() {
		defer g.clients.Add(-1)
		g.serve(socket, clients > maxConnections)
	})
}

// pause waits a little, and says whether the gateway is still open.
func (g *Gateway) pause() bool {
	select {
	case <-g.open.Done():
		return false
	case <-time.After(5 * time.Millisecond):
		return true
	}
}

// Close stores and answers what clients have sent, and disconnects them. It is
// safe to call twice, and on nil.
func (g *Gateway) Close() {
	if g == nil {
		return
	}
	g.shut()
	_ = g.listener.Close()
	g.running.Wait()
}
