package deadline

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/wheel"
)

// The log is read this much at a time.
const readCount, readSize = 2048, 2 << 20

type triggerSettings struct {
	After time.Duration `json:"after" min:"1ms" flowd:"required" doc:"How long after it was armed a key fires. A change applies to the keys that are armed, too."`
}

// Trigger is the trigger type that fires for keys that were not disarmed in time.
func (d *Deadlines) Trigger(w *wheel.Wheel) source.Type {
	return source.TypeOf(api.Spec{
		Name: "deadline",
		Doc: "Runs its chain for each key that `arm` has armed and `disarm` has not cancelled in time, with the message that armed it. " +
			"`msg.timestamp` is when it came due. Deadlines are kept on disk.\n\n" +
			"One that came due while flowd was down waits until the listeners that arm or disarm the trigger have worked off the backlog that they had by then.",
	}, func(env source.Env, settings *triggerSettings) (source.Source, error) {
		ref := model.Ref(env.Owner)
		return &trigger{after: settings.After, env: env, wheel: w, cursor: logOf(env.Store, ref), armed: d.count(ref), wake: make(chan struct{}, 1)}, nil
	})
}

type trigger struct {
	after  time.Duration
	env    source.Env
	wheel  *wheel.Wheel
	cursor *store.Cursor
	armed  *atomic.Int64
	wake   chan struct{}
	// stalled says that it waits for a listener that is stopped.
	resting, stalled atomic.Bool
	// next is when the key that was armed first is due.
	next atomic.Pointer[time.Time]
}

func (t *trigger) Finite() bool { return false }
func (t *trigger) Close() error { return nil }

// Waiting implements source.Waiter.
func (t *trigger) Waiting() (int64, bool) {
	return t.armed.Load(), t.resting.Load() && len(t.wake) == 0 || t.stalled.Load()
}

// Next implements source.Timed. It knows only the first deadline.
func (t *trigger) Next(after time.Time) time.Time {
	if next := t.next.Load(); next != nil && next.After(after) {
		return *next
	}
	return time.Time{}
}

// watch is the state of one call of Run.
type watch struct {
	*trigger
	// latest has the record that armed each key, as of the one before head. The
	// low half of a sequence is enough to tell one key's records apart.
	latest map[key]uint32
	// early has the disarms that found nothing armed.
	early map[key]disarm
	head  uint64
	// ahead are the oldest pending records, and tail is the one after them.
	ahead []*broker.Record
	tail  uint64
}

// disarm is a record, with when its message was sent in Unix nanoseconds.
type disarm struct {
	seq  uint32
	sent int64
}

func keyOf(record *broker.Record) (k key) {
	_, _ = hex.Decode(k[:], []byte(record.Sender)) // The handlers wrote it.
	return k
}

