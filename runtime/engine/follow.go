package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

// How far a follower may fall behind, since its topic keeps that on disk.
const (
	followerMessages = 1_000_000
	followerBytes    = 256 << 20
)

// Destinations lists the queues and topics, sorted by name.
func (e *Engine) Destinations() []*model.Destination { return e.Definition().Destinations }

// Follow joins the non-durable subscription of that name, and makes it if need
// be. run, which must be called, hands each message to deliver at most once,
// until ctx ends, deliver fails, or the subscription is too far behind. The
// subscription ends with its last follower.
func (e *Engine) Follow(topic model.Ref, name string) (run func(ctx context.Context, deliver func([]api.Message) error) error, err error) {
	d, err := e.destinations.Get(topic)
	if err != nil {
		return nil, err
	}
	e.deleting.Lock()
	defer e.deleting.Unlock()
	subscription, err := d.Subscribe(destination.Terms{Name: name})
	if err != nil {
		return nil, err
	}
	consumer, err := subscription.Consume(nil)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, deliver func([]api.Message) error) error {
		defer func() {
			consumer.Close()
			e.deleting.Lock()
			defer e.deleting.Unlock()
			_ = d.Unsubscribe(subscription) // It stays while it has other followers.
		}()
		return e.feed(ctx, consumer, deliver)
	}, nil
}

func (e *Engine) feed(ctx context.Context, consumer *destination.Consumer, deliver func([]api.Message) error) error {
	const batch = 512
	for {
		claims, err := consumer.Take(ctx, batch, control.Forever)
		if err != nil {
			return err
		}
		messages := make([]api.Message, len(claims))
		for i, claim := range claims {
			messages[i] = claim.Record.Message()
		}
		e.store.Ack(claims...)
		if err := cmp.Or(deliver(messages), ctx.Err()); err != nil {
			return err
		}
		if behind := consumer.Backlog(); behind.Messages > followerMessages || behind.Bytes > followerBytes {
			return fmt.Errorf("it is %d messages, of %d bytes in all, behind on %s", behind.Messages, behind.Bytes, consumer.Subscription().Destination().Ref)
		}
	}
}
