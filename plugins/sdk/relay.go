package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

// Relay feeds an inlet from a server that pushes deliveries of the type D.
type Relay[D any] struct {
	// Read makes a delivery's message.
	Read func(D) *api.Message
	// Ack acknowledges deliveries that are safe in flowd, in their order. It
	// is called while the source is stopping too.
	Ack func([]D) error
	// Quiet, unless 0, ends the run once nothing has come for that long.
	Quiet time.Duration
}

// Run emits deliveries until the channel is closed or ctx ends, and returns
// the cause of the latter. Each batch is what is waiting in the channel, so give
// that a buffer as large as the server's window. A batch takes half of it at
// most, so that the server has something to send meanwhile.
func (r Relay[D]) Run(ctx context.Context, inlet api.Inlet, deliveries <-chan D) error {
	var batch []D
	for ctx.Err() == nil {
		var quiet <-chan time.Time
		if r.Quiet > 0 {
			quiet = time.After(r.Quiet)
		}
		select {
		case first, open := <-deliveries:
			if !open {
				return context.Cause(ctx)
			}
			batch = append(batch[:0], first)
		case <-quiet:
			return nil
		case <-ctx.Done():
			continue
		}
		for range min(len(deliveries), cap(deliveries)/2-1) {
			batch = append(batch, <-deliveries)
		}
		if err := r.emit(ctx, inlet, batch); err != nil && ctx.Err() == nil {
			return err
		}
		clear(batch)
	}
	return context.Cause(ctx)
}

func (r Relay[D]) emit(ctx context.Context, inlet api.Inlet, batch []D) error {
	messages := make([]*api.Message, len(batch))
	for i, delivery := range batch {
		messages[i] = r.Read(delivery)
	}
	safe, err := EmitAll(ctx, inlet, messages)
	if safe > 0 {
		err = errors.Join(err, r.Ack(batch[:safe]))
	}
	return err
}

// LoadJSON reads what SaveJSON stored into position, which it leaves as it is
// at the source's first run.
func LoadJSON(ctx context.Context, inlet api.Inlet, position any) error {
	saved, err := inlet.Load(ctx)
	if err != nil || len(saved) == 0 {
		return err
	}
	if err := json.Unmarshal(saved, position); err != nil {
		return fmt.Errorf("the saved position is not this source's; was its name that of another kind of source? %w", err)
	}
	return nil
}

// SaveJSON stores a source's position as JSON.
func SaveJSON(ctx context.Context, inlet api.Inlet, position any) error {
	encoded, err := json.Marshal(position)
	if err != nil {
		return err
	}
	return inlet.Save(ctx, encoded)
}
