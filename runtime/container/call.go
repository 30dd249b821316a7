package container

import (
	"context"
	"errors"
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
	outcomes := make([]source.Outcome, len(messages))
	l := c.loop.Load()
	if l == nil {
		for i := range outcomes {
			outcomes[i].Err = api.Unavailability(control.ErrStopping, 0)
		}
		return outcomes
	}
	c.report.held.Add(int64(len(messages)))
	defer c.report.held.Add(-int64(len(messages)))
	if !c.Chain.Pure() || !c.OnError.Pure() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(l.ctx, cancel)()
	}

	b := takeBench(len(messages))
	defer b.leave()
	now := time.Now()
	for i, message := range messages {
		x := &b.exchanges[i]
		complete(message, now)
		x.Reset(message)
		if x.Caller, x.Err = true, c.Destinations.CheckSize(message); x.Err != nil {
			x.Err = api.Reject(x.Err)
		}
		b.batch = append(b.batch, x)
	}
	c.Chain.Run(ctx, b.batch)
	c.handleErrors(ctx, b, messages, outcomes)

	for i, x := range b.batch {
		outcomes[i].Replies, b.parcels = x.Replies, append(b.parcels, destination.Parcel{Sends: x.Sends})
	}
	if err := c.postNow(b.parcels, outcomes).Wait(); err != nil {
		for i := range outcomes {
			outcomes[i] = source.Outcome{Err: api.Unavailability(err, 0)}
		}
	}
	for _, outcome := range outcomes {
		if outcome.Err == nil {
			c.report.processed.Add(1)
		}
	}
	return outcomes
}

// handleErrors runs on_error for the exchanges that have failed, and notes the
// failures that it does not recover.
func (c *Container) handleErrors(ctx context.Context, b *bench, messages []*api.Message, outcomes []source.Outcome) {
	var failed []*chain.Exchange
	for i, x := range b.batch {
		if x.Err != nil {
			cause := c.describe(x)
			c.report.failed(cause)
			c.report.retryLines.Do(func() { c.Log.Warn("a call failed", "id", x.Message.ID, "error", cause) })
			outcomes[i].Err = &described{error: x.Err, text: cause}
			c.enterOnError(x, messages[i])
			failed, b.senders = append(failed, x), append(b.senders, i)
		}
	}
	c.OnError.Run(ctx, failed)
	for _, i := range b.senders {
		if recovered, failure := c.leaveOnError(b.batch[i]); recovered {
			outcomes[i].Err = nil
		} else if failure != "" {
			outcomes[i].Err = &described{error: outcomes[i].Err, text: outcomes[i].Err.Error() + failure}
		}
	}
}

// postNow stores the parcels that there is room for, and fails the others.
func (c *Container) postNow(parcels []destination.Parcel, outcomes []source.Outcome) (all store.Commits) {
	for next := 0; next < len(parcels); {
		n, commits, err := c.Poster.Post(parcels[next:])
		if all, next = append(all, commits...), next+n; err == nil {
			break
		}
		if errors.Is(err, control.ErrFull) {
			c.report.failed(err.Error())
		}
		outcomes[next] = source.Outcome{Err: api.Unavailability(err, time.Second)}
		next++
	}
	return all
}

// described is an error with a text that holds no secret.
type described struct {
	error
	text string
}

func (d *described) Error() string { return d.text }
func (d *described) Unwrap() error { return d.error }
