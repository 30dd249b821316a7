package fakedaemon

import (
	"context"
	"io"
	"strings"
)

// Backup implements control.Daemon. It writes a megabyte of text, and then
// ends as a list does.
func (d *Daemon) Backup(_ context.Context, out io.Writer) error {
	d.enter("backup", "")()
	if _, err := io.WriteString(out, strings.Repeat("x", 1<<20)); err != nil {
		return err
	}
	return d.ListError
}
