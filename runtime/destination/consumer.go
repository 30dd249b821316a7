package destination

import (
	"context"
	"slices"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/store"
)

// Consumer takes messages from a subscription. It gets only as many as it asks
// for, so that none sits with it while another consumer is idle. One goroutine
// uses it, but for Dry and Alone.
type Consumer struct {
	// Receiver says that it is no listener's. It is set before the first ask.
	Receiver bool

	from *Subscription
	// A client has supply and withdraw in place of view.
	view       *view
	supply     Supply
	withdraw   func()
	deliveries chan []store.Claim
	want       int
	untilDry   bool
}

// Consume adds a consumer. On a queue it gets the messages that match chosen;
// on a topic chosen is nil, since the subscription has the selector.
func (s *Subscription) Consume(chosen *selector.Selector) (*Consumer, error) {
	if s.destination.set.keeper != nil {
		return s.consumeAtKeeper(chosen)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.destination.Err(); err != nil {
		return nil, err
	}
	if s.ended {
		return nil, control.Errorf(control.ErrNotFound, "the subscription %q has been deleted", s.Name)
	}
	c := &Consumer{from: s, view: s.view(chosen), deliveries: make(chan []store.Claim, 1)}
	c.view.users++
	s.consumers++
	return c, nil
}

// Want asks for one delivery of up to n messages. It may be called again once
// that has been read from Deliveries, or after Cancel.
func (c *Consumer) Want(n int) { c.ask(n, false) }

func (c *Consumer) ask(n int, untilDry bool) {
	if c.supply != nil {
		c.withdraw = c.supply.Ask(n, untilDry, c.deliveries)
		return
	}
	s := c.from
	s.mu.Lock()
	defer s.mu.Unlock()
	c.want, c.untilDry = n, untilDry
	s.hungry = append(s.hungry, c)
	s.dispatch()
}

// Deliveries carries what Want asked for. Each claim must be acknowledged,
// settled, or released to the subscription.
func (c *Consumer) Deliveries() <-chan []store.Claim { return c.deliveries }

// Cancel withdraws a Want, and gives back a delivery that was not read.
func (c *Consumer) Cancel() {
	s := c.from
	if c.withdraw != nil {
		c.withdraw()
	}
	s.mu.Lock()
	s.hungry = slices.DeleteFunc(s.hungry, func(other *Consumer) bool { return other == c })
	s.mu.Unlock()
	select {
	case claims := <-c.deliveries:
		s.Release(claims)
	default:
	}
}

// Take returns up to n messages. It looks through all that is stored, however
// short the wait; if there are none, it waits that long for one, or with
// control.Forever until ctx ends.
func (c *Consumer) Take(ctx context.Context, n int, wait time.Duration) ([]store.Claim, error) {
	defer c.Cancel()
	var timeout <-chan time.Time
	for untilDry := true; ; untilDry = false {
		c.ask(n, untilDry)
		select {
		case claims := <-c.deliveries:
			if len(claims) > 0 || wait == 0 {
				return claims, nil
			}
		case <-timeout:
			return nil, nil
		case <-c.from.destination.ctx.Done():
			return nil, c.from.destination.Err()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if wait != control.Forever {
			timeout = time.After(wait)
		}
	}
}

// Dry says that the subscription has nothing for this consumer, and nothing in
// flight that could come back.
func (c *Consumer) Dry() bool {
	if c.supply != nil {
		return c.supply.Inspect().Dry
	}
	v := c.view
	v.mu.Lock()
	defer v.mu.Unlock()
	for i, b := range v.buffers {
		if len(b.records) > 0 || v.unread(i) {
			return false
		}
	}
	return !v.store.Claimed(v.Ready()...)
}

// Alone says that no other consumer has its selector.
func (c *Consumer) Alone() bool {
	if c.supply != nil {
		return c.supply.Inspect().Alone
	}
	c.view.mu.Lock()
	defer c.view.mu.Unlock()
	return c.view.users == 1
}

// Backlog returns what its subscription has unfinished.
func (c *Consumer) Backlog() store.Backlog {
	if c.supply != nil {
		return c.supply.Inspect().Backlog
	}
	return c.from.store.Backlog(c.from.Cursors()...)
}

// Subscription returns the one that it takes from.
func (c *Consumer) Subscription() *Subscription { return c.from }

// Close removes the consumer.
func (c *Consumer) Close() {
	if c.Cancel(); c.supply != nil {
		c.supply.Close()
		return
	}
	v := c.view
	v.mu.Lock()
	defer v.mu.Unlock()
	v.consumers--
	v.users--
	v.unused = time.Now()
	// Receivers may each bring a new selector, as when they await an answer.
	const mostUnused = 64
	if v.users == 0 && len(v.views) > v.consumers+mostUnused {
		v.closeViews(v.unused.Add(viewLinger))
	}
}
