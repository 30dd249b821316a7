package engine

import (
	"context"
	"iter"

	"github.com/flowd/flowd/runtime/container"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Tap implements control.Daemon.
func (e *Engine) Tap(ctx context.Context, request control.Tap) iter.Seq2[control.TapEvent, error] {
	var err error
	if kind := request.Target.Kind(); kind == model.KindQueue || kind == model.KindTopic {
		_, err = e.destinations.Get(request.Target)
	} else {
		_, err = e.owner(request.Target)
	}
	if err != nil {
		return func(yield func(control.TapEvent, error) bool) { yield(control.TapEvent{}, err) }
	}
	return func(yield func(control.TapEvent, error) bool) {
		// Once the store has failed, what happens does so in another engine.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			select {
			case <-e.Failed():
				cancel()
			case <-ctx.Done():
			}
		}()
		for event, err := range e.taps.Tap(ctx, request, e.redact) {
			if !yield(event, err) {
				return
			}
		}
		if err := e.unavailable(); err != nil {
			yield(control.TapEvent{}, err)
		}
	}
}

// showChains lets taps see an owner's chains.
func (e *Engine) showChains(config *container.Config) {
	config.Chain.ShowTo(&e.taps, config.Owner.Ref, "")
	config.OnError.ShowTo(&e.taps, config.Owner.Ref, onError)
	for name, handlers := range config.Events {
		handlers.ShowTo(&e.taps, config.Owner.Ref, name)
	}
}
