package server

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
)

// FormatVersion is the version of what flowd keeps in a data folder. It goes
// up whenever an older flowd could misread a folder, and backup.Version with it.
const FormatVersion = 1

const lockFile = "lock"

// What a data folder has with no store in it, and what a store adds.
var (
	bareEntries  = []string{lockFile, restoringFile, "lost+found"}
	storeEntries = []string{"jetstream", unfinishedFolder, "format", "format.new"}
)

// claimFolder makes the data folder if need be, locks it, and checks its format.
func claimFolder(dir string) (*flock.Flock, error) {
	lock, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	if exists(filepath.Join(dir, restoringFile)) {
		err = fmt.Errorf("a restore into the data folder %s did not finish: run flowd restore again", dir)
	} else {
		err = prepareFolder(dir)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock, nil
}

func lockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w", err)
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data folder %s is in use by another flowd: stop that one, or choose another folder with --data-dir", dir)
	}
	return lock, nil
}

func prepareFolder(dir string) error {
	if err := checkFormat(dir); err != nil {
		return err
	}
	return keepPrivate(dir)
}

// keepPrivate closes the store to other users, however the folder was made or
// mounted. The folder itself is closed too, unless it serves others as well.
func keepPrivate(dir string) error {
	store := filepath.Join(dir, "jetstream")
	if err := errors.Join(os.MkdirAll(store, 0o700), os.Chmod(store, 0o700)); err != nil {
		return fmt.Errorf("cannot close the data folder to other users: run flowd as its owner: %w", err)
	}
	entries, err := os.ReadDir(dir)
	foreign := func(entry fs.DirEntry) bool {
		return !slices.Contains(slices.Concat(bareEntries, storeEntries), entry.Name())
	}
	if err == nil && !slices.ContainsFunc(entries, foreign) {
		_ = os.Chmod(dir, 0o700) // The root of a volume may belong to someone else.
	}
	return nil
}

func checkFormat(dir string) error {
	path := filepath.Join(dir, "format")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Join(dir, "jetstream")); err == nil {
			return fmt.Errorf("the data folder %s holds a store but no file named format, so it is not flowd's: choose another folder with --data-dir", dir)
		}
		return stampFormat(path)
	}
	if err != nil {
		return err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || version < 1 {
		return fmt.Errorf("%s should hold the data folder's format version, but holds %.20q", path, text)
	}
	if version > FormatVersion {
		return fmt.Errorf("the data folder %s has format %d, and this flowd reads up to %d: upgrade flowd", dir, version, FormatVersion)
	}
	return nil
}

// stampFormat writes the file whole or not at all, and syncs the folder's own
// entry too, as it may be new.
func stampFormat(path string) error {
	if err := os.WriteFile(path+".new", fmt.Appendln(nil, FormatVersion), 0o600); err != nil {
		return err
	}
	if err := syncPath(path + ".new"); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	_ = syncPath(filepath.Join(dir, "..")) // It need not be readable.
	return syncPath(dir)
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
