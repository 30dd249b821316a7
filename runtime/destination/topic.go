package destination

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/store"
)

// SubscriptionKey starts the store's key of a durable subscription, which goes
// on as "topic.NAME/SUBSCRIPTION".
const SubscriptionKey = "subscription:"

// Terms are what a subscription to a topic asks for.
type Terms struct {
	Name    string `json:"name"`
	Durable bool   `json:"-"`
	Filter
	// Configured says that a listener made it, and not a receiver.
	Configured bool `json:"configured,omitempty"`
	// Earlier are the filters that it had before, oldest first. A message is
	// judged by the one in force when it was sent, so that a change of
	// selector discards nothing that was kept for the subscription.
	Earlier []Filter `json:"earlier,omitempty"`
}

// Filter says which of a topic's messages a subscription gets.
type Filter struct {
	Selector string `json:"selector,omitempty"`
	// Skip is the owner whose messages are left out.
	Skip model.Ref `json:"skip,omitempty"`
	// Through has, for an earlier filter, its last record in each log.
	Through map[string]uint64 `json:"through,omitempty"`

	compiled *selector.Selector
}

func (t *Terms) compile() (err error) {
	for i := range t.Earlier {
		if t.Earlier[i].compiled, err = selector.Parse(t.Earlier[i].Selector); err != nil {
			return err
		}
	}
	t.compiled, err = selector.Parse(t.Selector)
	return err
}

func (t *Terms) filters() bool { return t.Selector != "" || t.Skip != "" || len(t.Earlier) > 0 }

// NonDurable ends the key of a subscription that is not durable.
const NonDurable = "~"

// key tells a subscription from a durable one of the same name.
func (t *Terms) key() string {
	if t.Durable {
		return t.Name
	}
	return t.Name + NonDurable
}

// logName tells the log of its replayed messages from that of a durable one.
func (t *Terms) logName(saved bool) string {
	if saved && !t.Durable {
		return t.Name + "/passing"
	}
	return t.Name
}

// saves says whether the store keeps a subscription through a restart.
func (s *Set) saves(terms Terms) bool { return terms.Durable || s.shared() }

func (d *Destination) storeKey(name string) string {
	return SubscriptionKey + string(d.Ref) + "/" + name
}

func (d *Destination) loadSubscriptions() error {
	logs := slices.DeleteFunc(slices.Concat(d.logs[:], d.older[:]), func(log *store.Log) bool { return log == nil })
	for _, log := range logs {
		log.Fleeting()
	}
	for _, key := range d.set.store.Keys(d.storeKey("")) {
		terms := Terms{Durable: !strings.HasSuffix(key, NonDurable)}
		if !d.set.saves(terms) { // It came with the backup of a cluster.
			d.set.store.Put(key, nil)
			continue
		}
		err := json.Unmarshal(d.set.store.Get(key), &terms)
		if err == nil {
			err = terms.compile()
		}
		if err != nil {
			return fmt.Errorf("the saved %s: %w", key, err)
		}
		for _, earlier := range terms.Earlier {
			// A log in memory has started over.
			maps.DeleteFunc(earlier.Through, func(log string, _ uint64) bool { return strings.HasSuffix(log, store.Volatile) })
		}
		d.adopt(terms)
	}
	// A deleted subscription leaves a cursor in the logs that were out of use,
	// and a crash may part one from its terms. It would keep every message.
	for _, log := range logs {
		for _, cursor := range log.Cursors() {
			if d.subscriptions[cursor.Name()] == nil {
				cursor.Remove()
			}
		}
	}
	return nil
}

func (d *Destination) adopt(terms Terms) *Subscription {
	if terms.Skip != "" {
		d.namesSender.Store(true)
	}
	subscription := d.newSubscription(terms)
	d.subscriptions[subscription.key] = subscription
	d.spellings[model.FoldCase(subscription.key)] = subscription.key
	return subscription
}

