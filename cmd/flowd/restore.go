package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/embedded/server"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/backup"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/model"
)

func restoreCommand() *cobra.Command {
	dataDir, onlyCheck := api.Defaults[model.Daemon]().DataDir, false
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a data folder from a backup",
		Long: `Make a data folder from what "flowd backup" saved, with no daemon running on it.

The folder must be empty or new. A backup that is damaged or cut short restores
nothing. With - the backup comes from standard input.`,
		Example: `  flowd restore monday.flowd --data-dir /var/lib/flowd
  flowd restore monday.flowd --check`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, in := "standard input", cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				name, in = args[0], file
			}
			if isTerminal(in) {
				return usageError(cmd, errors.New("a backup cannot come from a terminal"))
			}
			ctx, stop := untilInterrupted(cmd)
			defer stop()
			if onlyCheck {
				read, err := readBackup(ctx, cmd, "Checking", in, (*backup.Reader).Check)
				if err != nil {
					return fmt.Errorf("%s cannot be restored: %w", name, err)
				}
				return reportBackup(cmd, read, "Found %s whole in %s.", name)
			}
			read, err := restore(ctx, cmd, in, dataDir)
			if err != nil {
				return fmt.Errorf("nothing was restored from %s: %w", name, err)
			}
			return reportBackup(cmd, read, "Restored %s into %s.", dataDir)
		},
	}
	cmd.Flags().Var((*filledFlag)(&dataDir), "data-dir", "the `folder` to make, which the flows will run on")
	cmd.Flags().BoolVar(&onlyCheck, "check", false, "only see that the backup is whole")
	cmd.MarkFlagsMutuallyExclusive("check", "data-dir")
	jsonFlag(cmd)
	return cmd
}

func restore(ctx context.Context, cmd *cobra.Command, in io.Reader, dir string) (*backup.Reader, error) {
	// What can be read twice is checked before the folder is touched.
	if file, ok := in.(io.ReaderAt); ok && regularSize(in) >= 0 {
		if _, err := readBackup(ctx, cmd, "Checking", io.NewSectionReader(file, 0, regularSize(in)), (*backup.Reader).Check); err != nil {
			return nil, err
		}
	}
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
	return readBackup(ctx, cmd, "Restoring", in, func(reader *backup.Reader, ctx context.Context) error {
		return server.Restore(server.Options{Dir: dir, Log: log}, func(into broker.Broker) error { return reader.Restore(ctx, into) })
	})
}
