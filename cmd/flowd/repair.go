package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/embedded/server"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

func repairCommand() *cobra.Command {
	dataDir, onlyCheck := api.Defaults[model.Daemon]().DataDir, false
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Salvage a damaged data folder",
		Long: `Read every file of a data folder, with no daemon running on it, and say what is
damaged and which messages are lost. Then rebuild the damaged parts from what can
still be read, so that flowd starts again. The old files are kept in the folder.

With --check nothing is changed, and the exit code is 1 if there is damage.`,
		Example: `  flowd repair --check --data-dir /var/lib/flowd
  flowd repair --data-dir /var/lib/flowd`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return repair(cmd, dataDir, onlyCheck) },
	}
	cmd.Flags().Var((*filledFlag)(&dataDir), "data-dir", "the `folder` that the flows run on")
	cmd.Flags().BoolVar(&onlyCheck, "check", false, "only say what is damaged and lost")
	jsonFlag(cmd)
	return cmd
}

func repair(cmd *cobra.Command, dir string, onlyCheck bool) error {
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	var report damageReport
	bar := showWait(cmd, "Checking")
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
	aside, err := server.Repair(server.Options{Dir: dir, Log: log}, func(remains broker.Remains) (*server.Mending, error) {
		damage, err := report.assess(remains)
		if damage == nil || onlyCheck {
			return nil, err
		}
		bar.stop()
		bar = showCount(cmd, "Repairing", "records", 0)
		return &server.Mending{Streams: damage.Streams(), Fill: func(into broker.Broker) error { return damage.Mend(ctx, into, bar.add) }}, nil
	})
	if bar.stop(); err != nil {
		return err
	}
	lines := report.lines(len(report.Faults))
	switch report.Aside = aside; {
	case !report.Damaged:
		lines = []string{fmt.Sprintf("Found no damage in %s.", dir)}
	case onlyCheck:
		lines, err = append(lines, "Nothing was changed. Without --check, flowd repair keeps the rest."), &exitError{code: 1}
	default:
		lines = append(lines, fmt.Sprintf("Repaired %s. The old files are in %s, which flowd does not need.", dir, aside))
	}
	if wantsJSON(cmd) {
		return errors.Join(err, result(cmd, report, ""))
	}
	for _, line := range lines {
		err = errors.Join(err, result(cmd, nil, line))
	}
	return err
}

// refuseDamage returns the check of a start on that folder.
func refuseDamage(dir string) func(broker.Remains) error {
	const mostFaults = 10
	return func(remains broker.Remains) error {
		var report damageReport
		if damage, err := report.assess(remains); damage == nil {
			return err
		}
		return fmt.Errorf("%w\n%s\nNothing was changed. Keep the rest with \"flowd repair --data-dir %s\", or restore a backup",
			broker.ErrDamaged, strings.Join(report.lines(mostFaults), "\n"), dir)
	}
}

type damageReport struct {
	Damaged bool     `json:"damaged"`
	Faults  []string `json:"faults"`
	Losses  []loss   `json:"losses"`
	// ProgressLost says that finished messages may come again.
	ProgressLost bool `json:"progress_lost"`
	// Subscriptions are made anew, with no selector.
	Subscriptions []string `json:"new_subscriptions,omitempty"`
	Aside         string   `json:"old_files,omitempty"`
}

type loss struct {
	// Of is a destination, a subscription or an owner.
	Of    string `json:"of"`
	What  string `json:"what"`
	Count uint64 `json:"count"`
	// More says that the count may be too low.
	More bool `json:"or_more,omitempty"`
}

// logContents names what a log holds, by the word after its owner's name.
var logContents = map[string]string{
	"delayed": "delayed message", "retry": "waiting message", "blocked": "waiting message", "dead": "dead letter",
	"aggregate": "message for aggregate", "journal": "transacted send", "armed": "deadline change",
	"ids": "dedupe record", "seen": "dedupe record", "state": "remembered state",
}

func describeLoss(lost store.Loss) loss {
	of, rest, _ := strings.Cut(lost.Log, "/")
	kind, detail, _ := strings.Cut(rest, "/")
	if subscription, ok := strings.CutPrefix(detail, "for."); ok && kind == "aside" {
		lost.Cursor = subscription
	}
	if lost.Cursor != "" {
		of += "/" + lost.Cursor
	}
	what, known := logContents[kind]
	if !known {
		what = "message"
	}
	return loss{Of: of, What: what, Count: lost.Records, More: lost.More}
}

func (r *damageReport) assess(remains broker.Remains) (*store.Damage, error) {
	r.Faults, r.Losses = []string{}, []loss{}
	damage, err := store.Assess(remains, func(s *store.Store) { r.Subscriptions = destination.Adopt(s) })
	if damage == nil {
		return nil, err
	}
	r.Damaged, r.Faults, r.ProgressLost = true, damage.Faults, damage.Forgetful
	for _, lost := range damage.Losses {
		next := describeLoss(lost)
		if i := slices.IndexFunc(r.Losses, func(l loss) bool { return l.Of == next.Of && l.What == next.What }); i >= 0 {
			r.Losses[i].Count, r.Losses[i].More = r.Losses[i].Count+next.Count, r.Losses[i].More || next.More
		} else {
			r.Losses = append(r.Losses, next)
		}
	}
	return damage, nil
}

func (r *damageReport) lines(mostFaults int) (lines []string) {
	for _, fault := range r.Faults[:min(mostFaults, len(r.Faults))] {
		lines = append(lines, "Damaged: "+fault)
	}
	if more := len(r.Faults) - mostFaults; more > 0 {
		lines = append(lines, "Damaged: "+plural(more, "more place"))
	}
	for _, l := range r.Losses {
		line := fmt.Sprintf("Lost: %s of %s", plural(int(l.Count), l.What), l.Of)
		if l.More {
			line += ", and any that came after the last checkpoint"
		}
		lines = append(lines, line)
	}
	if r.ProgressLost {
		lines = append(lines, "Lost: some of the saved progress. Finished messages may come again, sources may go back, and subscriptions may be missing.")
	} else if len(r.Losses) == 0 {
		lines = append(lines, "No message is lost.")
	}
	for _, name := range r.Subscriptions {
		lines = append(lines, fmt.Sprintf("Kept: the messages of a lost subscription, for %s, which has no selector", name))
	}
	return lines
}
