package engine

import (
	"cmp"
	"context"
	"regexp"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/store"
)

// Publish implements control.Daemon.
func (e *Engine) Publish(_ context.Context, to model.Ref, messages []control.Outgoing) ([]string, error) {
	d, err := e.destinations.Get(to)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	ids, sends, records := make([]string, len(messages)), make([]destination.Send, len(messages)), make([]broker.Record, len(messages))
	total := store.Backlog{Messages: int64(len(messages))}
	for i, out := range messages {
		if ids[i] = out.ID; out.ID == "" {
			ids[i] = destination.NewID()
		}
		message := api.Message{
			ID: ids[i], Body: out.Body, Headers: out.Headers, CorrelationID: out.CorrelationID, ReplyTo: out.ReplyTo,
			Priority: *cmp.Or(out.Priority, new(api.DefaultPriority)),
		}
		if err := e.destinations.CheckReplyTo(out.ReplyTo); err != nil {
			return nil, err
		}
		options := destination.Options{Unique: out.ID != "", Due: now.Add(out.Delay), TTL: out.TTL}
		if sends[i], err = d.Prepare(&records[i], &message, options, now); err != nil {
			return nil, err
		}
		total.Bytes += int64(len(out.Body))
	}
	if !d.Holds(total) {
		return nil, control.Errorf(control.ErrFull, "%s cannot hold %d messages of %d bytes in all, even when it is empty: send fewer at a time", to, total.Messages, total.Bytes)
	}
	_, commits, err := e.poster.Post([]destination.Parcel{{Sends: sends}})
	if err == nil {
		err = commits.Wait()
	}
	if err != nil {
		return nil, cmp.Or(e.unavailable(), err)
	}
	return ids, nil
}

var subscriptionName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,100}$`)

// Receive implements control.Daemon.
func (e *Engine) Receive(ctx context.Context, request control.Receive) ([]control.Delivery, error) {
	if err := e.refusal(); err != nil {
		return nil, err
	}
	d, err := e.destinations.Get(request.From)
	if err != nil {
		return nil, err
	}
	var chosen *selector.Selector
	switch {
	case d.IsTopic() && !subscriptionName.MatchString(request.Subscription):
		return nil, control.Errorf(control.ErrInvalid, "receiving from a topic takes a subscription, whose name is up to 100 letters, digits, '_', '-' and '.'")
	case !d.IsTopic() && request.Subscription != "":
		return nil, control.Errorf(control.ErrInvalid, "%s is a queue, and has no subscriptions", d.Ref)
	case !d.IsTopic():
		if chosen, err = parseSelector(request.Selector); err != nil {
			return nil, err
		}
	}
	subscription, err := d.Subscribe(destination.Terms{Name: request.Subscription, Durable: true, Filter: destination.Filter{Selector: request.Selector}})
	if err != nil {
		return nil, err
	}
	if err := e.checkUnordered(subscription); err != nil {
		return nil, err
	}
	if d.IsTopic() {
		if err := e.store.Sync(); err != nil {
			return nil, err
		}
	}
	return e.Leases.Receive(ctx, subscription, chosen, request)
}

func (e *Engine) checkUnordered(subscription *destination.Subscription) error {
	for _, own := range e.listenersOf(subscription) {
		if own.ordered() {
			return control.Errorf(control.ErrConflict, "%s has order_by, so it is the only consumer of its messages: browse them instead", own.Ref)
		}
	}
	return nil
}

func parseSelector(text string) (*selector.Selector, error) {
	chosen, err := selector.Parse(text)
	if err != nil {
		return nil, control.Errorf(control.ErrInvalid, "selector: %w", err)
	}
	return chosen, nil
}

func (e *Engine) listenersOf(subscription *destination.Subscription) (found []*owner) {
	for _, own := range e.roster.Load().listeners[feedOf(subscription.Destination().Ref, subscription.Name)] {
		if own.subscription.Load() == subscription {
			found = append(found, own)
		}
	}
	return found
}
