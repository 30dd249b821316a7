package server

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/flowd/flowd/runtime/broker"
)

// restoringFile marks a data folder that holds only a part of a backup. flowd
// does not run on it, and another restore starts it afresh.
const restoringFile = "flowd-restoring"

// Restore has fill write to the broker of a new data folder. The folder must be
// empty, if there is one, and is so again if fill fails.
func Restore(options Options, fill func(broker.Broker) error) (err error) {
	dir := options.Dir
	// Someone else's folder is not to get so much as a lock file.
	if !exists(filepath.Join(dir, lockFile)) {
		if err := checkEmpty(dir); err != nil {
			return err
		}
	}
	lock, err := lockFolder(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	if err := checkEmpty(dir); err != nil {
		return err
	}
	mark := filepath.Join(dir, restoringFile)
	if err := errors.Join(os.WriteFile(mark, nil, 0o600), syncPath(dir), clearStore(dir)); err != nil {
		return err
	}
	s := new(Server)
	if err = s.start(options); err == nil {
		err = fill(s)
	}
	if s.stop(); err != nil {
		if left := clearStore(dir); left != nil {
			return errors.Join(err, left)
		}
	}
	return errors.Join(err, os.Remove(mark), syncPath(dir))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read the data folder: %w", err)
	}
	harmless := bareEntries
	if exists(filepath.Join(dir, restoringFile)) {
		harmless = slices.Concat(bareEntries, storeEntries)
	}
	for _, entry := range entries {
		if !slices.Contains(harmless, entry.Name()) {
			return fmt.Errorf("the data folder %s is not empty (it has %s): move it aside, or choose another folder with --data-dir", dir, entry.Name())
		}
	}
	return nil
}

func clearStore(dir string) error {
	for _, name := range storeEntries {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return syncPath(dir)
}
