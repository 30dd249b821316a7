// Package wire holds the forms in which the HTTP API's server and client
// exchange messages and errors.
package wire

import (
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Message is a message as JSON. What is UTF-8 goes as text and all else in
// base64, so that every byte crosses.
type Message struct {
	ID            string            `json:"id"`
	Destination   string            `json:"destination,omitempty"`
	Timestamp     time.Time         `json:"timestamp,omitzero"`
	Priority      int               `json:"priority"`
	CorrelationID string            `json:"correlation_id,omitempty"`
	ReplyTo       string            `json:"reply_to,omitempty"`
	ExpiresAt     time.Time         `json:"expires_at,omitzero"`
	Headers       map[string]string `json:"headers"`
	HeadersBase64 map[string][]byte `json:"headers_base64,omitempty"`
	Body          *string           `json:"body,omitempty"`
	BodyBase64    []byte            `json:"body_base64,omitempty"`
}

func newMessage(m api.Message) Message {
	out := Message{
		ID: m.ID, Destination: m.Destination, Timestamp: m.Timestamp.UTC(), Priority: m.Priority,
		CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo, ExpiresAt: m.ExpiresAt.UTC(),
		Headers: make(map[string]string, len(m.Headers)),
	}
	for _, header := range m.Headers {
		if utf8.ValidString(header.Value) {
			out.Headers[header.Name] = header.Value
			continue
		}
		if out.HeadersBase64 == nil {
			out.HeadersBase64 = map[string][]byte{}
		}
		out.HeadersBase64[header.Name] = []byte(header.Value)
	}
	if utf8.Valid(m.Body) {
		out.Body = new(string(m.Body))
	} else {
		out.BodyBase64 = m.Body
	}
	return out
}

// Payload returns the body, in whichever form it came.
func (m Message) Payload() string {
	if m.Body != nil {
		return *m.Body
	}
	return string(m.BodyBase64)
}

// AllHeaders returns the headers of both forms: the text ones by name, then
// the others by name.
func (m Message) AllHeaders() api.Headers {
	var all api.Headers
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		all = append(all, api.Header{Name: name, Value: m.Headers[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(m.HeadersBase64)) {
		all = append(all, api.Header{Name: name, Value: string(m.HeadersBase64[name])})
	}
	return all
}

// Delivery is a received message.
type Delivery struct {
	Message
	Attempt     int    `json:"attempt"`
	Redelivered bool   `json:"redelivered"`
	Receipt     string `json:"receipt,omitempty"`
}

// NewDelivery returns the JSON form of d.
func NewDelivery(d control.Delivery) Delivery {
	return Delivery{newMessage(d.Message), d.Message.Attempt, d.Message.Redelivered, d.Receipt}
}

// Stored is a browsed message.
type Stored struct {
	Message
	State        string    `json:"state"`
	Subscription string    `json:"subscription,omitempty"`
	Due          time.Time `json:"due,omitzero"`
}

// NewStored returns the JSON form of s.
func NewStored(s control.Stored) Stored {
	return Stored{newMessage(s.Message), s.State, s.Subscription, s.Due.UTC()}
}

// DeadLetter is a message that has failed for good.
type DeadLetter struct {
	Message
	Owner        model.Ref `json:"owner"`
	Subscription string    `json:"subscription,omitempty"`
	Handler      string    `json:"handler"`
	Position     string    `json:"position"`
	Cause        string    `json:"cause"`
	Kind         string    `json:"kind"`
	Attempts     int       `json:"attempts"`
	FailedAt     time.Time `json:"failed_at,omitzero"`
	File         string    `json:"file,omitempty"`
	Line         int64     `json:"line,omitempty"`
}

// NewDeadLetter returns the JSON form of d.
func NewDeadLetter(d control.DeadLetter) DeadLetter {
	out := DeadLetter{
		Message: newMessage(d.Message), Owner: d.Owner, Subscription: d.Subscription, Handler: d.Handler, Position: d.Position,
		Cause: d.Cause, Kind: d.Kind, Attempts: d.Message.Attempt, FailedAt: d.FailedAt.UTC(),
	}
	if origin := d.Message.Origin; origin != nil {
		out.File, out.Line = origin.File, origin.Line
	}
	return out
}

// Published answers a publish: with ID for one message, with IDs for lines.
type Published struct {
	Count int      `json:"count"`
	ID    string   `json:"id,omitempty"`
	IDs   []string `json:"ids,omitempty"`
}

// Received answers a receive.
type Received struct {
	Messages []Delivery `json:"messages"`
}

// Receipts is the body of a bulk ack, nack or extend.
type Receipts struct {
	Receipts []string `json:"receipts"`
}

// Counted answers a purge or a replay.
type Counted struct {
	Count int `json:"count"`
}
