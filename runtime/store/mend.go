package store

import (
	"context"
	"maps"
	"slices"

	"github.com/flowd/flowd/runtime/broker"
)

// Streams returns those that Mend replaces or does away with.
func (d *Damage) Streams() []string {
	return append(slices.Sorted(maps.Keys(d.replaced)), stateStream)
}

// Mend writes to an empty broker the streams that take the place of Streams.
// With the others they make a store that has all that could be read. progress
// is told of each record. Call it once.
func (d *Damage) Mend(ctx context.Context, into broker.Broker, progress func(records int)) error {
	s := d.draft
	for _, log := range s.Logs("") {
		if d.replaced[log.name] || d.Forgetful {
			if err := d.mendLog(ctx, log, into, progress); err != nil {
				return err
			}
		}
		s.put(logKey+log.name, log.save())
	}
	if d.Forgetful {
		s.put(runningKey, []byte("1")) // So that what comes again is marked as that.
	}
	records, err := encodeValues(s.checkpoints.values)
	if err != nil {
		return err
	}
	state, err := into.Open(ctx, stateStream, false)
	if err == nil {
		// The stream is not to be empty, even if there are no values.
		_, err = state.Append(ctx, append(records, &broker.Record{Body: []byte("{}")}), false)
	}
	return err
}

// mendLog counts a log's bytes afresh and, if its stream is to be replaced,
// copies it. An empty record keeps the place of each that is lost.
func (d *Damage) mendLog(ctx context.Context, log *Log, into broker.Broker, progress func(int)) (err error) {
	r, from := d.remnant(log.name), log.needed()
	out := copier{ctx: ctx, next: from}
	if d.replaced[log.name] {
		if out.stream, err = into.Open(ctx, log.name, false); err != nil {
			return err
		}
		log.base = from - 1
	}
	log.bytes = 0
	for _, cursor := range log.cursors {
		cursor.bytes = 0
	}
	err = r.each(from, func(record *broker.Record) error {
		if record.Seq <= log.Last() {
			log.bytes += int64(len(record.Body))
		}
		for _, cursor := range log.cursors {
			if cursor.acked(record.Seq) {
				cursor.bytes += int64(len(record.Body))
			}
		}
		progress(1)
		return out.add(record)
	})
	if err == nil {
		err = out.padTo(r.end + 1)
	}
	if err != nil {
		return err
	}
	return out.flush()
}

// copier appends records to a stream in groups, or drops them if it has none.
type copier struct {
	ctx     context.Context
	stream  broker.Stream
	next    uint64
	records []*broker.Record
	bytes   int
}

func (c *copier) padTo(seq uint64) (err error) {
	for c.next < seq && err == nil {
		err = c.add(&broker.Record{Seq: c.next})
	}
	return err
}

func (c *copier) add(record *broker.Record) error {
	if err := c.padTo(record.Seq); err != nil {
		return err
	}
	c.next, c.records, c.bytes = c.next+1, append(c.records, record), c.bytes+len(record.Body)
	if len(c.records) < groupRecords && c.bytes < groupBytes {
		return nil
	}
	return c.flush()
}

func (c *copier) flush() error {
	err := context.Cause(c.ctx)
	if err == nil && c.stream != nil && len(c.records) > 0 {
		_, err = c.stream.Append(c.ctx, c.records, false)
	}
	c.records, c.bytes = nil, 0
	return err
}
