package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/runtime/broker"
)

// readerLife is how long the server keeps a reader that is not used.
const readerLife = 30 * time.Second

// errReaderGone says that the server has dropped a reader.
var errReaderGone = errors.New("the consumer is gone")

// reader is a JetStream consumer that needs no acknowledgements and is not
// stored: the fastest way to read a stream in order. Progress is flowd's own.
type reader struct {
	name string
	next uint64
	used time.Time
}

// readers keeps the idle ones, since most fetches start where one ended.
type readers struct {
	mu   sync.Mutex
	idle []*reader
}

func (r *readers) take(next uint64) *reader {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idle = slices.DeleteFunc(r.idle, func(idle *reader) bool { return time.Since(idle.used) > readerLife/2 })
	i := slices.IndexFunc(r.idle, func(idle *reader) bool { return idle.next == next })
	if i < 0 {
		return nil
	}
	found := r.idle[i]
	r.idle = slices.Delete(r.idle, i, i+1)
	return found
}

// put keeps the reader, and returns the oldest one if there are too many.
func (r *readers) put(idle *reader) (surplus *reader) {
	const most = 128
	r.mu.Lock()
	defer r.mu.Unlock()
	idle.used = time.Now()
	if r.idle = append(r.idle, idle); len(r.idle) > most {
		surplus, r.idle = r.idle[0], r.idle[1:]
	}
	return surplus
}

func (s *stream) Fetch(ctx context.Context, from uint64, count, size int) ([]*broker.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	records, err := s.fetch(ctx, s.readers.take(from), from, count, size)
	if errors.Is(err, errReaderGone) {
		records, err = s.fetch(ctx, nil, from, count, size)
	}
	if err != nil {
		return nil, fmt.Errorf("reading stream %s: %w", s.name, err)
	}
	return records, nil
}

func (s *stream) fetch(ctx context.Context, r *reader, from uint64, count, size int) ([]*broker.Record, error) {
	if r == nil {
		consumer, err := s.handle.CreateConsumer(ctx, jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
			AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, InactiveThreshold: readerLife,
		})
		if err != nil {
			return nil, err
		}
		r = &reader{name: consumer.CachedInfo().Name}
	}
	records, err := s.pull(ctx, r, count, size)
	if err == nil && len(records) == 0 {
		// The next record may be larger than size.
		records, err = s.pull(ctx, r, 1, 0)
	}
	if err != nil || len(records) == 0 {
		return nil, err
	}
	r.next = records[len(records)-1].Seq + 1
	if surplus := s.readers.put(r); surplus != nil {
		_ = s.handle.DeleteConsumer(ctx, surplus.name) // Or the server drops it by itself.
	}
	return records, nil
}

// pull makes one pull request. The client library's own cannot limit count
// and size together.
func (s *stream) pull(ctx context.Context, r *reader, count, size int) ([]*broker.Record, error) {
	inbox, arrivals := nats.NewInbox(), make(chan *nats.Msg, count+2)
	subscription, err := s.conn.ChanSubscribe(inbox, arrivals)
	if err != nil {
		return nil, err
	}
	defer func() { _ = subscription.Unsubscribe() }() // It fails only on a closed connection.
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"no_wait":true}`, count, size)
	if err := s.conn.PublishRequest("$JS.API.CONSUMER.MSG.NEXT."+s.name+"."+r.name, inbox, request); err != nil {
		return nil, err
	}
	var records []*broker.Record
	var slab []broker.Record
	for received := 0; len(records) < count && (size == 0 || received < size); {
		var message *nats.Msg
		select {
		case message = <-arrivals:
		default:
			select {
			case message = <-arrivals:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
		if message.Reply == "" {
			return records, pullEnd(message)
		}
		if len(slab) == 0 {
			slab = make([]broker.Record, min(count-len(records), 64))
		}
		record := &slab[0]
		if err := decodeRecord(message, record); err != nil {
			return nil, err
		}
		records, slab, received = append(records, record), slab[1:], received+message.Size()
	}
	return records, nil
}

// pullEnd reads the status message that ends a pull early.
func pullEnd(message *nats.Msg) error {
	status, description := message.Header.Get("Status"), message.Header.Get("Description")
	switch {
	case status == "404", status == "408", strings.Contains(description, "MaxBytes"), description == "Batch Completed":
		return nil
	case status == "503", description == "Consumer Deleted":
		return errReaderGone
	}
	return fmt.Errorf("the server answered %s %s", status, description)
}

func decodeRecord(message *nats.Msg, record *broker.Record) (err error) {
	// In both forms of the reply subject, the stream's sequence is followed by
	// the consumer's, the time and the number pending.
	reply := message.Reply
	for range 3 {
		reply = reply[:max(strings.LastIndexByte(reply, '.'), 0)]
	}
	if record.Seq, err = strconv.ParseUint(reply[strings.LastIndexByte(reply, '.')+1:], 10, 64); err != nil {
		return fmt.Errorf("no sequence in %q", message.Reply)
	}
	record.Body = message.Data
	if err := decodeHeaders(message.Header, record); err != nil {
		return fmt.Errorf("record %d: %w", record.Seq, err)
	}
	return nil
}
