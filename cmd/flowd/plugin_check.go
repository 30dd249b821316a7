package main

import (
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/plugins/conformance"
	"github.com/flowd/flowd/plugins/host"
)

func pluginCheckCommand() *cobra.Command {
	var options conformance.Options
	var settings, env []string
	var body string
	cmd := &cobra.Command{
		Use:   "check PROGRAM [-- ARG...]",
		Short: "Run the conformance suite on a plugin",
		Long: `Start a plugin as a flow would, and check that its handlers and sources keep
the contract. Exit with 1 if a check fails. A warning is something allowed that
is often a mistake. A component that lacks a required setting is skipped.

Handlers really run, so point them at something made for tests. Sources are told
that none of their messages is safe, so they acknowledge nothing upstream.`,
		Example: `  flowd plugin check ./flowd-plugin-shout
  flowd plugin check flowd-plugin-redact --set 'fields.paths=["email"]' --body '{"email": "a@example.com"}'
  flowd plugin check --set config.tls.ca_file=ca.pem -- python3 main.py`,
		Args: arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, command []string) (err error) {
			launch := host.Options{
				Name: strings.TrimPrefix(filepath.Base(command[0]), "flowd-plugin-"), Command: command, Dir: ".",
				Env: map[string]string{}, Log: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
			}
			for _, pair := range env {
				name, value, ok := strings.Cut(pair, "=")
				if launch.Env[name] = value; !ok || name == "" {
					return usageError(cmd, fmt.Errorf("--env %s must be written NAME=VALUE", name))
				}
			}
			if options.Settings, err = nestSettings(settings); err != nil {
				return usageError(cmd, err)
			}
			if cmd.Flag("body").Changed {
				options.Body = []byte(body)
			}
			ctx, stop := untilInterrupted(cmd)
			defer stop()
			plugin, err := host.Launch(ctx, launch)
			if err != nil {
				return err
			}
			defer plugin.Close()
			options.Configure, options.Status = plugin.Configure, plugin.Status
			return printConformance(cmd, conformance.Offer(ctx, plugin.Offer(), options))
		},
	}
	cmd.Flags().StringArrayVar(&settings, "set", nil, "give a setting, as `component.setting=value`, with lists in JSON; the plugin's own block is \"config\"; may be repeated")
	cmd.Flags().StringArrayVar(&env, "env", nil, "give the plugin an environment variable, as `name=value`; may be repeated")
	cmd.Flags().StringVar(&body, "body", "", "a `payload` that the handlers should accept (default a small JSON object)")
	cmd.Flags().Var((*durationFlag)(&options.Timeout), "timeout", "the deadline of each call (default 10s)")
	jsonFlag(cmd)
	return cmd
}

// nestSettings reads "component.block.setting=value" into each component's settings.
func nestSettings(assignments []string) (map[string]conformance.Settings, error) {
	all := map[string]conformance.Settings{}
	for _, assignment := range assignments {
		path, value, ok := strings.Cut(assignment, "=")
		names := strings.Split(path, ".")
		if !ok || len(names) < 2 {
			return nil, fmt.Errorf("--set %s must be written COMPONENT.SETTING=VALUE", path)
		}
		if all[names[0]] == nil {
			all[names[0]] = conformance.Settings{}
		}
		block, last := all[names[0]], len(names)-1
		for _, name := range names[1:last] {
			if _, nested := block[name].(conformance.Settings); !nested {
				block[name] = conformance.Settings{}
			}
			block = block[name].(conformance.Settings)
		}
		block[names[last]] = value
	}
	return all, nil
}

func printConformance(cmd *cobra.Command, report conformance.Report) error {
	counts := map[conformance.Verdict]int{}
	for _, check := range report {
		counts[check.Verdict]++
		line := fmt.Sprintf("%-8s %s: %s", check.Verdict, check.Component, check.Check)
		if check.Detail != "" {
			line += ": " + check.Detail
		}
		if err := result(cmd, check, line); err != nil {
			return err
		}
	}
	summary := fmt.Sprintf("%d passed, %d failed, %d skipped, %s",
		counts[conformance.Passed], counts[conformance.Failed], counts[conformance.Skipped], plural(counts[conformance.Warned], "warning"))
	if counts[conformance.Failed] > 0 {
		return fmt.Errorf("the plugin does not conform: %s", summary)
	}
	if wantsJSON(cmd) {
		return nil
	}
	return newScreen(cmd.OutOrStdout()).line(summary + ".")
}
