package main

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/flowd/flowd/hcl/loader"
)

type formatter struct {
	check, diff bool
	changed     int
	mistakes    loader.Error
}

func fmtCommand() *cobra.Command {
	var f formatter
	cmd := &cobra.Command{
		Use:   "fmt PATH...",
		Short: "Give flow and test files the standard layout",
		Long: `Rewrite the given files, and the *.hcl files in and below the given folders, in
HCL's standard layout, and list those that changed. Comments are kept. A file
that does not parse is reported, and left as it is.`,
		Example: `  flowd fmt flows/
  flowd fmt --check --diff .`,
		Args: arguments(1, math.MaxInt),
		RunE: f.run,
	}
	cmd.Flags().BoolVar(&f.check, "check", false, "change nothing, and exit with 1 if a file would change")
	cmd.Flags().BoolVar(&f.diff, "diff", false, "print the changes, and not only the names")
	return cmd
}

func (f *formatter) run(cmd *cobra.Command, paths []string) error {
	for _, path := range paths {
		files, err := loader.FilesBelow(path)
		if err != nil {
			return err
		} else if len(files) == 0 {
			return fmt.Errorf("there is no *.hcl file in or below %s", path)
		}
		for _, file := range files {
			if err := f.format(newScreen(cmd.OutOrStdout()), file); err != nil {
				return err
			}
		}
	}
	if len(f.mistakes.Diagnostics) > 0 {
		return reportMistakes(cmd, &f.mistakes)
	}
	if f.check && f.changed > 0 {
		return fmt.Errorf(`%s would change: run "flowd fmt %s"`, plural(f.changed, "file"), strings.Join(paths, " "))
	}
	return nil
}

func (f *formatter) format(out screen, path string) error {
	before, after, err := loader.Format(path)
	if mistakes, ok := errors.AsType[*loader.Error](err); ok {
		f.mistakes.Diagnostics = append(f.mistakes.Diagnostics, mistakes.Diagnostics...)
		return nil
	}
	if bytes.Equal(before, after) {
		return nil
	}
	if f.changed++; !f.check {
		if err := replaceFile(path, after); err != nil {
			return err
		}
	}
	if !f.diff {
		return out.line(path)
	}
	for line := range strings.Lines(string(diff.Diff(path, before, path, after))) {
		if err := out.line(strings.TrimSuffix(line, "\n")); err != nil {
			return err
		}
	}
	return nil
}

// replaceFile writes all or nothing, so that neither a full disk nor a daemon
// that watches the file sees half of it. It keeps links, permissions and,
// as far as this user may, the owner and group.
func replaceFile(path string, content []byte) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(target, renameio.WithExistingPermissions(), renameio.WithTempDir(filepath.Dir(target)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // Why the write failed matters more.
	owner := info.Sys().(*syscall.Stat_t)
	_, _ = file.Chown(-1, int(owner.Gid)), file.Chown(int(owner.Uid), -1)
	if _, err := file.Write(content); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
