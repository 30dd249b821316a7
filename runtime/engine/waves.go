package engine

import (
	"math"

	"github.com/flowd/flowd/runtime/model"
)

// wavesOf numbers the waves in which the owners of one phase start. A listener
// that makes requests comes after all that its answers may depend on, and
// sources and triggers come last.
func wavesOf(definition *model.Definition) map[model.Ref]int {
	next, _ := sendsOf(definition)
	listeners := map[model.Ref][]*model.Owner{}
	for _, owner := range definition.Owners {
		if owner.Listener != nil {
			listeners[owner.Listener.From] = append(listeners[owner.Listener.From], owner)
		}
	}
	// A destination's wave is the latest of the listeners that its messages reach.
	// Within a cycle, what is not yet known counts as the first.
	waves := map[model.Ref]int{}
	var ofDestination func(model.Ref) int
	ofListener := func(owner *model.Owner) (wave int) {
		model.Walk(owner.Handlers(), func(handler *model.Handler) {
			if handler.Type == "request" {
				for _, to := range handler.Names["to"] {
					wave = max(wave, ofDestination(to)+1)
				}
			}
		})
		return wave
	}
	ofDestination = func(ref model.Ref) int {
		wave, known := waves[ref]
		if !known {
			waves[ref] = 0
			for _, owner := range listeners[ref] {
				wave = max(wave, ofListener(owner))
			}
			for _, to := range next[ref] {
				wave = max(wave, ofDestination(to))
			}
			waves[ref] = wave
		}
		return wave
	}
	for _, owner := range definition.Owners {
		if waves[owner.Ref] = math.MaxInt; owner.Listener != nil {
			waves[owner.Ref] = ofListener(owner)
		}
	}
	return waves
}
