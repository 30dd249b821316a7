package destination

import (
	"context"
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/store"
)

// tidyStride is the most records of a lane that one round sifts or sets aside,
// so that a long backlog does not keep the other destinations waiting.
const tidyStride = 1 << 16

func (d *Destination) tidy(ctx context.Context, now time.Time) error {
	d.tidying.Lock()
	defer d.tidying.Unlock()
	if d.Err() != nil {
		return nil
	}
	d.settings.Load().ids.Expire(now)
	// A topic's subscriptions share its logs, and so their expiring spans.
	var expiring map[*store.Log][]store.Span
	for _, s := range d.Subscriptions() {
		s.mu.Lock()
		s.closeViews(now)
		s.mu.Unlock()
		for _, lane := range s.lanes {
			log := lane.cursor.Log()
			if log.Last() == 0 {
				continue
			}
			if _, asked := expiring[log]; !asked {
				if expiring == nil {
					expiring = map[*store.Log][]store.Span{}
				}
				expiring[log] = log.Expiring(now)
			}
			for _, span := range expiring[log] {
				if err := s.sweep(ctx, lane, span); err != nil {
					return err
				}
			}
			if err := s.siftAhead(ctx, lane); err != nil {
				return err
			}
			if err := s.setAside(ctx, lane); err != nil {
				return err
			}
		}
	}
	return nil
}

// holdsMessages says whether a subscription has any that are unfinished.
func (d *Destination) holdsMessages() bool {
	for _, s := range d.Subscriptions() {
		for _, lane := range s.lanes {
			if s.store.Backlog(lane.cursor).Messages > 0 {
				return true
			}
		}
	}
	return false
}

// sweep expires what nobody has come to take.
func (s *Subscription) sweep(ctx context.Context, l *lane, span store.Span) error {
	for records, err := range l.cursor.Scan(ctx, span) {
		if err != nil {
			return err
		}
		var next time.Time
		now := time.Now()
		expired := slices.DeleteFunc(s.Sift(l.cursor, records), func(record *broker.Record) bool {
			if at := record.ExpiresAt; at.After(now) && (next.IsZero() || at.Before(next)) {
				next = at
			}
			return !Expired(record, now)
		})
		if !next.IsZero() {
			l.cursor.Log().Expires(span.From, next)
		}
		s.mu.Lock()
		if claims := l.cursor.Claim(nil, expired...); len(claims) > 0 {
			s.expire(claims)
		}
		commit := s.expiring
		s.mu.Unlock()
		if err := commit.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// siftAhead applies a subscription's filter to what its consumers have not
// reached, so that messages it will never get neither count nor take up disk.
func (s *Subscription) siftAhead(ctx context.Context, l *lane) error {
	for read := 0; l.filtered && s.Terms().filters() && read < tidyStride; read += mostAhead {
		s.mu.Lock()
		from := max(l.sifted, 1)
		s.mu.Unlock()
		if from > l.cursor.Log().Last() {
			break
		}
		records, next, err := l.cursor.Read(ctx, from, mostAhead, takeBytes)
		if err != nil {
			return err
		}
		s.Sift(l.cursor, records)
		s.mu.Lock()
		l.sifted = max(l.sifted, next)
		s.mu.Unlock()
	}
	return nil
}

// setAside moves the oldest messages of a queue to a lane of their own, if no
// consumer wants them and they keep much else from being trimmed.
func (s *Subscription) setAside(ctx context.Context, l *lane) error {
	through, pinned := l.cursor.Pinned()
	if !pinned || l.aside == nil {
		return nil
	}
	if l.aside == l {
		// Here they move to the lane's own end, which keeps their order only
		// if they all move at once.
		backlog := s.store.Backlog(l.cursor)
		if backlog.Messages > mostAhead || backlog.Bytes > 8*takeBytes {
			return nil
		}
		var all []*broker.Record
		for records, err := range l.cursor.Scan(ctx, store.All()) {
			if err != nil {
				return err
			}
			all = append(all, records...)
		}
		_, err := s.moveAside(l, all, true)
		return err
	}
	moved := 0
	for records, err := range l.cursor.Scan(ctx, store.Span{From: 1, To: through}) {
		if err != nil {
			return err
		}
		n, err := s.moveAside(l, records, false)
		if moved += n; err != nil || n < len(records) || moved >= tidyStride {
			return err
		}
	}
	return nil
}

// moveAside moves the leading records that are not wanted or, if whole, all or
// none. It returns how many.
func (s *Subscription) moveAside(l *lane, records []*broker.Record, whole bool) (int, error) {
	s.mu.Lock()
	var message api.Message
	n := slices.IndexFunc(records, func(record *broker.Record) bool {
		message = record.Message()
		for _, v := range s.views {
			if v.selector.Matches(&message) {
				return true
			}
		}
		return false
	})
	if n < 0 {
		n = len(records)
	}
	if n == 0 || whole && n < len(records) {
		s.mu.Unlock()
		return 0, nil
	}
	var moved []*broker.Record
	for _, claim := range l.cursor.Claim(nil, records[:n]...) {
		moved = append(moved, claim.Moved())
	}
	s.moving = true
	s.mu.Unlock()

	err := l.aside.cursor.Log().AppendAtomic(moved...).Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moving = false
	s.dispatch()
	return n, err
}
