// Package control is what can be asked of a running daemon. The engine answers
// it, the HTTP API serves it, and the command line asks through that API.
package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// What a request can fail with. Errors wrap these, and say more.
var (
	// ErrNotFound: no such destination, owner, subscription or receipt.
	ErrNotFound = errors.New("not found")
	// ErrInvalid: the request is malformed, as with a bad selector.
	ErrInvalid = errors.New("invalid request")
	// ErrConflict: the request cannot be met as things stand, as with
	// receiving from an ordered listener's queue.
	ErrConflict = errors.New("conflict")
	// ErrTooLarge: a payload or its headers are past the limit.
	ErrTooLarge = errors.New("too large")
	// ErrFull: a destination or the disk is full. Nothing was stored.
	ErrFull = errors.New("full")
	// ErrUnavailable: the store is out of reach, or is being opened anew. What
	// was asked may have been done.
	ErrUnavailable = errors.New("unavailable")
	// ErrStopping: the daemon is shutting down.
	ErrStopping = errors.New("flowd is stopping")
)

// Errorf returns an error that is kind, and reads as format says.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind: kind, error: fmt.Errorf(format, args...)}
}

type kindError struct {
	error
	kind error
}

func (e *kindError) Unwrap() []error { return []error{e.kind, e.error} }

// Daemon is a running flowd. It is safe for concurrent use.
type Daemon interface {
	// Publish stores the messages in order, and returns their ids once all are
	// on disk. If one is refused, none is stored. It keeps their bytes.
	Publish(ctx context.Context, to model.Ref, messages []Outgoing) ([]string, error)

	// Receive lends messages to the caller. It returns as soon as there is
	// one, or with none once the wait is over.
	Receive(ctx context.Context, request Receive) ([]Delivery, error)
	// Ack finishes received messages.
	Ack(ctx context.Context, receipts []string) error
	// Nack gives received messages back, to be delivered again.
	Nack(ctx context.Context, receipts []string) error
	// Extend makes the leases of received messages end that long from now.
	Extend(ctx context.Context, receipts []string, lease time.Duration) error

	// Browse yields a destination's unfinished messages, and consumes nothing.
	Browse(ctx context.Context, filter Filter) iter.Seq2[Stored, error]
	// Purge removes those that are not in flight, and says how many.
	Purge(ctx context.Context, filter Filter) (int, error)

	// DeadLetters yields dead letters, each owner's oldest first.
	DeadLetters(ctx context.Context, filter Filter) iter.Seq2[DeadLetter, error]
	// Replay hands dead letters back to their owner, with fresh attempts.
	Replay(ctx context.Context, filter Filter) (int, error)
	// PurgeDeadLetters removes dead letters, and says how many.
	PurgeDeadLetters(ctx context.Context, filter Filter) (int, error)

	// Start starts an owner, if it is not running.
	Start(ctx context.Context, owner model.Ref) error
	// Stop stops an owner, and returns once its work in flight is done.
	Stop(ctx context.Context, owner model.Ref) error
	// Fire has a running trigger run once, and returns when that is on disk.
	Fire(ctx context.Context, trigger model.Ref) error
	// Reload reads the configuration again, and returns once it is in force. If
	// it cannot be used, nothing changes.
	Reload(ctx context.Context) (Changes, error)
	// Delete removes orphaned state, by the name that Status.Orphans gives, or
	// a subscription that no listener has, as "topic.NAME/SUBSCRIPTION".
	Delete(ctx context.Context, name string) error

	// Backup writes all that the daemon keeps on disk, as of one moment, in the
	// form of package backup. There is one at a time.
	Backup(ctx context.Context, out io.Writer) error

	// Tap yields what happens at a destination or an owner, until ctx ends. It
	// holds no message up, and hides the configured secrets.
	Tap(ctx context.Context, request Tap) iter.Seq2[TapEvent, error]
	// Flows returns the shape of the running configuration.
	Flows() Flows
	Status(ctx context.Context) (Status, error)
	// Ready returns nil while the daemon takes messages, and else why not.
	Ready() error
}

// Outgoing is a message to publish.
type Outgoing struct {
	Body    []byte
	Headers api.Headers
	// ID, if given, drops a repeat within the destination's dedupe_window.
	ID string
	// Priority is from 0 to 9; nil is the default.
	Priority      *int
	Delay         time.Duration
	TTL           time.Duration
	CorrelationID string
	// ReplyTo is a destination, as "queue.answers".
	ReplyTo string
}

// Forever, as Receive.Wait, waits until a message comes.
const Forever time.Duration = -1

// DefaultLease is how long a receiver has to acknowledge a message.
const DefaultLease = 30 * time.Second

// Receive asks for messages.
type Receive struct {
	From model.Ref
	// Subscription is required on a topic. One that does not exist is made,
	// with Selector as its selector, and is durable until it is deleted.
	Subscription string
	Selector     string
	// Max is the most messages to return; at least 1.
	Max int
	// Wait is 0 to take only what is there, or Forever.
	Wait time.Duration
	// Lease is how long the messages are lent; 0 is DefaultLease.
	Lease time.Duration
}

// Delivery is a received message. Unless its receipt is acknowledged within
// the lease, it is delivered again.
type Delivery struct {
	Message api.Message
	Receipt string
}

// Filter picks messages. One must meet every field that is set.
type Filter struct {
	// Of is the destination or, for dead letters, their owner or destination.
	// For dead letters it may be empty, for all.
	Of model.Ref
	// Subscription narrows a topic to one subscription.
	Subscription string
	IDs          []string
	Selector     string
}

// The states of a stored message.
const (
	StateReady   = "ready"
	StateDelayed = "delayed"
	// StateRetrying and StateBlocked messages wait with a listener: for their
	// next attempt, or for an earlier message with the same order_by value.
	StateRetrying = "retrying"
	StateBlocked  = "blocked"
)

// Stored is an unfinished message.
type Stored struct {
	Message api.Message
	State   string
	// Subscription is the one on a topic that has not finished it.
	Subscription string
	// Due is when a delayed or retrying message is next delivered.
	Due time.Time
}

// DeadLetter is a message that has failed for good, with its original bytes.
type DeadLetter struct {
	// Message.Attempt is how many attempts were made.
	Message api.Message
	// Owner is the listener, source or trigger, or the destination of a
	// message that expired unconsumed.
	Owner model.Ref
	// Subscription is the one on a topic in which it expired unconsumed.
	Subscription string
	// Handler and Position are the name and "file:line" of the handler that
	// failed, if one did.
	Handler  string
	Position string
	Cause    string
	// Kind is "rejected", "failed" or "expired".
	Kind     string
	FailedAt time.Time
}
