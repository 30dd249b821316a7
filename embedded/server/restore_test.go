package server_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/flowd/flowd/embedded/server"
	"github.com/flowd/flowd/runtime/broker"
)

// restore makes a stream of that name, and then ends as finish says.
func restore(t *testing.T, dir, name string, finish func() error) error {
	return server.Restore(server.Options{Dir: dir, Log: slog.New(slog.DiscardHandler)}, func(b broker.Broker) error {
		_, err := b.Open(t.Context(), name, false)
		return errors.Join(err, finish())
	})
}

func succeed() error { return nil }

func expectEntries(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if must(t, err); !slices.EqualFunc(entries, want, func(entry os.DirEntry, name string) bool { return entry.Name() == name }) {
		t.Fatalf("the folder has %v, not %q", entries, want)
	}
}

func TestARestoreIsWholeOrNothing(t *testing.T) {
	dir, crashed, broken := t.TempDir(), t.TempDir(), errors.New("broken")
	must(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
	err := restore(t, dir, "part", func() error {
		refused(t, dir, "in use by another flowd")
		must(t, os.CopyFS(crashed, os.DirFS(dir)))
		return broken
	})
	if !errors.Is(err, broken) {
		t.Fatal(err)
	}
	expectEntries(t, dir, "lock", "lost+found")
	refused(t, crashed, "run flowd restore again")

	for _, dir := range []string{dir, crashed} {
		must(t, restore(t, dir, "whole", succeed))
		s, err := start(dir)
		must(t, err)
		if names, _ := s.Streams(t.Context()); !slices.Equal(names, []string{"whole"}) {
			t.Errorf("the streams are %q", names)
		}
		must(t, s.Close())
	}
}

func TestARestoreOverwritesNothing(t *testing.T) {
	used, foreign := t.TempDir(), t.TempDir()
	expectRefusal := func(dir, why string) {
		t.Helper()
		if err := restore(t, dir, "new", succeed); !strings.Contains(fmt.Sprint(err), why) {
			t.Fatalf("got %v, not %q", err, why)
		}
	}
	s, err := start(used)
	must(t, err)
	_, err = s.Open(t.Context(), "old", false)
	must(t, err)
	expectRefusal(used, "in use by another flowd")
	must(t, s.Close())
	expectRefusal(used, "is not empty")
	expectEntries(t, streamFolder(used, ""), "old")

	must(t, os.WriteFile(filepath.Join(foreign, "notes"), nil, 0o600))
	expectRefusal(foreign, "is not empty (it has notes)")
	expectEntries(t, foreign, "notes")
}
