package broker

import (
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

// RecordOf returns the parts of m that are stored.
func RecordOf(m *api.Message) Record {
	headers := m.Headers
	if !slices.IsSortedFunc(headers, CompareHeaders) {
		headers = slices.SortedFunc(slices.Values(headers), CompareHeaders)
	}
	return Record{
		ID: m.ID, Body: m.Body, Headers: headers, Timestamp: m.Timestamp, Priority: m.Priority,
		CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo, ExpiresAt: m.ExpiresAt,
	}
}

// CompareHeaders is the order of a record's headers.
func CompareHeaders(a, b api.Header) int { return strings.Compare(a.Name, b.Name) }

// Message returns the record as its next attempt sees it.
func (r *Record) Message() api.Message {
	m := api.Message{
		ID: r.ID, Body: r.Body, Headers: r.Headers, Timestamp: r.Timestamp, Priority: r.Priority,
		CorrelationID: r.CorrelationID, ReplyTo: r.ReplyTo, ExpiresAt: r.ExpiresAt, Attempt: 1,
	}
	if note := r.Note; note != nil {
		m.Destination, m.Origin = note.Destination, note.Origin
		m.Attempt, m.Redelivered = note.Attempts+1, note.Retry || note.Replayed
	}
	return m
}
