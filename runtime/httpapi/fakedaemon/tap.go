package fakedaemon

import (
	"context"
	"iter"

	"github.com/flowd/flowd/runtime/control"
)

// Tap implements control.Daemon. It starts, and shows nothing.
func (d *Daemon) Tap(ctx context.Context, request control.Tap) iter.Seq2[control.TapEvent, error] {
	defer d.enter("tap", request)()
	return func(yield func(control.TapEvent, error) bool) {
		if yield(control.TapEvent{Event: control.TapStarted}, find(request.Target)) {
			<-ctx.Done()
		}
	}
}

// Flows implements control.Daemon. There are none.
func (d *Daemon) Flows() control.Flows {
	return control.Flows{Destinations: []control.DestinationOutline{}, Owners: []control.OwnerOutline{}, Chains: map[string][]control.HandlerOutline{}}
}
