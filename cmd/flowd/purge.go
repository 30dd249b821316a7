package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

func purgeCommand() *cobra.Command {
	var filter control.Filter
	cmd := &cobra.Command{
		Use:   "purge DEST",
		Short: "Remove a destination's messages",
		Long:  "Remove a destination's messages, but for those in flight. \"flowd browse\" with the same flags shows them first.",
		Example: `  flowd purge queue.orders
  flowd purge queue.orders --selector "region = 'test'" --yes`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if filter.Of, err = parseDestination(args[0]); err != nil {
				return err
			}
			if err := confirm(cmd, "remove "+describeFilter("messages", filter)); err != nil {
				return err
			}
			bar := showWait(cmd, "Purging")
			count, err := daemonClient(cmd).Purge(cmd.Context(), filter)
			if bar.stop(); err != nil {
				return err
			}
			return result(cmd, wire.Counted{Count: count}, fmt.Sprintf("Purged %s from %s.", plural(count, "message"), filter.Of))
		},
	}
	filterFlags(cmd, &filter)
	subscriptionFlag(cmd, &filter.Subscription)
	yesFlag(cmd)
	jsonFlag(cmd)
	return cmd
}
