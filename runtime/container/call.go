package container

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/store"
)

// complete gives a new message what its source left out.
func complete(m *api.Message, now time.Time) {
	if m.ID == "" {
		m.ID = destination.NewID()
	}
	if m.Timestamp.IsZero() {
		m.Timestamp = now
	}
	m.Priority, m.Attempt = api.DefaultPriority, 1
}

// Call implements source.Inlet. The container must be running.
func (c *Container) Call(ctx context.Context, messages []*api.Message) []source.Outcome {
	return c.call(ctx, c.Chain, messages, nil, nil)
}

// call runs handlers for a caller, whose connection may be nil.
func (c *Container) call(ctx context.Context, handlers *chain.Chain, messages []*api.Message, from *connection, spare []source.Outcome) []source.Outcome {
	outcomes := slices.Grow(spare[:0], len(messages))
	for len(outcomes) < len(messages) {
		next := messages[len(outcomes):]
		if c.memory.shared() || from != nil && !handlers.Batches(0) {
			next = next[:1]
		}
		// A connection gets its replies before its next frames run.
		if outcomes = c.callTogether(ctx, handlers, next, from, outcomes); from != nil {
			break
		}
	}
	return outcomes
}

// callTogether adds the outcomes of messages whose sends are stored in one round.
func (c *Container) callTogether(ctx context.Context, handlers *chain.Chain, messages []*api.Message, from *connection, earlier []source.Outcome) []source.Outcome {
	l := c.loop.Load()
	if l == nil {
		return append(earlier, source.Outcome{Err: api.Unavailability(control.ErrStopping, 0)})
	}
	c.report.held.Add(int64(len(messages)))
	defer c.report.held.Add(-int64(len(messages)))
	if !handlers.Pure() || !c.OnError.Pure() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(l.ctx, cancel)()
	}
	if !c.memory.take(ctx) {
		return append(earlier, source.Outcome{Err: api.Unavailability(context.Cause(ctx), 0)})
	}
	b := takeBench(len(messages))
	defer b.leave()
	defer b.round.End()
	outcomes := c.runForCaller(ctx, handlers, b, messages, from, earlier[len(earlier):len(earlier)+len(messages)])
	outcomes, commits := c.postNow(b, outcomes, from != nil)
	c.memory.give()
	if err := commits.Wait(); err != nil {
		if from != nil {
			outcomes = outcomes[:1]
		}
		for i := range outcomes {
			outcomes[i] = source.Outcome{Err: api.Unavailability(err, 0)}
		}
	}
	succeeded := 0
	for _, outcome := range outcomes {
		if outcome.Err == nil {
			succeeded++
		}
	}
	c.report.processed.Add(int64(succeeded))
	return earlier[:len(earlier)+len(outcomes)]
}

// runForCaller fills in the outcomes, and cuts them short where a connection
// ends, or where the rest is to run in another round.
func (c *Container) runForCaller(ctx context.Context, handlers *chain.Chain, b *bench, messages []*api.Message, from *connection, outcomes []source.Outcome) []source.Outcome {
	step, now := len(messages), time.Now()
	if from != nil && (handlers.Has(chain.Bears) || c.OnError.Has(chain.Bears)) {
		step = 1
	}
	for first := 0; first < len(messages); first += step {
		terms := chain.Terms{Caller: true, Round: &b.round, Memory: from.recall(&c.memory)}
		for i := first; i < first+step; i++ {
			x := &b.exchanges[i]
			complete(messages[i], now)
			x.Reset(messages[i], terms)
			x.Replies = outcomes[i].Replies[:0]
			if err := c.Destinations.CheckSize(messages[i]); err != nil {
				x.Err = api.Reject(err)
			}
			b.batch = append(b.batch, x)
		}
		handlers.Run(ctx, b.batch[first:])
		for i := first; i < first+step; i++ {
			x := b.batch[i]
			if outcomes[i] = (source.Outcome{}); x.Err != nil {
				if i > 0 && handlers.PutOff(b.batch[i:]) {
					return outcomes[:i]
				}
				outcomes[i].Err = c.handleError(ctx, b.batch[i:i+1], messages[i])
				outcomes[i].Logged = outcomes[i].Err != nil
			}
			c.memory.hold(x)
			outcomes[i].Replies, outcomes[i].Close, b.parcels = x.Replies, x.Close, append(b.parcels, destination.Parcel{Sends: x.Sends})
			if from == nil {
				continue
			}
			if x.Remembered != nil {
				from.memory = x.Remembered
			}
			if outcomes[i].Err != nil || x.Close {
				return outcomes[:i+1]
			}
		}
	}
	return outcomes
}

// handleError runs on_error for one exchange that has failed, and returns the
// failure unless that recovers it.
func (c *Container) handleError(ctx context.Context, one []*chain.Exchange, original *api.Message) error {
	x := one[0]
	cause := c.describe(x)
	c.report.failed(cause)
	peer := ""
	if original.Origin != nil {
		peer = original.Origin.RemoteAddr
	}
	c.Log.Warn("a call failed", "id", x.Message.ID, "remote_addr", peer, "error", cause)
	err := x.Err
	c.enterOnError(x, original)
	c.OnError.Run(ctx, one)
	recovered, failure := c.leaveOnError(x)
	if recovered {
		return nil
	}
	return &described{error: err, text: cause + failure}
}

// postNow stores the parcels that there is room for. At the first that is
// refused it cuts the outcomes short if ordered, and else fails it and goes on.
func (c *Container) postNow(b *bench, outcomes []source.Outcome, ordered bool) (_ []source.Outcome, all store.Commits) {
	for next := 0; next < len(b.parcels); next++ {
		n, commits, err := c.Poster.Post(b.parcels[next:])
		for _, x := range b.batch[next : next+n] {
			c.memory.posted(x)
		}
		if all, next = append(all, commits...), next+n; err == nil {
			break
		}
		if errors.Is(err, control.ErrFull) {
			c.report.failed(err.Error())
		}
		if outcomes[next] = (source.Outcome{Err: api.Unavailability(err, time.Second)}); ordered {
			return outcomes[:next+1], all
		}
		// What was dropped as a repeat may be a repeat of this.
		for i := next + 1; i < len(b.parcels); i++ {
			if b.batch[i].Follows() {
				outcomes[i], b.parcels[i].Sends = outcomes[next], nil
			}
		}
	}
	return outcomes, all
}

// described is an error with a text that holds no secret.
type described struct {
	error
	text string
}

func (d *described) Error() string { return d.text }
func (d *described) Unwrap() error { return d.error }
