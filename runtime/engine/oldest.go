package engine

import (
	"context"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Oldest returns when the oldest unfinished message of a queue, or of a topic's
// subscription, was sent, or zero if there is none. A delayed message counts
// once it is due. It looks at the first message of each lane.
func (e *Engine) Oldest(ctx context.Context, of model.Ref, subscription string) (oldest time.Time, err error) {
	places, _, err := e.unfinished(control.Filter{Of: of, Subscription: subscription})
	if err != nil {
		return oldest, err
	}
	for _, at := range places {
		if at.state == control.StateDelayed {
			continue
		}
		sent, err := at.cursor.Oldest(ctx)
		if err != nil {
			return oldest, err
		}
		if oldest.IsZero() || !sent.IsZero() && sent.Before(oldest) {
			oldest = sent
		}
	}
	return oldest, nil
}
