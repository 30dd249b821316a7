package broker

import (
	"time"

	"github.com/flowd/flowd/plugins/api"
)

// Record is a stored message. Once appended it is shared, and never changed.
type Record struct {
	// Seq is its place in its stream.
	Seq uint64

	ID            string
	Body          []byte
	Headers       api.Headers // sorted by name
	Timestamp     time.Time
	Priority      int
	CorrelationID string
	ReplyTo       string
	ExpiresAt     time.Time

	// Sender is the owner that sent it, where a subscription needs to know.
	Sender string
	// Dedupe names the table in which storing this record marks its ID.
	Dedupe string
	// Settles is the record that storing this one acknowledges. The two happen
	// together, so that moving a message neither loses nor repeats it.
	Settles Receipt
	// Due is when a waiting message is to be delivered, and Until is when it
	// leaves the lane that it waits in.
	Due, Until time.Time
	// Note is set on a message that is kept aside.
	Note *Note
}

// Receipt names records as one cursor sees it. The zero Receipt names none.
type Receipt struct {
	Cursor string
	Seq    uint64
	// Also names further records, each by its distance from the one before, as
	// unsigned varints.
	Also string
	// Size is the length of their payloads together.
	Size int
}

// Note is what flowd knows of a message that waits or is a dead letter.
type Note struct {
	// Destination and Subscription, or Origin, say where it came from.
	Destination  string      `json:"destination,omitempty"`
	Subscription string      `json:"subscription,omitempty"`
	Origin       *api.Origin `json:"origin,omitempty"`
	// Fault is why its source could not read it. No chain is run on such bytes.
	Fault string `json:"fault,omitempty"`
	// Attempts counts those that it has spent.
	Attempts int `json:"attempts,omitempty"`
	// Retry marks a message that has been tried, and awaits another try.
	// Replayed marks one that was a dead letter.
	Retry    bool `json:"retry,omitempty"`
	Replayed bool `json:"replayed,omitempty"`
	// Rerun marks a trigger's run that again has asked for.
	Rerun   bool     `json:"rerun,omitempty"`
	Suspect *Suspect `json:"suspect,omitempty"`
	Death   *Death   `json:"death,omitempty"`
	// Stage counts the aggregate handlers that a group is past, and Group is
	// the hash of its key.
	Stage int    `json:"stage,omitempty"`
	Group string `json:"group,omitempty"`
	// Target is the log that a record in a journal is on its way to. It gets
	// there after the journal's records of a lower Rank.
	Target string `json:"target,omitempty"`
	Rank   int    `json:"rank,omitempty"`
}

// Suspect records failures that may not have been the message's fault.
type Suspect struct {
	// Handler is the position of the handler that first failed so, at Since.
	Handler string    `json:"handler"`
	Since   time.Time `json:"since"`
	// Probes counts the failures that spent no attempt.
	Probes int `json:"probes,omitempty"`
}

// Death says why a message is a dead letter.
type Death struct {
	Kind     string    `json:"kind"`
	Cause    string    `json:"cause"`
	Handler  string    `json:"handler,omitempty"`
	Position string    `json:"position,omitempty"`
	At       time.Time `json:"at"`
}

// What a stream has room for in one record.
const (
	MaxBody = 31 << 20
	// MaxHeaderSize is the most that HeaderSize may give.
	MaxHeaderSize = 40 << 10
	// MaxCause bounds Death.Cause and Note.Fault, and MaxOrigin the JSON of Note.Origin.
	MaxCause  = 1536
	MaxOrigin = 6 << 10
)

// HeaderSize is the room that a message's headers and ids take when stored.
func HeaderSize(m *api.Message) int {
	size := len(m.ID) + len(m.CorrelationID) + len(m.ReplyTo)
	for _, header := range m.Headers {
		size += len(header.Name) + len(header.Value) + 8
	}
	return size
}
