package store

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/flowd/flowd/runtime/broker"
)

// unusedBase is for a log whose saved state is lost. It is so high that no
// receipt from before, even from after an earlier repair, can name a record.
func unusedBase() uint64 { return uint64(time.Now().Unix()) << 20 }

// Damage is what is wrong with a store that is not running.
type Damage struct {
	// Faults say what is wrong with its files.
	Faults []string
	Losses []Loss
	// Forgetful says that some of the saved values and acknowledgements are lost.
	Forgetful bool

	// draft is the store as it is to be. It has no broker.
	draft    *Store
	remnants map[string]*remnant
	// replaced are the streams that cannot stay as they are.
	replaced map[string]bool
}

// Loss counts the records that one cursor had pending, and that cannot be read.
type Loss struct {
	Log, Cursor string
	Records     uint64
	// More says that the log's end is gone, and that it may have been further on.
	More bool
}

// remnant is a broker.Remnant in the sequences of its log.
type remnant struct {
	broker.Remnant
	base uint64
	// end is the last record that the log is known to have had.
	end uint64
}

func (r *remnant) first() uint64 {
	if len(r.Spans) == 0 {
		return r.Last + r.base + 1
	}
	return r.Spans[0][0] + r.base
}

// each hands take the records from that one on.
func (r *remnant) each(from uint64, take func(*broker.Record) error) error {
	if r.Records == nil || from > r.Last+r.base {
		return nil
	}
	for record, err := range r.Records(max(from, r.base) - r.base) {
		if err == nil {
			record.Seq += r.base
			err = take(record)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", r.Name, err)
		}
	}
	return nil
}

// Assess holds what is left of a broker against its last checkpoint, and
// returns nil if nothing is wrong. If the checkpoint is itself damaged, adopt is
// called to give the logs the cursors that they lack, with Log.Rewound.
func Assess(remains broker.Remains, adopt func(*Store)) (*Damage, error) {
	d := &Damage{Faults: slices.Clone(remains.Faults), draft: newStore(nil), remnants: map[string]*remnant{}, replaced: map[string]bool{}}
	for _, found := range remains.Streams {
		d.remnants[found.Name] = &remnant{Remnant: found}
	}
	state := d.remnant(stateStream)
	delete(d.remnants, stateStream)
	if err := d.loadValues(state, remains.Used); err != nil {
		return nil, err
	}
	if err := d.loadLogs(state); err != nil {
		return nil, err
	}
	if d.Forgetful {
		adopt(d.draft)
	}
	if err := d.replay(); err != nil {
		return nil, err
	}
	for _, log := range d.draft.Logs("") {
		d.examine(log)
	}
	if len(d.Faults) == 0 {
		return nil, nil
	}
	return d, nil
}

func (d *Damage) remnant(name string) *remnant {
	if d.remnants[name] == nil {
		d.remnants[name] = &remnant{Remnant: broker.Remnant{Name: name}}
	}
	return d.remnants[name]
}

func (d *Damage) forget(format string, args ...any) {
	if !d.Forgetful {
		d.Forgetful, d.Faults = true, append(d.Faults, fmt.Sprintf(format, args...))
	}
}

func (d *Damage) crashed() bool { return d.draft.checkpoints.values[runningKey] != nil }

func (d *Damage) loadValues(state *remnant, used bool) error {
	from := state.first()
	if d.Faults = append(d.Faults, state.Faults...); len(state.Faults) > 0 && (state.Short || state.Headless || len(state.Spans) != 1) {
		d.Forgetful, from = true, 1 // Even what is trimmed may be of use.
	}
	// A record of all the values has runningKey, as have few others.
	var startsWhole, hasWhole bool
	err := state.each(from, func(record *broker.Record) error {
		changed, err := d.draft.takeValues(record)
		if err != nil {
			d.forget("%v", err)
		}
		_, whole := changed[runningKey]
		startsWhole, hasWhole = startsWhole || whole && record.Seq == state.first(), hasWhole || whole
		return nil
	})
	switch {
	case state.Last == 0 && used:
		d.forget("%s, which says how far each destination was read, is missing or empty", stateStream)
	case len(state.Spans) > 1, state.Headless && !startsWhole && (!hasWhole || !d.crashed()):
		d.forget("%s, which says how far each destination was read, lacks some of its records", stateStream)
	}
	return err
}

