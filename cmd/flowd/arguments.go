package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/model"
)

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nSee \"%s --help\"", err, cmd.UseLine(), cmd.CommandPath())
}

// arguments accepts from least to most arguments, and else shows the usage.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, errors.New("an argument is missing"))
		case len(args) > most:
			return usageError(cmd, fmt.Errorf("%q is one argument too many", args[most]))
		}
		return nil
	}
}

func parseDestination(text string) (model.Ref, error) {
	return parseRef(text, model.KindQueue, model.KindTopic)
}

func parseOwner(text string) (model.Ref, error) {
	return parseRef(text, model.KindListener, model.KindSource, model.KindTrigger)
}

func parseRef(text string, kinds ...string) (model.Ref, error) {
	if ref := model.Ref(text); slices.Contains(kinds, ref.Kind()) && strings.Trim(ref.Name(), ".") != "" {
		return ref, nil
	}
	return "", fmt.Errorf("%q must be written %s.NAME; \"flowd status\" lists the names", text, strings.Join(kinds, ".NAME or "))
}

// durationFlag is a duration as flows spell it.
type durationFlag time.Duration

func (f *durationFlag) Type() string { return "duration" }

func (f *durationFlag) String() string { return (*waitFlag)(f).String() }

func (f *durationFlag) Set(text string) (err error) {
	*(*time.Duration)(f), err = api.ParseDuration(text)
	return err
}

// waitFlag is a duration, or "forever".
type waitFlag time.Duration

func (f *waitFlag) Type() string { return "duration" }

func (f *waitFlag) String() string {
	if *f == 0 {
		return "0" // which help leaves out, as no default
	}
	return wire.FormatWait(time.Duration(*f))
}

func (f *waitFlag) Set(text string) (err error) {
	*(*time.Duration)(f), err = wire.ParseWait(text)
	return err
}

// filledFlag is text that must not be empty, so that a script's unset variable
// does not widen a filter to every message.
type filledFlag string

func (f *filledFlag) Type() string { return "string" }

func (f *filledFlag) String() string { return string(*f) }

func (f *filledFlag) Set(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("it is empty")
	}
	*f = filledFlag(text)
	return nil
}

func selectorFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().Var((*filledFlag)(selector), "selector", "only the messages that this JMS `selector` matches")
}

// filterFlags adds --id and --selector, which fill in the filter.
func filterFlags(cmd *cobra.Command, filter *control.Filter) {
	cmd.Flags().StringArrayVar(&filter.IDs, "id", nil, "only the message with this `id`; may be repeated")
	selectorFlag(cmd, &filter.Selector)
}

func subscriptionFlag(cmd *cobra.Command, subscription *string) {
	cmd.Flags().Var((*filledFlag)(subscription), "subscription", "on a topic, the `name` of the subscription")
}

// describeFilter puts a filter in words, as "the dead letters of listener.price".
func describeFilter(things string, filter control.Filter) string {
	text := "all " + things
	if filter.Of != "" {
		text += " of " + string(filter.Of)
	}
	if filter.Subscription != "" {
		text += "/" + filter.Subscription
	}
	if len(filter.IDs) > 0 {
		text += " with the id " + strings.Join(filter.IDs, " or ")
	}
	if filter.Selector != "" {
		text += " where " + filter.Selector
	}
	return text
}
