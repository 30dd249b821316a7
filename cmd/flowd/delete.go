package main

import "github.com/spf13/cobra"

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Remove orphaned state, or a subscription",
		Long:  "Remove state that \"flowd status\" lists as orphaned, or a subscription that no listener has, with its messages.",
		Example: `  flowd delete queue.old
  flowd delete topic.priced/audit --yes`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := confirm(cmd, "delete "+args[0]+" and its messages"); err != nil {
				return err
			}
			bar := showWait(cmd, "Deleting")
			err := daemonClient(cmd).Delete(cmd.Context(), args[0])
			if bar.stop(); err != nil {
				return err
			}
			return result(cmd, map[string]string{"deleted": args[0]}, "Deleted "+args[0]+".")
		},
	}
	yesFlag(cmd)
	jsonFlag(cmd)
	return cmd
}
