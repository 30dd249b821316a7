package engine

import (
	"context"
	"iter"
	"strings"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// graves returns where the dead letters of one owner or destination are, or of
// all if of is empty. Those of orphans are among them.
func (e *Engine) graves(of model.Ref) (places []place, err error) {
	for _, log := range e.store.Logs(string(of)) {
		name, ok := strings.CutSuffix(log.Name(), destination.DeadSuffix)
		if ok && (of == "" || name == string(of)) {
			places = append(places, place{cursor: log.Only(), of: model.Ref(name)})
		}
	}
	if of != "" && len(places) == 0 {
		return nil, control.Errorf(control.ErrNotFound, "there is no owner or destination %q", of)
	}
	return places, nil
}

// DeadLetters implements control.Daemon.
func (e *Engine) DeadLetters(ctx context.Context, filter control.Filter) iter.Seq2[control.DeadLetter, error] {
	places, err := e.graves(filter.Of)
	return list(ctx, places, err, filter, func(at place, record *broker.Record) control.DeadLetter {
		message, death := record.Message(), record.Note.Death
		message.Attempt = record.Note.Attempts
		return control.DeadLetter{
			Message: message, Owner: at.of, Handler: death.Handler, Position: death.Position,
			Cause: death.Cause, Kind: death.Kind, FailedAt: death.At,
			Subscription: strings.TrimSuffix(record.Note.Subscription, destination.NonDurable),
		}
	})
}

// PurgeDeadLetters implements control.Daemon.
func (e *Engine) PurgeDeadLetters(ctx context.Context, filter control.Filter) (int, error) {
	places, err := e.graves(filter.Of)
	if err != nil {
		return 0, err
	}
	return e.discard(ctx, places, filter)
}

// Replay implements control.Daemon. Dead letters whose owner, destination or
// subscription is gone stay, and the error says so.
func (e *Engine) Replay(ctx context.Context, filter control.Filter) (count int, err error) {
	e.changing.RLock()
	defer e.changing.RUnlock()
	places, err := e.graves(filter.Of)
	if err != nil {
		return 0, err
	}
	var homeless int
	for batch, err := range search(ctx, places, filter) {
		if err != nil {
			return count, err
		}
		claims := batch.cursor.Claim(nil, batch.records...)
		left, err := e.replay(batch.of, claims)
		if e.store.Release(left...); err != nil {
			return count, err
		}
		count, homeless = count+len(claims)-len(left), homeless+len(left)
	}
	if homeless > 0 {
		return count, control.Errorf(control.ErrConflict, "replayed %d dead letters, and left %d whose owner, destination or subscription is gone", count, homeless)
	}
	return count, nil
}

func (e *Engine) replay(of model.Ref, claims []store.Claim) (left []store.Claim, err error) {
	if own, err := e.owner(of); err == nil {
		return nil, own.container.Replay(claims).Wait()
	}
	if d, err := e.destinations.Get(of); err == nil {
		return d.Revive(claims)
	}
	return claims, nil
}
