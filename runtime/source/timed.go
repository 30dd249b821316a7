package source

import "time"

// Timed is a trigger that knows when it is going to fire.
type Timed interface {
	// Next returns its first firing after a time, or zero if it knows of none.
	// It may be called at any moment, on any goroutine.
	Next(after time.Time) time.Time
}
