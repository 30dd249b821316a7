package cluster

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// destinationClient is a destination.Keeper, laid out as storeClient is.
type destinationClient struct{ *member }

func (c destinationClient) Name() string { return c.id }

// postOp has its parcels' sends one after another.
type postOp struct {
	Owner model.Ref
	// Counts has the number of each parcel's sends, and Settles its receipt, if any has one.
	Counts  []int
	Settles []broker.Receipt
	// Routes has for each send its place in Ways.
	Routes  []int
	Ways    []way
	Records packs
}

// way is a destination.Send without its record.
type way struct {
	To                      model.Ref
	Log                     store.LogRef
	Inbox                   string
	Forced, Cyclic, Stamped bool
	Rank                    destination.Rank
}

// posted says how many parcels are on their way to disk, and why no more are.
type posted struct {
	Parcels int
	Refusal *fault
	// Repeats are the places of the sends that were dropped for their ids.
	Repeats []int
}

func newPostOp(owner model.Ref, parcels []destination.Parcel) (o postOp, err error) {
	o = postOp{Owner: owner, Counts: make([]int, len(parcels))}
	places := map[destination.Send]int{}
	var records []*broker.Record
	for i, parcel := range parcels {
		if o.Counts[i] = len(parcel.Sends); parcel.Settles.Cursor != "" {
			if o.Settles == nil {
				o.Settles = make([]broker.Receipt, len(parcels))
			}
			o.Settles[i] = parcel.Settles
		}
		for _, send := range parcel.Sends {
			records, send.Record = append(records, send.Record), nil
			place, known := places[send]
			if !known {
				w := way{Inbox: send.Inbox, Forced: send.Forced, Cyclic: send.Cyclic, Stamped: send.Stamped, Rank: send.Rank}
				if send.To != nil {
					w.To = send.To.Ref
				} else if send.Log != nil {
					w.Log = send.Log.Ref()
				}
				place, places[send], o.Ways = len(o.Ways), len(o.Ways), append(o.Ways, w)
			}
			o.Routes = append(o.Routes, place)
		}
	}
	o.Records, err = pack(records)
	return o, err
}

func (c destinationClient) Post(owner model.Ref, parcels []destination.Parcel) (int, store.Commits, error) {
	o, err := newPostOp(owner, parcels)
	if c.must(err); err != nil {
		return 0, nil, err
	}
	admitted, written := make(chan posted, 2), c.write()
	commit, end := store.NewCommit()
	c.send(o, func(value any, err error, more bool) {
		if !more {
			if !errors.Is(err, control.ErrNotFound) {
				c.must(err)
			}
			end(err)
			written()
			value = posted{Refusal: faultOf(err)}
		}
		admitted <- value.(posted)
	})
	result, place := <-admitted, 0
	for _, parcel := range parcels[:result.Parcels] {
		for i := range parcel.Sends {
			if len(result.Repeats) > 0 && result.Repeats[0] == place {
				parcel.Sends[i].Repeat, result.Repeats = true, result.Repeats[1:]
			}
			place++
		}
	}
	if result.Parcels == 0 {
		return 0, nil, result.Refusal.err()
	}
	return result.Parcels, store.Commits{commit}, result.Refusal.err()
}

func (o postOp) parcels(s *session) ([]destination.Parcel, []destination.Send, error) {
	records, err := o.Records.records()
	if err != nil {
		return nil, nil, err
	}
	ways := make([]destination.Send, len(o.Ways))
	for i, w := range o.Ways {
		ways[i] = destination.Send{Inbox: w.Inbox, Forced: w.Forced, Cyclic: w.Cyclic, Stamped: w.Stamped, Rank: w.Rank}
		if w.To != "" {
			if ways[i].To, err = s.engine.Set().Get(w.To); err != nil {
				return nil, nil, err
			}
		} else if w.Log.Name != "" {
			ways[i].Log = s.engine.LogOf(w.Log)
		}
	}
	sends, parcels := make([]destination.Send, len(records)), make([]destination.Parcel, len(o.Counts))
	for i, record := range records {
		sends[i] = ways[o.Routes[i]]
		sends[i].Record = record
	}
	rest := sends
	for i, count := range o.Counts {
		if parcels[i].Sends, rest = rest[:count:count], rest[count:]; o.Settles != nil {
			parcels[i].Settles = o.Settles[i]
		}
	}
	return parcels, sends, nil
}

func (o postOp) serve(s *session) (any, error) {
	return task(func() (any, error) {
		parcels, sends, err := o.parcels(s)
		if err != nil {
			return nil, err
		}
		n, commits, err := s.engine.Set().Poster(o.Owner).Post(parcels)
		if err != nil && !errors.Is(err, control.ErrFull) {
			return nil, err
		}
		result := posted{Parcels: n, Refusal: faultOf(err)}
		for i, send := range sends {
			if send.Repeat {
				result.Repeats = append(result.Repeats, i)
			}
		}
		return interim{result, func() (any, error) { return nil, commits.Wait() }}, nil
	}), nil
}

