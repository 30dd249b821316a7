package container

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"math"
	"slices"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

const (
	// maxKeys is how many keys may be unfinished before the listener takes no
	// more messages.
	maxKeys = 250_000
	// refill is how many of a key's blocked messages are read back at a time,
	// unless fewer make up a workerWeight.
	refill = 256
)

// order lets one message of each order_by value run at a time. The others
// follow it in memory. While one waits for a retry, or once they crowd other
// keys out of memory, its followers move to the blocked log, so that they hold
// up nothing, and are read back from there.
//
// A listener without order_by has an order too, which passes messages through.
type order struct {
	*loop
	seed  maphash.Seed
	scope model.Scope
	keys  map[uint64]*key
	// hungry are the keys whose blocked messages can be read back.
	hungry map[*key]struct{}
	// blocking is the latest write to the blocked log.
	blocking *store.Commit
	// idle counts the messages of the last admission that could not run.
	idle int
	// leftover is how far a listener without order_by has read what it blocked
	// when it had one.
	leftover uint64
}

// key is the state of an order_by value that has unfinished messages. They are,
// in order: one that runs or those that are parked, the followers, and those
// that are blocked. Keys whose hashes collide only wait for each other.
type key struct {
	running bool
	// parked is above 1 only if they failed before the listener was ordered.
	// returned are those of them that are due, which can be before the job
	// that parked one has reported.
	parked    int
	returned  []item
	followers []item
	blocked   int
	// from is where in the blocked log to look for the first that is blocked.
	from uint64
}

func newOrder(l *loop) *order {
	return &order{loop: l, seed: maphash.MakeSeed(), keys: map[uint64]*key{}, hungry: map[*key]struct{}{}, leftover: 1}
}

func (o *order) keyed() bool { return o.listener.Key != nil }
func (o *order) full() bool  { return len(o.keys) >= maxKeys }

// keyOf sets the item's key, and returns its state. An item whose key cannot
// be read is rejected, in turn with the others of its kind.
func (o *order) keyOf(it *item) *key {
	it.key = maphash.Bytes(o.seed, o.valueOf(it))
	k := o.keys[it.key]
	if k == nil {
		k = &key{}
		o.keys[it.key] = k
	}
	return k
}

// valueOf returns the item's order_by value. Groups go by their own key.
func (o *order) valueOf(it *item) []byte {
	if stage := it.stage(); stage > 0 {
		return fmt.Appendf(nil, "group %d %s", stage, it.Record.Note.Group)
	}
	o.scope = model.Scope{Message: o.message(it)}
	// The value must be the same each time that the message is read back.
	o.scope.Message.Attempt, o.scope.Message.Redelivered = 1, false
	value, err := o.listener.Key.Eval(&o.scope)
	if err != nil {
		it.err = api.Reject(err)
	}
	// Senders differ in what they escape.
	if text := ""; bytes.IndexByte(value, '\\') >= 0 && json.Unmarshal(value, &text) == nil {
		return []byte(`"` + text + `"`)
	}
	return value
}

func holdsKey(record *broker.Record) bool { return record.Note != nil && record.Note.Retry }

// recover finds the keys that were waiting when the listener last stopped.
func (o *order) recover() error {
	if !o.keyed() {
		return nil
	}
	for _, cursor := range o.Cursors() {
		for records, err := range cursor.Scan(o.stopping, store.All()) {
			if err != nil {
				return err
			}
			for _, record := range records {
				it := item{Claim: store.Claim{Record: record}}
				if cursor == o.blocked {
					o.keyOf(&it).block(record.Seq)
				} else if holdsKey(record) {
					o.keyOf(&it).parked++
				}
			}
		}
	}
	for hash, k := range o.keys {
		o.advance(hash, k)
	}
	return nil
}

func (k *key) block(from uint64) {
	if k.blocked++; k.blocked == 1 || from < k.from {
		k.from = from
	}
}

// fed says that its followers amount to a refill, divided by parts.
func (k *key) fed(parts int) bool {
	n := len(k.followers) * parts
	return n >= refill || n > 0 && n*k.followers[0].weight() >= workerWeight
}

// admit takes in messages that are later than all that it knows of.
func (o *order) admit(items []item) {
	if !o.keyed() {
		if len(o.ready) > 0 {
			items = append(o.ready, items...)
		}
		o.ready = items
		return
	}
	var behind []item
	o.idle = len(items)
	for i := range items {
		it := &items[i]
		if k := o.keyOf(it); k.blocked > 0 || k.parked > 0 && len(k.followers) == 0 {
			behind = append(behind, *it)
		} else if k.running {
			k.followers = append(k.followers, *it)
		} else {
			k.running, o.ready, o.idle = true, append(o.ready, *it), o.idle-1
		}
	}
	o.block(behind)
}

