package destination

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// Subscription is one copy of a destination's messages. Its consumers compete
// for them, and take turns.
type Subscription struct {
	Name        string
	Durable     bool
	terms       atomic.Pointer[Terms]
	key         string
	destination *Destination
	store       *store.Store
	// lanes are in the order in which they are served.
	lanes []*lane

	mu    sync.Mutex
	views map[string]*view
	// hungry are the consumers that wait for messages, longest first.
	hungry    []*Consumer
	consumers int
	ended     bool
	// reserved keeps its messages from receivers.
	reserved bool
	// moving holds deliveries back while messages are on their way aside, so
	// that no later one overtakes them.
	moving bool
	// expiring is the newest move of expired messages.
	expiring *store.Commit
	holders  map[model.Ref]Holder
}

// Holder is a listener that keeps some of a subscription's messages in logs of
// its own, where they still count as unfinished.
type Holder interface {
	Cursors() []*store.Cursor
}

// lane is a log as a subscription reads it.
type lane struct {
	cursor *store.Cursor
	// aside is where a queue's unwanted messages go from here. It is the lane
	// itself for one that holds such, and nil on a topic.
	aside *lane
	// filtered says that the subscription's filter applies, and sifted is the
	// first record that it has not been applied to.
	filtered bool
	sifted   uint64
}

func (d *Destination) newSubscription(terms Terms) *Subscription {
	st, given := d.set.store, d.settings.Load()
	s := &Subscription{
		Name: terms.Name, Durable: terms.Durable, key: terms.key(), destination: d, store: st,
		views: map[string]*view{}, holders: map[model.Ref]Holder{},
	}
	if s.terms.Store(&terms); d.set.keeper != nil {
		return s
	}
	saved := d.set.saves(terms)
	asideLane := func(name any, volatile bool) *lane {
		log := fmt.Sprintf("%s/aside/%v", d.Ref, name)
		if volatile {
			log += store.Volatile
		}
		return &lane{cursor: st.Log(log).Only()}
	}
	if d.IsTopic() {
		s.lanes = append(s.lanes, asideLane("for."+terms.logName(saved), !saved))
	}
	for priority := MaxPriority; priority >= 0; priority-- {
		current := d.logs[priority]
		if !given.Priorities && priority != api.DefaultPriority {
			current = nil
		}
		for _, log := range []*store.Log{d.older[priority], current} {
			switch {
			case log == nil:
			case d.IsTopic():
				s.lanes = append(s.lanes, &lane{cursor: log.Cursor(s.key, saved), filtered: true})
			default:
				aside := asideLane(priority, log == current && !given.Persistent)
				aside.aside = aside
				s.lanes = append(s.lanes, aside, &lane{cursor: log.Only(), aside: aside})
			}
		}
	}
	return s
}

// Destination returns what it is a subscription to.
func (s *Subscription) Destination() *Destination { return s.destination }

// Terms returns its present terms, which must not be changed.
func (s *Subscription) Terms() *Terms { return s.terms.Load() }

// Hold counts a listener's waiting messages as the subscription's or, if holder
// is nil, no longer.
func (s *Subscription) Hold(listener model.Ref, holder Holder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holders[listener] = holder; holder == nil {
		delete(s.holders, listener)
	}
}

// Reserve says whether a listener with order_by has the subscription to itself.
// Receivers that were already waiting then get nothing.
func (s *Subscription) Reserve(reserved bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reserved = reserved
	s.dispatch()
}

// Ready returns the cursors at which messages wait for a consumer.
func (s *Subscription) Ready() []*store.Cursor {
	cursors := make([]*store.Cursor, len(s.lanes))
	for i, lane := range s.lanes {
		cursors[i] = lane.cursor
	}
	return cursors
}

// Reads says whether the cursor is one of Ready.
func (s *Subscription) Reads(cursor *store.Cursor) bool { return s.laneOf(cursor) >= 0 }

// Cursors returns those at which the subscription has unfinished messages.
func (s *Subscription) Cursors() []*store.Cursor {
	cursors := s.Ready()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, holder := range s.holders {
		cursors = append(cursors, holder.Cursors()...)
	}
	return cursors
}

func (s *Subscription) status() control.SubscriptionStatus {
	depth := s.store.Backlog(s.Cursors()...).Messages
	s.mu.Lock()
	defer s.mu.Unlock()
	return control.SubscriptionStatus{Depth: depth, Durable: s.Durable, Selector: s.Terms().Selector, Consumers: s.consumers}
}

// end closes the subscription to consumers, unless it has some.
func (s *Subscription) end() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.consumers > 0 {
		return false
	}
	s.ended = true
	s.closeViews(time.Now().Add(viewLinger))
	return true
}

// Sift returns those of a cursor's records that are meant for the
// subscription, and acknowledges the others.
func (s *Subscription) Sift(cursor *store.Cursor, records []*broker.Record) []*broker.Record {
	terms := s.Terms()
	if i := s.laneOf(cursor); i < 0 || !s.lanes[i].filtered || !terms.filters() {
		return records
	}
	var others []store.Claim
	var message api.Message
	records = slices.DeleteFunc(records, func(record *broker.Record) bool {
		filter := &terms.Filter
		if i := slices.IndexFunc(terms.Earlier, func(f Filter) bool { return record.Seq <= f.Through[cursor.Log().Name()] }); i >= 0 {
			filter = &terms.Earlier[i]
		}
		message = record.Message()
		if filter.compiled.Matches(&message) && (filter.Skip == "" || record.Sender != string(filter.Skip)) {
			return false
		}
		others = append(others, store.Claim{Record: record, Cursor: cursor})
		return true
	})
	if len(others) > 0 {
		s.store.Ack(others...)
	}
	return records
}

func (s *Subscription) laneOf(cursor *store.Cursor) int {
	return slices.IndexFunc(s.lanes, func(l *lane) bool { return l.cursor == cursor })
}

// Release gives claimed messages back, to be delivered again in their order.
func (s *Subscription) Release(claims []store.Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store.Release(claims...)
	for i, lane := range s.lanes {
		var records []*broker.Record
		for _, claim := range claims {
			if claim.Cursor != lane.cursor {
				continue
			}
			if records = append(records, claim.Record); !claim.Record.ExpiresAt.IsZero() {
				lane.cursor.Log().Expires(claim.Record.Seq, claim.Record.ExpiresAt)
			}
		}
		if len(records) > 0 {
			for _, v := range s.views {
				v.takeBack(i, records)
			}
		}
	}
	s.dispatch()
}

// dispatch serves the hungry consumers in turn. s.mu is held.
func (s *Subscription) dispatch() {
	if s.moving {
		return
	}
	rivals := len(s.hungry)
	s.hungry = slices.DeleteFunc(s.hungry, func(c *Consumer) bool {
		claims, dry := []store.Claim(nil), true
		if !s.reserved || !c.Receiver {
			claims, dry = c.view.take(c.want, rivals)
		}
		if rivals--; len(claims) == 0 && (!dry || !c.untilDry) {
			return false
		}
		c.deliveries <- claims
		return true
	})
}

// expire moves claimed messages to the destination's dead letters. s.mu is held.
func (s *Subscription) expire(claims []store.Claim) {
	records := make([]*broker.Record, len(claims))
	for i, claim := range claims {
		records[i] = claim.Moved()
		records[i].Note = &broker.Note{Destination: string(s.destination.Ref), Subscription: s.key, Death: Expiry(claim.Record.ExpiresAt)}
	}
	s.destination.set.expired.Add(int64(len(records)))
	s.expiring = s.destination.dead.Log().Append(records...)
}
