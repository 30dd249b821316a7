package engine

import (
	"context"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Start implements control.Daemon.
func (e *Engine) Start(_ context.Context, ref model.Ref) error {
	e.changing.RLock()
	defer e.changing.RUnlock()
	own, err := e.owner(ref)
	if err != nil {
		return err
	}
	if err := e.refusal(); err != nil {
		return err
	}
	if err := own.start(); err != nil {
		return control.Errorf(control.ErrConflict, "%s cannot start: %s", ref, e.redact(err.Error()))
	}
	return e.remember(own, true)
}

// Stop implements control.Daemon.
func (e *Engine) Stop(_ context.Context, ref model.Ref) error {
	e.changing.RLock()
	defer e.changing.RUnlock()
	own, err := e.owner(ref)
	if err != nil {
		return err
	}
	// It is saved first, as a keeper may hand over while members finish their work.
	err = e.remember(own, false)
	own.stop()
	return err
}

func (e *Engine) remember(own *owner, wanted bool) error {
	if e.keeper == nil {
		return nil
	}
	return e.keeper.remember(own, wanted)
}
