// Package fakedaemon is a control.Daemon in memory, for tests of the HTTP API
// and the command line. It evaluates no selector and keeps no time: it holds
// messages in lists, and notes what it was asked.
package fakedaemon

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Daemon has one destination under every name but "queue.missing". Set its
// exported fields before it is served.
type Daemon struct {
	// Capacity, unless 0, is the most messages that may wait.
	Capacity int
	Dead     []control.DeadLetter
	Overview control.Status
	// NotReady is Ready's answer, and ListError ends every list.
	NotReady, ListError error
	// Entered, if set, is called as each operation begins.
	Entered func(operation string)

	mu       sync.Mutex
	sent     []control.Outgoing
	waiting  []api.Message
	lent     map[string]api.Message
	requests []string
}

// Sent returns every message that was published.
func (d *Daemon) Sent() []control.Outgoing {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.sent)
}

// Requests returns a line for each operation so far.
func (d *Daemon) Requests() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.requests)
}

// enter notes an operation, and holds the lock until its result is called.
func (d *Daemon) enter(operation string, argument any) (leave func()) {
	if d.Entered != nil {
		d.Entered(operation)
	}
	d.mu.Lock()
	d.requests = append(d.requests, fmt.Sprintf("%s %+v", operation, argument))
	return d.mu.Unlock
}

func find(ref model.Ref) error {
	if ref.Name() == "missing" {
		return control.Errorf(control.ErrNotFound, "there is no %s", ref)
	}
	return nil
}

// Publish implements control.Daemon.
func (d *Daemon) Publish(_ context.Context, to model.Ref, messages []control.Outgoing) (ids []string, err error) {
	defer d.enter("publish", to)()
	if err := find(to); err != nil {
		return nil, err
	}
	if d.Capacity > 0 && len(d.waiting)+len(messages) > d.Capacity {
		return nil, control.Errorf(control.ErrFull, "%s is full", to)
	}
	for _, m := range messages {
		d.sent = append(d.sent, m)
		if m.ID == "" {
			m.ID = "m" + strconv.Itoa(len(d.sent))
		}
		d.waiting, ids = append(d.waiting, api.Message{ID: m.ID, Body: m.Body, Headers: m.Headers}), append(ids, m.ID)
	}
	return ids, nil
}

// Receive implements control.Daemon. If nothing waits it returns at once or,
// for control.Forever, when ctx ends.
func (d *Daemon) Receive(ctx context.Context, request control.Receive) (deliveries []control.Delivery, err error) {
	leave := d.enter("receive", request)
	if d.lent == nil {
		d.lent = map[string]api.Message{}
	}
	for ; len(d.waiting) > 0 && len(deliveries) < request.Max; d.waiting = d.waiting[1:] {
		m := d.waiting[0]
		m.Attempt++
		d.lent["r-"+m.ID] = m
		deliveries = append(deliveries, control.Delivery{Message: m, Receipt: "r-" + m.ID})
	}
	leave()
	if len(deliveries) == 0 && request.Wait == control.Forever {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return deliveries, nil
}

func (d *Daemon) settle(operation string, receipts []string, apply func(receipt string)) error {
	defer d.enter(operation, receipts)()
	for _, receipt := range receipts {
		if _, lent := d.lent[receipt]; !lent {
			return control.Errorf(control.ErrNotFound, "there is no receipt %s", receipt)
		}
		apply(receipt)
	}
	return nil
}

// Ack implements control.Daemon.
func (d *Daemon) Ack(_ context.Context, receipts []string) error {
	return d.settle("ack", receipts, func(receipt string) { delete(d.lent, receipt) })
}

// Nack implements control.Daemon.
func (d *Daemon) Nack(_ context.Context, receipts []string) error {
	return d.settle("nack", receipts, func(receipt string) {
		d.waiting = append(d.waiting, d.lent[receipt])
		delete(d.lent, receipt)
	})
}

// Extend implements control.Daemon.
func (d *Daemon) Extend(_ context.Context, receipts []string, lease time.Duration) error {
	return d.settle("extend "+lease.String(), receipts, func(string) {})
}

func list[Item any](items []Item, last error) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
		if last != nil {
			yield(*new(Item), last)
		}
	}
}

// Browse implements control.Daemon.
func (d *Daemon) Browse(_ context.Context, filter control.Filter) iter.Seq2[control.Stored, error] {
	defer d.enter("browse", filter)()
	if err := find(filter.Of); err != nil {
		return list[control.Stored](nil, err)
	}
	var stored []control.Stored
	for _, m := range d.waiting {
		stored = append(stored, control.Stored{Message: m, State: control.StateReady})
	}
	return list(stored, d.ListError)
}

// Purge implements control.Daemon.
func (d *Daemon) Purge(_ context.Context, filter control.Filter) (int, error) {
	defer d.enter("purge", filter)()
	count := len(d.waiting)
	d.waiting = nil
	return count, nil
}

func (d *Daemon) dead(operation string, filter control.Filter) []control.DeadLetter {
	defer d.enter(operation, filter)()
	return slices.DeleteFunc(slices.Clone(d.Dead), func(letter control.DeadLetter) bool {
		return len(filter.IDs) > 0 && !slices.Contains(filter.IDs, letter.Message.ID)
	})
}

// DeadLetters implements control.Daemon.
func (d *Daemon) DeadLetters(_ context.Context, filter control.Filter) iter.Seq2[control.DeadLetter, error] {
	return list(d.dead("dead-letters", filter), d.ListError)
}

// Replay implements control.Daemon. It only counts.
func (d *Daemon) Replay(_ context.Context, filter control.Filter) (int, error) {
	return len(d.dead("replay", filter)), nil
}

// PurgeDeadLetters implements control.Daemon. It only counts.
func (d *Daemon) PurgeDeadLetters(_ context.Context, filter control.Filter) (int, error) {
	return len(d.dead("purge-dead-letters", filter)), nil
}

// Start implements control.Daemon.
func (d *Daemon) Start(_ context.Context, owner model.Ref) error {
	defer d.enter("start", owner)()
	return find(owner)
}

// Fire implements control.Daemon.
func (d *Daemon) Fire(_ context.Context, trigger model.Ref) error {
	defer d.enter("fire", trigger)()
	return find(trigger)
}

// Reload implements control.Daemon.
func (d *Daemon) Reload(context.Context) (control.Changes, error) {
	defer d.enter("reload", "")()
	return control.Changes{Added: []string{"queue.a", "queue.b"}, Changed: []string{"listener.price"}, Removed: []string{}}, nil
}

// Stop implements control.Daemon.
func (d *Daemon) Stop(_ context.Context, owner model.Ref) error {
	defer d.enter("stop", owner)()
	return find(owner)
}

// Delete implements control.Daemon.
func (d *Daemon) Delete(_ context.Context, name string) error {
	defer d.enter("delete", name)()
	return find(model.Ref(name))
}

// Status implements control.Daemon.
func (d *Daemon) Status(context.Context) (control.Status, error) { return d.Overview, nil }

// Ready implements control.Daemon.
func (d *Daemon) Ready() error { return d.NotReady }
