package engine

import (
	"context"
	"errors"
	"io"

	"github.com/flowd/flowd/runtime/backup"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/store"
)

var errBackingUp = control.Errorf(control.ErrConflict, "%w: try again once it has ended", store.ErrSnapshotting)

// Backup implements control.Daemon.
func (e *Engine) Backup(ctx context.Context, out io.Writer) error {
	err := backup.Write(ctx, out, e.store)
	if errors.Is(err, store.ErrSnapshotting) {
		return errBackingUp
	}
	return err
}
