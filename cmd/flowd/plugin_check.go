package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/conformance"
	"github.com/flowd/flowd/plugins/host"
	"github.com/flowd/flowd/runtime/logging"
	"github.com/flowd/flowd/runtime/model"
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
			log := logging.New(cmd.ErrOrStderr())
			launch := host.Options{
				Name: strings.TrimPrefix(filepath.Base(command[0]), "flowd-plugin-"), Command: command, Dir: ".",
				Env: map[string]string{}, Log: log.Logger(),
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
				log.Configure(model.Daemon{}, nil) // Lets out what the plugin printed.
				return err
			}
			defer plugin.Close()
			log.Configure(model.Daemon{}, secretsGiven(plugin.Offer(), options.Settings))
			options.Configure, options.Status = plugin.Configure, plugin.Status
			report := conformance.Offer(ctx, plugin.Offer(), options)
			for i := range report {
				report[i].Detail = log.Redact(report[i].Detail)
			}
			return printConformance(cmd, report)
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

// secretsGiven returns the values among settings that the offer calls secret.
func secretsGiven(offer *api.Offer, settings map[string]conformance.Settings) (secrets []string) {
	var walk func(fields []api.Field, given conformance.Settings, secret bool)
	walk = func(fields []api.Field, given conformance.Settings, secret bool) {
		for _, field := range fields {
			switch value := given[field.Name].(type) {
			case conformance.Settings:
				walk(field.Type.Fields, value, secret || field.Secret)
			case string:
				if secret || field.Secret {
					secrets = append(secrets, secretParts(value)...)
				}
			}
		}
	}
	walk(offer.Config.Spec.Fields, settings["config"], false)
	for _, kind := range offer.Handlers {
		walk(kind.Spec.Fields, settings[kind.Spec.Name], false)
	}
	for _, kind := range offer.Sources {
		walk(kind.Spec.Fields, settings[kind.Spec.Name], false)
	}
	return secrets
}

// secretParts returns a value's lines, which are logged apart, and its elements
// if it is a list or map.
func secretParts(value string) []string {
	var list []string
	var members map[string]string
	_, _ = json.Unmarshal([]byte(value), &list), json.Unmarshal([]byte(value), &members)
	return slices.Concat(strings.Split(value, "\n"), list, slices.Collect(maps.Values(members)))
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
