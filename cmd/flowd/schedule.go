package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/trigger"
)

func scheduleCommand() *cobra.Command {
	var (
		timezone, from string
		count          uint
	)
	cmd := &cobra.Command{
		Use:   "schedule EXPR",
		Short: "Print a cron schedule's next firings",
		Example: `  flowd schedule '30 2 * * *' --timezone Europe/Berlin
  flowd schedule @hourly --from 2030-01-31T09:00:00Z --count 3`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usageError(cmd, errors.New("put the schedule in quotes, as '30 2 * * *'"))
			}
			return arguments(1, 1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			schedule, err := trigger.ParseSchedule(args[0], timezone)
			if err != nil {
				return err
			}
			after := time.Now()
			if cmd.Flags().Changed("from") {
				if after, err = time.Parse(time.RFC3339, from); err != nil {
					return fmt.Errorf("--from: %q is not a time such as \"2030-01-31T09:00:00Z\"", from)
				}
			}
			if count == 0 {
				return errors.New("--count must be at least 1")
			}
			return printFirings(cmd, schedule, after, count)
		},
	}
	cmd.Flags().StringVar(&timezone, "timezone", "UTC", "the IANA time `zone` that the schedule is read in")
	cmd.Flags().StringVar(&from, "from", "", "print the firings after this RFC 3339 `time` (default now)")
	cmd.Flags().UintVar(&count, "count", 5, "how many firings to print")
	jsonFlag(cmd)
	return cmd
}

func printFirings(cmd *cobra.Command, schedule *trigger.Schedule, after time.Time, count uint) error {
	type firing struct {
		Scheduled string `json:"scheduled"`
	}
	firings := func(yield func(firing, error) bool) {
		at := schedule.Next(after)
		for !at.IsZero() && yield(firing{at.Format(time.RFC3339)}, nil) {
			at = schedule.Next(at)
		}
	}
	printed, err := printAll(cmd, firings, count, func(out screen, f firing) error { return out.line(f.Scheduled) })
	if printed == 0 && err == nil {
		return errors.New("this schedule has no time to come; @reboot fires only as flowd starts")
	}
	return err
}
