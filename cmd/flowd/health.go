package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/control"
)

// probeTimeout is how long a daemon has to say whether it is ready.
const probeTimeout = 5 * time.Second

func healthCommand() *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Exit with 0 if the daemon is ready, and else with 1",
		Example: `  flowd health
  flowd run flows/ & flowd health --wait 10s`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			daemon, bar := daemonClient(cmd), showWait(cmd, "Waiting for the daemon")
			for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
				ctx, cancel := context.WithTimeout(cmd.Context(), probeTimeout)
				err := daemon.Ready(ctx)
				cancel()
				if err != nil && (wait == control.Forever || time.Since(began) < wait) {
					continue
				}
				switch bar.stop(); {
				case err == nil:
					return result(cmd, map[string]any{"ready": true}, "ready")
				case wantsJSON(cmd):
					return errors.Join(err, result(cmd, map[string]any{"ready": false, "error": err.Error()}, ""))
				}
				return err
			}
		},
	}
	cmd.Flags().Var((*waitFlag)(&wait), "wait", `keep trying for this long, or "forever"`)
	jsonFlag(cmd)
	return cmd
}
