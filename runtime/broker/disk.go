package broker

import (
	"errors"
	"iter"
)

// ErrDamaged is why a store cannot be used until it is repaired.
var ErrDamaged = errors.New("the store is damaged")

// Gauge is a Broker that knows how much space it has.
type Gauge interface {
	// Space is as cheap as Room.
	Space() Space
}

// Space is what is left for messages that are passed on.
type Space struct {
	Free int64
	// Tight says that so little is left that no backlog should grow. It will be
	// so, if not before, once Free is under Low.
	Tight bool
	Low   int64
}

// Remains are what the files of a broker that is not running hold, whether or
// not they are damaged.
type Remains struct {
	// Used says that something has been appended, at some time.
	Used bool
	// Faults say what is wrong with files that belong to no stream.
	Faults  []string
	Streams []Remnant
}

// Remnant is what can be read of a stream.
type Remnant struct {
	Name string
	// Spans has the first and last of each run of records, without those that
	// are known to be trimmed.
	Spans [][2]uint64
	// Last is the newest record that it knows of, though that may be trimmed.
	Last uint64
	// Faults say what is wrong with its files.
	Faults []string
	// Headless says that it starts later than it is known to be trimmed to.
	// Torn says that it ends in a part of an append. A crash can cause both.
	Headless, Torn bool
	// Short says that it is known to have had more after Last.
	Short bool
	// Records yields those that can be read, from that sequence on.
	Records func(from uint64) iter.Seq2[*Record, error]
}
