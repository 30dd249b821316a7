// Package tap lets people watch messages go by, and never holds one up.
//
// A flow asks the Hub once a batch whether anyone watches. If so, it copies the
// few messages that a watcher has allowance for, and hands them over without
// waiting. The rest are only counted. Redacting and writing out is left to the
// watcher's own goroutine, which is also what renews its allowance: so a
// watcher that has stopped reading soon costs no more than that count.
package tap

import (
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/selector"
)

const (
	// maxWatchers and maxSelector bound what taps make a flow do per message.
	maxWatchers = 16
	maxSelector = 1 << 10
	// maxQueued bounds the bytes that wait for one watcher to read them.
	maxQueued = 8 << 20
)

// Hub has the watchers of a daemon. It knows their targets by name alone, so a
// tap outlives the replacing of what it watches. The zero Hub is ready.
type Hub struct {
	mu sync.Mutex
	// watchers is replaced, never changed, and is nil while there are none.
	watchers atomic.Pointer[Watchers]
}

// Watchers are the open taps at one moment.
type Watchers []*watcher

type watcher struct {
	target   model.Ref
	selector *selector.Selector
	traces   chan *Trace
	// allowance is how many more messages it takes in this second.
	allowance, missed, queued atomic.Int64
}

// Watchers returns nil while nobody taps, and on a nil Hub.
func (h *Hub) Watchers() Watchers {
	if h != nil {
		if all := h.watchers.Load(); all != nil {
			return *all
		}
	}
	return nil
}

// Watch says whether any of them watches target.
func (all Watchers) Watch(target model.Ref) bool {
	return slices.ContainsFunc(all, func(w *watcher) bool { return w.target == target })
}

// Pick starts a trace of a message at target, or returns nil if nobody is to
// see it. The caller must End the trace.
func (all Watchers) Pick(target model.Ref, m *api.Message) *Trace {
	var takers Watchers
	for _, w := range all {
		switch {
		case w.target != target || !w.selector.Matches(m):
		case w.allowance.Add(-1) < 0:
			w.missed.Add(1)
		default:
			takers = append(takers, w)
		}
	}
	if takers == nil {
		return nil
	}
	t := &Trace{takers: takers, last: *m}
	t.event = control.TapEvent{Event: control.TapMessage, At: time.Now(), Message: t.excerpt(m)}
	return t
}

func (w *watcher) offer(t *Trace) {
	if w.queued.Add(t.size) <= maxQueued {
		select {
		case w.traces <- t:
			return
		default:
		}
	}
	w.queued.Add(-t.size)
	w.missed.Add(1)
}

// Tap yields what happens at the request's target until ctx ends, with redact
// applied to every text. It does not know whether there is such a target.
func (h *Hub) Tap(ctx context.Context, request control.Tap, redact func(string) string) iter.Seq2[control.TapEvent, error] {
	return func(yield func(control.TapEvent, error) bool) {
		w, err := h.join(request)
		if err != nil {
			yield(control.TapEvent{}, err)
			return
		}
		defer h.leave(w)
		second := time.NewTicker(time.Second)
		defer second.Stop()
		for more := yield(control.TapEvent{Event: control.TapStarted, At: time.Now()}, nil); more; {
			select {
			case t := <-w.traces:
				w.queued.Add(-t.size)
				more = yield(redactor(redact).event(t.event), nil)
			case now := <-second.C:
				w.allowance.Store(int64(cap(w.traces) - len(w.traces)))
				if missed := w.missed.Swap(0); missed > 0 {
					more = yield(control.TapEvent{Event: control.TapMissed, At: now, Missed: missed}, nil)
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

func (h *Hub) join(request control.Tap) (*watcher, error) {
	if request.Rate == 0 {
		request.Rate = control.DefaultTapRate
	}
	if request.Rate < 1 || request.Rate > control.MaxTapRate {
		return nil, control.Errorf(control.ErrInvalid, "a tap's rate is from 1 to %d messages a second", control.MaxTapRate)
	}
	if len(request.Selector) > maxSelector {
		return nil, control.Errorf(control.ErrInvalid, "a tap's selector has at most %d bytes", maxSelector)
	}
	chosen, err := selector.Parse(request.Selector)
	if err != nil {
		return nil, control.Errorf(control.ErrInvalid, "selector: %w", err)
	}
	w := &watcher{target: request.Target, selector: chosen, traces: make(chan *Trace, request.Rate)}
	w.allowance.Store(int64(request.Rate))

	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.Watchers()) == maxWatchers {
		return nil, control.Errorf(control.ErrConflict, "%d taps are open, which is the most there can be: close one first", maxWatchers)
	}
	h.watchers.Store(new(append(slices.Clip(h.Watchers()), w)))
	return w, nil
}

func (h *Hub) leave(w *watcher) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if rest := slices.DeleteFunc(slices.Clone(h.Watchers()), func(other *watcher) bool { return other == w }); len(rest) > 0 {
		h.watchers.Store(&rest)
	} else {
		h.watchers.Store(nil)
	}
}
