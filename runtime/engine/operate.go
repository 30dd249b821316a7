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
	if e.stopping() {
		return control.ErrStopping
	}
	if err := own.start(); err != nil {
		return control.Errorf(control.ErrConflict, "%s cannot start: %s", ref, e.redact(err.Error()))
	}
	return nil
}

// Stop implements control.Daemon.
func (e *Engine) Stop(_ context.Context, ref model.Ref) error {
	e.changing.RLock()
	defer e.changing.RUnlock()
	own, err := e.owner(ref)
	if err == nil {
		own.stop()
	}
	return err
}
