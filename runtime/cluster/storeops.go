package cluster

import (
	"context"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/store"
)

// storeClient is a store.Keeper. Each of its methods stands beside the request
// that it makes, and what the keeper does for that.
type storeClient struct{ *member }

func (c storeClient) Confirm() error { return c.confirm() }

func (c storeClient) Activity() (uint64, bool) { return c.changes.Load(), c.writing.Load() == 0 }

// write counts a write as under way until done is called.
func (m *member) write() (done func()) {
	m.changes.Add(1)
	m.writing.Add(1)
	return func() {
		m.changes.Add(1)
		m.writing.Add(-1)
	}
}

type appendOp struct {
	Log     store.LogRef
	Records packs
	Atomic  bool
}

func (c storeClient) Append(log *store.Log, records []*broker.Record, atomic bool, done func(uint64, error)) {
	packed, err := pack(records)
	if c.must(err); err != nil {
		done(0, err)
		return
	}
	written := c.write()
	c.send(appendOp{log.Ref(), packed, atomic}, func(value any, err error, _ bool) {
		last, _ := value.(uint64)
		c.must(err)
		done(last, err)
		written()
	})
}

func (o appendOp) serve(s *session) (any, error) {
	records, err := o.Records.records()
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		s.forget(record.Settles)
	}
	log := s.engine.LogOf(o.Log)
	add := log.Append
	if o.Atomic {
		add = log.AppendAtomic
	}
	commit := add(records...)
	return task(func() (any, error) {
		err := commit.Wait()
		return log.Last(), err
	}), nil
}

type logsOp struct{ Prefix string }

type lasts map[string]uint64

func (c storeClient) Logs(prefix string) map[string]uint64 {
	return demand[lasts](c.member, logsOp{prefix})
}

func (o logsOp) serve(s *session) (any, error) {
	found := lasts{}
	for _, log := range s.store.Logs(o.Prefix) {
		found[log.Name()] = log.Last()
	}
	return found, nil
}

type lastOp struct {
	Log   string
	Least uint64
}

func (c storeClient) Last(ctx context.Context, log *store.Log, least uint64) (uint64, error) {
	return ask[uint64](ctx, c.member, lastOp{log.Name(), least})
}

