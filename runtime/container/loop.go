package container

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/flowd/flowd/runtime/store"
)

// A container stops taking messages when it holds this much, and this much
// more for each worker.
const (
	windowMessages, windowWeight = 4 * maxBatch, 24 << 20
	workerWeight                 = 1 << 20
)

// loop is one run of a container, from Start to Stop. Only its goroutine
// touches it, but for the channels and workers.
type loop struct {
	*Container
	feed Feed
	// ctx ends when work is to be cancelled, hurried before it, and stopping
	// before that, when no more work is to start.
	ctx, hurried, stopping context.Context
	hurry, stop            context.CancelFunc
	stopped                chan struct{}

	// ran and stored carry each job back: when its worker is free, and when
	// its writes are on disk.
	ran, stored chan *job
	due         chan []store.Claim
	submitted   chan *submission
	wake        chan struct{}

	// ready holds the messages that can run now. waited holds those that have
	// waited for a retry, which go first.
	ready, waited []item
	submissions   []*submission
	order         *order
	asked         bool
	messages      int
	weight        int
	jobs          int
	// parkAt is when what sources have emitted is parked, once hurried.
	parkAt time.Time

	workers workers
	// sizers has one for each stage of the chain.
	sizers []sizer
	outage outage
}

func newLoop(ctx context.Context, c *Container, feed Feed) *loop {
	l := &loop{
		Container: c, feed: feed, ctx: ctx, stopped: make(chan struct{}),
		ran: make(chan *job), stored: make(chan *job), due: make(chan []store.Claim),
		submitted: make(chan *submission), wake: make(chan struct{}, 1),
		workers: workers{least: c.listener.MinWorkers, most: c.listener.MaxWorkers, linger: c.listener.ScaleDownAfter},
		outage:  outage{backoff: c.Owner.Backoff, report: &c.report},
	}
	l.hurried, l.hurry = context.WithCancel(ctx)
	l.stopping, l.stop = context.WithCancel(ctx)
	l.order = newOrder(l)
	for stage := range len(c.collectors) + 1 {
		l.sizers = append(l.sizers, newSizer(c.Chain.Batches(stage) && !c.memory.shared()))
	}
	return l
}

// sizer returns that of a stage, which may be one that the chain no longer has.
func (l *loop) sizer(stage int) *sizer { return &l.sizers[min(stage, len(l.sizers)-1)] }

func (l *loop) run() {
	defer close(l.stopped)
	var retries sync.WaitGroup
	defer retries.Wait()
	defer l.blocked.Log().Watch(l.wake)()
	defer context.AfterFunc(l.hurried, func() { store.Nudge(l.wake) })()
	if l.order.recover() == nil {
		retries.Go(func() { l.Due(l.stopping, l.comeDue) })
		for _, collector := range l.collectors {
			retries.Go(func() { collector.Run(l.stopping, l.Wheel, l.retries.Put) })
		}
	} else {
		l.stop()
	}

	timer := time.NewTimer(0)
	defer timer.Stop()
	for stopping := l.stopping.Done(); ; {
		var deliveries, due <-chan []store.Claim
		var alarm <-chan time.Time
		now := time.Now()
		l.schedule(now)
		if stopping == nil && l.jobs == 0 {
			break
		}
		if l.asked {
			deliveries = l.feed.Consumer.Deliveries()
		}
		if stopping != nil && l.takesDue() {
			due = l.due
		}
		if at := l.nextAlarm(now); !at.IsZero() {
			timer.Reset(at.Sub(now))
			alarm = timer.C
		}
		select {
		case claims := <-deliveries:
			l.delivered(claims)
		case claims := <-due:
			l.order.admitWaited(l.hold(itemsOf(claims)))
		case s := <-l.submitted:
			l.submissions = append(l.submissions, s)
			l.hold(s.pending)
		case j := <-l.ran:
			l.jobRan(j)
		case j := <-l.stored:
			l.jobStored(j)
		case <-l.wake:
		case <-alarm:
		case <-stopping:
			stopping = nil
		}
	}
	l.giveBack(slices.Concat(l.waited, l.ready, l.order.close()))
	l.report.backingOff.Store(false)
}

// takesDue says whether there is a place for messages that have waited. They may
// pass the container's limit once, but not where order would take them out of
// waited, as it does those that are replayed.
func (l *loop) takesDue() bool {
	return len(l.waited) < maxBatch && (l.room() > 0 || len(l.waited) == 0 && !l.order.keyed())
}

func (l *loop) comeDue(claims []store.Claim) {
	select {
	case l.due <- claims:
	case <-l.stopping.Done():
		l.Store.Release(claims...)
	}
}

func (l *loop) delivered(claims []store.Claim) {
	l.asked = false
	l.order.admit(l.hold(itemsOf(claims)))
}

func (l *loop) nextAlarm(now time.Time) (at time.Time) {
	if l.outage.active && l.outage.probeAt.After(now) {
		at = l.outage.probeAt
	}
	if l.parkAt.After(now) && (at.IsZero() || l.parkAt.Before(at)) {
		at = l.parkAt
	}
	return at
}

// room returns how many more messages the container may hold.
func (l *loop) room() int {
	if l.weight >= windowWeight+l.workers.most*workerWeight {
		return 0
	}
	return max(windowMessages-l.messages, 0)
}

func (l *loop) hold(items []item) []item { return l.account(items, 1) }
func (l *loop) drop(items []item)        { l.account(items, -1) }

func (l *loop) account(items []item, sign int) []item {
	for i := range items {
		l.weight += sign * items[i].weight()
	}
	l.messages += sign * len(items)
	l.report.held.Add(int64(sign * len(items)))
	return items
}

