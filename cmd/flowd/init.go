package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/examples"
)

const afterInit = `Made %[1]s. Run it:

  flowd run %[1]s

and send it an order from another terminal:

  curl -d '{"id": 1, "total": 10.50, "customer": {"email": "ada@example.com"}}' http://127.0.0.1:8081/orders
`

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Write the quickstart flow and its test, to start from",
		Long: `Make the folder DIR, with a flow that takes orders over HTTP, queues them, masks
a field with the plugin flowd-plugin-redact, and prints them. The plugin is
installed with flowd.`,
		Example: "  flowd init quickstart\n  flowd run quickstart",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := args[0]
			if entries, _ := os.ReadDir(dir); len(entries) > 0 {
				return fmt.Errorf("%s is not empty; name a new folder", dir)
			}
			files, err := fs.Sub(examples.Quickstart, "flows/quickstart")
			if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
				return err
			}
			if err := os.CopyFS(dir, files); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), afterInit, dir)
			return err
		},
	}
}
