package engine

import (
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

// Rehearse readies a prepared engine for a flow's test, before Begin, and
// returns its destinations. See destination.Set.Rehearse.
func (e *Engine) Rehearse(witness func(sender model.Ref, send destination.Send)) *destination.Set {
	e.destinations.Rehearse(witness)
	return e.destinations
}
