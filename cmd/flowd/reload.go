package main

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/engine"
)

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Have the daemon read its files again",
		Long: `Have the daemon read its flow files again, as SIGHUP does, and wait until they
are in force. What has not changed is not touched; what has changed first
finishes its work in flight. If the files cannot be used, the command prints
why and fails, and the daemon goes on as before.`,
		Example: "  flowd reload",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			bar := showWait(cmd, "Reloading")
			changes, err := daemonClient(cmd).Reload(cmd.Context())
			if bar.stop(); err != nil {
				return err
			}
			sentence := "Reloaded."
			for i, names := range [][]string{changes.Added, changes.Changed, changes.Removed} {
				if len(names) > 0 {
					sentence += []string{" Added ", " Changed ", " Removed "}[i] + strings.Join(names, ", ") + "."
				}
			}
			return result(cmd, changes, sentence)
		},
	}
	jsonFlag(cmd)
	return cmd
}

// reread is engine.Options.Reread.
func (r *runner) reread(ctx context.Context, apply func(engine.Config) error) error {
	next := r.successor()
	err := r.readInto(ctx, next)
	r.watched.Store(&next.inputs)
	if err == nil {
		next.configureLogs(r.definition.Daemon)
		err = next.configurePlugins(ctx)
	}
	if err == nil {
		err = apply(next.engineConfig())
	}
	if err != nil {
		next.closePlugins(r.plugins)
		return err
	}
	next.configureLogs(next.definition.Daemon)
	r.closePlugins(next.plugins)
	r.flows = next
	return nil
}

// keepReloading reloads on SIGHUP and, with --watch, once changed files have
// stayed the same from one look to the next. The engine reports how each ends.
func (r *runner) keepReloading(ctx context.Context) {
	var look <-chan time.Time
	if r.watch {
		look = time.Tick(500 * time.Millisecond)
	}
	for last := stamps(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-r.hangups:
		case <-look:
			read, before := *r.watched.Load(), last
			if last = read.again(); maps.Equal(last, read) || !maps.Equal(last, before) {
				continue
			}
		}
		_, _ = r.life.Load().Reload(ctx)
	}
}