func (o lastOp) serve(s *session) (any, error) {
	log := s.store.Log(o.Log)
	if log.Last() >= o.Least {
		return log.Last(), nil
	}
	return poll(func(ctx context.Context) (any, error) {
		wake := make(chan struct{}, 1)
		defer log.Watch(wake)()
		for log.Last() < o.Least {
			select {
			case <-wake:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
		return log.Last(), nil
	}), nil
}

type readOp struct {
	Cursor      string
	From        uint64
	Count, Size int
}

type page struct {
	Records packs
	Seqs    []uint64
	Next    uint64
}

func (c storeClient) Read(ctx context.Context, cursor *store.Cursor, from uint64, count, size int) ([]*broker.Record, uint64, error) {
	read, err := ask[page](ctx, c.member, readOp{cursor.ID(), from, count, size})
	var records []*broker.Record
	if err == nil {
		records, err = read.Records.records()
	}
	if err != nil {
		if ctx.Err() == nil {
			c.must(err)
		}
		return nil, from, err
	}
	for i, record := range records {
		record.Seq = read.Seqs[i]
	}
	return records, read.Next, nil
}

func (o readOp) serve(s *session) (any, error) {
	return poll(func(ctx context.Context) (any, error) {
		records, next, err := s.store.CursorOf(o.Cursor).Read(ctx, o.From, o.Count, o.Size)
		if err != nil {
			return nil, err
		}
		read := page{Next: next, Seqs: seqsOf(records)}
		read.Records, err = pack(records)
		return read, err
	}), nil
}

func seqsOf(records []*broker.Record) []uint64 {
	seqs := make([]uint64, len(records))
	for i, record := range records {
		seqs[i] = record.Seq
	}
	return seqs
}

// claimOp is for an owner's own logs, whose records the keeper need not hold.
type claimOp struct {
	Cursor string
	Seqs   []uint64
	// Sent is the first one's timestamp.
	Sent time.Time
}

func (c storeClient) Claim(cursor *store.Cursor, records []*broker.Record) (claims []store.Claim) {
	for _, got := range demand[delivery](c.member, claimOp{cursor.ID(), seqsOf(records), records[0].Timestamp}).Runs {
		for _, record := range records {
			if i := len(claims); i < len(got.Seqs) && got.Seqs[i] == record.Seq {
				claims = append(claims, store.Claim{Record: record, Cursor: cursor, Redelivered: got.Redelivered[i]})
			}
		}
	}
	return claims
}

func (o claimOp) serve(s *session) (any, error) {
	records := make([]*broker.Record, len(o.Seqs))
	for i, seq := range o.Seqs {
		records[i] = &broker.Record{Seq: seq, Timestamp: o.Sent}
	}
	claims := s.store.CursorOf(o.Cursor).Claim(nil, records...)
	s.hold(claims)
	return delivery{Runs: runsOf(claims)}, nil
}

type ackOp struct{ Runs []run }

func (c storeClient) Ack(claims []store.Claim) {
	if runs := runsOf(claims); runs != nil {
		c.changes.Add(1)
		c.tell(ackOp{runs})
	}
}

func (o ackOp) serve(s *session) (any, error) {
	for _, r := range o.Runs {
		receipts := make([]broker.Receipt, len(r.Seqs))
		for i, seq := range r.Seqs {
			receipts[i] = broker.Receipt{Cursor: r.Cursor, Seq: seq, Size: r.Sizes[i]}
		}
		s.store.Settle(receipts)
		s.forget(receipts...)
	}
	return nil, nil
}

type releaseOp struct{ Runs []run }

func (c storeClient) Release(claims []store.Claim) {
	if runs := runsOf(claims); runs != nil {
		c.changes.Add(1)
		c.tell(releaseOp{runs})
	}
}

func (o releaseOp) serve(s *session) (any, error) {
	byCursor := map[*store.Cursor][]store.Claim{}
	s.own.Lock()
	for _, r := range o.Runs {
		for i, seq := range r.Seqs {
			if claim, held := s.claims[r.Cursor][seq]; held {
				claim.Redelivered = r.Redelivered[i]
				byCursor[claim.Cursor] = append(byCursor[claim.Cursor], claim)
				delete(s.claims[r.Cursor], seq)
			}
		}
	}
	s.own.Unlock()
	for cursor, claims := range byCursor {
		s.engine.Release(cursor, claims)
	}
	return nil, nil
}

type backlogOp struct{ Cursors []string }

func (c storeClient) Backlog(cursors []*store.Cursor) store.Backlog {
	var o backlogOp
	for _, cursor := range cursors {
		o.Cursors = append(o.Cursors, cursor.ID())
	}
	return demand[store.Backlog](c.member, o)
}

func (o backlogOp) serve(s *session) (any, error) {
	var cursors []*store.Cursor
	for _, id := range o.Cursors {
		cursors = append(cursors, s.store.CursorOf(id))
	}
	return s.store.Backlog(cursors...), nil
}

type knownOp struct {
	Table  string
	Window time.Duration
	IDs    []string
}

type known struct {
	Each []bool
	Full bool
}

func (c storeClient) Known(table string, window time.Duration, ids []string) ([]bool, bool, error) {
	result := demand[known](c.member, knownOp{table, window, ids})
	return result.Each, result.Full, c.store.Err()
}

func (o knownOp) serve(s *session) (any, error) {
	return poll(func(ctx context.Context) (any, error) {
		table, err := s.store.Table(ctx, o.Table, o.Window)
		if err != nil {
			return nil, err
		}
		each, full, err := table.Known(o.IDs)
		return known{each, full}, err
	}), nil
}

type getOp struct{ Key string }

func (c storeClient) Get(key string) []byte { return demand[[]byte](c.member, getOp{key}) }

func (o getOp) serve(s *session) (any, error) { return s.store.Get(o.Key), nil }

type putOp struct {
	Key   string
	Value []byte
}

func (c storeClient) Put(key string, value []byte) { c.tell(putOp{key, value}) }

func (o putOp) serve(s *session) (any, error) {
	s.store.Put(o.Key, o.Value)
	return nil, nil
}

type syncOp struct{ Unused bool }

func (c storeClient) Sync() error {
	_, err := ask[any](context.Background(), c.member, syncOp{})
	c.must(err)
	return err
}

func (syncOp) serve(s *session) (any, error) {
	return task(func() (any, error) { return nil, s.store.Sync() }), nil
}
