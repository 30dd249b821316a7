package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/model"
)

func startCommand() *cobra.Command {
	return ownerCommand((*client.Client).Start, "Started", &cobra.Command{
		Use:     "start OWNER",
		Short:   "Start a listener, source or trigger",
		Long:    "Start a listener, source or trigger of a running daemon. To start a daemon, use \"flowd run\".",
		Example: "  flowd start listener.price",
	})
}

func stopCommand() *cobra.Command {
	return ownerCommand((*client.Client).Stop, "Stopped", &cobra.Command{
		Use:     "stop OWNER",
		Short:   "Stop a listener, source or trigger",
		Long:    "Stop a listener, source or trigger, and return once its work in flight is done. Its messages wait for it.",
		Example: "  flowd stop listener.price",
	})
}

func fireCommand() *cobra.Command {
	return ownerCommand((*client.Client).Fire, "Fired", &cobra.Command{
		Use:     "fire TRIGGER",
		Short:   "Run a cron or timer trigger now",
		Long:    "Have a cron or timer trigger run once now, beside its schedule. The command returns when the firing is on disk.",
		Example: "  flowd fire trigger.nightly",
	})
}

// ownerCommand makes cmd apply an operation to the owner that it is given.
func ownerCommand(apply func(*client.Client, context.Context, model.Ref) error, done string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = arguments(1, 1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		owner, err := parseOwner(args[0])
		if err != nil {
			return err
		}
		bar := showWait(cmd, "Waiting for "+args[0])
		err = apply(daemonClient(cmd), cmd.Context(), owner)
		if bar.stop(); err != nil {
			return err
		}
		return result(cmd, map[string]string{strings.ToLower(done): args[0]}, done+" "+args[0]+".")
	}
	jsonFlag(cmd)
	return cmd
}