func (d *Damage) loadLogs(state *remnant) error {
	s := d.draft
	for _, key := range s.Keys(logKey) {
		name := key[len(logKey):]
		var saved savedLog
		if err := json.Unmarshal(s.Get(key), &saved); err != nil {
			return fmt.Errorf("the saved state of %s: %w", name, err)
		}
		if saved.Deleted {
			if len(d.remnant(name).Faults) > 0 {
				d.Faults, d.replaced[name] = append(d.Faults, d.remnant(name).Faults...), true
			}
			delete(d.remnants, name)
			continue
		}
		r := d.remnant(name)
		if d.Forgetful && len(r.Faults) == 0 && !r.Torn && r.Last > 0 && r.Last+saved.Base < saved.Last {
			continue // It is the state of an earlier log of that name.
		}
		if err := s.restoreLog(name, saved); err != nil {
			return fmt.Errorf("the saved state of %s: %w", name, err)
		}
		r.base = saved.Base
	}
	for _, name := range slices.Sorted(maps.Keys(d.remnants)) {
		r := d.remnants[name]
		switch {
		case s.logs[name] != nil:
		case r.Last == 0 && len(r.Faults) > 0: // Nothing shows that it was ever a log.
			d.Faults, d.replaced[name] = append(d.Faults, r.Faults...), true
		default:
			d.forget("%s has no record of how far %s was read", stateStream, name)
			log := s.log(name)
			r.base = unusedBase()
			log.base = r.base
			log.last.Store(r.first() - 1)
		}
	}
	for _, log := range s.Logs("") {
		r := d.remnants[log.name]
		log.trimmed, r.end = min(r.first()-1, log.Last()), max(r.Last+r.base, log.Last())
		if r.Headless || !d.Forgetful && !state.Torn {
			continue
		}
		// What was trimmed was finished, whatever an older checkpoint says.
		if trimmed := r.first() - 1; r.Last > 0 && trimmed > log.floor() {
			d.forget("%s, which says how far each destination was read, lacks its newest records", stateStream)
			log.skipTo(trimmed)
		}
	}
	return nil
}

// skipTo acknowledges all up to that record, but for the bytes.
func (l *Log) skipTo(seq uint64) {
	l.trimmed = seq
	l.last.Store(max(l.Last(), seq))
	for _, cursor := range l.cursors {
		gone := roaring64.New()
		gone.AddRange(cursor.floor+1, seq+1)
		cursor.ackAll(gone)
	}
}

// ackAll acknowledges records, but for their bytes.
func (c *Cursor) ackAll(records *roaring64.Bitmap) {
	c.done.Or(records)
	for c.done.Contains(c.floor + 1) {
		c.floor++
	}
	c.done.RemoveRange(0, c.floor+1)
	c.above = int64(c.done.GetCardinality())
}

// Rewound returns a new durable cursor, for which all the log has is pending.
// It is for the adopt of Assess.
func (l *Log) Rewound(name string) *Cursor {
	cursor := l.addCursor(name)
	cursor.floor = l.trimmed
	return cursor
}

// replay takes in the receipts that no checkpoint covers. One also shows that
// the record which it names was there.
func (d *Damage) replay() error {
	for _, log := range d.draft.Logs("") {
		err := d.remnant(log.name).each(log.Last()+1, func(record *broker.Record) error {
			if cursor := d.draft.cursors[record.Settles.Cursor]; cursor != nil {
				cursor.settle(record.Settles)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, cursor := range d.draft.cursors {
		r := d.remnant(cursor.log.name)
		if r.end = max(r.end, cursor.floor); cursor.above > 0 {
			r.end = max(r.end, cursor.done.Maximum())
		}
	}
	return nil
}

// needed returns the first record that a start would read.
func (l *Log) needed() uint64 { return min(l.floor(), l.Last()) + 1 }

// examine notes what a log lacks, and has its cursors pass over that.
func (d *Damage) examine(log *Log) {
	r := d.remnant(log.name)
	missing := roaring64.New()
	missing.AddRange(log.needed(), r.end+1)
	for _, span := range r.Spans {
		missing.RemoveRange(span[0]+r.base, span[1]+r.base+1)
	}
	cut := r.Last+r.base < r.end
	if len(r.Faults) == 0 && missing.IsEmpty() && !cut {
		return
	}
	if d.Faults, d.replaced[log.name] = append(d.Faults, r.Faults...), true; len(r.Faults) == 0 {
		d.Faults = append(d.Faults, fmt.Sprintf("%s lacks %d of its records", log.name, max(missing.GetCardinality(), r.end-r.Last-r.base)))
	}
	more := (cut || r.Short || r.Torn) && (d.crashed() || d.Forgetful)
	for _, cursor := range log.Cursors() {
		lost := roaring64.AndNot(missing, &cursor.done)
		if lost.RemoveRange(0, cursor.floor+1); !lost.IsEmpty() || more {
			d.Losses = append(d.Losses, Loss{Log: log.name, Cursor: cursor.name, Records: lost.GetCardinality(), More: more})
		}
		cursor.ackAll(lost)
	}
}
