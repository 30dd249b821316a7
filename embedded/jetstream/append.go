package jetstream

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/flowd/flowd/runtime/broker"
)

// window is the most packs that an append has unanswered.
const window = 16

// writer receives the server's answers to a stream's appends.
type writer struct {
	sync.Mutex
	inbox   string
	answers chan *nats.Msg
	timeout *time.Timer
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *stream) Append(ctx context.Context, records []*broker.Record, atomic bool) (uint64, error) {
	s.writer.Lock()
	defer s.writer.Unlock()
	end, err := s.append(ctx, records, atomic)
	if err != nil {
		return 0, fmt.Errorf("writing to stream %s: %w", s.name, err)
	}
	return end.record - 1, nil
}

// append writes at least one pack, and returns the stream's new end.
func (s *stream) append(ctx context.Context, records []*broker.Record, atomic bool) (end place, err error) {
	if s.shared {
		return s.appendFenced(ctx, records)
	}
	w := &s.writer
	if w.answers == nil {
		w.inbox, w.answers, w.timeout = nats.NewInbox(), make(chan *nats.Msg, window), time.NewTimer(patience)
		if _, err := s.Writes.ChanSubscribe(w.inbox, w.answers); err != nil {
			return end, err
		}
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	_, end = s.index.bounds()
	first, unanswered := end.pack, uint64(0)
	message, batch := nats.Msg{Subject: s.subject}, ""
	for final := false; !final; {
		var rest []*broker.Record
		if message.Data, rest, err = broker.AppendPack(binary.AppendUvarint((*buffer)[:0], end.pack), end.record, records); err != nil {
			return end, err
		}
		if cap(message.Data) <= 4*broker.PackSize {
			*buffer = message.Data
		}
		final, message.Reply = len(rest) == 0, w.inbox
		if atomic && (!final || end.pack > first) {
			if batch == "" {
				batch, message.Header = nuid.Next(), nats.Header{}
			}
			joinBatch(&message, batch, end.pack-first+1, final)
		}
		if err := s.Writes.PublishMsg(&message); err != nil {
			return end, err
		}
		end, records = place{pack: end.pack + 1, record: end.record + uint64(len(records)-len(rest))}, rest
		if message.Reply != "" {
			unanswered++
		}
		for ; unanswered == window || final && unanswered > 0; unanswered-- {
			if err := w.await(ctx, end.pack-unanswered); err != nil {
				return end, err
			}
		}
	}
	s.index.grow(end)
	return end, nil
}

// joinBatch makes message the nth of an atomic batch, of which only the final
// one is answered.
func joinBatch(message *nats.Msg, batch string, n uint64, final bool) {
	message.Header.Set("Nats-Batch-Id", batch)
	if message.Header.Set("Nats-Batch-Sequence", strconv.FormatUint(n, 10)); final {
		message.Header.Set("Nats-Batch-Commit", "1")
	} else {
		message.Reply = ""
	}
}

// await takes the next answer, which must say that the pack is stored.
func (w *writer) await(ctx context.Context, pack uint64) error {
	w.timeout.Reset(patience)
	defer w.timeout.Stop()
	select {
	case answer := <-w.answers:
		return checkAck(answer, pack)
	case <-w.timeout.C:
		return fmt.Errorf("no answer within %s", patience)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func checkAck(answer *nats.Msg, pack uint64) error {
	if answer.Header.Get("Status") != "" {
		return statusError(answer)
	}
	var ack struct {
		Error    *jetstream.APIError `json:"error"`
		Sequence uint64              `json:"seq"`
	}
	switch err := json.Unmarshal(answer.Data, &ack); {
	case err != nil:
		return err
	case ack.Error != nil:
		return ack.Error
	case ack.Sequence != pack:
		return fmt.Errorf("something else writes to it: its last message is %d, not %d", ack.Sequence, pack)
	}
	return nil
}

func statusError(answer *nats.Msg) error {
	return fmt.Errorf("the server answered %s %s", answer.Header.Get("Status"), answer.Header.Get("Description"))
}
