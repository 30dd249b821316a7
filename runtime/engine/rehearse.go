package engine

import (
	"context"

	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

// Rehearse readies a prepared engine for a flow's test, before Begin: see
// destination.Set.Rehearse. tidy does the housekeeping that is due.
func (e *Engine) Rehearse(witness func(sender model.Ref, send destination.Send)) (tidy func(context.Context) error) {
	e.destinations.Rehearse(witness)
	return func(context.Context) error { return e.destinations.Tidy() }
}