func (t *trigger) Run(ctx context.Context, inlet source.Inlet) error {
	defer t.cursor.Log().Watch(t.wake)()
	w := &watch{trigger: t, latest: map[key]uint32{}, early: map[key]disarm{}, head: 1, tail: 1}
	began, excused := t.wheel.Now(), false
	for ctx.Err() == nil {
		// Whatever was stored before now is known by the time that it is used.
		now := t.wheel.Now()
		if err := w.catchUp(ctx); err != nil {
			return err
		}
		next, err := w.nextKept(ctx)
		switch {
		case err != nil:
		case next == nil:
			w.rest(ctx, time.Time{})
		case w.due(next).After(now):
			w.rest(ctx, w.due(next))
		case !excused && w.due(next).Before(began):
			excused, err = t.awaitBacklog(ctx, began)
		default:
			err = w.fire(ctx, inlet, now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitBacklog says whether the listeners have worked off what was sent before
// that time. If not, it waits a little.
func (t *trigger) awaitBacklog(ctx context.Context, before time.Time) (bool, error) {
	working, stopped, err := t.env.Backlog(ctx, before)
	if t.stalled.Store(stopped); !working && !stopped || err != nil {
		return true, err
	}
	return false, t.wheel.Wait(ctx, t.wheel.Now().Add(100*time.Millisecond))
}

func (w *watch) due(record *broker.Record) time.Time { return record.Until.Add(w.after) }

func (w *watch) isLatest(k key, record *broker.Record) bool {
	if record.ID == "" {
		early, kept := w.early[k]
		return kept && early.seq == uint32(record.Seq)
	}
	seq, armed := w.latest[k]
	return armed && seq == uint32(record.Seq)
}

func (w *watch) catchUp(ctx context.Context) error {
	last, err := w.cursor.Log().Current(ctx)
	if err != nil {
		return err
	}
	for records, err := range w.cursor.Scan(ctx, store.Span{From: w.head, To: last}) {
		if err != nil {
			return err
		}
		for _, record := range records {
			w.note(record)
		}
		w.armed.Store(int64(len(w.latest)))
	}
	w.head = last + 1
	return nil
}

func (w *watch) note(record *broker.Record) {
	k, sent := keyOf(record), record.Timestamp.UnixNano()
	_, armed := w.latest[k]
	switch early, overtaken := w.early[k]; {
	case record.ID == "" && armed:
		delete(w.latest, k)
	case record.ID == "":
		if len(w.early) < MaxArmed {
			w.early[k] = disarm{uint32(record.Seq), max(sent, early.sent)}
		}
	case overtaken && sent < early.sent:
		// At once, or a restart could find it without its disarm.
		w.env.Store.Ack(store.Claim{Record: record, Cursor: w.cursor})
	default:
		w.latest[k] = uint32(record.Seq)
	}
}

// nextKept passes the records that no longer count, and returns the first that
// does, if there is one.
func (w *watch) nextKept(ctx context.Context) (_ *broker.Record, err error) {
	for {
		var passed []store.Claim
		for len(w.ahead) > 0 && !w.isLatest(keyOf(w.ahead[0]), w.ahead[0]) {
			passed, w.ahead = append(passed, store.Claim{Record: w.ahead[0], Cursor: w.cursor}), w.ahead[1:]
		}
		if len(passed) > 0 {
			w.env.Store.Ack(passed...)
		}
		if len(w.ahead) > 0 {
			return w.ahead[0], nil
		}
		if w.tail >= w.head {
			return nil, nil
		}
		if w.ahead, w.tail, err = w.cursor.Read(ctx, w.tail, int(min(readCount, w.head-w.tail)), readSize); err != nil {
			return nil, err
		}
		// A read that skips acknowledged records may reach beyond the head.
		for n := len(w.ahead); n > 0 && w.ahead[n-1].Seq >= w.head; n-- {
			w.ahead = w.ahead[:n-1]
		}
		w.tail = min(w.tail, w.head)
	}
}

// fire emits the armed records that have been read and are due. Those that are
// safe are no longer the latest of their key, so nextKept passes them.
func (w *watch) fire(ctx context.Context, inlet source.Inlet, now time.Time) error {
	var keys []key
	var messages []*api.Message
	for _, record := range w.ahead {
		if w.due(record).After(now) {
			break
		}
		switch k := keyOf(record); {
		case !w.isLatest(k, record):
		case record.ID == "":
			delete(w.early, k)
		default:
			message := record.Message()
			message.Timestamp = w.due(record)
			keys, messages = append(keys, k), append(messages, &message)
		}
	}
	safe, err := inlet.Emit(ctx, messages)
	for _, k := range keys[:safe] {
		delete(w.latest, k)
	}
	w.armed.Store(int64(len(w.latest)))
	// Even during a stop, what has fired is acknowledged.
	_, passErr := w.nextKept(context.WithoutCancel(ctx))
	return errors.Join(err, passErr)
}

func (w *watch) rest(ctx context.Context, until time.Time) {
	var firing time.Time
	if i := slices.IndexFunc(w.ahead, func(r *broker.Record) bool { return r.ID != "" && w.isLatest(keyOf(r), r) }); i >= 0 {
		firing = w.due(w.ahead[i])
	}
	if w.next.Store(&firing); !until.IsZero() {
		defer w.wheel.At(until, func() { store.Nudge(w.wake) }).Stop()
	}
	w.resting.Store(true)
	defer w.resting.Store(false)
	select {
	case <-w.wake:
	case <-ctx.Done():
	}
}