// admitWaited takes in messages whose retry is due.
func (o *order) admitWaited(items []item) {
	if !o.keyed() {
		o.waited = append(o.waited, items...)
		return
	}
	var replayed []item
	for _, it := range items {
		if !holdsKey(it.Record) {
			replayed = append(replayed, it)
			continue
		}
		k := o.keyOf(&it)
		k.returned = append(k.returned, it)
		o.advance(it.key, k)
	}
	o.admit(replayed)
}

// block moves messages to the blocked log, or leaves them there.
func (o *order) block(items []item) {
	var moved []*broker.Record
	for i := range items {
		it := &items[i]
		if k := o.keys[it.key]; it.Cursor == o.blocked {
			k.block(it.Record.Seq)
			o.Store.Release(it.Claim)
		} else {
			k.block(o.blocked.Log().Last() + 1)
			moved = append(moved, o.successor(it))
		}
	}
	o.drop(items)
	if len(moved) > 0 {
		_ = o.blocking.Wait() // It bounds memory. The store reports its own failure.
		o.blocking = o.blocked.Log().Append(moved...)
	}
}

// settle takes in the items that are finished or parked.
func (o *order) settle(items []item) {
	if !o.keyed() {
		return
	}
	var behind []item
	for _, it := range items {
		k := o.keys[it.key]
		if k.running = false; it.fate == parked {
			k.parked++
		}
		if k.parked > len(k.returned) {
			behind, k.followers = append(behind, k.followers...), nil
			delete(o.hungry, k)
		} else if o.crowds(k) && o.Store.Sync() == nil {
			// Without the sync, a crash could bring this message back behind them.
			o.block(k.followers)
			k.followers = nil
		}
		o.advance(it.key, k)
	}
	o.block(behind)
}

// crowds says that the container can take no more, and that a key, which only
// one worker can serve, has more than a worker's share of what it holds.
func (o *order) crowds(k *key) bool {
	n := len(k.followers)
	return n*o.workers.most > o.messages && o.room() == 0 && k.parked == 0 && k.followers[n-1].Cursor != o.blocked
}

// advance lets a key's next message run, or be read back.
func (o *order) advance(hash uint64, k *key) {
	if !k.running && len(k.returned) > 0 {
		k.running, k.parked, o.waited = true, k.parked-1, append(o.waited, cut(&k.returned, 1)...)
	} else if !k.running && len(k.followers) > 0 {
		k.running, o.ready = true, append(o.ready, cut(&k.followers, 1)...)
	}
	if k.parked == 0 && k.blocked > 0 && !k.fed(2) {
		o.hungry[k] = struct{}{}
	} else if !k.running && k.parked == 0 && k.blocked == 0 {
		delete(o.keys, hash)
	}
}

// unblock reads back some of the blocked messages whose keys are free again.
func (o *order) unblock() {
	from := uint64(math.MaxUint64)
	if !o.keyed() && len(o.ready) == 0 {
		from = o.leftover
	}
	for k := range o.hungry {
		from = min(from, k.from)
	}
	if from > o.blocked.Log().Last() || o.room() == 0 {
		return
	}
	records, next, err := o.blocked.Read(o.stopping, from, 1024, 1<<20)
	if err != nil {
		return // The loop is stopping, or the store has failed.
	}
	store.Nudge(o.wake) // To come back for more.
	if o.leftover = next; !o.keyed() {
		o.admit(o.hold(itemsOf(o.blocked.Claim(nil, records...))))
		return
	}
	// A key that is fed is hungry no more, so some that are claimed may go back.
	var unwanted []store.Claim
	records = slices.DeleteFunc(records, func(record *broker.Record) bool { return !o.wants(&item{Claim: store.Claim{Record: record}}) })
	for _, it := range itemsOf(o.blocked.Claim(nil, records...)) {
		if !o.wants(&it) {
			unwanted = append(unwanted, store.Claim{Record: it.Record, Cursor: it.Cursor})
			continue
		}
		k := o.keys[it.key]
		k.followers, k.blocked, k.from = append(k.followers, o.hold([]item{it})...), k.blocked-1, it.Record.Seq+1
		if o.advance(it.key, k); k.blocked == 0 || k.fed(1) {
			delete(o.hungry, k)
		}
	}
	o.Store.Release(unwanted...)
	for k := range o.hungry {
		k.from = max(k.from, next)
	}
}

// wants says whether a blocked message is the next of a key that is hungry.
func (o *order) wants(it *item) bool {
	k := o.keyOf(it)
	_, hungry := o.hungry[k]
	return hungry && it.Record.Seq >= k.from
}

// close returns the items that it holds.
func (o *order) close() (items []item) {
	_ = o.blocking.Wait() // The store reports its own failure.
	for _, k := range o.keys {
		items = append(append(items, k.returned...), k.followers...)
	}
	return items
}
