// Package jetstream implements the storage interface on NATS JetStream, over
// a client connection.
package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/runtime/broker"
)

// SubjectPrefix starts the subject of every stream.
const SubjectPrefix = "flowd.store."

// patience bounds each request. A server whose disk has failed does not answer.
const patience = 2 * time.Minute

// JetStream allows neither dots nor slashes in a stream's name.
var (
	toStreamName   = strings.NewReplacer(".", ":", "/", "+")
	fromStreamName = strings.NewReplacer(":", ".", "+", "/")
)

// StreamName returns what JetStream calls the stream of that name.
func StreamName(name string) string { return toStreamName.Replace(name) }

// Broker is a broker.Broker on the server at the other end of a connection.
type Broker struct {
	conn    *nats.Conn
	manager jetstream.JetStream
	room    func() error
}

// New returns a broker whose Room is room.
func New(conn *nats.Conn, room func() error) (*Broker, error) {
	manager, err := jetstream.New(conn, jetstream.WithDefaultTimeout(patience))
	if err != nil {
		return nil, err
	}
	return &Broker{conn: conn, manager: manager, room: room}, nil
}

// Room implements broker.Broker.
func (b *Broker) Room() error { return b.room() }

// Streams implements broker.Broker.
func (b *Broker) Streams(ctx context.Context) ([]string, error) {
	var names []string
	list := b.manager.StreamNames(ctx)
	for name := range list.Name() {
		names = append(names, fromStreamName.Replace(name))
	}
	if err := list.Err(); err != nil {
		return nil, fmt.Errorf("listing streams: %w", err)
	}
	return names, nil
}

// Open implements broker.Broker.
func (b *Broker) Open(ctx context.Context, name string, volatile bool) (broker.Stream, error) {
	config := jetstream.StreamConfig{
		Name:               StreamName(name),
		Subjects:           []string{SubjectPrefix + StreamName(name)},
		Retention:          jetstream.LimitsPolicy,
		Discard:            jetstream.DiscardNew,
		AllowAtomicPublish: true,
		// flowd keeps its own table of ids. The server's is rebuilt from this
		// much of the stream at each start, so it is as short as it can be.
		Duplicates: 100 * time.Millisecond,
	}
	if volatile {
		config.Storage = jetstream.MemoryStorage
	}
	handle, err := b.manager.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		handle, err = b.manager.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("opening stream %s: %w", name, err)
	}
	return &stream{conn: b.conn, handle: handle, name: config.Name, subject: config.Subjects[0], opened: handle.CachedInfo().State}, nil
}

// Delete implements broker.Broker.
func (b *Broker) Delete(ctx context.Context, name string) error {
	err := b.manager.DeleteStream(ctx, StreamName(name))
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("deleting stream %s: %w", name, err)
	}
	return nil
}

// stream is a broker.Stream.
type stream struct {
	conn    *nats.Conn
	handle  jetstream.Stream
	name    string
	subject string
	opened  jetstream.StreamState
	writer  writer
	readers readers
}

func (s *stream) Bounds() (first, last uint64) {
	if s.opened.Msgs == 0 {
		return s.opened.LastSeq + 1, s.opened.LastSeq
	}
	return s.opened.FirstSeq, s.opened.LastSeq
}

func (s *stream) Trim(ctx context.Context, through uint64) error {
	if through == 0 {
		return nil // To the server, a purge up to sequence 1 is a purge of all.
	}
	if err := s.handle.Purge(ctx, jetstream.WithPurgeSequence(through+1)); err != nil {
		return fmt.Errorf("trimming stream %s: %w", s.name, err)
	}
	return nil
}
