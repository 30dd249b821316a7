// Package receiver lends messages to programs that ask for them through the
// API, and takes back those that are not acknowledged in time.
package receiver

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/wheel"
)

// mostLent is how much memory the messages that are lent may take.
const mostLent = 128 << 20

// Leases are the messages that receivers have.
type Leases struct {
	store *store.Store
	wheel *wheel.Wheel

	mu        sync.Mutex
	byReceipt map[string]*lease
	weight    int
}

type lease struct {
	claim store.Claim
	from  *destination.Subscription
	term  *term
}

// term is the end of the leases that were granted or extended together.
type term struct {
	timer  *wheel.Timer
	leases int
}

// New returns leases of which there are none yet.
func New(s *store.Store, w *wheel.Wheel) *Leases {
	return &Leases{store: s, wheel: w, byReceipt: map[string]*lease{}}
}

// Receive lends the subscription's messages that match chosen.
func (l *Leases) Receive(ctx context.Context, from *destination.Subscription, chosen *selector.Selector, request control.Receive) ([]control.Delivery, error) {
	l.mu.Lock()
	lent, full := len(l.byReceipt), l.weight >= mostLent
	l.mu.Unlock()
	if full {
		return nil, control.Errorf(control.ErrFull, "receivers hold %d messages that they have not acknowledged: ack or nack some first", lent)
	}
	consumer, err := from.Consume(chosen)
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	consumer.Receiver = true
	claims, err := consumer.Take(ctx, max(request.Max, 1), request.Wait)
	if len(claims) == 0 {
		return nil, err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err := from.Destination().Err(); err != nil {
		from.Release(claims)
		return nil, err
	}
	deliveries, receipts, batch := make([]control.Delivery, len(claims)), make([]string, len(claims)), rand.Text()
	for i, claim := range claims {
		receipts[i] = batch + "-" + strconv.Itoa(i)
		message := claim.Record.Message()
		message.Destination, message.Redelivered = string(from.Destination().Ref), claim.Redelivered
		deliveries[i] = control.Delivery{Message: message, Receipt: receipts[i]}
		claim.Redelivered = true
		l.byReceipt[receipts[i]] = &lease{claim: claim, from: from}
		l.weight += store.Weight(claim.Record)
	}
	return deliveries, l.grant(receipts, request.Lease)
}

// grant makes the leases that exist end that long from now. l.mu is held.
func (l *Leases) grant(receipts []string, length time.Duration) (unknown error) {
	t := &term{}
	t.timer = l.wheel.At(time.Now().Add(cmp.Or(length, control.DefaultLease)), func() {
		_ = l.giveBack(l.end(receipts, t)) // Others may have ended by now.
	})
	for _, receipt := range receipts {
		if lease := l.byReceipt[receipt]; lease == nil {
			unknown = errUnknown(receipt)
		} else if lease.term != t {
			lease.term.leave()
			lease.term = t
			t.leases++
		}
	}
	if t.leases == 0 {
		t.timer.Stop()
	}
	return unknown
}

func (t *term) leave() {
	if t != nil {
		if t.leases--; t.leases == 0 {
			t.timer.Stop()
		}
	}
}

func errUnknown(receipt string) error {
	return control.Errorf(control.ErrNotFound, "there is no receipt %.60q: its lease may be over, and the message delivered again", receipt)
}

// end removes the leases that exist and, if t is given, still have that term.
func (l *Leases) end(receipts []string, t *term) (ended []*lease, unknown error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, receipt := range receipts {
		lease := l.byReceipt[receipt]
		if lease == nil || t != nil && lease.term != t {
			unknown = errUnknown(receipt)
			continue
		}
		delete(l.byReceipt, receipt)
		lease.term.leave()
		l.weight -= store.Weight(lease.claim.Record)
		ended = append(ended, lease)
	}
	return ended, unknown
}

func (l *Leases) giveBack(ended []*lease, unknown error) error {
	claims := map[*destination.Subscription][]store.Claim{}
	for _, lease := range ended {
		claims[lease.from] = append(claims[lease.from], lease.claim)
	}
	for subscription, claims := range claims {
		subscription.Release(claims)
	}
	return unknown
}

// Ack finishes messages, and returns once that is on disk. Like Nack and
// Extend, it acts on every receipt that it knows, and then fails if there was
// another.
func (l *Leases) Ack(_ context.Context, receipts []string) error {
	ended, unknown := l.end(receipts, nil)
	claims := make([]store.Claim, len(ended))
	for i, lease := range ended {
		claims[i] = lease.claim
	}
	l.store.Ack(claims...)
	return cmp.Or(l.store.Sync(), unknown)
}

// Nack gives messages back.
func (l *Leases) Nack(_ context.Context, receipts []string) error {
	return l.giveBack(l.end(receipts, nil))
}

// Revoke ends the leases on the messages of destinations that are closed.
func (l *Leases) Revoke() {
	var receipts []string
	l.mu.Lock()
	for receipt, lease := range l.byReceipt {
		if lease.from.Destination().Err() != nil {
			receipts = append(receipts, receipt)
		}
	}
	l.mu.Unlock()
	_ = l.giveBack(l.end(receipts, nil)) // Some may have ended by now.
}

// Extend makes leases end that long from now.
func (l *Leases) Extend(_ context.Context, receipts []string, length time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.grant(receipts, length)
}
