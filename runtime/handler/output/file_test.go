package output

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/flowd/flowd/plugins/api"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, kind api.HandlerType, config api.Config) api.Handler {
	t.Helper()
	must(t, kind.Check(config))
	handler, err := kind.New(t.Context(), api.Env{Log: slog.New(slog.DiscardHandler)}, config)
	must(t, err)
	t.Cleanup(func() { must(t, handler.Close()) })
	return handler
}

// fileAt starts a handler with a fixed path. codec is its setting in JSON.
func fileAt(t testing.TB, path, codec string) api.Handler {
	return start(t, File(), api.Config{Fixed: fmt.Appendf(nil, `{"path": [%q], "codec": {%s}}`, path, codec)})
}

// filesIn starts a handler whose path is dir/${…}/out.txt, and returns a
// function that writes one batch, with each body as its own folder's name.
func filesIn(t testing.TB, dir string) func(names ...string) []*api.Call {
	handler := start(t, File(), api.Config{Fixed: fmt.Appendf(nil, `{"path": [%q, "", "/out.txt"]}`, dir+"/"), PerMessage: []string{"path"}})
	return func(names ...string) []*api.Call {
		calls := callsOf(names...)
		for i, name := range names {
			path, _ := json.Marshal(api.Template{dir + "/", name, "/out.txt"})
			calls[i].Args = []api.Arg{path}
		}
		handler.Handle(t.Context(), calls)
		return calls
	}
}

func callsOf(bodies ...string) []*api.Call {
	calls := make([]*api.Call, len(bodies))
	for i, body := range bodies {
		calls[i] = &api.Call{Message: &api.Message{Body: []byte(body)}}
	}
	return calls
}

func handle(t testing.TB, handler api.Handler, bodies ...string) []*api.Call {
	calls := callsOf(bodies...)
	handler.Handle(t.Context(), calls)
	return calls
}

// outcomes checks the kinds of the calls' failures; "ok" is none.
func outcomes(t testing.TB, calls []*api.Call, want string) {
	t.Helper()
	var kinds []string
	var errs []error
	for _, call := range calls {
		if kind, _ := api.Classify(call.Err); call.Err != nil {
			kinds, errs = append(kinds, kind.String()), append(errs, call.Err)
		} else {
			kinds = append(kinds, "ok")
		}
	}
	if got := strings.Join(kinds, " "); got != want {
		t.Errorf("got %s, want %s: %v", got, want, errs)
	}
}

func holds(t testing.TB, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestAMessageIsOneLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "folders", "out.txt")
	pretty := "{\r\n  \"a\": \"<x y>\",\n  \"n\": 1.50\n}\n"
	calls := handle(t, fileAt(t, path, ""), `{ "as": "it is" }`, "two\nlines", pretty, "car\rriage", "\xff")
	outcomes(t, calls, "ok rejected ok rejected ok")
	holds(t, path, "{ \"as\": \"it is\" }\n{\"a\":\"<x y>\",\"n\":1.50}\n\xff\n")
	if string(calls[2].Message.Body) != pretty {
		t.Errorf("the message became %q", calls[2].Message.Body)
	}
}

func TestAMessageCannotLeaveTheFolder(t *testing.T) {
	top := t.TempDir()
	dir, outside := filepath.Join(top, "out"), filepath.Join(top, "outside")
	must(t, os.MkdirAll(filepath.Join(dir, "linked-file"), 0o700))
	must(t, os.Mkdir(outside, 0o700))
	must(t, os.Symlink("../outside", filepath.Join(dir, "link")))
	must(t, os.Symlink(filepath.Join(outside, "out.txt"), filepath.Join(dir, "linked-file", "out.txt")))
	write := filesIn(t, dir)
	for _, name := range []string{"..", ".", "", "../outside", outside, `a\b`, "a/b", "nul\x00", "link", "linked-file", strings.Repeat("n", 300)} {
		outcomes(t, write(name, "fine..name"), "rejected ok")
	}
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("made %v outside", entries)
	}
}

func TestKeepsFewFilesOpen(t *testing.T) {
	dir := t.TempDir()
	write := filesIn(t, dir)
	var names []string
	for i := range maxOpenFiles + 50 {
		names = append(names, fmt.Sprint(i))
	}
	before, _ := os.ReadDir("/dev/fd")
	write(names...)
	write(names...)
	if after, _ := os.ReadDir("/dev/fd"); len(after)-len(before) > maxOpenFiles+5 {
		t.Errorf("%d files are open", len(after)-len(before))
	}
	for _, name := range names {
		holds(t, filepath.Join(dir, name, "out.txt"), name+"\n"+name+"\n")
	}
}

