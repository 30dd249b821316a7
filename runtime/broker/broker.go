// Package broker is the storage interface: named streams of records that can
// be appended to, fetched from and trimmed. Everything else that a message
// broker does is built on these, in packages store and destination.
package broker

import "context"

// MaxAppend is the most records that one append can hold.
const MaxAppend = 100_000

// Broker holds streams. A stream's name is made of ASCII letters, digits and
// the characters "_-./".
type Broker interface {
	// Streams lists the names of the streams that exist.
	Streams(ctx context.Context) ([]string, error)
	// Open returns the named stream, and makes it if there is none. A volatile
	// stream lives in memory, and is gone after a restart.
	Open(ctx context.Context, name string, volatile bool) (Stream, error)
	// Delete removes a stream, if it exists, with all that it holds.
	Delete(ctx context.Context, name string) error
	// Room returns an error while storage is too full to take new work. It is
	// cheap enough to ask before every send.
	Room() error
}

// Stream is a sequence of records, numbered from 1 with no gaps. It has one
// writer at a time, and any number of readers.
type Stream interface {
	// Bounds returns the first and last sequence that the stream held when it
	// was opened. If it was empty, first is last+1.
	Bounds() (first, last uint64)
	// Append adds the records in order and returns the sequence of the last,
	// once all are on disk. A crash keeps a leading part of them or, if atomic,
	// all or none. After an error it is unknown what was stored.
	Append(ctx context.Context, records []*Record, atomic bool) (uint64, error)
	// Fetch returns records in order, starting at from or at the first after it
	// that is not trimmed. It returns at most count, and about size bytes, but
	// at least one if there is one. It does not wait for more.
	Fetch(ctx context.Context, from uint64, count, size int) ([]*Record, error)
	// Trim drops the records up to and including through. It may keep some that
	// were appended together with a later one.
	Trim(ctx context.Context, through uint64) error
}
