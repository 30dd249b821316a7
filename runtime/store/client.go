package store

import (
	"context"
	"strings"
	"time"

	"github.com/flowd/flowd/runtime/broker"
)

// Keeper is the store of another process, as a client reaches it. It acts on
// calls in the order in which they are made. When it is lost it fails the
// client, and its methods return at once.
type Keeper interface {
	// Append does not block. done gets the log's last record, once they are on disk.
	Append(log *Log, records []*broker.Record, atomic bool, done func(last uint64, err error))
	// Logs gives the last record of each log whose name starts with prefix.
	Logs(prefix string) map[string]uint64
	// Last returns the log's last record, once that is at least least.
	Last(ctx context.Context, log *Log, least uint64) (uint64, error)
	Read(ctx context.Context, cursor *Cursor, from uint64, count, size int) (records []*broker.Record, next uint64, err error)
	Claim(cursor *Cursor, records []*broker.Record) []Claim
	Ack(claims []Claim)
	Release(claims []Claim)
	Backlog(cursors []*Cursor) Backlog
	Known(table string, window time.Duration, ids []string) (known []bool, full bool, err error)
	Get(key string) []byte
	Put(key string, value []byte)
	Sync() error
	Activity() (changes uint64, quiet bool)
	// Confirm returns nil if the keeper cannot yet have given this client up.
	Confirm() error
}

// NewClient returns a store whose logs and cursors stand for the keeper's. It
// serves owners, and has none of what destinations, backups and orphans need.
func NewClient(keeper Keeper) *Store {
	s := newStore(nil)
	s.ctx, s.fail = context.WithCancelCause(context.Background())
	s.keeper = keeper
	return s
}

// Confirm returns an error if the store has failed, or if another daemon may
// by now be doing this one's work.
func (s *Store) Confirm() error {
	if s.keeper != nil {
		return s.keeper.Confirm()
	}
	return nil
}

// NewCommit returns a commit that is done once end has been called.
func NewCommit() (commit *Commit, end func(error)) {
	commit = &Commit{done: make(chan struct{})}
	return commit, func(err error) {
		commit.err = err
		close(commit.done)
	}
}

// LogRef names a log to a keeper, with what the client has said of it.
type LogRef struct {
	Name             string
	Fleeting, Latest bool
}

// Ref returns the log's.
func (l *Log) Ref() LogRef {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return LogRef{Name: l.name, Fleeting: l.fleeting, Latest: l.latest}
}

// LogOf returns the log that a client has named.
func (s *Store) LogOf(ref LogRef) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := s.log(ref.Name)
	log.fleeting, log.latest = log.fleeting || ref.Fleeting, log.latest || ref.Latest
	return log
}

// ID names the cursor in its store, as receipts do.
func (c *Cursor) ID() string { return c.id }

// CursorOf returns the cursor with that ID. For a subscription's that has been
// removed it returns one that has nothing pending.
func (s *Store) CursorOf(id string) *Cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cursor := s.cursors[id]; cursor != nil {
		return cursor
	}
	log, name, _ := strings.Cut(id, "#")
	if name == "" {
		return s.log(log).only()
	}
	return &Cursor{log: s.log(log), name: name, id: id, removed: true}
}

// Settle acknowledges what the receipts name.
func (s *Store) Settle(receipts []broker.Receipt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes++
	for _, receipt := range receipts {
		if cursor := s.cursors[receipt.Cursor]; cursor != nil {
			cursor.settle(receipt)
		}
	}
}

// Current is Last, but on a client it is never out of date.
func (l *Log) Current(ctx context.Context) (uint64, error) {
	if keeper := l.store.keeper; keeper != nil {
		last, err := keeper.Last(ctx, l, 0)
		if l.reach(last); err != nil {
			return 0, err
		}
	}
	return l.Last(), nil
}

// reach takes in that the keeper's log has that record.
func (l *Log) reach(last uint64) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if last > l.Last() {
		l.last.Store(last)
		for _, watcher := range l.watchers {
			Nudge(watcher)
		}
	}
}

func (l *Log) appendAtKeeper(records []*broker.Record, atomic bool) *Commit {
	commit, end := NewCommit()
	l.store.keeper.Append(l, records, atomic, func(last uint64, err error) {
		l.reach(last)
		end(err)
	})
	return commit
}

// follow keeps a client's Last up to date, until stop is called.
func (l *Log) follow() (stop func()) {
	ctx, cancel := context.WithCancel(l.store.ctx)
	go func() {
		for ctx.Err() == nil {
			last, err := l.store.keeper.Last(ctx, l, l.Last()+1)
			if l.reach(last); err != nil {
				return
			}
		}
	}()
	return cancel
}

// Learn has a client find the keeper's logs whose names start with prefix.
// Existing and Logs know only those that it has found.
func (s *Store) Learn(prefix string) {
	if s.keeper != nil {
		for name, last := range s.keeper.Logs(prefix) {
			s.Log(name).reach(last)
		}
	}
}
