package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/plugins/scaffold"
)

func pluginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plugin",
		Short: "Start a plugin of your own, or check one",
		Example: `  flowd plugin new shout
  flowd plugin check shout/flowd-plugin-shout`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(pluginNewCommand(), pluginCheckCommand())
	return cmd
}

func pluginNewCommand() *cobra.Command {
	var options scaffold.Options
	cmd := &cobra.Command{
		Use:   "new NAME",
		Short: "Write a plugin with a handler, a source, a test and a flow",
		Long: `Make the folder NAME, with a plugin that has the handler "upper" and the source
"count", their test, and a flow that uses both.

A Python plugin gets a copy of the SDK. A Go plugin depends on the checkout that
--sdk names, else on the one that this program is in, else on this release.`,
		Example: `  flowd plugin new shout
  flowd plugin new shout --sdk ~/src/flowd
  flowd plugin new shout --lang python`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := untilInterrupted(cmd)
			defer stop()
			options.Dir, options.Version = args[0], buildVersion()
			if err := scaffold.Create(ctx, options); err != nil {
				return err
			}
			steps := []string{"cd " + options.Dir, "/usr/bin/python3 -m unittest"}
			if options.Language == "go" {
				steps = []string{steps[0], "go test .", "go build -o " + options.Program() + " ."}
			}
			steps = append(steps, "flowd plugin check ./"+options.Program(), "flowd run . --until-idle")
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Made %s. Next:\n\n  %s\n", options.Dir, strings.Join(steps, "\n  "))
			return err
		},
	}
	cmd.Flags().StringVar(&options.Language, "lang", "go", "the `language`: go or python")
	cmd.Flags().Var((*filledFlag)(&options.Checkout), "sdk", "a `checkout` of flowd, whose SDK the plugin uses")
	return cmd
}
