package destination

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/delays"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// MaxPriority is the highest priority; 0 is the lowest.
const MaxPriority = 9

// Destination is a queue or a topic. A queue is a topic with exactly one
// subscription, whose consumers each have their own selector.
type Destination struct {
	Ref model.Ref
	// A reload replaces the settings, but for persistent and priorities.
	settings atomic.Pointer[settings]
	set      *Set
	// logs is where a message of each priority is sent. older has, for each
	// priority, a log that other settings filled, or nil.
	logs, older [MaxPriority + 1]*store.Log
	delayed     *delays.Lanes
	dead        *store.Cursor
	sent        atomic.Int64
	// namesSender says that a subscription skips its own listener's messages.
	namesSender atomic.Bool
	reserved    store.Backlog

	mu            sync.Mutex
	subscriptions map[string]*Subscription
	// spellings has the keys of a topic's subscriptions, by model.FoldCase.
	spellings map[string]string
	// tidying is taken before mu. No subscription's log is deleted while it is held.
	tidying sync.Mutex

	// ctx ends, with the cause, when the destination is closed.
	ctx     context.Context
	stop    context.CancelCauseFunc
	started sync.Once
	workers sync.WaitGroup
}

// storageOf returns what ends the names of a destination's logs.
func storageOf(declared *model.Destination) string {
	if declared.Persistent {
		return ""
	}
	return store.Volatile
}

func (s *Set) open(declared *settings) (*Destination, error) {
	name, storage := string(declared.Ref), storageOf(declared.Destination)
	d := &Destination{Ref: declared.Ref, set: s, subscriptions: map[string]*Subscription{}, spellings: map[string]string{}}
	d.settings.Store(declared)
	if d.ctx, d.stop = context.WithCancelCause(context.Background()); s.keeper != nil {
		d.namesSender.Store(d.IsTopic()) // Another daemon's listener may need it.
		return d, nil
	}
	d.delayed, d.dead = delays.Open(s.store, s.wheel, name+"/delayed"), DeadLetters(s.store, declared.Ref)
	for priority := range d.logs {
		durable := laneName(name, priority)
		if d.logs[priority] = s.store.Log(laneName(name, api.DefaultPriority) + storage); declared.Priorities {
			d.logs[priority] = s.store.Log(durable + storage)
		}
		if old := s.store.Existing(durable); old != d.logs[priority] {
			d.older[priority] = old
		}
	}
	if d.IsTopic() {
		return d, d.loadSubscriptions()
	}
	d.subscriptions[""] = d.newSubscription(Terms{Durable: true})
	return d, nil
}

// close ends the destination's background work, and its consumers' waits.
func (d *Destination) close(cause error) {
	d.stop(cause)
	d.tidying.Lock()
	defer d.tidying.Unlock()
	for _, s := range d.Subscriptions() {
		// Whoever has the lock next sees ctx, and starts no view.
		s.mu.Lock()
		clear(s.views)
		s.mu.Unlock()
	}
	d.workers.Wait()
}

// Err says why the destination is closed, or is nil.
func (d *Destination) Err() error { return context.Cause(d.ctx) }

func laneName(destination string, priority int) string {
	if priority == api.DefaultPriority {
		return destination
	}
	return fmt.Sprintf("%s/p%d", destination, priority)
}

// DeadLetters returns the cursor at which the dead letters that are kept with
// an owner or a destination are pending.
func DeadLetters(s *store.Store, of model.Ref) *store.Cursor {
	return s.Log(string(of) + DeadSuffix).Only()
}

// What ends the name of a log of dead letters, of ids, and of an owner's state.
const (
	DeadSuffix  = "/dead"
	IDsSuffix   = "/ids"
	StateSuffix = "/state"
)

// IsTopic says whether it is a topic.
func (d *Destination) IsTopic() bool { return d.Ref.Kind() == model.KindTopic }

