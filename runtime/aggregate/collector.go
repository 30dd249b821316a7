package aggregate

import (
	"container/list"
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/wheel"
)

// mostOpen is how much memory one collector's open groups may take. Past it the
// oldest is complete.
const mostOpen = 96 << 20

// Collector makes the groups of one aggregate handler.
type Collector struct {
	settings
	stage  int
	cursor *store.Cursor
	wake   chan struct{}
	// through is the record up to which nothing is to wait for more.
	through atomic.Uint64
}

// Collectors returns one for each of the owner's aggregate handlers, and for
// each that it once had, so that what such a one stored is not stranded.
func Collectors(s *store.Store, owner *model.Owner, maxSize api.Size) ([]*Collector, error) {
	var all []*Collector
	prefix := logPrefix(string(owner.Ref))
	add := func(given settings) {
		// The rest of a record is for the receipt of its members.
		if maxSize = min(maxSize, broker.MaxBody-1<<20); given.Bytes == 0 || given.Bytes > maxSize {
			given.Bytes = maxSize
		}
		stage := len(all) + 1
		all = append(all, &Collector{settings: given, stage: stage, cursor: s.Log(prefix + strconv.Itoa(stage)).Only(), wake: make(chan struct{}, 1)})
	}
	for _, handler := range owner.Chain {
		if handler.Type == name {
			given, err := api.Decode[settings](handler.Config)
			if err != nil {
				return nil, err
			}
			add(*given)
		}
	}
	for _, log := range s.Logs(prefix) {
		for stage, _ := strconv.Atoi(log.Name()[len(prefix):]); len(all) < stage; {
			add(settings{Count: api.Defaults[settings]().Count})
		}
	}
	return all, nil
}

// Cursor returns the one at which messages wait for their group to be complete.
func (c *Collector) Cursor() *store.Cursor { return c.cursor }

// Flush completes the groups of what is stored now.
func (c *Collector) Flush() {
	c.through.Store(c.cursor.Log().Last())
	store.Nudge(c.wake)
}

// group is one that is open.
type group struct {
	key     string
	members []*broker.Record
	// size is that of its array.
	size api.Size
	due  time.Time
}

// collection is the state of one call of Run.
type collection struct {
	*Collector
	open   list.List // of *group, oldest first
	byKey  map[string]*list.Element
	weight int
	closed []*broker.Record
}

// Run hands complete groups to put, which stores them, until ctx ends or the
// store fails. One Run is under way at a time.
func (c *Collector) Run(ctx context.Context, w *wheel.Wheel, put func([]*broker.Record) store.Commits) {
	defer c.cursor.Log().Watch(c.wake)()
	r := &collection{Collector: c, byKey: map[string]*list.Element{}}
	var storing store.Commits
	defer func() { _ = storing.Wait() }() // The store reports its own failure.
	for next := uint64(1); ctx.Err() == nil; {
		now := time.Now()
		records, after, err := c.cursor.Read(ctx, next, 4096, 2<<20)
		if next = after; err != nil {
			return
		}
		for _, member := range records {
			r.closeDue(member.Until)
			r.add(member)
		}
		caughtUp := next > c.cursor.Log().Last()
		if caughtUp {
			r.closeDue(now.Add(time.Nanosecond)) // Or one that is due at this instant would spin.
		}
		if len(r.closed) > 0 {
			if storing.Wait() != nil {
				return
			}
			storing, r.closed = put(r.closed), nil
		}
		if caughtUp {
			r.rest(ctx, w)
		}
	}
}

func (r *collection) oldest() *group {
	if front := r.open.Front(); front != nil {
		return front.Value.(*group)
	}
	return nil
}

func (r *collection) rest(ctx context.Context, w *wheel.Wheel) {
	if g := r.oldest(); g != nil {
		if g.members[0].Seq <= r.through.Load() {
			for r.open.Len() > 0 {
				r.close(r.oldest())
			}
			return
		}
		defer w.At(g.due, func() { store.Nudge(r.wake) }).Stop()
	}
	select {
	case <-r.wake:
	case <-ctx.Done():
	}
}

func (r *collection) closeDue(now time.Time) {
	for g := r.oldest(); g != nil && (g.due.Before(now) || r.weight > mostOpen); g = r.oldest() {
		r.close(g)
	}
}

func (r *collection) add(member *broker.Record) {
	key, size := member.CorrelationID, api.Size(len(member.Body)+1)
	if element := r.byKey[key]; element != nil && element.Value.(*group).size+size > r.Bytes {
		r.close(element.Value.(*group))
	}
	if r.byKey[key] == nil {
		r.byKey[key] = r.open.PushBack(&group{key: key, size: 1, due: member.Until.Add(r.Wait)})
	}
	g := r.byKey[key].Value.(*group)
	// A copy, so that it keeps no others that were read with it in memory.
	g.members, g.size = append(g.members, new(*member)), g.size+size
	if r.weight += store.Weight(member); len(g.members) >= r.Count || g.size >= r.Bytes {
		r.close(g)
	}
}

func (r *collection) close(g *group) {
	r.open.Remove(r.byKey[g.key])
	delete(r.byKey, g.key)
	array, headers := make([]byte, 0, g.size), slices.Clone(g.members[0].Headers)
	for _, member := range g.members {
		array = append(append(array, ','), member.Body...)
		headers = slices.DeleteFunc(headers, func(h api.Header) bool { return !slices.Contains(member.Headers, h) })
		r.weight -= store.Weight(member)
	}
	array[0] = '['
	now := time.Now().Round(0)
	r.closed = append(r.closed, &broker.Record{
		ID: destination.NewID(), Body: append(array, ']'), Headers: headers, Timestamp: now, Due: now, Priority: api.DefaultPriority,
		Settles: r.cursor.ReceiptFor(g.members), Note: &broker.Note{Stage: r.stage, Group: g.key},
	})
}
