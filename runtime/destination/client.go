package destination

import (
	"context"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/store"
)

// Keeper is the destinations of another process, as a client reaches them.
type Keeper interface {
	// Name tells this client from the others. It has no dot.
	Name() string
	// Post is Poster.Post.
	Post(owner model.Ref, parcels []Parcel) (int, store.Commits, error)
	// Consume makes the subscription if need be, and adds a consumer to it.
	Consume(from model.Ref, terms Terms, selector string) (Supply, error)
	// Tidy does a round of housekeeping, and says whether no delayed message is due.
	Tidy() (resting bool, err error)
}

// Supply is a consumer at the keeper.
type Supply interface {
	// Ask has one delivery sent to deliveries, which has room for it. If untilDry
	// that may be empty. Once withdraw has returned, it is there or will not come.
	Ask(n int, untilDry bool, deliveries chan<- []store.Claim) (withdraw func())
	Inspect() Outlook
	Close()
}

// Outlook is what a consumer can see of its subscription.
type Outlook struct {
	Dry, Alone bool
	Backlog    store.Backlog
}

// NewClient returns a set that checks and builds sends, and leaves the rest to
// the keeper. s is a client of the keeper's store.
func NewClient(s *store.Store, keeper Keeper, maxSize api.Size) *Set {
	set := newSet(context.Background(), s, nil, maxSize)
	set.keeper = keeper
	return set
}

// Share readies a set to be the keeper of others, before its first listing.
// Subscriptions that are not durable then outlive it, for the next keeper to go
// on with, and answers to a client's requests go to answer.
func (s *Set) Share(answer func(client, address string, record *broker.Record)) {
	s.inboxes.elsewhere = answer
}

func (s *Set) shared() bool { return s.inboxes.elsewhere != nil }

// postAtKeeper is Post for a client.
func (p *Poster) postAtKeeper(parcels []Parcel) (int, store.Commits, error) {
	cycle, empty := p.cycle.Load(), true
	for _, parcel := range parcels {
		for i := range parcel.Sends {
			send := &parcel.Sends[i]
			send.Cyclic, empty = send.To != nil && cycle.includes(send), false
		}
	}
	if empty {
		return len(parcels), nil, nil
	}
	n, commits, err := p.set.keeper.Post(p.owner, parcels)
	for _, parcel := range parcels[:n] {
		for _, send := range parcel.Sends {
			if send.To != nil && !send.Repeat {
				send.To.sent.Add(1)
			}
		}
	}
	if watchers := p.set.Taps.Watchers(); watchers != nil {
		show(watchers, parcels[:n])
	}
	return n, commits, err
}

func (s *Subscription) consumeAtKeeper(chosen *selector.Selector) (*Consumer, error) {
	supply, err := s.destination.set.keeper.Consume(s.destination.Ref, *s.Terms(), chosen.String())
	if err != nil {
		return nil, err
	}
	return &Consumer{from: s, supply: supply, deliveries: make(chan []store.Claim, 1)}, nil
}

// Reclaim claims the records of a cursor that a client held under the keeper
// before. seqs are in order.
func Reclaim(ctx context.Context, cursor *store.Cursor, seqs []uint64) (claims []store.Claim, err error) {
	for len(seqs) > 0 {
		records, next, err := cursor.Read(ctx, seqs[0], min(len(seqs), mostAhead), takeBytes)
		if err != nil {
			return nil, err
		}
		for next = max(next, seqs[0]+1); len(seqs) > 0 && seqs[0] < next; seqs = seqs[1:] {
			for len(records) > 0 && records[0].Seq < seqs[0] {
				records = records[1:]
			}
			if len(records) > 0 && records[0].Seq == seqs[0] {
				claims = cursor.Claim(claims, records[0])
			}
		}
	}
	return claims, nil
}
