// Package api is the contract between flowd and its components: the message,
// the kinds of failure, handlers, sources, and the specs that describe their
// settings. Built-in components and plugins share it. It is stable, and
// imports only the standard library.
package api

import (
	"slices"
	"strings"
	"time"
)

// DefaultPriority is the priority of a message that was given none.
const DefaultPriority = 4

// Message is a payload with its headers and delivery facts.
//
// The bytes of Body and the elements of Headers may be shared with other
// messages and with the broker. Replace them; never write into them.
type Message struct {
	// ID stays the same when the message is delivered again.
	ID      string
	Body    []byte
	Headers Headers
	// Timestamp is when the message was sent or, from a trigger, was due.
	Timestamp time.Time
	// Attempt is 1 at the first delivery.
	Attempt int
	// Redelivered is true when a chain may have seen the message before.
	Redelivered bool
	// Destination is where the message was taken from, as "queue.orders".
	Destination   string
	Priority      int
	CorrelationID string
	ReplyTo       string
	// ExpiresAt is zero for a message that never expires.
	ExpiresAt time.Time
	// Status is the HTTP status or exit code that came with Body, or 0.
	Status int
	// Origin is set only in the chain of the source that made the message.
	Origin *Origin
}

// Origin says where a source got a message.
type Origin struct {
	RemoteAddr string            `json:"remote_addr,omitempty"`
	Method     string            `json:"method,omitempty"`
	Path       string            `json:"path,omitempty"`
	Params     map[string]string `json:"params,omitempty"`
	Query      map[string]string `json:"query,omitempty"`
	File       string            `json:"file,omitempty"`
	Line       int64             `json:"line,omitempty"`
}

// Header is a name and a value. Both may hold any bytes.
type Header struct {
	Name  string
	Value string
}

// Headers holds each name once. Names keep their case, and match without
// regard to it. No method changes its receiver.
type Headers []Header

// Get returns the value of the named header, and whether there is one.
func (h Headers) Get(name string) (string, bool) {
	if i := h.index(name); i >= 0 {
		return h[i].Value, true
	}
	return "", false
}

// With returns the headers with name set to value.
func (h Headers) With(name, value string) Headers {
	i := h.index(name)
	if i < 0 {
		return append(slices.Clip(h), Header{name, value})
	}
	changed := slices.Clone(h)
	changed[i] = Header{name, value}
	return changed
}

// Without returns the headers less the named one.
func (h Headers) Without(name string) Headers {
	i := h.index(name)
	if i < 0 {
		return h
	}
	return slices.Concat(h[:i], h[i+1:])
}

func (h Headers) index(name string) int {
	return slices.IndexFunc(h, func(header Header) bool { return strings.EqualFold(header.Name, name) })
}