// supply is a destination.Supply.
type supply struct {
	*member
	number uint64
}

type consumeOp struct {
	Number   uint64
	From     model.Ref
	Terms    destination.Terms
	Selector string
}

func (c destinationClient) Consume(from model.Ref, terms destination.Terms, selector string) (destination.Supply, error) {
	s := supply{c.member, rand.Uint64()}
	if _, err := ask[any](context.Background(), c.member, consumeOp{s.number, from, terms, selector}); err != nil {
		return nil, err
	}
	return s, nil
}

func (o consumeOp) serve(s *session) (any, error) {
	return task(func() (any, error) { return nil, s.attach(o) }), nil
}

func (s *session) attach(o consumeOp) error {
	attached, err := s.engine.Attach(o.From, o.Terms, o.Selector)
	if err == nil {
		s.own.Lock()
		defer s.own.Unlock()
		s.consumers[o.Number] = consumer{attached, o}
	}
	return err
}

func (s *session) consumer(number uint64) (consumer, error) {
	s.own.Lock()
	defer s.own.Unlock()
	c, known := s.consumers[number]
	if !known {
		return c, control.Errorf(control.ErrNotFound, "the subscription is gone")
	}
	return c, nil
}

type takeOp struct {
	Consumer uint64
	Most     int
	UntilDry bool
}

func (s supply) Ask(n int, untilDry bool, deliveries chan<- []store.Claim) (withdraw func()) {
	return s.fetch(takeOp{s.number, n, untilDry}, func(claims []store.Claim) { deliveries <- claims })
}

func (o takeOp) serve(s *session) (any, error) {
	c, err := s.consumer(o.Consumer)
	if err != nil {
		return nil, err
	}
	wait := control.Forever
	if o.UntilDry {
		wait = 0
	}
	return poll(func(ctx context.Context) (any, error) { return s.deliver(c.Take(ctx, o.Most, wait)) }), nil
}

type inspectOp struct{ Consumer uint64 }

type outlook destination.Outlook

func (s supply) Inspect() destination.Outlook {
	seen, _ := ask[outlook](context.Background(), s.member, inspectOp{s.number}) // The store reports its own failure.
	return destination.Outlook(seen)
}

func (o inspectOp) serve(s *session) (any, error) {
	c, err := s.consumer(o.Consumer)
	if err != nil {
		return nil, err
	}
	return outlook{Dry: c.Dry(), Alone: c.Alone(), Backlog: c.Backlog()}, nil
}

type closeOp struct{ Consumer uint64 }

func (s supply) Close() { s.tell(closeOp{s.number}) }

func (o closeOp) serve(s *session) (any, error) {
	c, err := s.consumer(o.Consumer)
	if err != nil {
		return nil, err
	}
	s.own.Lock()
	delete(s.consumers, o.Consumer)
	// Each NATS client's subscription has cursors of its own, which never come back.
	maps.DeleteFunc(s.claims, func(_ string, held map[uint64]store.Claim) bool { return len(held) == 0 })
	s.own.Unlock()
	c.Close()
	return task(func() (any, error) {
		s.engine.Abandon(c.Subscription())
		return nil, nil
	}), nil
}

type tidyOp struct{ Unused bool }

func (c destinationClient) Tidy() (bool, error) {
	return ask[bool](context.Background(), c.member, tidyOp{})
}

func (tidyOp) serve(s *session) (any, error) {
	return task(func() (any, error) {
		err := s.engine.Set().Tidy()
		return s.engine.Set().Resting(), err
	}), nil
}

type dueOp struct{ Owner model.Ref }

// Due implements engine.Member.
func (m *member) Due(ctx context.Context, owner model.Ref, deliver func([]store.Claim)) {
	due := make(chan []store.Claim, 1)
	for ctx.Err() == nil && m.ctx.Err() == nil {
		withdraw := m.fetch(dueOp{owner}, func(claims []store.Claim) { due <- claims })
		select {
		case claims := <-due:
			deliver(claims)
		case <-m.ctx.Done():
		case <-ctx.Done():
			if withdraw(); len(due) > 0 {
				m.store.Release(<-due...)
			}
		}
	}
}

func (o dueOp) serve(s *session) (any, error) {
	return poll(func(ctx context.Context) (any, error) { return s.deliver(s.engine.Due(ctx, o.Owner)) }), nil
}

type behindOp struct {
	Listener model.Ref
	Before   time.Time
}

type lag struct{ Behind, Stopped bool }

// Behind implements engine.Member.
func (m *member) Behind(ctx context.Context, listener model.Ref, before time.Time) (behind, stopped bool, err error) {
	result, err := ask[lag](ctx, m, behindOp{listener, before})
	return result.Behind, result.Stopped, err
}

func (o behindOp) serve(s *session) (any, error) {
	return poll(func(ctx context.Context) (any, error) {
		behind, stopped, err := s.engine.Behind(ctx, o.Listener, o.Before)
		return lag{behind, stopped}, err
	}), nil
}
