// Package store turns a broker's streams into logs that many goroutines write
// to, and that are worked off through cursors.
//
// A Log commits whatever is waiting as one group. A Cursor knows which of a
// log's records are acknowledged, in any order. Acknowledgements are kept in
// memory and saved by a checkpoint soon after, so a crash may bring a record
// back. But a record can also settle another (broker.Record.Settles): then the
// acknowledgement is part of that write, and recovery finds it there. Every
// move of a message between logs uses that, and so happens exactly once.
//
// A failed write leaves it unknown what is stored. The store then fails as a
// whole, and the next start recovers from what the disk holds.
//
// In a cluster one daemon has the store, and all reach it as clients (client.go).
package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/flowd/flowd/runtime/broker"
)

// Volatile ends the name of a log that lives in memory.
const Volatile = "/memory"

var errClosed = errors.New("the store is closed")

// Store holds logs, and small values by key. It is safe for concurrent use.
type Store struct {
	// One of broker and keeper is set.
	broker broker.Broker
	keeper Keeper
	// ctx ends, with the cause, when the store fails or closes.
	ctx     context.Context
	fail    context.CancelCauseFunc
	workers sync.WaitGroup

	// mu guards the bookkeeping of the store and of all its logs, cursors and
	// tables, so that a move between two logs is seen as one step. It is never
	// held during I/O.
	mu      sync.Mutex
	logs    map[string]*Log
	cursors map[string]*Cursor
	tables  map[string]*table
	// names are those of the logs, sorted.
	names []string
	// changes counts every append and acknowledgement.
	changes uint64
	writing int
	// cached is the size of all the logs' tails.
	cached int

	checkpoints checkpoints
	snapshot    *Snapshot
}

func newStore(b broker.Broker) *Store {
	return &Store{broker: b, logs: map[string]*Log{}, cursors: map[string]*Cursor{}, tables: map[string]*table{}, checkpoints: newCheckpoints()}
}

// Open recovers what the broker holds.
func Open(ctx context.Context, b broker.Broker) (*Store, error) {
	s := newStore(b)
	s.ctx, s.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := s.recover(ctx); err != nil {
		s.fail(err)
		return nil, err
	}
	s.workers.Go(s.keepCheckpoints)
	if err := s.Sync(); err != nil {
		s.workers.Wait()
		return nil, err
	}
	return s, nil
}

// Close saves what is acknowledged, and that there was no crash. Appends must
// have ended.
func (s *Store) Close() error {
	s.mu.Lock()
	s.checkpoints.closing = true
	for _, cursor := range s.cursors {
		if !cursor.claimed.IsEmpty() {
			s.touch(cursor.log)
		}
	}
	s.mu.Unlock()
	err := s.Sync()
	s.fail(errClosed)
	s.workers.Wait()
	return err
}

// Fail makes the store fail, as when what it holds cannot be used.
func (s *Store) Fail(cause error) { s.fail(cause) }

// Failed is closed when the store has failed, or closed. Err then says why.
func (s *Store) Failed() <-chan struct{} { return s.ctx.Done() }

// Err returns why the store cannot be used any more, or nil.
func (s *Store) Err() error { return context.Cause(s.ctx) }

// Room returns an error while storage is too full to take new work.
func (s *Store) Room() error {
	if s.keeper != nil {
		return nil // It refuses the sends.
	}
	return s.broker.Room()
}

// Log returns the named log. Nothing is stored for it until it is used.
func (s *Store) Log(name string) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log(name)
}

func (s *Store) log(name string) *Log {
	log, ok := s.logs[name]
	if !ok {
		log = &Log{store: s, name: name, volatile: strings.HasSuffix(name, Volatile), cursors: map[string]*Cursor{}}
		s.logs[name] = log
		i, _ := slices.BinarySearch(s.names, name)
		s.names = slices.Insert(s.names, i, name)
	}
	return log
}

// Existing returns the named log if it has ever held a record, or else nil.
func (s *Store) Existing(name string) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	if log := s.logs[name]; log != nil && log.Last() > 0 {
		return log
	}
	return nil
}

// Logs returns the logs whose names start with prefix, sorted by name.
func (s *Store) Logs(prefix string) []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	var logs []*Log
	for _, name := range withPrefix(s.names, prefix) {
		logs = append(logs, s.logs[name])
	}
	return logs
}

// withPrefix returns the part of a sorted list that starts with prefix.
func withPrefix(sorted []string, prefix string) []string {
	first, _ := slices.BinarySearch(sorted, prefix)
	end := first
	for end < len(sorted) && strings.HasPrefix(sorted[end], prefix) {
		end++
	}
	return sorted[first:end]
}

// Delete removes logs that are no longer in use, with their records. It waits
// for a snapshot that needs those.
func (s *Store) Delete(logs []*Log) error {
	// The logs' records may hold acknowledgements that are saved nowhere else.
	if err := s.Sync(); err != nil {
		return err
	}
	s.lockUnheld(logs)
	for _, log := range logs {
		for _, cursor := range log.cursors {
			cursor.remove()
		}
		s.cached, log.tail = s.cached-log.tail.weight, tail{}
		delete(s.logs, log.name)
		if i, found := slices.BinarySearch(s.names, log.name); found {
			s.names = slices.Delete(s.names, i, i+1)
		}
		delete(s.tables, log.name)
		delete(s.checkpoints.dirty, log)
		delete(s.checkpoints.untrimmed, log)
		s.put(logKey+log.name, []byte(`{"deleted":true}`))
	}
	s.mu.Unlock()
	if err := s.Sync(); err != nil {
		return err
	}
	for _, log := range logs {
		if err := s.broker.Delete(s.ctx, log.name); err != nil {
			s.fail(err)
			return err
		}
		s.Put(logKey+log.name, nil)
	}
	return s.Sync()
}

// Get returns the value that Put last gave key, or nil.
func (s *Store) Get(key string) []byte {
	if s.keeper != nil {
		return s.keeper.Get(key)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.checkpoints.values[key]
}

// Keys returns the keys that start with prefix, sorted.
func (s *Store) Keys(prefix string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.checkpoints
	if c.keys == nil {
		c.keys = slices.Sorted(maps.Keys(c.values))
	}
	return slices.Clone(withPrefix(c.keys, prefix))
}

// Put sets key's value, or removes it if value is nil. The next checkpoint
// saves it.
func (s *Store) Put(key string, value []byte) {
	if s.keeper != nil {
		s.keeper.Put(key, value)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(key, value)
}

// Activity returns a number that grows with every append and acknowledgement,
// and whether no append is under way.
func (s *Store) Activity() (changes uint64, quiet bool) {
	if s.keeper != nil {
		return s.keeper.Activity()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changes, s.writing == 0
}
