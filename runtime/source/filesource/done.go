package filesource

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const doneDirMode = 0o750

// moveFinished moves to done_dir the files that the saved state calls finished.
// They are forgotten only once the moves are on disk.
func (r *run) moveFinished(ctx context.Context) error {
	if r.DoneDir == "" {
		return nil
	}
	var moved []*tracked
	folders := map[string]bool{}
	for _, file := range r.state.Files {
		if !file.Finished || file.seen == nil || file.seen.rotated || ctx.Err() != nil {
			continue
		}
		if err := move(file, r.DoneDir, r.now); err != nil {
			if err := r.trouble(ctx, file.Path, fmt.Errorf("%s was read, but not moved to done_dir: %w", file.Path, err)); err != nil {
				return err
			}
			continue
		}
		moved = append(moved, file)
		folders[filepath.Dir(file.Path)], folders[r.DoneDir] = true, true
	}
	for folder := range folders {
		syncFolder(folder)
	}
	for _, file := range moved {
		r.forget(file)
	}
	r.sweep()
	return r.save(ctx)
}

// syncFolder does what it can: not every file system can sync a folder.
func syncFolder(folder string) {
	if handle, err := os.Open(folder); err == nil {
		_ = handle.Sync()
		_ = handle.Close()
	}
}

// move puts file into folder, if it is still as it was read.
func move(file *tracked, folder string, now time.Time) error {
	target, err := reserve(folder, filepath.Base(file.Path), now)
	if err != nil {
		return err
	}
	defer target.Close()
	err = ifUnchanged(file, func() error { return os.Rename(file.Path, target.Name()) })
	if errors.Is(err, syscall.EXDEV) {
		if err = copyInto(target, file.seen); err == nil {
			syncFolder(folder)
			err = ifUnchanged(file, func() error { return os.Remove(file.Path) })
		}
	}
	if err != nil {
		return errors.Join(err, os.Remove(target.Name()))
	}
	return nil
}

func ifUnchanged(file *tracked, act func() error) error {
	info, err := statPath(file.Path)
	if err != nil {
		return err
	}
	if info.identity != file.Identity || info.stamp != file.Read {
		return errChanged
	}
	return act()
}

// reserve makes an empty file in folder. If name is taken, the time goes before
// its extension.
func reserve(folder, name string, now time.Time) (*os.File, error) {
	if err := os.MkdirAll(folder, doneDirMode); err != nil {
		return nil, err
	}
	extension := filepath.Ext(name)
	stem := strings.TrimSuffix(name, extension)
	for ; ; now = now.Add(time.Millisecond) {
		target, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
		if !errors.Is(err, fs.ErrExist) {
			return target, err
		}
		name = fmt.Sprintf("%s.%s%s", stem, now.UTC().Format("20060102T150405.000Z"), extension)
	}
}

func copyInto(target *os.File, seen *sighting) error {
	original, err := openSeen(seen)
	if err != nil {
		return err
	}
	defer original.Close()
	if _, err := io.Copy(target, original); err != nil {
		return err
	}
	return target.Sync()
}
