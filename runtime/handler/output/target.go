package output

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
)

// target is a file that a handler appends to.
type target struct {
	place place
	codec *codec.Codec
	log   *slog.Logger

	// The appender's mutex guards users and idle.
	users int
	idle  *list.Element

	// turn guards the rest.
	turn turn
	file *os.File
	// opened describes the file that is open, or was last.
	opened fs.FileInfo
	// encoder is nil until it has been told what the file holds.
	encoder *codec.Encoder
	// sound is the file's size after this handler's last write.
	sound int64
}

// append writes the items' records with one write, and syncs them. It sets the
// error of an item that the codec rejects, and returns one that hits them all.
func (t *target) append(ctx context.Context, items []*api.Item[fileSettings]) error {
	if err := t.turn.take(ctx); err != nil {
		return api.Unavailability(fmt.Errorf("waiting to write to %s: %w", t.place.path(), err), 0)
	}
	defer t.turn.give()
	if err := t.open(); err != nil {
		t.close()
		return t.place.blame(fmt.Errorf("opening %s: %w", t.place.path(), err))
	}
	if err := t.write(ctx, items); err != nil {
		t.close()
		t.encoder = nil
		return api.Unavailability(fmt.Errorf("appending to %s: %w", t.place.path(), err), 0)
	}
	return nil
}

// open makes t.file the file that now has the target's name.
func (t *target) open() error {
	if t.file != nil {
		if named, err := os.Stat(t.place.path()); err == nil && os.SameFile(named, t.opened) {
			return nil
		}
		t.close()
		t.opened = nil
	}
	var err error
	if t.file, err = t.place.open(); err != nil {
		return err
	}
	info, err := t.file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() && (t.place.confined || info.Mode()&fs.ModeCharDevice == 0) {
		return errors.New("it is not a regular file; to write to a pipe, use the stdout handler")
	}
	if !os.SameFile(info, t.opened) || info.Size() != t.sound {
		t.encoder, t.sound = nil, 0
		if info.Mode().IsRegular() {
			if err := t.place.syncEntries(); err != nil {
				return err
			}
		}
	}
	t.opened = info
	return nil
}

// close has no error to report: all that was written is synced, or has failed.
func (t *target) close() {
	if t.file != nil {
		_ = t.file.Close()
		t.file = nil
	}
}

func (t *target) write(ctx context.Context, items []*api.Item[fileSettings]) error {
	if !t.opened.Mode().IsRegular() {
		if t.encoder == nil {
			t.encoder = t.codec.NewEncoder()
		}
		_, err := t.file.Write(encode(t.encoder, nil, items))
		return err
	}
	if err := t.lock(ctx); err != nil {
		return err
	}
	// After an error the file is closed, which unlocks it.
	size, seal, err := t.mend()
	if err != nil {
		return err
	}
	records := encode(t.encoder, seal, items)
	n, err := t.file.Write(records)
	if err == nil {
		err = t.file.Sync()
	}
	if err != nil {
		// The batch will come again, so take back what there is of it, unless a
		// writer that takes no lock has added to the file since.
		if info, statErr := t.file.Stat(); statErr == nil && info.Size() == size+int64(n) {
			err = errors.Join(err, t.file.Truncate(size))
		}
		return err
	}
	t.sound = size + int64(n)
	return syscall.Flock(int(t.file.Fd()), syscall.LOCK_UN)
}

// lock keeps out other handlers and other flowd processes.
func (t *target) lock(ctx context.Context) error {
	for wait := 50 * time.Microsecond; ; wait = min(2*wait, 5*time.Millisecond) {
		err := syscall.Flock(int(t.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return fmt.Errorf("another writer holds its lock: %w", ctx.Err())
		}
	}
}

// mend looks at what anyone else, or a crash, has left in the file. It returns
// the file's size, and what to write first so that a new record starts there.
func (t *target) mend() (size int64, seal []byte, err error) {
	info, err := t.file.Stat()
	if err != nil {
		return 0, nil, err
	}
	if size = info.Size(); t.encoder != nil && size == t.sound {
		return size, nil, nil
	}
	if size < t.sound {
		t.sound = 0
	}
	t.encoder = t.codec.NewEncoder()
	repair, err := t.encoder.Resume(t.file, t.sound, size)
	if err == nil && repair.Torn > 0 {
		size -= repair.Torn
		err = t.setAside(size, repair.Torn)
	}
	return size, slices.Clone(repair.Seal), err
}

// setAside moves the file's last n bytes, from offset on, to a file of their own.
func (t *target) setAside(offset, n int64) error {
	aside, err := os.CreateTemp(filepath.Dir(t.place.path()), ".flowd-torn-*")
	if err != nil {
		return err
	}
	_, err = io.Copy(aside, io.NewSectionReader(t.file, offset, n))
	if err = errors.Join(err, aside.Sync(), aside.Close(), t.place.syncEntries()); err != nil {
		return errors.Join(err, os.Remove(aside.Name()))
	}
	t.log.Warn("moved a half-written record out of a file", "file", t.place.path(), "offset", offset, "to", aside.Name())
	return t.file.Truncate(offset)
}
