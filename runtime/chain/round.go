package chain

import (
	"context"
	"slices"

	"github.com/flowd/flowd/plugins/api"
)

// Round is what the exchanges share whose effects are stored together.
type Round struct{ deferred []func() }

// Defer has End call f.
func (r *Round) Defer(f func()) { r.deferred = append(r.deferred, f) }

// End is called once the effects are on disk, or will never be.
func (r *Round) End() {
	for _, f := range r.deferred {
		f()
	}
	r.deferred = nil
}

// Fate is how one run of a message ends. A message that is dropped as the
// repeat of another in its round depends on that one's fate.
type Fate struct {
	failed  bool
	leaders []*Fate
}

// Fate returns the fate of this run of x.
func (x *Exchange) Fate() *Fate {
	if x = x.Whole(); x.fate == nil {
		x.fate = &Fate{}
	}
	return x.fate
}

// Follow makes x depend on leader, unless that is known to have failed. If it
// fails later, x runs again.
func (x *Exchange) Follow(leader *Fate) bool {
	if own := x.Fate(); !leader.failed && leader != own {
		own.leaders = append(own.leaders, leader)
	}
	return !leader.failed
}

// Follows says that x's effects may be stored only with those before it.
func (x *Exchange) Follows() bool { return x.fate != nil && len(x.fate.leaders) > 0 }

// runFollowing is runWhole for a chain in which messages can follow others.
func (c *Chain) runFollowing(ctx context.Context, batch []*Exchange) {
	originals := make([]api.Message, len(batch))
	for i, x := range batch {
		originals[i] = x.Message
	}
	c.whole(ctx, batch)
	for spreading := true; spreading; {
		spreading = false
		for _, x := range batch {
			if f := x.fate; f != nil && !f.failed && (x.Err != nil || slices.ContainsFunc(f.leaders, func(l *Fate) bool { return l.failed })) {
				f.failed, spreading = true, true
			}
		}
	}
	var away *Exchange
	for i, x := range batch {
		if x.Err == nil && x.fate != nil && x.fate.failed {
			fault := x.Error
			x.Reset(&originals[i], x.Terms)
			if x.Error = fault; away != nil {
				x.Err, x.At = away.Err, away.At
				continue
			}
			if c.whole(ctx, batch[i:i+1]); x.Err != nil {
				x.Fate().failed = true
			}
		}
		// A dependency that is away is not tried again for each follower.
		if x.Err != nil {
			if kind, _ := api.Classify(x.Err); kind == api.Unavailable {
				away = x
			}
		}
	}
}
