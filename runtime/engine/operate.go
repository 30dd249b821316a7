package engine

import (
	"context"
	"errors"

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
	if err = own.start(); err != nil && !errors.Is(err, control.ErrStopping) {
		return control.Errorf(control.ErrConflict, "%s cannot start: %s", ref, e.redact(err.Error()))
	}
	return err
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