func TestNoticesRotation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "logs", "out.txt")
	handler := fileAt(t, path, "")
	handle(t, handler, "first")
	for name, rotate := range map[string]func() error{
		"renamed":   func() error { return os.Rename(path, path+".1") },
		"deleted":   func() error { return os.RemoveAll(filepath.Dir(path)) },
		"truncated": func() error { return os.Truncate(path, 0) },
	} {
		must(t, rotate())
		outcomes(t, handle(t, handler, name), "ok")
		holds(t, path, name+"\n")
	}
}

func TestWritersDoNotInterleave(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.txt")
	handlers := []api.Handler{fileAt(t, path, ""), fileAt(t, path, "")}
	var workers sync.WaitGroup
	for worker := range 6 {
		workers.Go(func() {
			line := strings.Repeat(fmt.Sprint(worker), 20_000)
			for range 10 {
				outcomes(t, handle(t, handlers[worker%2], line, line), "ok ok")
			}
		})
	}
	workers.Wait()
	text, err := os.ReadFile(path)
	must(t, err)
	counts := map[string]int{}
	for line := range strings.Lines(string(text)) {
		counts[line]++
	}
	for line, count := range counts {
		if len(counts) != 6 || count != 20 {
			t.Fatalf("%.10q is one of %d lines, and there %d times", line, len(counts), count)
		}
	}
}

func TestAHalfWrittenLineStaysApart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.txt")
	must(t, os.WriteFile(path, []byte("whole\nhal"), 0o600))
	outcomes(t, handle(t, fileAt(t, path, ""), "next"), "ok")
	holds(t, path, "whole\nhal\nnext\n")
}

func TestAFullDiskIsUnavailableAndLeavesNoTrace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.txt")
	handler := fileAt(t, path, "")
	const room = 1 << 20 // The limit is the whole process's, so leave room for its other files.
	first := strings.Repeat("x", room-10)
	handle(t, handler, first)
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: room, Max: limit.Max}))
	calls := handle(t, handler, "fits", "does not fit", "bad\nline")
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	outcomes(t, calls, "unavailable unavailable rejected")
	outcomes(t, handle(t, handler, "later"), "ok")
	if text, _ := os.ReadFile(path); string(text) != first+"\nlater\n" {
		t.Errorf("the file ends with %q", text[len(first):])
	}
}

func TestPathsThatAreNoFiles(t *testing.T) {
	outcomes(t, handle(t, fileAt(t, os.DevNull, ""), "gone"), "ok")
	outcomes(t, handle(t, fileAt(t, t.TempDir(), ""), "waits"), "unavailable")
	if err := File().Check(api.Config{Fixed: []byte(`{"path": ["out/", "", "/../x"]}`)}); err == nil {
		t.Error("a path that leaves its folder passed the check")
	}
}

func BenchmarkFile(b *testing.B) {
	handler := fileAt(b, filepath.Join(b.TempDir(), "out.txt"), "")
	bodies := make([]string, 4096)
	for i := range bodies {
		bodies[i] = strings.Repeat("x", 120)
	}
	calls := callsOf(bodies...)
	b.ReportAllocs()
	for b.Loop() {
		handler.Handle(b.Context(), calls)
	}
	must(b, calls[0].Err)
	b.ReportMetric(float64(b.N*len(calls))/b.Elapsed().Seconds(), "lines/s")
}

func TestCSVHasOneHeaderInEachFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.csv")
	first, second := fileAt(t, path, `"csv": {}`), fileAt(t, path, `"csv": {}`)
	outcomes(t, handle(t, first, "bad", `{"a":1,"=b":"=x"}`), "rejected ok")
	outcomes(t, handle(t, second, `{"=b":-5,"a":2}`, `{"c":1}`), "ok rejected")
	outcomes(t, handle(t, first, `{"a":3}`), "ok")
	holds(t, path, "a,'=b\n1,'=x\n2,-5\n3,\n")

	must(t, os.Remove(path))
	outcomes(t, handle(t, first, `{"c":1}`), "ok")
	holds(t, path, "c\n1\n")

	const theirs = "\ufeffb;a\r\n1;\"cut"
	must(t, os.WriteFile(path, []byte(theirs), 0o600))
	outcomes(t, handle(t, first, `{"a":1,"b":2}`), "ok")
	holds(t, path, theirs+"\"\r\n2;1\r\n")
}

func TestAHalfWrittenBinaryRecordIsSetAside(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out.bin")
	must(t, os.WriteFile(path, []byte("\x02ab\x05ha"), 0o600))
	outcomes(t, handle(t, fileAt(t, path, `"length_field": {"size": 1}`), "cde"), "ok")
	holds(t, path, "\x02ab\x03cde")
	aside, _ := filepath.Glob(filepath.Join(dir, ".flowd-torn-*"))
	if len(aside) != 1 {
		t.Fatalf("set aside %q", aside)
	}
	holds(t, aside[0], "\x05ha")
}
