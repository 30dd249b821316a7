package server_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/flowd/flowd/embedded/server"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/broker/brokertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(dir string) (*server.Server, error) {
	return server.Start(server.Options{Dir: dir, Log: slog.New(slog.DiscardHandler)})
}

func refused(t *testing.T, dir, why string) {
	t.Helper()
	s, err := start(dir)
	if err == nil {
		must(t, s.Close())
	}
	if err == nil || !strings.Contains(err.Error(), why) {
		t.Fatalf("got %v, not %q", err, why)
	}
}

func TestConformance(t *testing.T) {
	setUp := func(t *testing.T) func() broker.Broker {
		dir := t.TempDir()
		var running *server.Server
		t.Cleanup(func() { must(t, running.Close()) })
		return func() broker.Broker {
			if running != nil {
				must(t, running.Close())
			}
			next, err := start(dir)
			must(t, err)
			running = next
			return running
		}
	}
	brokertest.Run(t, setUp)
	brokertest.Volatile(t, setUp)
}

func TestTheFolderIsPrivateAndLocked(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	first, err := start(dir)
	must(t, err)
	info, err := os.Stat(dir)
	if must(t, err); info.Mode().Perm() != 0o700 {
		t.Errorf("the folder's mode is %v", info.Mode())
	}
	refused(t, dir, "in use by another flowd")
	must(t, first.Close())
	second, err := start(dir)
	must(t, err)
	must(t, second.Close())
}

func TestAFolderOfAnotherFormatIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "format")
	// Each refusal must also unlock the folder for the next.
	for text, why := range map[string]string{
		strconv.Itoa(server.FormatVersion + 1): "upgrade flowd",
		"\x00junk":                             "should hold the data folder's format version",
		"":                                     "should hold the data folder's format version",
		"0":                                    "should hold the data folder's format version",
	} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		refused(t, dir, why)
		if after, _ := os.ReadFile(path); string(after) != text {
			t.Errorf("the format %q became %q", text, after)
		}
	}
	must(t, os.Remove(path))
	must(t, os.Mkdir(filepath.Join(dir, "jetstream"), 0o700)) // It fails if a refused start made one.
	refused(t, dir, "it is not flowd's")
}

// To the NATS server this is only a warning, and the stream would start empty.
func TestAStreamThatCannotBeRecoveredStopsTheStart(t *testing.T) {
	dir := t.TempDir()
	s, err := start(dir)
	must(t, err)
	_, err = s.Open(t.Context(), "orders", false)
	must(t, err)
	must(t, s.Close())
	paths, _ := filepath.Glob(filepath.Join(dir, "jetstream", "*", "streams", "orders", "meta.inf"))
	if len(paths) != 1 {
		t.Fatalf("the stream's files are %q", paths)
	}
	must(t, os.WriteFile(paths[0], []byte("junk"), 0o600))
	refused(t, dir, "orders")
}

func streamFolder(dir, name string) string {
	return filepath.Join(dir, "jetstream", "$G", "streams", name)
}

func TestWhatACrashLeftOfAStreamIsCleared(t *testing.T) {
	dir := t.TempDir()
	s, err := start(dir)
	must(t, err)
	for _, name := range []string{"kept", "deleting", "renamed", "deleted"} {
		stream, err := s.Open(t.Context(), name, false)
		must(t, err)
		_, err = stream.Append(t.Context(), []*broker.Record{{ID: name}}, false)
		must(t, err)
	}
	must(t, s.Delete(t.Context(), "deleted"))
	must(t, s.Close())
	expectNoNotes := func() {
		t.Helper()
		if notes, err := os.ReadDir(filepath.Join(dir, "unfinished")); err != nil || len(notes) > 0 {
			t.Fatalf("the notes are %v: %v", notes, err)
		}
	}
	expectNoNotes()

	must(t, os.MkdirAll(filepath.Join(streamFolder(dir, "making"), "msgs"), 0o700))
	must(t, os.Remove(filepath.Join(streamFolder(dir, "deleting"), "meta.inf")))
	must(t, os.Rename(streamFolder(dir, "renamed"), streamFolder(dir, ".renamed")))
	for _, name := range []string{"making", "deleting", "renamed", "unbegun"} {
		must(t, os.WriteFile(filepath.Join(dir, "unfinished", name), nil, 0o600))
	}
	s, err = start(dir)
	must(t, err)
	defer s.Close()
	expectNoNotes()
	if left, _ := os.ReadDir(streamFolder(dir, "")); len(left) != 1 || left[0].Name() != "kept" {
		t.Errorf("the streams' folders are %v", left)
	}
	kept, err := s.Open(t.Context(), "kept", false)
	must(t, err)
	if first, last := kept.Bounds(); first != 1 || last != 1 {
		t.Errorf("the stream that was whole holds %d to %d", first, last)
	}
}

// A note on a stream that holds records would have the next start remove them.
func TestOnlyANewStreamIsNotedWhenItsOpeningFails(t *testing.T) {
	dir := t.TempDir()
	s, err := start(dir)
	must(t, err)
	defer s.Close()
	_, err = s.Open(t.Context(), "old", false)
	must(t, err)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, name := range []string{"old", "new"} {
		if _, err := s.Open(ended, name, false); err == nil {
			t.Fatalf("%s was opened", name)
		}
	}
	if notes, _ := os.ReadDir(filepath.Join(dir, "unfinished")); len(notes) != 1 || notes[0].Name() != "new" {
		t.Errorf("the notes are %v", notes)
	}
}
