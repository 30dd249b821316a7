// Package container runs an owner's chain, as Spring's listener container
// does: it takes messages for its workers, and sees to it that each one ends
// done, waiting for a retry, or as a dead letter.
//
// One goroutine, the loop, decides what runs (loop.go, order.go, outage.go,
// submit.go). Each batch is a job on a goroutine of its own, which runs the
// chain, has the failures judged (verdict.go), and stores what follows (job.go). A
// job frees its worker before its writes reach the disk, and acknowledges its
// input only after.
//
// An owner's logs are named below it:
//
//	listener.price/retry/N    see package delays
//	listener.price/blocked    behind a retry with the same order_by value
//	listener.price/journal    see package destination
//	listener.price/dead       its dead letters
//	listener.price/state      what it remembers
package container

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/aggregate"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/delays"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/wheel"
)

// Config is what a container is made of.
type Config struct {
	Owner          *model.Owner
	Chain, OnError *chain.Chain
	// Events has a source's chains for the events of its connections.
	Events map[string]*chain.Chain
	// Exclusive keeps what is emitted from running beside anything else.
	Exclusive      bool
	MaxMessageSize api.Size
	Store          *store.Store
	Wheel          *wheel.Wheel
	Destinations   *destination.Set
	Poster         *destination.Poster
	// Due is set where the keeper of a cluster hands out the retries. It is as
	// delays.Lanes.Run.
	Due func(ctx context.Context, deliver func([]store.Claim))
	// DeadQueue is nil if dead letters stay with the owner.
	DeadQueue *destination.Destination
	Log       *slog.Logger
	// Redact removes secrets from the text of an error.
	Redact func(string) string
}

// Container belongs to one owner, and can be started and stopped many times,
// by one goroutine at a time.
type Container struct {
	Config
	// listener has the defaults for a source or trigger.
	listener   *model.Listener
	retries    *delays.Lanes
	blocked    *store.Cursor
	dead       *store.Cursor
	collectors []*aggregate.Collector
	repeats    *aggregate.Repeats
	memory     memory
	report     report
	loop       atomic.Pointer[loop]
}

// New returns a container that is stopped. Any other of the owner must be too.
func New(ctx context.Context, config Config) (_ *Container, err error) {
	name := string(config.Owner.Ref)
	c := &Container{
		Config: config, listener: config.Owner.Listener,
		retries: delays.Open(config.Store, config.Wheel, name+"/retry"),
		blocked: config.Store.Log(name + "/blocked").Only(),
		dead:    destination.DeadLetters(config.Store, config.Owner.Ref),
	}
	if c.listener == nil {
		c.listener = &model.Listener{MinWorkers: 1, MaxWorkers: 1, Delivery: model.AtLeastOnce}
	}
	c.report.init(config.Log)
	if c.collectors, err = aggregate.Collectors(config.Store, config.Owner, config.MaxMessageSize); err != nil {
		return nil, err
	}
	if c.repeats, err = aggregate.NewRepeats(ctx, config.Store, config.Owner, c.collectors); err != nil {
		return nil, err
	}
	if c.Due == nil {
		c.Due = c.retries.Run
	}
	return c, c.memory.load(ctx, config.Store, name, c.Has(chain.Persists))
}

// Refresh reads again what another daemon may have stored while the container
// was stopped.
func (c *Container) Refresh(ctx context.Context) error {
	if c.listener.Key != nil {
		c.retries.Refresh()
	}
	return c.memory.read(ctx)
}

// Has says whether a handler of any chain has any of the traits.
func (c *Config) Has(traits chain.Traits) bool {
	return slices.ContainsFunc(c.Chains(), func(handlers *chain.Chain) bool { return handlers.Has(traits) })
}

// Retries returns the lanes in which its messages wait for their next attempt.
func (c *Container) Retries() *delays.Lanes { return c.retries }

