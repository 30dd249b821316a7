package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flowd/flowd/runtime/broker"
)

// recover loads the last checkpoint, and then takes in the records written
// after it, with the acknowledgements and marks that they carry. Nothing else
// runs yet, so it needs no lock.
func (s *Store) recover(ctx context.Context) error {
	if err := s.loadValues(ctx); err != nil {
		return err
	}
	for key, value := range s.checkpoints.values {
		if name, ok := strings.CutPrefix(key, logKey); ok {
			if err := s.loadLog(ctx, name, value); err != nil {
				return fmt.Errorf("the saved state of %s: %w", name, err)
			}
		}
	}
	names, err := s.broker.Streams(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == stateStream }) {
		log, known := s.logs[name]
		if !known {
			return fmt.Errorf("%w: it has no record of how far %s was read", broker.ErrDamaged, name)
		}
		if log.stream, err = s.broker.Open(ctx, name, false); err != nil {
			return err
		}
		if log.base > 0 {
			log.stream = rebased{log.stream, log.base}
		}
	}
	crashed := s.checkpoints.values[runningKey] != nil
	for _, log := range s.Logs("") {
		if err := log.catchUp(ctx, crashed); err != nil {
			return err
		}
	}
	s.put(runningKey, []byte("1"))
	return nil
}

func (s *Store) loadValues(ctx context.Context) (err error) {
	c := &s.checkpoints
	if c.stream, err = s.broker.Open(ctx, stateStream, false); err != nil {
		return err
	}
	first, last := c.stream.Bounds()
	return readAll(ctx, stateStream, c.stream, Span{first, last}, func(records []*broker.Record) error {
		for _, record := range records {
			if _, err := s.takeValues(record); err != nil {
				return fmt.Errorf("%w: %w", broker.ErrDamaged, err)
			}
			c.written += len(record.Body)
		}
		clear(c.changed)
		return nil
	})
}

// takeValues takes in a record of the state stream, and returns what it changes.
func (s *Store) takeValues(record *broker.Record) (changed map[string][]byte, err error) {
	if err := json.Unmarshal(record.Body, &changed); err != nil {
		return nil, fmt.Errorf("record %d of %s: %w", record.Seq, stateStream, err)
	}
	for key, value := range changed {
		s.put(key, value)
	}
	return changed, nil
}

func (s *Store) loadLog(ctx context.Context, name string, value []byte) error {
	var saved savedLog
	if err := json.Unmarshal(value, &saved); err != nil {
		return err
	}
	if saved.Deleted {
		s.put(logKey+name, nil)
		return s.broker.Delete(ctx, name)
	}
	return s.restoreLog(name, saved)
}

func (s *Store) restoreLog(name string, saved savedLog) error {
	log := s.log(name)
	log.last.Store(saved.Last)
	log.bytes, log.expiries.last, log.base = saved.Bytes, saved.Expiring, saved.Base
	for name, state := range saved.Cursors {
		cursor := log.addCursor(name)
		cursor.floor, cursor.bytes, cursor.suspect = state.Floor, state.Bytes, state.Suspect
		if state.Done != nil {
			if err := cursor.done.UnmarshalBinary(state.Done); err != nil {
				return err
			}
			cursor.above = int64(cursor.done.GetCardinality())
		}
	}
	return nil
}

func (l *Log) catchUp(ctx context.Context, crashed bool) error {
	first, last := uint64(1), uint64(0)
	if l.stream != nil {
		first, last = l.stream.Bounds()
	}
	if last < l.Last() {
		return fmt.Errorf("%w: the last %d records of %s are missing", broker.ErrDamaged, l.Last()-last, l.name)
	}
	l.trimmed = first - 1
	// When those records expire is not saved, so they are looked through once.
	for seq := l.floor() + 1; seq <= l.expiries.last; seq = (seq/spanLength + 1) * spanLength {
		l.expiries.set(seq, time.Unix(0, 0))
	}
	err := readAll(ctx, l.name, l.stream, Span{l.Last() + 1, last}, func(records []*broker.Record) error {
		l.stored(records)
		return nil
	})
	if crashed {
		for _, cursor := range l.cursors {
			cursor.suspect = last
		}
	}
	if crashed || l.floor() > l.trimmed {
		l.store.touch(l)
	}
	return err
}

func readAll(ctx context.Context, name string, stream broker.Stream, span Span, take func([]*broker.Record) error) error {
	for next := span.From; next <= span.To; {
		records, err := stream.Fetch(ctx, next, int(min(span.To-next+1, 4096)), 4<<20)
		if err != nil {
			return err
		}
		if n := len(records); n == 0 || records[n-1].Seq != next+uint64(n)-1 {
			return fmt.Errorf("%w: %s lacks records from %d on", broker.ErrDamaged, name, next)
		}
		next += uint64(len(records))
		if err := take(records); err != nil {
			return err
		}
	}
	return nil
}
