// Package destination gives logs the meaning of JMS queues and topics: sending
// with limits, priorities, delays, expiry and ids, and subscriptions whose
// consumers compete for messages.
//
// A destination's logs are named below it:
//
//	queue.orders               its messages
//	queue.orders/p9            those of another priority than the default
//	queue.orders/memory        those of a destination that is not persistent
//	queue.orders/aside/4       those that no consumer wanted, by priority
//	topic.priced/aside/for.X   those replayed to the subscription X
//	queue.orders/delayed/N     see package delays
//	queue.orders/ids           the ids within dedupe_window
//	queue.orders/dead          those that expired unconsumed
package destination

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/tap"
	"github.com/flowd/flowd/runtime/wheel"
)

// Set is all the destinations of the configuration that is in force.
type Set struct {
	// Taps, if set, see what is sent.
	Taps *tap.Hub

	store *store.Store
	// keeper is set for a client, which has no wheel.
	keeper  Keeper
	wheel   *wheel.Wheel
	maxSize api.Size
	listing atomic.Pointer[Listing]

	// admission makes checking a limit and taking up the room one step. It
	// guards each destination's reserved.
	admission sync.Mutex
	inboxes   inboxes
	expired   atomic.Int64
	// tidyEvery is the pause between rounds of housekeeping.
	tidyEvery time.Duration
	witness   func(sender model.Ref, send Send)

	ctx          context.Context
	stop         context.CancelFunc
	housekeeper  sync.WaitGroup
	housekeeping sync.Once
}

// Open finishes the sends that a crash interrupted, and returns a set that is
// empty until it adopts a listing.
func Open(ctx context.Context, s *store.Store, w *wheel.Wheel, maxSize api.Size) (*Set, error) {
	set := newSet(ctx, s, w, maxSize)
	return set, set.relayJournals(ctx)
}

func newSet(ctx context.Context, s *store.Store, w *wheel.Wheel, maxSize api.Size) *Set {
	set := &Set{store: s, wheel: w, maxSize: maxSize, tidyEvery: 250 * time.Millisecond}
	set.listing.Store(&Listing{})
	set.ctx, set.stop = context.WithCancel(context.WithoutCancel(ctx))
	return set
}

// Rehearse readies the set for a virtual clock, before Start. witness is shown
// each send to a destination that is about to be stored. Housekeeping becomes
// rare, so that days pass quickly: call Tidy before looking at what has expired.
func (s *Set) Rehearse(witness func(sender model.Ref, send Send)) {
	s.witness, s.tidyEvery = witness, time.Minute
}

// Start begins to deliver delayed messages and to expire old ones, where it has
// not yet. Every configured subscription must exist by then.
func (s *Set) Start() {
	if s.keeper != nil {
		return
	}
	for _, d := range s.All() {
		d.started.Do(func() { d.workers.Go(func() { d.delayed.Run(d.ctx, d.deliverDelayed) }) })
	}
	s.housekeeping.Do(func() { s.housekeeper.Go(s.keepHouse) })
}

// Close ends all background work. Consumers must be closed first.
func (s *Set) Close() {
	s.stop()
	s.housekeeper.Wait()
	for _, d := range s.All() {
		d.close(cmp.Or(s.store.Err(), control.ErrStopping))
	}
}

// All returns the destinations, sorted by name.
func (s *Set) All() []*Destination { return s.listing.Load().all }

// Get returns the destination that ref names.
func (s *Set) Get(ref model.Ref) (*Destination, error) { return s.listing.Load().Get(ref) }

// Expired counts the messages that have expired unconsumed since Open.
func (s *Set) Expired() int64 { return s.expired.Load() }

// Resting says that no delayed message is known to be due.
func (s *Set) Resting() bool {
	if s.keeper != nil {
		resting, _ := s.keeper.Tidy() // The store reports its own failure.
		return resting
	}
	for _, d := range s.All() {
		if !d.delayed.Resting() {
			return false
		}
	}
	return true
}

// keepHouse does what no send or receive prompts. While no message waits, only
// ids and views can grow old, so it rests: waking is most of what an idle
// daemon costs.
func (s *Set) keepHouse() {
	const restingRounds = 20
	for s.pause(s.tidyEvery, nil) {
		if s.Tidy() != nil {
			return // ctx has ended, or the store has failed and says so itself.
		}
		if !slices.ContainsFunc(s.All(), (*Destination).holdsMessages) {
			s.pause(restingRounds*s.tidyEvery, s.store.Stirred())
		}
	}
}

// pause waits that long, or until woken. It says whether the set is still open.
func (s *Set) pause(length time.Duration, woken <-chan struct{}) bool {
	select {
	case <-s.ctx.Done():
	case <-woken:
	case <-time.After(length):
	}
	return s.ctx.Err() == nil
}

// Tidy does one round of housekeeping now. Only Close cuts it short, since a
// round that is left half done forgets what was to expire.
func (s *Set) Tidy() error {
	if s.keeper != nil {
		_, err := s.keeper.Tidy()
		return err
	}
	for _, d := range s.All() {
		if err := d.tidy(s.ctx, time.Now()); err != nil {
			return err
		}
	}
	return nil
}
