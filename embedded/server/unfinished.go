package server

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/flowd/flowd/embedded/jetstream"
	"github.com/flowd/flowd/runtime/broker"
)

// The server makes and deletes a stream in several steps, and what a crash
// between them leaves looks like a damaged stream. So a file in this folder
// names each stream that is being made or deleted, and holds nothing worth keeping.
const unfinishedFolder = "unfinished"

func streamsFolder(dir string) string { return filepath.Join(dir, "jetstream", "$G", "streams") }

// clearUnfinished removes what a crash left of such streams.
func clearUnfinished(dir string) error {
	notes := filepath.Join(dir, unfinishedFolder)
	if err := os.MkdirAll(notes, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(notes)
	if len(entries) == 0 {
		return err
	}
	for _, entry := range entries {
		// The server renames a stream's folder before it removes it.
		for _, name := range []string{entry.Name(), "." + entry.Name()} {
			if err := os.RemoveAll(filepath.Join(streamsFolder(dir), name)); err != nil {
				return err
			}
		}
		if err := os.Remove(filepath.Join(notes, entry.Name())); err != nil {
			return err
		}
	}
	return syncPath(notes)
}

// noting is a broker that notes its unfinished changes.
type noting struct {
	broker.Broker
	dir string
}

func (n noting) Open(ctx context.Context, name string, volatile bool) (stream broker.Stream, err error) {
	if _, err := os.Stat(filepath.Join(streamsFolder(n.dir), jetstream.StreamName(name))); volatile || !errors.Is(err, fs.ErrNotExist) {
		return n.Broker.Open(ctx, name, volatile)
	}
	err = n.change(name, func() (err error) {
		stream, err = n.Broker.Open(ctx, name, false)
		return err
	})
	return stream, err
}

func (n noting) Delete(ctx context.Context, name string) error {
	return n.change(name, func() error {
		if err := n.Broker.Delete(ctx, name); err != nil {
			return err
		}
		// The server does this in the background, and may be at it too.
		return os.RemoveAll(filepath.Join(streamsFolder(n.dir), "."+jetstream.StreamName(name)))
	})
}

func (n noting) change(name string, do func() error) error {
	notes := filepath.Join(n.dir, unfinishedFolder)
	note := filepath.Join(notes, jetstream.StreamName(name))
	if err := errors.Join(os.WriteFile(note, nil, 0o600), syncPath(notes)); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return errors.Join(os.Remove(note), syncPath(notes))
}
