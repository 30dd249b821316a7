package store_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/broker/brokertest"
	"github.com/flowd/flowd/runtime/broker/memory"
	"github.com/flowd/flowd/runtime/store"
)

// pipeline moves numbered messages through three logs, and knows what the store
// has promised about them.
type pipeline struct {
	*testing.T
	random *rand.Rand
	store  *store.Store
	ids    *store.Table
	stages [3]*store.Cursor

	// Messages below accepted are on disk, and those below offered may be.
	accepted, offered int
	// acked messages may be gone, and finished ones must be.
	acked, finished map[string]bool
	// saved is the least that the key "counter" may hold, and put the most.
	saved, put int
}

func TestMessagesMoveExactlyOnceThroughCrashes(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := &pipeline{T: t, random: rand.New(rand.NewPCG(seed, 0)), acked: map[string]bool{}, finished: map[string]bool{}}
				disk := memory.New()
				for range 15 {
					if err := p.live(brokertest.Crash(disk, p.random, 40)); err != nil && !errors.Is(err, brokertest.ErrCrashed) {
						t.Fatal(err)
					}
					disk = disk.Restarted()
				}
				p.finish(disk)
			})
		})
	}
}

// open recovers the store, and checks it against every promise so far.
func (p *pipeline) open(b broker.Broker) (err error) {
	if p.store, err = store.Open(p.Context(), b); err != nil {
		return err
	}
	p.ids, err = p.store.Table(p.Context(), "ids", 24*time.Hour)
	must(p.T, err)
	copies := map[string]int{}
	for i := range p.stages {
		p.stages[i] = p.store.Log(fmt.Sprint("stage/", i)).Only()
		var backlog store.Backlog
		for _, record := range pending(p.T, p.stages[i]) {
			copies[record.ID]++
			backlog = backlog.Plus(store.Backlog{Messages: 1, Bytes: int64(len(record.Body))})
		}
		if got := p.store.Backlog(p.stages[i]); got != backlog {
			p.Fatalf("stage %d counts %+v, and holds %+v", i, got, backlog)
		}
	}
	for n := range p.offered {
		id := strconv.Itoa(n)
		switch marked := p.ids.Has(id, time.Now()); {
		case copies[id] > 1, copies[id] == 1 && p.finished[id]:
			p.Fatalf("message %d is repeated", n)
		case copies[id] == 0 && n < p.accepted && !p.acked[id]:
			p.Fatalf("message %d is lost", n)
		case marked != (copies[id] == 1 || p.acked[id]):
			p.Fatalf("message %d has %d copies, and its mark is %v", n, copies[id], marked)
		}
		if copies[id] == 1 {
			delete(p.acked, id)
		}
	}
	counter, _ := strconv.Atoi(string(p.store.Get("counter")))
	if counter < p.saved || counter > p.put {
		p.Fatalf("the counter is %d, not from %d to %d", counter, p.saved, p.put)
	}
	p.saved, p.put = counter, counter
	return nil
}

// live works until a crash or, more rarely, a clean stop.
func (p *pipeline) live(b broker.Broker) (err error) {
	if err := p.open(b); err != nil {
		return err
	}
	steps := []func() error{p.send, p.send, p.move, p.move, p.moveGroup, p.ack, p.sync, p.wait}
	for n := p.random.IntN(60); n > 0 && err == nil; n-- {
		err = steps[p.random.IntN(len(steps))]()
		synctest.Wait() // So that a seed decides the order of the writes.
	}
	return errors.Join(err, p.synced(p.store.Close()))
}

// send offers again whatever a crash left in doubt, and some new messages.
func (p *pipeline) send() error {
	p.offered += 1 + p.random.IntN(6)
	var records []*broker.Record
	for n := p.accepted; n < p.offered; n++ {
		if id := strconv.Itoa(n); p.ids.Reserve(id, time.Now()) {
			records = append(records, &broker.Record{ID: id, Body: make([]byte, n%7), Dedupe: p.ids.Name()})
		}
	}
	err := p.stages[0].Log().Append(records...).Wait()
	if err == nil {
		p.accepted = p.offered
	}
	return err
}

// claimSome leaves gaps, so that records finish out of order.
func (p *pipeline) claimSome(stage int) []store.Claim {
	records := slices.DeleteFunc(pending(p.T, p.stages[stage]), func(*broker.Record) bool { return p.random.IntN(3) == 0 })
	return p.stages[stage].Claim(nil, records...)
}

func (p *pipeline) move() error {
	var moved []*broker.Record
	for _, claim := range p.claimSome(0) {
		moved = append(moved, claim.Moved())
	}
	return p.stages[1].Log().Append(moved...).Wait()
}

// moveGroup settles all with the last record of an atomic write.
func (p *pipeline) moveGroup() error {
	var from, to []*broker.Record
	for _, claim := range p.claimSome(1) {
		from, to = append(from, claim.Record), append(to, &broker.Record{ID: claim.Record.ID, Body: claim.Record.Body})
	}
	if len(to) == 0 {
		return nil
	}
	to[len(to)-1].Settles = p.stages[1].ReceiptFor(from)
	return p.stages[2].Log().AppendAtomic(to...).Wait()
}

func (p *pipeline) ack() error {
	claims := p.claimSome(2)
	for _, claim := range claims {
		p.acked[claim.Record.ID] = true
	}
	p.store.Ack(claims...)
	p.put++
	p.store.Put("counter", []byte(strconv.Itoa(p.put)))
	return nil
}

func (p *pipeline) sync() error { return p.synced(p.store.Sync()) }

func (p *pipeline) synced(err error) error {
	if err == nil {
		p.saved = p.put
		maps.Copy(p.finished, p.acked)
	}
	return err
}

// wait lets checkpoints and trims come by themselves.
func (p *pipeline) wait() error {
	time.Sleep(time.Duration(p.random.Int64N(int64(1500 * time.Millisecond))))
	return p.store.Err()
}

// finish works everything off, after which the disk must hold none of it.
func (p *pipeline) finish(disk *memory.Broker) {
	must(p.T, p.open(disk))
	defer p.store.Close()
	must(p.T, p.send())
	for p.store.Backlog(p.stages[:]...).Messages > 0 {
		must(p.T, errors.Join(p.move(), p.moveGroup(), p.ack()))
	}
	if len(p.acked) != p.offered {
		p.Errorf("%d messages of %d came through", len(p.acked), p.offered)
	}
	time.Sleep(time.Minute)
	for _, stage := range p.stages {
		if n := stored(p.T, disk, stage.Log().Name()); n > 0 {
			p.Errorf("%s still holds %d records", stage.Log().Name(), n)
		}
	}
}
