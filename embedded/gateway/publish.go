package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/plugins/api"
)

// JetStream's codes for a request that it refuses, and a message it cannot store.
const (
	codeBadRequest  = jetstream.JSErrCodeBadRequest
	codeStoreFailed = jetstream.ErrorCode(10077)
)

// ack is JetStream's answer to a publish. Its seq is always 0: a message has no
// one place in the store.
type ack struct {
	Error    *jetstream.APIError `json:"error,omitempty"`
	Stream   string              `json:"stream,omitempty"`
	Sequence int                 `json:"seq"`
	ID       string              `json:"id,omitempty"`
}

// publish stores each destination's publishes together, in their order.
func (c *connection) publish(publishes []*operation) {
	var subjects []string
	bySubject := map[string][]*operation{}
	for _, op := range publishes {
		if bySubject[op.subject] == nil {
			subjects = append(subjects, op.subject)
		}
		bySubject[op.subject] = append(bySubject[op.subject], op)
	}
	for _, subject := range subjects {
		if !strings.HasPrefix(subject, "queue.") && !strings.HasPrefix(subject, "topic.") {
			for _, op := range bySubject[subject] {
				c.request(op)
			}
			continue
		}
		var valid []*operation
		messages := make([]api.Message, 0, len(bySubject[subject]))
		for _, op := range bySubject[subject] {
			if headers, err := parseHeader(op.header); err != nil {
				c.fail(op, api.Reject(err))
			} else {
				valid, messages = append(valid, op), append(messages, api.Message{Headers: headers, Body: op.body})
			}
		}
		if len(valid) > 0 {
			c.store(valid, messages)
		}
	}
}

// store publishes messages to one destination. If they are refused it halves
// them, so that each meets its own fate. One that nobody awaits an answer to
// waits for room, and holds up the connection.
func (c *connection) store(ops []*operation, messages []api.Message) {
	for {
		ids, err := c.daemon.Publish(context.Background(), ops[0].subject, messages)
		if err == nil {
			_ = c.write(func() {
				for i, op := range ops {
					if op.reply != "" {
						answer, _ := json.Marshal(ack{Stream: nameOf(op.subject), ID: ids[i]}) // It holds only plain values.
						c.reply(op.reply, nil, answer)
					}
				}
			})
			return
		}
		kind, _ := api.Classify(err)
		if half := len(ops) / 2; half > 0 && kind != api.Failed {
			c.store(ops[:half], messages[:half])
			ops, messages = ops[half:], messages[half:]
			continue
		}
		if kind == api.Unavailable && ops[0].reply == "" {
			if c.lost == 0 && c.pause() {
				continue
			}
			c.lost++
		}
		for _, op := range ops {
			c.fail(op, err)
		}
		return
	}
}

// fail tells the client that a publish came to nothing.
func (c *connection) fail(op *operation, err error) {
	failure := &jetstream.APIError{Code: 503, ErrorCode: codeStoreFailed, Description: err.Error()}
	if kind, _ := api.Classify(err); kind == api.Rejected {
		failure.Code, failure.ErrorCode = 400, codeBadRequest
	}
	answer, _ := json.Marshal(ack{Error: failure}) // It holds only plain values.
	if !c.answer(op, nil, answer) {
		c.refuse("Publish", op.subject, err)
	}
}

// answer says whether the client awaits an answer to op, and sends it if so.
func (c *connection) answer(op *operation, header, body []byte) (awaited bool) {
	if op.reply != "" {
		_ = c.write(func() { awaited = c.reply(op.reply, header, body) })
	}
	return awaited
}

// request answers a publish to anything but a destination.
func (c *connection) request(op *operation) {
	switch {
	case strings.HasPrefix(op.subject, "$JS."):
		c.inspect(op)
	case !c.settings.NoResponders || !c.settings.Headers || !c.answer(op, []byte(headerVersion+" 503\r\n\r\n"), nil):
		c.refuse("Publish", op.subject, errors.New("flowd takes messages on queue.NAME and topic.NAME"))
	}
}