// schedule starts the jobs that can run, and asks for what the next ones need.
func (l *loop) schedule(now time.Time) {
	l.scheduleSubmissions(now)
	if l.stopping.Err() != nil || !l.outage.allows(now) && !l.order.keyed() {
		l.withdraw()
		return
	}
	l.order.unblock()
	if !l.outage.allows(now) {
		// The next probe needs a key that has not failed, which may lie behind
		// many messages of those that have.
		if len(l.ready) == 0 {
			l.ask(min(refill, l.room()))
		}
		return
	}
	if l.outage.active {
		l.probe()
		return
	}
	for l.workers.free() > 0 && len(l.waited)+len(l.ready) > 0 {
		// What there is, is spread over the free workers.
		queue := &l.waited
		if len(l.waited) == 0 {
			queue = &l.ready
		}
		stage := (*queue)[0].stage()
		n := min(l.sizer(stage).size, (len(l.waited)+len(l.ready)-1)/l.workers.free()+1)
		items := cutStage(queue, n, stage)
		if len(l.waited) == 0 {
			items = append(items, cutStage(&l.ready, n-len(items), stage)...)
		}
		l.start(&job{items: items})
	}
	if free := l.workers.free(); free > 0 {
		// Past messages that cannot run, it reads in growing strides.
		l.ask(min(l.sizer(0).size*free+min(2*l.order.idle, refill), l.room()))
	}
}

// probe tries one message. Probes take turns between those that have waited
// and the others, so that no one message can keep the outage going.
func (l *loop) probe() {
	if len(l.ready) == 0 && len(l.waited) > 0 && l.outage.probes%2 == 1 && l.takes(l.room()) {
		l.withdraw()
		claims, _ := l.feed.Consumer.Take(l.stopping, 1, 0) // It fails only when the loop is to stop.
		l.delivered(claims)
	}
	queue := &l.ready
	if len(l.ready) == 0 || len(l.waited) > 0 && l.outage.probes%2 == 0 {
		queue = &l.waited
	}
	if len(*queue) > 0 && l.workers.free() > 0 {
		l.start(&job{items: cut(queue, 1)})
		l.withdraw()
	} else if len(*queue) == 0 {
		l.ask(min(1, l.room()))
	}
}

func (l *loop) takes(n int) bool { return l.feed.Consumer != nil && n > 0 && !l.order.full() }

// ask asks the subscription for up to n messages.
func (l *loop) ask(n int) {
	if !l.asked && l.takes(n) {
		l.feed.Consumer.Want(n)
		l.asked = true
	}
}

// withdraw leaves the subscription's messages to its other consumers. Those of
// an ordered listener, which has none, keep their places.
func (l *loop) withdraw() {
	if l.asked {
		l.feed.Consumer.Cancel()
		l.asked = false
	}
	if !l.order.keyed() {
		var unclaimed []item
		l.giveBack(slices.DeleteFunc(l.ready, func(it item) bool {
			kept := it.Cursor == nil || it.Cursor == l.blocked
			if kept {
				unclaimed = append(unclaimed, it)
			}
			return kept
		}))
		l.ready = unclaimed
	}
}

// giveBack releases items, to be delivered again from where they are stored.
func (l *loop) giveBack(items []item) {
	if len(items) == 0 {
		return
	}
	l.drop(items)
	var claims []store.Claim
	var unstored []item
	for _, it := range items {
		if it.Cursor != nil {
			claims = append(claims, it.Claim)
		} else {
			unstored = append(unstored, it)
		}
	}
	_ = l.postpone(unstored).Wait() // The store reports its own failure.
	if l.feed.Subscription != nil {
		l.feed.Subscription.Release(claims)
	} else {
		l.Store.Release(claims...)
	}
}

func (l *loop) start(j *job) {
	if l.outage.active && !j.postponed {
		j.probe, l.outage.probing = true, true
	}
	if l.needsWorker(j) {
		l.workers.take()
	}
	l.jobs++
	go l.work(j)
}

// needsWorker says whether a job counts against the concurrency. A source's
// submissions run beside each other.
func (l *loop) needsWorker(j *job) bool { return j.submission == nil || l.Exclusive && !j.postponed }

// jobRan frees a job's worker, and puts what it left unfinished back in line.
func (l *loop) jobRan(j *job) {
	now := time.Now()
	if !j.postponed {
		l.sizer(j.items[0].stage()).observe(len(j.items), j.took)
		l.outage.observe(j.probe, j.trouble, now)
	}
	var again, waited []item
	for _, it := range j.items {
		switch {
		case it.fate != unfinished:
		case it.Record != nil && !it.Record.Due.IsZero() && it.Record.Note != nil:
			waited = append(waited, it)
		default:
			again = append(again, it)
		}
	}
	if l.needsWorker(j) {
		l.workers.give(now)
	}
	if s := j.submission; s != nil {
		s.running, s.pending = false, prepend(again, s.pending)
		return
	}
	l.waited, l.ready = prepend(waited, l.waited), prepend(again, l.ready)
}

func prepend(front, queue []item) []item {
	if len(front) == 0 {
		return queue
	}
	return append(front, queue...)
}

// jobStored lets go of the items whose fate is now on disk.
func (l *loop) jobStored(j *job) {
	l.jobs--
	settled := slices.DeleteFunc(j.items, func(it item) bool { return it.fate == unfinished })
	if s := j.submission; s != nil {
		s.stored(settled, j.err)
	} else {
		l.order.settle(settled)
	}
	l.drop(settled)
	if j.err != nil {
		l.hurry()
		l.stop()
	}
	// The queue that the items were cut from may live on.
	clear(j.items)
}
