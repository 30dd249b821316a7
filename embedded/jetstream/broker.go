// Package jetstream implements the storage interface on NATS JetStream, as its
// client. One JetStream message holds a pack of the records that were appended
// together, so that the server's work and its sync are shared among them.
package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/runtime/broker"
)

// patience bounds each request. A server whose disk has failed does not answer.
const patience = 2 * time.Minute

// JetStream allows neither dots nor slashes in a stream's name.
var (
	toStreamName   = strings.NewReplacer(".", ":", "/", "+")
	fromStreamName = strings.NewReplacer(":", ".", "+", "/")
)

// StreamName returns what JetStream calls the stream of that name.
func StreamName(name string) string { return toStreamName.Replace(name) }

// Connections lead to one server. It answers a connection's requests in order,
// so reads have their own, and hold up no write.
type Connections struct{ Writes, Reads *nats.Conn }

// Broker is a broker.Broker on a server.
type Broker struct {
	connections Connections
	manager     jetstream.JetStream
	room        func() error
	// names and subjects start those of its streams.
	names, subjects string
}

// New returns a broker whose Room is room.
func New(connections Connections, room func() error) (*Broker, error) {
	manager, err := jetstream.New(connections.Reads, jetstream.WithDefaultTimeout(patience))
	if err != nil {
		return nil, err
	}
	return &Broker{connections: connections, manager: manager, room: room, subjects: "flowd.store."}, nil
}

// Room implements broker.Broker.
func (b *Broker) Room() error { return b.room() }

// Streams implements broker.Broker.
func (b *Broker) Streams(ctx context.Context) ([]string, error) {
	var names []string
	list := b.manager.StreamNames(ctx, jetstream.WithStreamListSubject(b.subjects+"*"))
	for name := range list.Name() {
		names = append(names, fromStreamName.Replace(strings.TrimPrefix(name, b.names)))
	}
	if err := list.Err(); err != nil {
		return nil, fmt.Errorf("listing streams: %w", err)
	}
	return names, nil
}

// Open implements broker.Broker.
func (b *Broker) Open(ctx context.Context, name string, volatile bool) (broker.Stream, error) {
	config := b.config(name)
	if volatile {
		config.Storage = jetstream.MemoryStorage
	}
	var s *stream
	handle, err := b.handle(ctx, config)
	if err == nil {
		s = b.stream(handle)
		err = s.open(ctx, handle.CachedInfo().State)
	}
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", name, err)
	}
	return s, nil
}

func (b *Broker) config(name string) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:               b.names + StreamName(name),
		Subjects:           []string{b.subjects + StreamName(name)},
		Retention:          jetstream.LimitsPolicy,
		Discard:            jetstream.DiscardNew,
		AllowAtomicPublish: true,
		AllowDirect:        true,
		// No limit in effect. Having one halves the size of the blocks that the
		// server reads and caches whole.
		MaxMsgsPerSubject: math.MaxInt64,
		// flowd keeps its own table of ids. The server's is rebuilt from this
		// much of the stream at each start, so it is as short as it can be.
		Duplicates: 100 * time.Millisecond,
	}
}

// handle finds a stream, or makes it.
func (b *Broker) handle(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	handle, err := b.manager.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return b.manager.CreateStream(ctx, config)
	}
	return handle, err
}

func (b *Broker) stream(handle jetstream.Stream) *stream {
	config := handle.CachedInfo().Config
	return &stream{Connections: b.connections, handle: handle, name: config.Name, subject: config.Subjects[0]}
}

// Delete implements broker.Broker.
func (b *Broker) Delete(ctx context.Context, name string) error {
	err := b.manager.DeleteStream(ctx, b.names+StreamName(name))
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("deleting stream %s: %w", name, err)
	}
	return nil
}