// Succeed carries on the counts of the container that c replaces.
func (c *Container) Succeed(old *Container) {
	c.report.processed.Store(old.report.processed.Load())
	c.report.failures.Store(old.report.failures.Load())
	c.report.deadLettered.Store(old.report.deadLettered.Load())
}

// Chains returns all the owner's chains.
func (c *Config) Chains() []*chain.Chain {
	return append(slices.Collect(maps.Values(c.Events)), c.Chain, c.OnError)
}

// Feed is where a listener's messages come from.
type Feed struct {
	Subscription *destination.Subscription
	Consumer     *destination.Consumer
}

// Start starts the container. feed is zero for a source or trigger, whose
// messages come through Emit. When ctx ends, work in flight is cancelled.
func (c *Container) Start(ctx context.Context, feed Feed) {
	l := newLoop(ctx, c, feed)
	c.repeats.Start()
	c.loop.Store(l)
	go l.run()
}

// Hurry says that a stop is near: messages no longer wait for a dependency or
// for room, so that a source's last Emit returns.
func (c *Container) Hurry() {
	if l := c.loop.Load(); l != nil {
		l.hurry()
	}
}

// Stop returns once the work in flight is done. Messages that no chain has
// finished stay where they were.
func (c *Container) Stop() {
	if l := c.loop.Load(); l != nil {
		l.hurry()
		l.stop()
		<-l.stopped
		if c.loop.Store(nil); l.ctx.Err() == nil {
			c.repeats.Stop()
		}
	}
}

// Cursors returns those at which the container's messages wait.
func (c *Container) Cursors() []*store.Cursor { return append(c.retries.Cursors(), c.blocked) }

// Blocked returns the one of Cursors that is not for retries.
func (c *Container) Blocked() *store.Cursor { return c.blocked }

// Idle says that the container is stopped, or has nothing to do or to retry.
func (c *Container) Idle() bool {
	l := c.loop.Load()
	return l == nil || (l.feed.Consumer == nil || l.feed.Consumer.Dry()) &&
		c.Store.Backlog(c.Cursors()...).Messages == 0 && c.report.held.Load() == 0
}

// Flush completes the open groups of the first aggregate handler that has any,
// and says whether there was one.
func (c *Container) Flush() bool {
	for _, collector := range c.collectors {
		if c.loop.Load() != nil && c.Store.Backlog(collector.Cursor()).Messages > 0 {
			collector.Flush()
			return true
		}
	}
	return false
}

// Enqueue stores a message for the container to run as soon as it can.
func (c *Container) Enqueue(message *api.Message) error {
	complete(message, time.Now())
	return c.postpone([]item{{emitted: message}}).Wait()
}

// DeadLettered counts the dead letters that it has made.
func (c *Container) DeadLettered() int64 { return c.report.deadLettered.Load() }

// Replay takes dead letters back, with fresh attempts and no expiry.
func (c *Container) Replay(claims []store.Claim) store.Commits {
	now := time.Now()
	records := make([]*broker.Record, len(claims))
	for i, claim := range claims {
		record := claim.Moved()
		record.Due, record.ExpiresAt = now, time.Time{}
		note := *record.Note
		note.Attempts, note.Death, note.Replayed = 0, nil, true
		record.Note = &note
		records[i] = record
	}
	return c.retries.Put(records)
}

// Status returns the container's state.
func (c *Container) Status() control.OwnerStatus {
	status := c.Work()
	status.Retrying = c.Store.Backlog(c.retries.Cursors()...).Messages
	status.Blocked = c.Store.Backlog(c.blocked).Messages
	status.DeadLetters = c.Store.Backlog(c.dead).Messages
	for _, collector := range c.collectors {
		status.Aggregating += c.Store.Backlog(collector.Cursor()).Messages
	}
	return status
}

// Work is Status without what is in the store.
func (c *Container) Work() control.OwnerStatus {
	status := c.report.status()
	if l := c.loop.Load(); l == nil {
		status.State, status.Suspect = control.OwnerStopped, ""
	} else {
		status.Workers = l.workers.count(time.Now())
	}
	return status
}