// Subscriptions returns a topic's subscriptions sorted by name, or a queue's one.
func (d *Destination) Subscriptions() []*Subscription {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.SortedFunc(maps.Values(d.subscriptions), func(a, b *Subscription) int { return strings.Compare(a.key, b.key) })
}

// SubscriptionsNamed returns the durable one of that name and the other, if they exist.
func (d *Destination) SubscriptionsNamed(name string) (found []*Subscription) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, key := range []string{name, name + NonDurable} {
		if subscription := d.subscriptions[key]; subscription != nil && subscription.Name == name {
			found = append(found, subscription)
		}
	}
	return found
}

// Delayed returns the cursors at which delayed messages are pending.
func (d *Destination) Delayed() []*store.Cursor { return d.delayed.Cursors() }

// unfinished measures the deepest subscription, with what is delayed.
func (d *Destination) unfinished(measure func(...*store.Cursor) store.Backlog) store.Backlog {
	delayed := d.delayed.Cursors()
	most := measure(delayed...)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, subscription := range d.subscriptions {
		backlog := measure(append(subscription.Cursors(), delayed...)...)
		most = store.Backlog{Messages: max(most.Messages, backlog.Messages), Bytes: max(most.Bytes, backlog.Bytes)}
	}
	return most
}

// Status returns the destination's state. A client knows only what it has sent.
func (d *Destination) Status() control.DestinationStatus {
	s := d.set.store
	if d.set.keeper != nil {
		return control.DestinationStatus{Sent: d.sent.Load()}
	}
	backlog := d.unfinished(s.Backlog)
	status := control.DestinationStatus{
		Depth: backlog.Messages, Bytes: backlog.Bytes, Sent: d.sent.Load(),
		Delayed: s.Backlog(d.delayed.Cursors()...).Messages, DeadLetters: s.Backlog(d.dead).Messages,
	}
	if d.IsTopic() {
		status.Subscriptions = map[string]control.SubscriptionStatus{}
		for _, subscription := range d.Subscriptions() {
			status.Subscriptions[subscription.Name] = subscription.status()
		}
	}
	return status
}

// deliverDelayed moves messages that are due to where consumers find them.
func (d *Destination) deliverDelayed(claims []store.Claim) {
	var p plan
	for _, claim := range claims {
		record := claim.Moved()
		record.Due, record.Until = time.Time{}, time.Time{}
		p.add(d.logs[record.Priority], record)
	}
	_ = p.ship().Wait() // The store reports its own failure.
}

// Expired says whether a record's time to live has passed.
func Expired(record *broker.Record, now time.Time) bool {
	return !record.ExpiresAt.IsZero() && !record.ExpiresAt.After(now)
}

// Expiry is the death of a message that expired at that time.
func Expiry(at time.Time) *broker.Death {
	return &broker.Death{Kind: "expired", Cause: "expired at " + at.UTC().Format(time.RFC3339Nano), At: time.Now()}
}

// Revive returns dead letters to the destination at which they expired or, on a
// topic, each to its subscription alone. They get the destination's ttl anew.
// left are those whose subscription is gone.
func (d *Destination) Revive(claims []store.Claim) (left []store.Claim, err error) {
	d.tidying.Lock()
	defer d.tidying.Unlock()
	var p plan
	for _, claim := range claims {
		record := claim.Moved()
		log := d.logs[record.Priority]
		if d.IsTopic() {
			d.mu.Lock()
			subscription := d.subscriptions[record.Note.Subscription]
			d.mu.Unlock()
			if subscription == nil {
				left = append(left, claim)
				continue
			}
			log = subscription.lanes[0].cursor.Log()
		}
		record.Note, record.ExpiresAt = nil, time.Time{}
		if ttl := d.settings.Load().TTL; ttl > 0 {
			record.ExpiresAt = time.Now().Add(ttl)
		}
		p.add(log, record)
	}
	return left, p.ship().Wait()
}
