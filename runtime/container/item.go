package container

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/store"
)

// item is a message that the container holds in memory.
type item struct {
	// Claim is for a stored message. For one from a source, emitted is set, and
	// index is its place in its submission.
	store.Claim
	emitted *api.Message
	index   int
	// key is the hash of its order_by value.
	key uint64
	// err is why it is rejected before any handler sees it.
	err  error
	fate fate
	// gathered says that it was a member of a group before a crash.
	gathered bool
}

// fate is what a job has made of an item.
type fate uint8

const (
	// unfinished: nothing has come of it, and it is to run again.
	unfinished fate = iota
	// finished: its chain succeeded, or it is a dead letter.
	finished
	// parked: it waits on disk for a retry.
	parked
)

func (it *item) weight() int {
	if it.emitted != nil {
		return len(it.emitted.Body)
	}
	return store.Weight(it.Record)
}

// stage is how many aggregate handlers the item is past.
func (it *item) stage() int {
	if it.Record == nil || it.Record.Note == nil {
		return 0
	}
	return it.Record.Note.Stage
}

// fault is why the item is rejected before any handler sees it, or nil.
func (it *item) fault() error {
	if it.Record != nil && it.Record.Note != nil && it.Record.Note.Fault != "" {
		return api.Reject(errors.New(it.Record.Note.Fault))
	}
	return it.err
}

// cutStage is cut for the leading items that are of that stage.
func cutStage(queue *[]item, n, stage int) []item {
	for i := range min(n, len(*queue)) {
		if (*queue)[i].stage() != stage {
			return cut(queue, i)
		}
	}
	return cut(queue, n)
}

// message returns the item as a chain sees it.
func (c *Container) message(it *item) api.Message {
	var m api.Message
	if it.emitted != nil {
		m = *it.emitted
	} else if m = it.Record.Message(); m.Destination == "" {
		m.Destination = string(c.listener.From)
	}
	m.Redelivered = m.Redelivered || it.Redelivered
	return m
}

// successor returns a record that takes the item's place in another log, with
// a note of its own that says where it came from.
func (c *Container) successor(it *item) *broker.Record {
	if it.emitted != nil {
		record := broker.RecordOf(it.emitted)
		record.Note = &broker.Note{}
		// A message that is only too large may fit after a change of settings.
		if it.err != nil && !errors.Is(it.err, control.ErrTooLarge) {
			record.Note.Fault = c.cause(it.err)
		}
		if origin, _ := json.Marshal(it.emitted.Origin); len(origin) <= broker.MaxOrigin {
			record.Note.Origin = it.emitted.Origin
		}
		return &record
	}
	record := it.Moved()
	note := broker.Note{Destination: string(c.listener.From)}
	if record.Note != nil {
		note = *record.Note
	}
	record.Note, record.Due, record.Until = &note, time.Time{}, time.Time{}
	return record
}

func itemsOf(claims []store.Claim) []item {
	items := make([]item, len(claims))
	for i, claim := range claims {
		items[i].Claim = claim
	}
	return items
}

// cut removes up to n items from the front of a queue.
func cut(queue *[]item, n int) []item {
	n = min(n, len(*queue))
	front := (*queue)[:n:n]
	if *queue = (*queue)[n:]; len(*queue) == 0 {
		*queue = nil
	}
	return front
}
