package cluster

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/flowd/flowd/runtime/control"
)

// Tap implements control.Daemon. It watches the daemons that are there when it
// starts, and each hides its own secrets.
func (d *Daemon) Tap(ctx context.Context, request control.Tap) iter.Seq2[control.TapEvent, error] {
	return func(yield func(control.TapEvent, error) bool) {
		n := d.member.node
		view, err := ask[overview](ctx, d.member, statusOp{})
		if err != nil {
			yield(control.TapEvent{}, err)
			return
		}
		var watchers sync.WaitGroup
		defer watchers.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		events, starts := make(chan control.TapEvent), make(chan error, 2*len(view.Daemons))
		for _, name := range view.Daemons {
			watchers.Go(func() {
				for event, err := range call[control.TapEvent](ctx, n, name, tapCall{request}) {
					if err != nil || event.Event == control.TapStarted {
						starts <- err
						continue
					}
					select {
					case events <- event:
					case <-ctx.Done():
					}
				}
			})
		}
		if err := awaitStarts(starts, len(view.Daemons)); !yield(control.TapEvent{Event: control.TapStarted, At: time.Now()}, err) || err != nil {
			return
		}
		for more := true; more; {
			select {
			case event := <-events:
				more = yield(event, nil)
			case <-starts: // A daemon has gone.
			case <-d.Failed():
				yield(control.TapEvent{}, d.Ready())
				return
			case <-ctx.Done():
				return
			}
		}
	}
}

// awaitStarts waits for the daemons that answer, and fails if none has started.
func awaitStarts(starts <-chan error, daemons int) (refusal error) {
	var late <-chan time.Time
	for range daemons {
		select {
		case err := <-starts:
			if err == nil && late == nil {
				late = time.After(answerTime)
			} else if err != nil {
				refusal = err
			}
		case <-late:
			return nil
		}
	}
	if late != nil {
		return nil
	}
	return refusal
}
