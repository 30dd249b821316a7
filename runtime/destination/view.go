package destination

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/store"
)

const (
	// A view reads about twice as far ahead as its consumers take at a time.
	leastAhead, mostAhead = 64, 4096
	// aheadBytes is the room that each record read ahead is allowed.
	aheadBytes = 1 << 10
	// takeBytes ends a delivery early.
	takeBytes = 4 << 20
	// viewLinger keeps an unused view for the next request of a receiver, who
	// would otherwise read past the same unmatched messages again.
	viewLinger = 30 * time.Second
)

// view is a subscription as the consumers with one selector see it. Each view
// reads the lanes at its own pace, so that messages which it does not match,
// and consumers that are slow, hold up nobody else. It is guarded by the
// subscription's lock.
type view struct {
	*Subscription
	selector *selector.Selector
	buffers  []buffer // one for each lane
	ahead    int
	users    int
	unused   time.Time
	wake     chan struct{}
	close    context.CancelFunc
}

// buffer holds the matching records before next that the view has not offered.
type buffer struct {
	records []*broker.Record
	bytes   int
	next    uint64
}

func (s *Subscription) view(chosen *selector.Selector) *view {
	v, ok := s.views[chosen.String()]
	if !ok {
		v = &view{Subscription: s, selector: chosen, buffers: make([]buffer, len(s.lanes)), ahead: leastAhead, wake: make(chan struct{}, 1)}
		for i := range v.buffers {
			v.buffers[i].next = 1
		}
		var ctx context.Context
		ctx, v.close = context.WithCancel(s.destination.ctx)
		s.destination.workers.Go(func() { v.fill(ctx) })
		s.views[chosen.String()] = v
	}
	return v
}

// closeViews closes those that have been unused for viewLinger by now.
func (s *Subscription) closeViews(now time.Time) {
	for key, v := range s.views {
		if v.users == 0 && now.Sub(v.unused) >= viewLinger {
			v.close()
			delete(s.views, key)
		}
	}
}

func (v *view) unread(i int) bool { return v.buffers[i].next <= v.lanes[i].cursor.Log().Last() }

// fill keeps the buffers filled until ctx ends or the store fails.
func (v *view) fill(ctx context.Context) {
	for _, lane := range v.lanes {
		defer lane.cursor.Log().Watch(v.wake)()
	}
	for stride := 1; ctx.Err() == nil; {
		v.mu.Lock()
		i, from, ahead := v.nextRead()
		expiring := v.expiring
		v.mu.Unlock()
		if i < 0 {
			select {
			case <-v.wake:
			case <-ctx.Done():
			}
			continue
		}
		// Expired messages must not be read faster than they are moved.
		if expiring.Wait() != nil {
			return
		}
		lane, count := v.lanes[i], min(ahead*stride, mostAhead)
		records, next, err := lane.cursor.Read(ctx, from, count, count*aheadBytes)
		if err != nil {
			return
		}
		read := len(records)
		// Where few records match, it reads more at a time.
		if records = v.matching(v.Sift(lane.cursor, records)); len(records) < min(read, ahead)/2 {
			stride = min(stride*2, mostAhead/leastAhead)
		} else if len(records) > ahead {
			stride = max(stride/2, 1)
		}
		v.mu.Lock()
		v.buffers[i].add(records)
		v.buffers[i].next, lane.sifted = next, max(lane.sifted, next)
		v.dispatch()
		v.mu.Unlock()
	}
}

// nextRead returns the first lane that needs reading, or -1.
func (v *view) nextRead() (lane int, from uint64, ahead int) {
	records, bytes := 0, 0
	for i, b := range v.buffers {
		if records, bytes = records+len(b.records), bytes+b.bytes; records >= v.ahead || bytes >= v.ahead*aheadBytes {
			break
		}
		if v.unread(i) {
			return i, b.next, v.ahead
		}
	}
	return -1, 0, 0
}

func (v *view) matching(records []*broker.Record) []*broker.Record {
	if v.selector == nil {
		return records
	}
	var message api.Message
	return slices.DeleteFunc(records, func(record *broker.Record) bool {
		message = record.Message()
		return !v.selector.Matches(&message)
	})
}

func (b *buffer) add(records []*broker.Record) {
	b.records = append(b.records, records...)
	for _, record := range records {
		b.bytes += len(record.Body)
	}
}

// takeBack offers again the released records that the view has read past.
func (v *view) takeBack(i int, records []*broker.Record) {
	b := &v.buffers[i]
	b.add(slices.DeleteFunc(v.matching(slices.Clone(records)), func(record *broker.Record) bool {
		_, held := slices.BinarySearchFunc(b.records, record, bySeq)
		return held || record.Seq >= b.next
	}))
	slices.SortStableFunc(b.records, bySeq)
}

func bySeq(a, b *broker.Record) int { return cmp.Compare(a.Seq, b.Seq) }

// take claims up to want messages, and no more than a fair share among rivals.
// dry says that there are none to read either.
func (v *view) take(want, rivals int) (claims []store.Claim, dry bool) {
	v.ahead = min(max(2*want, leastAhead), mostAhead)
	defer func() {
		if i, _, _ := v.nextRead(); i >= 0 {
			store.Nudge(v.wake)
		}
	}()
	room := takeBytes
	for i := range v.buffers {
		b := &v.buffers[i]
		if len(claims) == 0 && len(b.records) > 0 && rivals > 1 {
			want = min(want, (len(b.records)+rivals-1)/rivals)
		}
		for len(b.records) > 0 {
			if len(claims) >= want || room <= 0 {
				return claims, false
			}
			n := 0
			for ; n < min(want-len(claims), len(b.records)) && room > 0; n++ {
				room -= len(b.records[n].Body)
				b.bytes -= len(b.records[n].Body)
			}
			claims = v.unexpired(v.lanes[i].cursor.Claim(slices.Grow(claims, n), b.records[:n]...), len(claims))
			clear(b.records[:n])
			if b.records = b.records[n:]; len(claims) == 0 {
				room = takeBytes
			}
		}
		// A later lane must not overtake what this one has yet to read.
		if v.unread(i) {
			return claims, false
		}
	}
	return claims, true
}

// unexpired removes the expired ones from claims[from:].
func (v *view) unexpired(claims []store.Claim, from int) []store.Claim {
	var expired []store.Claim
	now := time.Now()
	live := slices.DeleteFunc(claims[from:], func(claim store.Claim) bool {
		if Expired(claim.Record, now) {
			expired = append(expired, claim)
			return true
		}
		return false
	})
	if len(expired) > 0 {
		v.expire(expired)
	}
	return claims[:from+len(live)]
}
