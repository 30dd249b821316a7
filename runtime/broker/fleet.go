package broker

import (
	"context"
	"errors"
	"io"
	"time"
)

// ErrTaken says that another daemon has taken the lease.
var ErrTaken = errors.New("another daemon has taken over the store")

// Fleet is storage that several daemons share, with a way for them to reach
// each other. Only the holder of its lease writes to the streams.
type Fleet interface {
	// Self is this daemon's name. No other process has had it.
	Self() string
	// Dial returns a link to a daemon: a stream of bytes that loses and reorders
	// none, and that fails within seconds if the other end is silent. Its Close
	// waits for what was written to arrive.
	Dial(daemon string) io.ReadWriteCloser
	// Links carries the links that other daemons, and this one, have dialled.
	Links() <-chan io.ReadWriteCloser
	// Lease reads the lease. The answer may be out of date.
	Lease(ctx context.Context) (Lease, error)
	// Take takes the lease if it still is as given, and else fails with ErrTaken.
	Take(ctx context.Context, lease Lease) (Term, error)
	// Syncs says what is known of whether each server syncs a write before it
	// acknowledges it.
	Syncs() map[string]bool
}

// StaleAfter is how long a lease must have kept its revision before it is taken
// from its holder.
const StaleAfter = 2500 * time.Millisecond

// Lease says who keeps the store.
type Lease struct {
	// Holder is empty if nobody does.
	Holder string
	// Revision changes every second while the holder lives.
	Revision uint64
}

// Term is one holding of the lease.
type Term interface {
	// Open fences the streams, so that no earlier holder can write to them any
	// more. The broker has no volatile streams.
	Open(ctx context.Context) (Broker, error)
	// Confirm returns nil if no other daemon can have taken the lease by now.
	Confirm(ctx context.Context) error
	// Context ends, with the cause, when the lease is lost.
	Context() context.Context
	// Release gives the lease up. Writes must have ended.
	Release()
}