// Subscribe returns a queue's subscription, or the one to a topic that terms
// name, which it makes if need be. A new durable one outlives a crash once the
// store has synced. A listener's terms replace the subscription's; a receiver's
// must agree with them.
func (d *Destination) Subscribe(terms Terms) (*Subscription, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.set.keeper != nil {
		return d.newSubscription(terms), nil // The keeper makes it for its first consumer.
	} else if !d.IsTopic() {
		return d.subscriptions[""], nil
	}
	if err := terms.compile(); err != nil {
		return nil, control.Errorf(control.ErrInvalid, "selector: %w", err)
	}
	if d.subscriptions[terms.key()] == nil {
		// Unsubscribe may still be deleting the log of one that had this name.
		d.mu.Unlock()
		d.tidying.Lock()
		defer d.tidying.Unlock()
		d.mu.Lock()
	}
	subscription := d.subscriptions[terms.key()]
	if subscription == nil {
		if err := d.checkName(terms); err != nil {
			return nil, err
		}
		subscription = d.adopt(terms)
	} else if changed, err := subscription.change(&terms); !changed {
		return subscription, err
	}
	if d.set.saves(terms) {
		saved, _ := json.Marshal(terms) // It holds only numbers and strings.
		d.set.store.Put(d.storeKey(terms.key()), saved)
	}
	return subscription, nil
}

// Subscription returns the one that terms name, as it is, or nil.
func (d *Destination) Subscription(terms Terms) *Subscription {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.subscriptions[terms.key()]
}

// CheckName returns the error that Subscribe would give for the name in terms.
func (d *Destination) CheckName(terms Terms) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.checkName(terms)
}

func (d *Destination) checkName(terms Terms) error {
	if key, taken := d.spellings[model.FoldCase(terms.key())]; taken && key != terms.key() {
		return control.Errorf(control.ErrConflict, "%s has the subscription %q, which differs from %q only in letter case", d.Ref, key, terms.Name)
	}
	return nil
}

// change gives the subscription a listener's terms, and says whether they differ.
func (s *Subscription) change(terms *Terms) (bool, error) {
	old := s.Terms()
	switch {
	case !terms.Configured && terms.Selector != "" && terms.Selector != old.Selector:
		return false, control.Errorf(control.ErrConflict, "the subscription %q has the selector %q: give the same one, or none", terms.Name, old.Selector)
	case !terms.Configured, old.Configured && terms.Selector == old.Selector && terms.Skip == old.Skip:
		return false, nil
	}
	if terms.Skip != "" {
		s.destination.namesSender.Store(true)
	}
	retired := old.Filter
	retired.Through = map[string]uint64{}
	for _, lane := range s.lanes {
		retired.Through[lane.cursor.Log().Name()] = lane.cursor.Log().Last()
	}
	// Only those are kept that still judge what is pending.
	terms.Earlier = slices.DeleteFunc(append(slices.Clone(old.Earlier), retired), func(f Filter) bool {
		return !slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.filtered && l.cursor.Floor() < f.Through[l.cursor.Log().Name()] })
	})
	s.terms.Store(terms)
	return true, nil
}

// Unsubscribe removes a subscription to a topic with what it has pending,
// unless it has consumers.
func (d *Destination) Unsubscribe(subscription *Subscription) error {
	d.tidying.Lock()
	defer d.tidying.Unlock()
	d.mu.Lock()
	if d.subscriptions[subscription.key] != subscription {
		d.mu.Unlock()
		return nil
	}
	if !subscription.end() {
		d.mu.Unlock()
		return control.Errorf(control.ErrConflict, "the subscription %q has consumers: stop them first", subscription.Name)
	}
	delete(d.subscriptions, subscription.key)
	delete(d.spellings, model.FoldCase(subscription.key))
	aside := subscription.lanes[0].cursor.Log()
	if d.set.saves(*subscription.Terms()) {
		d.set.store.Put(d.storeKey(subscription.key), nil)
	}
	for _, lane := range subscription.lanes[1:] {
		lane.cursor.Remove()
	}
	d.mu.Unlock()
	return d.set.store.Delete([]*store.Log{aside})
}
