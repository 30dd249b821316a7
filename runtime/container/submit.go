package container

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/store"
)

// grace is how long a source's last messages may run once a stop is near.
const grace = time.Second

// submission is one call of Emit. Its messages run in order, a batch at a
// time, beside those of other submissions.
type submission struct {
	ctx     context.Context
	pending []item
	running bool
	// jobs counts those whose writes are not yet on disk.
	jobs int
	// reached is one past the last message that is safe.
	reached int
	err     error
	done    chan struct{}
}

// Emit implements api.Inlet. The container must be running.
func (c *Container) Emit(ctx context.Context, messages []*api.Message) (int, error) {
	return c.Submit(ctx, messages, nil)
}

// Reject implements api.Inlet. The message goes to on_error first.
func (c *Container) Reject(ctx context.Context, message *api.Message, cause error) error {
	_, err := c.Submit(ctx, []*api.Message{message}, map[int]error{0: cause})
	return err
}

// Submit implements source.Inlet.
func (c *Container) Submit(ctx context.Context, messages []*api.Message, faults map[int]error) (int, error) {
	s := &submission{ctx: ctx, pending: make([]item, 0, len(messages)), done: make(chan struct{})}
	repeated, err := c.repeats.Find(messages)
	if err != nil {
		return 0, err
	}
	var refusal error
	now := time.Now()
	for i, message := range messages {
		complete(message, now)
		it := item{emitted: message, index: i, gathered: repeated != nil && repeated[i]}
		if fault := faults[i]; fault != nil {
			it.err = api.Reject(fault)
		}
		if err := c.Destinations.CheckSize(message); err != nil {
			// What cannot even be kept as a dead letter stays with its sender.
			if len(message.Body) > broker.MaxBody || broker.HeaderSize(message) > broker.MaxHeaderSize {
				refusal = api.Reject(fmt.Errorf("message %.100q: %w", message.ID, err))
				break
			}
			it.err = api.Reject(err)
		}
		s.pending = append(s.pending, it)
	}
	l := c.loop.Load()
	if l == nil {
		return 0, control.ErrStopping
	}
	defer context.AfterFunc(ctx, func() { store.Nudge(l.wake) })()
	select {
	case l.submitted <- s:
		<-s.done
	case <-l.stopped:
		return 0, control.ErrStopping
	}
	switch {
	case s.err != nil:
		return 0, s.err
	case s.reached < len(messages) && ctx.Err() != nil:
		return s.reached, ctx.Err()
	}
	return s.reached, refusal
}

func (s *submission) stored(items []item, err error) {
	if s.jobs--; err != nil {
		s.err = err
	}
	if len(items) > 0 {
		s.reached = max(s.reached, items[len(items)-1].index+1)
	}
}

func (l *loop) scheduleSubmissions(now time.Time) {
	if l.parkAt.IsZero() && l.hurried.Err() != nil {
		l.parkAt = now.Add(grace)
	}
	l.submissions = slices.DeleteFunc(l.submissions, func(s *submission) bool {
		withdrawn := s.ctx.Err() != nil || s.err != nil
		if withdrawn && s.jobs == 0 {
			// Emit can only count from the first, so a message that a later
			// one has passed is parked. The source keeps the rest.
			n := 0
			for s.err == nil && n < len(s.pending) && s.pending[n].index < s.reached {
				n++
			}
			l.drop(s.pending[n:])
			s.pending = s.pending[:n]
		}
		if len(s.pending) == 0 && s.jobs == 0 {
			close(s.done)
			return true
		}
		if len(s.pending) == 0 || s.running || withdrawn && s.jobs > 0 {
			return false
		}
		j := &job{submission: s}
		late := !l.parkAt.IsZero() && (l.outage.active || !now.Before(l.parkAt) || l.stopping.Err() != nil)
		switch {
		case withdrawn || late:
			j.items, j.postponed = cut(&s.pending, len(s.pending)), true
		case !l.outage.allows(now), l.outage.active && len(l.waited) > 0 && l.outage.probes%2 == 0, l.Exclusive && l.workers.free() == 0:
			return false
		case l.outage.active:
			j.items = cut(&s.pending, 1)
		default:
			j.items = cut(&s.pending, l.sizer(0).size)
		}
		s.running, s.jobs = true, s.jobs+1
		l.start(j)
		return false
	})
}
