package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/backup"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running daemon's messages and state",
		Long: `Save all that a running daemon keeps on disk, as of one moment, while its flows go on.

FILE appears once it is whole, and replaces an earlier backup but no other file.
With - the backup goes to standard output. "flowd restore" reads it.`,
		Example: `  flowd backup monday.flowd
  flowd backup - | ssh vault 'cat > monday.flowd'`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := untilInterrupted(cmd)
			defer stop()
			if args[0] == "-" {
				if isTerminal(cmd.OutOrStdout()) || wantsJSON(cmd) {
					return usageError(cmd, errors.New("a backup on standard output needs a pipe or a file, and no --json"))
				}
				_, err := download(ctx, cmd, cmd.OutOrStdout())
				return err
			}
			var saved *backup.Reader
			err := replaceBackup(args[0], func(file io.Writer) (err error) {
				saved, err = download(ctx, cmd, file)
				return err
			})
			if err != nil {
				return err
			}
			return reportBackup(cmd, saved, "Saved %s to %s.", args[0])
		},
	}
	jsonFlag(cmd)
	return cmd
}

// download copies a backup from the daemon to out, and checks it on the way.
func download(ctx context.Context, cmd *cobra.Command, out io.Writer) (*backup.Reader, error) {
	body, err := daemonClient(cmd).Backup(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	read, err := readBackup(ctx, cmd, "Backing up", io.TeeReader(body, out), (*backup.Reader).Check)
	if err != nil {
		return nil, fmt.Errorf("the backup failed: %w", err)
	}
	return read, nil
}

// readBackup has use read a backup to its end, under a progress bar.
func readBackup(ctx context.Context, cmd *cobra.Command, doing string, in io.Reader, use func(*backup.Reader, context.Context) error) (*backup.Reader, error) {
	reader, err := backup.Open(in)
	if err != nil {
		return nil, err
	}
	bar := showCount(cmd, doing, "records", reader.Records())
	defer bar.stop()
	reader.Progress = bar.add
	return reader, use(reader, ctx)
}

// reportBackup prints a sentence about a backup and a place.
func reportBackup(cmd *cobra.Command, read *backup.Reader, sentence, place string) error {
	summary := struct {
		Taken   time.Time `json:"taken_at"`
		Records int64     `json:"records"`
		Bytes   int64     `json:"bytes"`
	}{read.Taken, read.Records(), read.Size()}
	what := fmt.Sprintf("the backup of %s (%s, %s)", read.Taken.Format(time.RFC3339), plural(int(summary.Records), "record"), humanize.IBytes(uint64(summary.Bytes)))
	return result(cmd, summary, fmt.Sprintf(sentence, what, place))
}

// replaceBackup has write fill a file for its owner alone, which is put at path
// once it is on disk.
func replaceBackup(path string, write func(io.Writer) error) (err error) {
	if err := checkReplaceable(path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), ".flowd-backup-*.part")
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return dir.Sync()
}

func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) && path != "" {
		return nil
	} else if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: name one, or give - for standard output", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info.Size() > 0 && !backup.IsOne(file) {
		return fmt.Errorf("%s exists and is not a flowd backup: remove it, or choose another name", path)
	}
	return nil
}
