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
	"github.com/flowd/flowd/hcl/loader"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/backup"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/model"
)

func restoreCommand() *cobra.Command {
	dataDir, onlyCheck := api.Defaults[model.Daemon]().DataDir, false
	var flows loader.Options
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a data folder, or a cluster's store, from a backup",
		Long: `Make a data folder from what "flowd backup" saved, with no daemon running on it.

The folder must be empty or new. A backup that is damaged or cut short restores
nothing. With - the backup comes from standard input.

With --cluster, restore into the NATS cluster that those flows' broker block
names. Its namespace must be unused.`,
		Example: `  flowd restore monday.flowd --data-dir /var/lib/flowd
  flowd restore monday.flowd --cluster flows/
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
			log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
			place, into := dataDir, func(fill func(broker.Broker) error) error {
				return server.Restore(server.Options{Dir: dataDir, Log: log}, fill)
			}
			if len(flows.Paths) > 0 {
				f, err := loadFlows(ctx, cmd, flows)
				if err != nil {
					return reportMistakes(cmd, err)
				}
				defer f.close()
				place, into = "the namespace "+f.definition.Broker.Namespace, func(fill func(broker.Broker) error) error { return restoreCluster(ctx, f, fill) }
			}
			read, err := restore(ctx, cmd, in, into)
			if err != nil {
				return fmt.Errorf("nothing was restored from %s: %w", name, err)
			}
			return reportBackup(cmd, read, "Restored %s into %s.", place)
		},
	}
	cmd.Flags().Var((*filledFlag)(&dataDir), "data-dir", "the `folder` to make, which the flows will run on")
	cmd.Flags().BoolVar(&onlyCheck, "check", false, "only see that the backup is whole")
	cmd.Flags().StringArrayVar(&flows.Paths, "cluster", nil, "restore into the cluster of the flows at this `path`; may be repeated")
	variableFlags(cmd, &flows)
	cmd.MarkFlagsMutuallyExclusive("check", "data-dir", "cluster")
	jsonFlag(cmd)
	return cmd
}

func restore(ctx context.Context, cmd *cobra.Command, in io.Reader, into func(fill func(broker.Broker) error) error) (*backup.Reader, error) {
	// What can be read twice is checked before the store is touched.
	if file, ok := in.(io.ReaderAt); ok && regularSize(in) >= 0 {
		if _, err := readBackup(ctx, cmd, "Checking", io.NewSectionReader(file, 0, regularSize(in)), (*backup.Reader).Check); err != nil {
			return nil, err
		}
	}
	return readBackup(ctx, cmd, "Restoring", in, func(reader *backup.Reader, ctx context.Context) error {
		return into(func(streams broker.Broker) error { return reader.Restore(ctx, streams) })
	})
}

func restoreCluster(ctx context.Context, f *flows, fill func(broker.Broker) error) error {
	if !f.definition.Broker.Clustered() {
		return errors.New("those flows have no broker block with urls")
	}
	fleet, err := connect(ctx, f.definition.Broker, f.log.Logger())
	if err != nil {
		return err
	}
	defer fleet.Close()
	return fleet.Restore(ctx, fill)
}
