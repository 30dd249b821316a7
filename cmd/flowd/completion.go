package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// completionPatience is how long a press of Tab waits for the daemon.
const completionPatience = 2 * time.Second

// placeholders gives the kinds of block that a word of a command's usage stands for.
var placeholders = map[string][]string{
	"DEST":    {model.KindQueue, model.KindTopic},
	"OWNER":   {model.KindListener, model.KindSource, model.KindTrigger},
	"[OWNER]": {model.KindListener, model.KindSource, model.KindTrigger, model.KindQueue, model.KindTopic},
	"TARGET":  {model.KindListener, model.KindSource, model.KindTrigger, model.KindQueue, model.KindTopic},
	"TRIGGER": {model.KindTrigger},
}

// addCompletion lets shells complete the arguments of cmd and those below it,
// by the placeholders of their usage, and the values of their flags.
func addCompletion(cmd *cobra.Command) {
	for _, below := range cmd.Commands() {
		addCompletion(below)
	}
	if cmd.ValidArgsFunction == nil && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = completeArgument
	}
	for name, complete := range map[string]cobra.CompletionFunc{
		"subscription": fromStatus(subscriptionNames),
		"reply-to":     fromStatus(refNames(placeholders["DEST"])),
		"lang":         cobra.FixedCompletions([]string{"go", "python"}, cobra.ShellCompDirectiveNoFileComp),
	} {
		_ = cmd.RegisterFlagCompletionFunc(name, complete) // It fails where there is no such flag.
	}
}

func completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	words := strings.Fields(cmd.Use)[1:]
	var word string
	if last := len(words) - 1; len(args) <= last || last >= 0 && strings.Contains(words[last], "...") {
		word = words[min(len(args), last)]
	}
	switch {
	case placeholders[word] != nil:
		return fromStatus(refNames(placeholders[word]))(cmd, args, typed)
	case cmd.Name() == "delete" && word != "":
		return fromStatus(deletableNames)(cmd, args, typed)
	case cmd.Name() == "describe" && word != "":
		return startingWith(typed, describableNames(cmd, args)), cobra.ShellCompDirectiveNoFileComp
	case word == "PATH...":
		return []string{"hcl"}, cobra.ShellCompDirectiveFilterFileExt
	case slices.Contains([]string{"", "[BODY]", "EXPR", "NAME"}, word):
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveDefault
}

// fromStatus completes with names that a running daemon knows. Without one it
// offers nothing.
func fromStatus(names func(status control.Status, args []string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		status, err := daemonClient(cmd).Status(ctx)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return startingWith(typed, names(status, args)), cobra.ShellCompDirectiveNoFileComp
	}
}

func startingWith(typed string, names []string) []string {
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func refNames(kinds []string) func(control.Status, []string) []string {
	return func(status control.Status, _ []string) (refs []string) {
		byKind := map[string][]string{
			model.KindQueue: slices.Collect(maps.Keys(status.Queues)), model.KindTopic: slices.Collect(maps.Keys(status.Topics)),
			model.KindListener: slices.Collect(maps.Keys(status.Listeners)), model.KindSource: slices.Collect(maps.Keys(status.Sources)),
			model.KindTrigger: slices.Collect(maps.Keys(status.Triggers)),
		}
		for _, kind := range kinds {
			for _, name := range byKind[kind] {
				refs = append(refs, string(model.NewRef(kind, name)))
			}
		}
		return refs
	}
}

func subscriptionNames(status control.Status, args []string) (names []string) {
	for topic, state := range status.Topics {
		if len(args) == 0 || model.Ref(args[0]) == model.NewRef(model.KindTopic, topic) {
			names = slices.AppendSeq(names, maps.Keys(state.Subscriptions))
		}
	}
	return names
}

func deletableNames(status control.Status, _ []string) (names []string) {
	for _, orphan := range status.Orphans {
		names = append(names, orphan.Name)
	}
	for topic, state := range status.Topics {
		for name, subscription := range state.Subscriptions {
			if subscription.Consumers == 0 {
				names = append(names, string(model.NewRef(model.KindTopic, topic))+"/"+name)
			}
		}
	}
	return names
}

func describableNames(cmd *cobra.Command, args []string) (names []string) {
	f := newFlows(cmd)
	defer f.close()
	for _, entry := range builtInEntries(&f.catalogue) {
		if len(args) == 0 {
			names = append(names, string(entry.Role), entry.Name)
		} else if string(entry.Role) == strings.TrimSuffix(args[0], "s") {
			names = append(names, entry.Name)
		}
	}
	return names
}
