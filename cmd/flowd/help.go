package main

import (
	"slices"

	"github.com/spf13/cobra"
)

// completionExamples show how to install each shell's script.
var completionExamples = map[string]string{
	"bash":       "  source <(flowd completion bash)\n  flowd completion bash > /etc/bash_completion.d/flowd",
	"zsh":        `  flowd completion zsh > "${fpath[1]}/_flowd"`,
	"fish":       "  flowd completion fish > ~/.config/fish/completions/flowd.fish",
	"powershell": "  flowd completion powershell | Out-String | Invoke-Expression",
}

// addHelp sorts the commands under headings, and adds help and completion.
func addHelp(root *cobra.Command) {
	for _, group := range []struct {
		title    string
		commands []string
	}{
		{"Write and run flows:", []string{"init", "run", "validate", "fmt", "test", "describe", "schedule", "plugin"}},
		{"Work with messages:", []string{"send", "receive", "browse", "tap", "purge", "dead-letters"}},
		{"Operate a daemon:", []string{"status", "health", "start", "stop", "fire", "reload", "delete", "backup", "restore", "repair"}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range root.Commands() {
			if slices.Contains(group.commands, cmd.Name()) {
				cmd.GroupID = group.title
			}
		}
	}
	addCompletion(root)
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  flowd help send\n  flowd help dead-letters replay"
		case "completion":
			cmd.Short = "Print a shell's script for completing commands and names"
			cmd.Long = cmd.Short + ".\nDestinations, owners and subscriptions come from the daemon that --api or FLOWD_API names."
			cmd.Example = completionExamples["bash"]
			// Else a shell that is not known would print this help, with success, into its script.
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
			for _, shell := range cmd.Commands() {
				shell.Example = completionExamples[shell.Name()]
			}
		}
	}
}
