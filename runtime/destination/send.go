package destination

import (
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// Send is a record that is to be stored. One of To, Log and Inbox says where.
type Send struct {
	Record *broker.Record
	To     *Destination
	Log    *store.Log
	Inbox  string
	// Forced sends are never refused for lack of room, nor Cyclic ones for the
	// limits of their destination.
	Forced, Cyclic bool
	// Repeat is set by Post, on one that it drops for its id.
	Repeat bool
	// Stamped has the record's Until set to the moment that it is posted.
	Stamped bool
	Rank    Rank
}

// Rank orders a parcel's sends: each waits until those of a lower rank are on
// disk. So a crash between them repeats work, and never skips any.
type Rank int

const (
	// Plain is the rank of a message.
	Plain Rank = iota
	// Closing is that of what says that the work is done: a reply, or the state.
	Closing
	// Sealing is that of what keeps the work from being done again: a mark.
	Sealing
	ranks
)

// Options are what a sender can ask for.
type Options struct {
	// Unique drops the message if its id was sent within the dedupe_window.
	Unique bool
	// Due is zero to deliver it at once.
	Due time.Time
	// TTL is 0 for the destination's own.
	TTL    time.Duration
	Sender model.Ref
}

// CheckSize refuses a message whose payload or headers are past the limits.
func (s *Set) CheckSize(m *api.Message) error {
	if size := api.Size(len(m.Body)); size > s.maxSize {
		return control.Errorf(control.ErrTooLarge, "the payload has %d bytes, and max_message_size is %s", size, s.maxSize)
	}
	if size := broker.HeaderSize(m); size > broker.MaxHeaderSize {
		return control.Errorf(control.ErrTooLarge, "the headers and ids take %d bytes, and the limit is %s", size, api.Size(broker.MaxHeaderSize))
	}
	return nil
}

// Prepare returns the send of m, at the time now, built in record. An error
// means that m can never be sent there.
func (d *Destination) Prepare(record *broker.Record, m *api.Message, options Options, now time.Time) (Send, error) {
	if err := d.set.CheckSize(m); err != nil {
		return Send{}, err
	}
	if size, most := api.Size(len(m.Body)), d.settings.Load().MaxBytes; most > 0 && size > most {
		return Send{}, control.Errorf(control.ErrTooLarge, "the payload has %d bytes, and max_bytes of %s is %s", size, d.Ref, most)
	}
	if m.Priority < 0 || m.Priority > MaxPriority {
		return Send{}, control.Errorf(control.ErrInvalid, "the priority %d is not from 0 to %d", m.Priority, MaxPriority)
	}
	*record = broker.RecordOf(m)
	d.stamp(record, options, now)
	return Send{Record: record, To: d}, nil
}

// Force returns a send that is not checked and never refused, as of a dead letter.
func (d *Destination) Force(record *broker.Record) Send {
	d.stamp(record, Options{}, time.Now())
	return Send{Record: record, To: d, Forced: true}
}

func (d *Destination) stamp(record *broker.Record, options Options, now time.Time) {
	given := d.settings.Load()
	now = now.Round(0) // Only wall time outlives a restart.
	record.Timestamp, record.ExpiresAt = now, time.Time{}
	if options.TTL == 0 {
		options.TTL = given.TTL
	}
	if options.TTL > 0 {
		record.ExpiresAt = now.Add(options.TTL)
	}
	// As in JMS, the time to live runs from the send, through any delay.
	if options.Due.After(now) {
		if record.Due = options.Due.Round(0); Expired(record, options.Due) {
			record.Due = record.ExpiresAt
		}
	}
	if options.Unique && given.DedupeWindow > 0 {
		record.Dedupe = given.ids.Name()
	}
	if d.namesSender.Load() {
		record.Sender = string(options.Sender)
	}
}

func (d *Destination) logFor(record *broker.Record, now time.Time) *store.Log {
	if !record.Due.IsZero() {
		return d.delayed.Place(record, now)
	}
	return d.logs[record.Priority]
}
