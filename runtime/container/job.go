package container

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// job is one batch on its way from the loop, through a worker, to the disk.
type job struct {
	items      []item
	submission *submission
	probe      bool
	// postponed says to park the items without running them.
	postponed bool

	round     chain.Round
	took      time.Duration
	trouble   *trouble
	succeeded int64
	commits   store.Commits
	// err is the store's failure.
	err error
}

// bench is a worker's memory, kept from one job to the next.
type bench struct {
	exchanges []chain.Exchange
	batch     []*chain.Exchange
	parcels   []destination.Parcel
	// senders has the index of each parcel's item.
	senders []int
	// round is a caller's. A job has its own, which outlives its bench.
	round chain.Round
}

var benches = sync.Pool{New: func() any { return new(bench) }}

func takeBench(n int) *bench {
	b := benches.Get().(*bench)
	if cap(b.exchanges) < n {
		b.exchanges = make([]chain.Exchange, n, min(2*n, max(n, maxBatch)))
	}
	b.exchanges, b.batch, b.parcels, b.senders = b.exchanges[:n], b.batch[:0], b.parcels[:0], b.senders[:0]
	return b
}

func (b *bench) leave() {
	var none api.Message
	for i := range b.exchanges {
		b.exchanges[i].Reset(&none, chain.Terms{})
	}
	benches.Put(b)
}

func (l *loop) work(j *job) {
	if j.postponed {
		j.commits = l.postpone(j.items)
	} else {
		j.err = l.process(j)
	}
	var acks []store.Claim
	if j.submission == nil {
		acks = make([]store.Claim, 0, len(j.items))
		for i := range j.items {
			if j.items[i].fate == finished {
				acks = append(acks, j.items[i].Claim)
			}
		}
	}
	l.ran <- j
	if j.err == nil {
		j.err = j.commits.Wait()
	}
	if j.err == nil {
		l.report.processed.Add(j.succeeded)
		l.Store.Ack(acks...)
	}
	j.round.End()
	l.stored <- j
}

// process runs the chain, and starts the writes that follow from it.
func (l *loop) process(j *job) error {
	if !l.memory.take(l.ctx) {
		return nil
	}
	defer l.memory.give()
	if err := l.Store.Confirm(); err != nil {
		return err
	}
	if l.listener.Delivery == model.AtMostOnce {
		if err := l.acknowledgeFirst(j.items); err != nil {
			return err
		}
	}
	b := takeBench(len(j.items))
	defer b.leave()
	started, terms := time.Now(), chain.Terms{Stage: j.items[0].stage(), Round: &j.round, Memory: l.memory.current}
	for i := range j.items {
		it, x := &j.items[i], &b.exchanges[i]
		message := l.message(it)
		x.Reset(&message, terms)
		if x.Err = it.fault(); it.Record != nil && destination.Expired(it.Record, started) {
			x.Err = errExpired
		}
		b.batch = append(b.batch, x)
	}
	l.Chain.Run(l.ctx, b.batch)
	j.took = time.Since(started)

	retries, deaths := l.judge(j, b)
	l.pack(j, b, deaths)
	if len(retries) > 0 && l.order.keyed() {
		// Else a crash could bring a key's earlier message back behind this one.
		if err := l.Store.Sync(); err != nil {
			return err
		}
	}
	j.commits = l.retries.Put(retries)
	return l.post(j, b)
}

// acknowledgeFirst makes sure that no crash brings the items back.
func (l *loop) acknowledgeFirst(items []item) error {
	claims := make([]store.Claim, len(items))
	for i := range items {
		claims[i], items[i].Cursor = items[i].Claim, nil
	}
	l.Store.Ack(claims...)
	return l.Store.Sync()
}

// pack makes a parcel of all that each finished item is to store.
func (l *loop) pack(j *job, b *bench, deaths map[*chain.Exchange]*broker.Record) {
	for _, i := range b.senders {
		x := b.batch[i]
		// An input that came again after it was gathered would be in two groups.
		exact := l.listener.Delivery == model.Transacted || j.items[i].stage() < len(l.collectors) && l.Chain.Has(chain.Collects)
		if it := &j.items[i]; it.emitted != nil {
			x.Sends = l.repeats.Sift(it.emitted, it.gathered, x.Sends)
		}
		if record := deaths[x]; record != nil {
			l.bury(x, record)
			exact = exact || len(x.Sends) == 1 && x.Err != nil
		}
		if l.memory.hold(x); x.Again {
			x.Sends = append(x.Sends, l.rerun(&j.items[i]))
		}
		parcel := destination.Parcel{Sends: x.Sends}
		if exact {
			parcel.Settles = j.items[i].Receipt()
		}
		b.parcels = append(b.parcels, parcel)
	}
}

// post stores the parcels, and waits for room where a destination is full. The
// chain's work is kept meanwhile, so that none of its effects repeat.
func (l *loop) post(j *job, b *bench) error {
	const shortest, longest = time.Millisecond, 50 * time.Millisecond
	parcels, senders := b.parcels, b.senders
	for wait := shortest; len(parcels) > 0; wait = min(2*wait, longest) {
		n, commits, err := l.Poster.Post(parcels)
		if err != nil && !errors.Is(err, control.ErrFull) {
			return err
		}
		for _, i := range senders[:n] {
			if j.items[i].fate = finished; b.exchanges[i].Err == nil {
				j.succeeded++
			}
			l.memory.posted(&b.exchanges[i])
		}
		if j.commits, parcels, senders = append(j.commits, commits...), parcels[n:], senders[n:]; n > 0 {
			wait = shortest
		}
		if err != nil && !l.awaitRoom(err, wait, wait == longest) {
			acted := slices.ContainsFunc(senders, func(i int) bool { return b.exchanges[i].Acted })
			if !acted && l.listener.Delivery != model.AtMostOnce {
				for _, i := range senders {
					j.items[i].Redelivered = true
				}
				break
			}
			// These messages must not run again, so the limit gives way.
			for i := range parcels[0].Sends {
				parcels[0].Sends[i].Forced = true
			}
		}
	}
	return nil
}

// awaitRoom waits a little, and says whether to try again.
func (l *loop) awaitRoom(refusal error, wait time.Duration, lasting bool) bool {
	if lasting {
		l.report.starved.Add(1)
		defer l.report.starved.Add(-1)
		l.Note(refusal)
		l.Log.Warn("waiting for room", "error", refusal)
	}
	select {
	case <-time.After(wait):
		return true
	case <-l.hurried.Done():
		return false
	}
}

// postpone parks items that have not failed, to run at the next start.
func (c *Container) postpone(items []item) store.Commits {
	now, records := time.Now(), make([]*broker.Record, len(items))
	for i := range items {
		records[i] = c.successor(&items[i])
		records[i].Due, items[i].fate = now, parked
	}
	return c.retries.Put(records)
}
