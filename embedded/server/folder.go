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
	"golang.org/x/sys/unix"

	"github.com/flowd/flowd/embedded/jetstream"
)

// FormatVersion is the version of what flowd keeps in a data folder. It goes
// up whenever an older flowd could misread a folder, and backup.Version with it.
const FormatVersion = 1

const (
	lockFile = "lock"
	// formatFile gets its name after the first append, so a folder that has it
	// and no records has lost them.
	formatFile = "format"
	// pending ends the name of a file that is yet to get its own.
	pending = ".new"
)

// What a data folder has with no store in it, and what a store adds.
var (
	bareEntries  = []string{lockFile, restoringFile, "lost+found"}
	storeEntries = []string{"jetstream", unfinishedFolder, formatFile, formatFile + pending, reserveFile}
)

// claimFolder makes the data folder if need be, locks it, and sees that no
// restore or repair is half done.
func claimFolder(dir string) (*flock.Flock, error) {
	lock, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	if exists(filepath.Join(dir, restoringFile)) {
		err = fmt.Errorf("a restore into the data folder %s did not finish: run flowd restore again", dir)
	} else {
		err = finishRepair(dir)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock, nil
}

func lockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w: choose another with --data-dir", err)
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

func checkWritable(dir string) error {
	if err := unix.Access(dir, unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot write to the data folder %s (%w): mount it for writing and run flowd as its owner, or choose another folder with --data-dir", dir, err)
	}
	return nil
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
		return !slices.Contains(slices.Concat(bareEntries, storeEntries), entry.Name()) && !strings.HasPrefix(entry.Name(), asidePrefix)
	}
	if err == nil && !slices.ContainsFunc(entries, foreign) {
		_ = os.Chmod(dir, 0o700) // The root of a volume may belong to someone else.
	}
	return nil
}

// HoldsStore says whether a daemon has kept its messages in the folder.
func HoldsStore(dir string) bool {
	return exists(filepath.Join(streamsFolder(dir), jetstream.StreamName("flowd.state")))
}

// checkFormat says whether the folder has been written to, and what is wrong
// with its format file. It refuses a folder that is not this flowd's to use.
func checkFormat(dir string) (used bool, fault string, err error) {
	path := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if exists(path+pending) || !exists(filepath.Join(dir, "jetstream")) {
			return false, "", nil
		}
		if HoldsStore(dir) {
			return true, "the file named format is missing", nil
		}
		return false, "", fmt.Errorf("the data folder %s holds a store but no file named format, so it is not flowd's: choose another folder with --data-dir", dir)
	}
	if err != nil {
		return false, "", err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || version < 1 {
		fault = fmt.Sprintf("%s should hold the data folder's format version, but holds %.20q", path, text)
		if HoldsStore(dir) {
			return true, fault, nil
		}
		return false, "", errors.New(fault)
	}
	if version > FormatVersion {
		return false, "", fmt.Errorf("the data folder %s has format %d, and this flowd reads up to %d: upgrade flowd", dir, version, FormatVersion)
	}
	return true, "", nil
}

// prepareFormat syncs the folder's own entry too, as it may be new.
func prepareFormat(dir string) error {
	_ = syncPath(filepath.Join(dir, "..")) // It need not be readable.
	return prepareFile(filepath.Join(dir, formatFile), fmt.Appendln(nil, FormatVersion))
}

// prepareFile and commitFile write a file whole or not at all.
func prepareFile(path string, text []byte) error {
	if err := os.WriteFile(path+pending, text, 0o600); err != nil {
		return err
	}
	return errors.Join(syncPath(path+pending), syncPath(filepath.Dir(path)))
}

func commitFile(path string) error {
	if err := os.Rename(path+pending, path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
