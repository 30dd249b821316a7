package bridge

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Stream is a destination as of one moment. Its messages are the unfinished
// ones: for a topic, as in its depth, those of its deepest subscription.
type Stream struct {
	*model.Destination
	control.DestinationStatus
	// Started is when the daemon did.
	Started time.Time
	// Consumers are a queue's listeners or a topic's subscriptions, by name.
	Consumers []Consumer
}

// Consumer is a listener to a queue, or a subscription to a topic.
type Consumer struct {
	Name     string
	Durable  bool
	Selector string
	// States has the state of each of its listeners.
	States map[model.Ref]string
	// Ready messages await a first delivery. Held ones are with a listener: in
	// flight, blocked or, like those that Retrying counts, awaiting a retry.
	Ready, Held, Retrying int64
	// Processed and DeadLetters are those of its listeners.
	Processed, DeadLetters int64
}

func (c *Consumer) add(listener model.Ref, status control.OwnerStatus) {
	c.States[listener] = status.State
	// A message stays where it waited while it is tried again.
	c.Held += max(int64(status.InFlight), status.Retrying+status.Blocked)
	c.Retrying += status.Retrying
	c.Processed += status.Processed
	c.DeadLetters += status.DeadLetters
}

// Streams returns a stream for each destination, sorted by name.
func (b *Bridge) Streams(ctx context.Context) ([]Stream, error) {
	status, err := b.daemon().Status(ctx)
	if err != nil {
		return nil, err
	}
	listeners := map[model.Ref][]control.OwnerOutline{}
	for _, owner := range b.daemon().Flows().Owners {
		listeners[owner.From] = append(listeners[owner.From], owner)
	}
	var streams []Stream
	for _, declared := range b.daemon().Destinations() {
		stream := Stream{Destination: declared, Started: status.StartedAt}
		if ref := declared.Ref; ref.Kind() == model.KindTopic {
			stream.DestinationStatus = status.Topics[ref.Name()]
			stream.addSubscriptions(listeners[ref], status.Listeners)
		} else {
			stream.DestinationStatus = status.Queues[ref.Name()]
			stream.addListeners(listeners[ref], status.Listeners)
		}
		streams = append(streams, stream)
	}
	return streams, nil
}

// addListeners gives each all of the queue's ready messages, as they compete.
func (s *Stream) addListeners(listeners []control.OwnerOutline, statuses map[string]control.OwnerStatus) {
	ready := s.Depth - s.Delayed
	for _, listener := range listeners {
		consumer := Consumer{Name: listener.Ref.Name(), Durable: true, Selector: listener.Settings["selector"], States: map[model.Ref]string{}}
		consumer.add(listener.Ref, statuses[listener.Ref.Name()])
		s.Consumers, ready = append(s.Consumers, consumer), ready-consumer.Held
	}
	for i := range s.Consumers {
		s.Consumers[i].Ready = max(ready, 0)
	}
}

func (s *Stream) addSubscriptions(listeners []control.OwnerOutline, statuses map[string]control.OwnerStatus) {
	for _, name := range slices.Sorted(maps.Keys(s.Subscriptions)) {
		subscription := s.Subscriptions[name]
		consumer := Consumer{Name: name, Durable: subscription.Durable, Selector: subscription.Selector, States: map[model.Ref]string{}}
		for _, listener := range listeners {
			if listener.Settings["subscription"] == name {
				consumer.add(listener.Ref, statuses[listener.Ref.Name()])
			}
		}
		consumer.Ready = max(subscription.Depth-consumer.Held, 0)
		s.Consumers = append(s.Consumers, consumer)
	}
}

// deepest names the subscription with the most messages, if one has any.
func (s *Stream) deepest() (name string) {
	for _, consumer := range s.Consumers {
		if s.Subscriptions[consumer.Name].Depth > s.Subscriptions[name].Depth {
			name = consumer.Name
		}
	}
	return name
}

// Oldest returns when a stream's oldest message that is not delayed was sent,
// or zero if there is none.
func (b *Bridge) Oldest(ctx context.Context, stream *Stream) (time.Time, error) {
	return b.daemon().Oldest(ctx, stream.Ref, stream.deepest())
}

// Messages yields a stream's messages, with the headers that a subscriber
// would get, and consumes nothing.
func (b *Bridge) Messages(ctx context.Context, stream *Stream) iter.Seq2[api.Message, error] {
	return func(yield func(api.Message, error) bool) {
		browse := func(subscription string) bool {
			for stored, err := range b.daemon().Browse(ctx, control.Filter{Of: stream.Ref, Subscription: subscription}) {
				if err == nil && stored.Subscription != subscription {
					continue
				}
				if stored.Message.Headers = toClient(&stored.Message); !yield(stored.Message, err) || err != nil {
					return false
				}
			}
			return true
		}
		// What belongs to no subscription is a queue's, or is delayed.
		if deepest := stream.deepest(); deepest == "" || browse(deepest) && stream.Delayed > 0 {
			browse("")
		}
	}
}
