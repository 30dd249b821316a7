package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/trigger"
)

// Fire implements control.Daemon.
func (e *Engine) Fire(_ context.Context, ref model.Ref) error {
	e.changing.RLock()
	defer e.changing.RUnlock()
	own, err := e.owner(ref)
	if err != nil {
		return err
	}
	own.mu.Lock()
	defer own.mu.Unlock()
	switch {
	case ref.Kind() != model.KindTrigger:
		return control.Errorf(control.ErrInvalid, "%s is not a trigger", ref)
	case !own.running:
		return control.Errorf(control.ErrConflict, "%s is stopped: start it first", ref)
	}
	if own.Type == "deadline" {
		return control.Errorf(control.ErrConflict, "%s fires with the message that armed it, so it cannot be fired by hand", ref)
	}
	return own.container.Enqueue(trigger.Firing(string(ref), e.options.Wheel.Now().UTC()))
}

// backlog implements source.Env.Backlog for a trigger.
func (o *owner) backlog(ctx context.Context, before time.Time) (working, stopped bool, err error) {
	for _, listener := range o.engine.owners() {
		if listener.Listener == nil || !listener.names(o.Ref) {
			continue
		}
		var behind, halted bool
		if member := o.engine.options.Member; member != nil {
			behind, halted, err = member.Behind(ctx, listener.Ref, before)
		} else {
			behind, err = listener.behindTwice(ctx, before)
			halted = listener.container.Work().State == control.OwnerStopped
		}
		if err != nil {
			return false, false, err
		}
		working, stopped = working || behind && !halted, stopped || behind && halted
	}
	return working, stopped, nil
}

func (o *owner) names(trigger model.Ref) (named bool) {
	model.Walk(o.Handlers(), func(handler *model.Handler) { named = named || slices.Contains(handler.Names["trigger"], trigger) })
	return named
}

// behindTwice looks twice, as a message may move to a place that has been looked at.
func (o *owner) behindTwice(ctx context.Context, before time.Time) (bool, error) {
	if behind, err := o.behind(ctx, before); behind || err != nil {
		return behind, err
	}
	return o.behind(ctx, before)
}

// behind says whether the listener has yet to finish a message sent before then.
func (o *owner) behind(ctx context.Context, before time.Time) (bool, error) {
	subscription := o.subscription.Load()
	if subscription == nil {
		return false, nil
	}
	var places []place
	for _, cursor := range append(subscription.Ready(), o.container.Cursors()...) {
		places = append(places, place{cursor: cursor, subscription: subscription})
	}
	selector := fmt.Sprintf("JMSTimestamp <= %d", before.UnixMilli())
	if o.Listener.From.Kind() == model.KindQueue && strings.TrimSpace(o.Listener.Selector) != "" {
		selector += " AND (" + o.Listener.Selector + ")"
	}
	for batch, err := range search(ctx, places, control.Filter{Selector: selector}) {
		if err != nil || len(batch.records) > 0 {
			return true, err
		}
	}
	return false, nil
}
