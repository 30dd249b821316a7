package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/model"
)

// tablePage is how many rows are aligned together, and so held in memory.
const tablePage = 1000

func deadLettersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead-letters",
		Short: "List, show, replay or purge the messages that failed for good",
		Long: `Dead letters stay with their listener, source or trigger; those that expired unconsumed stay with their destination.
Without OWNER, each command applies to all of them.`,
		Example: `  flowd dead-letters list
  flowd dead-letters replay listener.price`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	purge := deadLetterCommand(purgeDeadLetters, &cobra.Command{
		Use:     "purge [OWNER]",
		Short:   "Remove dead letters",
		Example: `  flowd dead-letters purge listener.price --selector "region = 'test'" --yes`,
	})
	yesFlag(purge)
	replay := deadLetterCommand(replayDeadLetters, &cobra.Command{
		Use:     "replay [OWNER]",
		Short:   "Hand dead letters back to their owner, with fresh attempts",
		Example: "  flowd dead-letters replay listener.price --id order-17",
	})
	// A replay removes nothing and never asks, but scripts pass --yes to both.
	yesFlag(replay)
	replay.Flag("yes").Hidden = true
	cmd.AddCommand(
		deadLetterCommand(listDeadLetters, &cobra.Command{
			Use:     "list [OWNER]",
			Short:   "List dead letters and their causes",
			Example: "  flowd dead-letters list listener.price --json | jq -r .body",
		}),
		deadLetterCommand(showDeadLetters, &cobra.Command{
			Use:     "show [OWNER]",
			Short:   "Print dead letters in full",
			Example: "  flowd dead-letters show listener.price --id order-17",
		}),
		replay,
		purge,
	)
	return cmd
}

// deadLetterCommand makes cmd run on the dead letters that its arguments pick.
func deadLetterCommand(run func(*cobra.Command, control.Filter) error, cmd *cobra.Command) *cobra.Command {
	var filter control.Filter
	cmd.Args = arguments(0, 1)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) > 0 {
			filter.Of, err = parseRef(args[0], model.KindListener, model.KindSource, model.KindTrigger, model.KindQueue, model.KindTopic)
			if err != nil {
				return err
			}
		}
		return run(cmd, filter)
	}
	filterFlags(cmd, &filter)
	jsonFlag(cmd)
	return cmd
}

func listDeadLetters(cmd *cobra.Command, filter control.Filter) error {
	rows, listed := newTable(cmd.OutOrStdout()), 0
	_, err := printAll(cmd, daemonClient(cmd).DeadLetters(cmd.Context(), filter), 0, func(_ screen, d wire.DeadLetter) error {
		if listed == 0 {
			rows.row("ID", "OWNER", "FAILED AT", "KIND", "ATTEMPTS", "HANDLER", "CAUSE")
		}
		if d.File != "" && !strings.Contains(d.Cause, d.File) {
			d.Cause = fmt.Sprintf("%s:%d: %s", d.File, d.Line, d.Cause)
		}
		rows.row(d.ID, d.Owner, d.FailedAt.Format(time.RFC3339), d.Kind, d.Attempts, cmp.Or(d.Handler, "-"), d.Cause)
		if listed++; listed%tablePage == 0 {
			return rows.Flush()
		}
		return nil
	})
	if err == nil && listed == 0 && !wantsJSON(cmd) {
		cmd.PrintErrln("No dead letters.")
	}
	return cmp.Or(err, rows.Flush())
}

func showDeadLetters(cmd *cobra.Command, filter control.Filter) error {
	count, err := printAll(cmd, daemonClient(cmd).DeadLetters(cmd.Context(), filter), 0, showDeadLetter)
	if err != nil {
		return err
	}
	if count == 0 && len(filter.IDs) == 0 {
		cmd.PrintErrln("No dead letters.")
	}
	return missingIDs(filter, int(count))
}

func showDeadLetter(out screen, d wire.DeadLetter) error {
	rows := newTable(out)
	field := func(name, value string) {
		if value != "" {
			rows.row(name+":", value)
		}
	}
	field("id", d.ID)
	field("owner", string(d.Owner))
	field("destination", d.Destination)
	field("subscription", d.Subscription)
	if d.File != "" {
		field("read from", fmt.Sprintf("%s:%d", d.File, d.Line))
	}
	field("failed at", d.FailedAt.Format(time.RFC3339))
	field("kind", d.Kind)
	field("attempts", strconv.Itoa(d.Attempts))
	field("handler", d.Handler)
	field("position", d.Position)
	field("cause", d.Cause)
	field("correlation id", d.CorrelationID)
	field("reply to", d.ReplyTo)
	for _, header := range d.AllHeaders() {
		field("header", header.Name+"="+header.Value)
	}
	if err := rows.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "body:\n%s\n\n", out.text(d.Payload()))
	return err
}

func replayDeadLetters(cmd *cobra.Command, filter control.Filter) error {
	return changeDeadLetters(cmd, filter, (*client.Client).Replay, "Replayed")
}

func purgeDeadLetters(cmd *cobra.Command, filter control.Filter) error {
	if err := confirm(cmd, "remove "+describeFilter("dead letters", filter)); err != nil {
		return err
	}
	return changeDeadLetters(cmd, filter, (*client.Client).PurgeDeadLetters, "Purged")
}

func changeDeadLetters(cmd *cobra.Command, filter control.Filter, change func(*client.Client, context.Context, control.Filter) (int, error), done string) error {
	bar := showWait(cmd, "Waiting for the daemon")
	count, err := change(daemonClient(cmd), cmd.Context(), filter)
	bar.stop()
	if err := cmp.Or(err, missingIDs(filter, count)); err != nil {
		return err
	}
	return result(cmd, wire.Counted{Count: count}, done+" "+plural(count, "dead letter")+".")
}

// missingIDs is an error if dead letters were asked for by id, and none was found.
func missingIDs(filter control.Filter, found int) error {
	if found == 0 && len(filter.IDs) > 0 {
		return fmt.Errorf("no dead letter matches the id %q; \"flowd dead-letters list\" shows those there are", filter.IDs[0])
	}
	return nil
}
