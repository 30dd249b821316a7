package engine

import (
	"context"
	"iter"
	"slices"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// place is a cursor at which messages are looked for.
type place struct {
	cursor *store.Cursor
	// of is the destination or owner that has them, and state is theirs.
	of           model.Ref
	state        string
	subscription *destination.Subscription
}

// found are records that meet a filter, all from one place.
type found struct {
	place
	records []*broker.Record
}

// search yields the pending records at places that meet the filter. It looks
// no further than each log reached when it got there.
func search(ctx context.Context, places []place, filter control.Filter) iter.Seq2[found, error] {
	return func(yield func(found, error) bool) {
		chosen, err := parseSelector(filter.Selector)
		if err != nil {
			yield(found{}, err)
			return
		}
		ids := map[string]bool{}
		for _, id := range filter.IDs {
			ids[id] = true
		}
		var message api.Message
		for _, at := range places {
			for records, err := range at.cursor.Scan(ctx, store.All()) {
				if at.subscription != nil {
					records = at.subscription.Sift(at.cursor, records)
				}
				records = slices.DeleteFunc(records, func(record *broker.Record) bool {
					message = record.Message()
					return len(ids) > 0 && !ids[record.ID] || !chosen.Matches(&message)
				})
				if !yield(found{at, records}, err) || err != nil {
					return
				}
			}
		}
	}
}

// list yields each record that a search finds, as convert makes it.
func list[T any](ctx context.Context, places []place, failure error, filter control.Filter, convert func(place, *broker.Record) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		if failure != nil {
			yield(none, failure)
			return
		}
		for batch, err := range search(ctx, places, filter) {
			if err != nil {
				yield(none, err)
				return
			}
			for _, record := range batch.records {
				if !yield(convert(batch.place, record), nil) {
					return
				}
			}
		}
	}
}

// discard acknowledges what a search finds and nobody is working on.
func (e *Engine) discard(ctx context.Context, places []place, filter control.Filter) (count int, err error) {
	for batch, err := range search(ctx, places, filter) {
		if err != nil {
			return count, err
		}
		claims := batch.cursor.Claim(nil, batch.records...)
		e.store.Ack(claims...)
		count += len(claims)
	}
	return count, e.store.Sync()
}
