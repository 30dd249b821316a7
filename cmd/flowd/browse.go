package main

import (
	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

func browseCommand() *cobra.Command {
	var filter control.Filter
	var count uint
	cmd := &cobra.Command{
		Use:   "browse DEST",
		Short: "Print unfinished messages without consuming them",
		Long:  "Print the bodies of a destination's unfinished messages, a line each, and consume nothing.\nWith --json each has its id, headers and state.",
		Example: `  flowd browse queue.orders --count 10
  flowd browse topic.priced --subscription audit --json | jq .id`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if filter.Of, err = parseDestination(args[0]); err != nil {
				return err
			}
			_, err = printAll(cmd, daemonClient(cmd).Browse(cmd.Context(), filter), count,
				func(out screen, message wire.Stored) error { return out.line(message.Payload()) })
			return err
		},
	}
	cmd.Flags().UintVarP(&count, "count", "n", 0, "print at most this many")
	filterFlags(cmd, &filter)
	subscriptionFlag(cmd, &filter.Subscription)
	jsonFlag(cmd)
	return cmd
}
