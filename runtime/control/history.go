package control

import (
	"time"

	"github.com/flowd/flowd/runtime/model"
)

// History is the main figures of the status over the last minutes.
type History struct {
	// Now is the daemon's clock, and Times are those of the samples, oldest first.
	Now    time.Time            `json:"now"`
	Times  []time.Time          `json:"times"`
	Series map[model.Ref]Series `json:"series"`
}

// Series is a destination's or owner's samples. Its lists end with the last of
// History.Times, and are shorter than that if the block is newer.
type Series struct {
	// Count is a destination's Sent, or an owner's Processed.
	Count    []int64 `json:"count"`
	Failures []int64 `json:"failures"`
	// Depth is, for an owner, what it has in flight, retrying or blocked.
	Depth       []int64 `json:"depth"`
	DeadLetters []int64 `json:"dead_letters"`
}
