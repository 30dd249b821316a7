package jetstream

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/flowd/flowd/runtime/broker"
)

// handful is the most records that go as plain publishes. Each of those costs
// the server an fsync; an atomic batch costs about as much as this many.
const handful = 8

// writer receives the server's answers to a stream's appends.
type writer struct {
	inbox   string
	answers chan *nats.Msg
	timeout *time.Timer
}

func (s *stream) Append(ctx context.Context, records []*broker.Record, atomic bool) (uint64, error) {
	last, err := s.append(ctx, records, len(records) > handful || atomic && len(records) > 1)
	if err != nil {
		return 0, fmt.Errorf("writing to stream %s: %w", s.name, err)
	}
	return last, nil
}

func (s *stream) append(ctx context.Context, records []*broker.Record, batched bool) (last uint64, err error) {
	w := &s.writer
	if w.answers == nil {
		*w = writer{inbox: nats.NewInbox(), answers: make(chan *nats.Msg, handful), timeout: time.NewTimer(patience)}
		if _, err := s.conn.ChanSubscribe(w.inbox, w.answers); err != nil {
			return 0, err
		}
	}
	var batchID []string
	if batched {
		batchID = []string{nuid.Next()[10:]} // Stored with each record, so kept short.
	}
	awaited := 0
	message, position := nats.Msg{Subject: s.subject, Header: nats.Header{}}, make([]string, 1)
	for i, record := range records {
		clear(message.Header)
		if err := encodeHeaders(record, message.Header); err != nil {
			return 0, err
		}
		message.Data, message.Reply = payloadOf(record), ""
		final := i == len(records)-1
		if batched {
			position[0] = strconv.Itoa(i + 1)
			message.Header["Nats-Batch-Id"], message.Header["Nats-Batch-Sequence"] = batchID, position
			if final {
				message.Header["Nats-Batch-Commit"] = []string{"1"}
			}
		}
		if final || !batched {
			message.Reply = w.inbox
			awaited++
		}
		if err := s.conn.PublishMsg(&message); err != nil {
			return 0, err
		}
	}
	w.timeout.Reset(patience)
	defer w.timeout.Stop()
	for range awaited {
		select {
		case answer := <-w.answers:
			if last, err = storedSequence(answer); err != nil {
				return 0, err
			}
		case <-w.timeout.C:
			return 0, fmt.Errorf("no answer within %s", patience)
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
	return last, nil
}

func storedSequence(answer *nats.Msg) (uint64, error) {
	if status := answer.Header.Get("Status"); status != "" {
		return 0, fmt.Errorf("the server answered %s %s", status, answer.Header.Get("Description"))
	}
	var ack struct {
		Error    *jetstream.APIError `json:"error"`
		Sequence uint64              `json:"seq"`
	}
	if err := json.Unmarshal(answer.Data, &ack); err != nil {
		return 0, err
	}
	if ack.Error != nil {
		return 0, ack.Error
	}
	return ack.Sequence, nil
}
