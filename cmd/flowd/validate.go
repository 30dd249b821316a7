package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/hcl/loader"
)

func validateCommand() *cobra.Command {
	var options loader.Options
	cmd := &cobra.Command{
		Use:   "validate PATH...",
		Short: "Check flows, and list all their mistakes",
		Long: `Check flows as "flowd run" does, without opening a port or the data folder.
Plugins are started, to read their specs.`,
		Example: `  flowd validate flows/
  flowd validate flows/ --var app_url=http://127.0.0.1:9000 --json`,
		Args: arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, paths []string) error {
			type verdict struct {
				Valid       bool                `json:"valid"`
				Diagnostics []loader.Diagnostic `json:"diagnostics"`
			}
			options.Paths = paths
			loaded, err := loadFlows(cmd.Context(), cmd, options)
			if mistakes, ok := errors.AsType[*loader.Error](err); ok && wantsJSON(cmd) {
				return &exitError{code: 1, err: newScreen(cmd.OutOrStdout()).json(verdict{Diagnostics: mistakes.Diagnostics})}
			} else if err != nil {
				return reportMistakes(cmd, err)
			}
			defer loaded.close()
			d := loaded.definition
			return result(cmd, verdict{Valid: true, Diagnostics: []loader.Diagnostic{}}, fmt.Sprintf("Valid: %s, %s, %s.",
				plural(len(d.Destinations), "destination"), plural(len(d.Owners), "owner"), plural(len(d.Plugins), "plugin")))
		},
	}
	variableFlags(cmd, &options)
	jsonFlag(cmd)
	return cmd
}
