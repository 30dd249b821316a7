package chain

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/runtime/model"
)

// Site is a handler as failures name it. It also keeps the evidence that tells
// a bad message from a dependency that is away.
type Site struct {
	Name  string
	Where func() model.Position

	// success is when the latest call that succeeded began, in Unix
	// nanoseconds. One that began earlier than a failure proves nothing.
	success atomic.Int64
	// doubt says that a message has failed since, and may be innocent.
	doubt  atomic.Bool
	closed atomic.Bool
}

// Closed says that the handler's chain has been closed.
func (s *Site) Closed() bool { return s.closed.Load() }

// Position returns its file and line.
func (s *Site) Position() string { return s.Where().String() }

func (s *Site) String() string { return fmt.Sprintf("handler %q at %s", s.Name, s.Where()) }

func (s *Site) succeeded(started time.Time) {
	for at := started.UnixNano(); ; {
		if known := s.success.Load(); known >= at || s.success.CompareAndSwap(known, at) {
			break
		}
	}
	s.doubt.Store(false)
}

// Doubt records a failure that may be the dependency's.
func (s *Site) Doubt() { s.doubt.Store(true) }

// InDoubt says that the handler has not succeeded since the last Doubt.
func (s *Site) InDoubt() bool { return s.doubt.Load() }

// WorksSince says that the handler has succeeded since that time, and that
// nothing suggests it has stopped working.
func (s *Site) WorksSince(t time.Time) bool { return s.success.Load() > t.UnixNano() && !s.InDoubt() }
