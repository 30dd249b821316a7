package engine

import (
	"cmp"
	"context"
	"iter"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
)

// unfinished returns where the messages are that a filter asks about, and the
// listeners that have some of them.
func (e *Engine) unfinished(filter control.Filter) (places []place, holders []*owner, err error) {
	d, err := e.destinations.Get(filter.Of)
	if err != nil {
		return nil, nil, err
	}
	var subscriptions []*destination.Subscription
	if filter.Subscription == "" {
		subscriptions = d.Subscriptions()
	} else if subscriptions = d.SubscriptionsNamed(filter.Subscription); len(subscriptions) == 0 {
		return nil, nil, control.Errorf(control.ErrNotFound, "%s has no subscription %q", d.Ref, filter.Subscription)
	}
	for _, subscription := range subscriptions {
		for _, own := range e.listenersOf(subscription) {
			holders = append(holders, own)
			for _, cursor := range own.container.Cursors() {
				state := control.StateRetrying
				if cursor == own.container.Blocked() {
					state = control.StateBlocked
				}
				places = append(places, place{cursor, d.Ref, state, subscription})
			}
		}
		for _, cursor := range subscription.Ready() {
			places = append(places, place{cursor, d.Ref, control.StateReady, subscription})
		}
	}
	// A delayed message belongs to no subscription yet.
	if filter.Subscription == "" {
		for _, cursor := range d.Delayed() {
			places = append(places, place{cursor, d.Ref, control.StateDelayed, nil})
		}
	}
	return places, holders, nil
}

// Browse implements control.Daemon.
func (e *Engine) Browse(ctx context.Context, filter control.Filter) iter.Seq2[control.Stored, error] {
	places, _, err := e.unfinished(filter)
	return list(ctx, places, err, filter, func(at place, record *broker.Record) control.Stored {
		stored := control.Stored{Message: record.Message(), State: at.state, Due: record.Due}
		if stored.Message.Destination = string(at.of); at.subscription != nil {
			stored.Subscription = at.subscription.Name
		}
		return stored
	})
}

// Purge implements control.Daemon. The destination's listeners pause
// meanwhile, so that none keeps a message, or waits for one that is gone.
func (e *Engine) Purge(ctx context.Context, filter control.Filter) (int, error) {
	e.changing.RLock()
	defer e.changing.RUnlock()
	_, holders, err := e.unfinished(filter)
	if err != nil {
		return 0, err
	}
	for _, own := range holders {
		defer own.pause()()
	}
	places, _, err := e.unfinished(filter)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return 0, err
	}
	return e.discard(ctx, places, filter)
}
