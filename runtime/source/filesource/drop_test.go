package filesource

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/codec"
)

func newDrop(t testing.TB, doneDir string) *stepper {
	s := newStepper(t, "in/**")
	if s.settings.Follow = false; doneDir != "" {
		s.settings.DoneDir = s.path(doneDir)
	}
	return s
}

// contents returns the sorted contents of the files in folder.
func (b *bench) contents(folder string) (texts []string) {
	files, err := neighbours(folder)
	b.must(err)
	for _, file := range files {
		text, err := os.ReadFile(file.path)
		b.must(err)
		texts = append(texts, string(text))
	}
	slices.Sort(texts)
	return texts
}

func TestAFileIsReadOnceItHasSettled(t *testing.T) {
	s := newDrop(t, "in/done")
	s.write("in/a.txt", "one\ntw")
	s.step(0)
	s.append("in/a.txt", "o")
	s.step(s.settings.Settle)
	s.has()
	if want := s.clock.Add(s.settings.Settle); !s.run.due.Equal(want) {
		t.Errorf("it will look again at %v, not %v", s.run.due, want)
	}
	s.step(s.settings.Settle)
	s.has("one", "two")

	for _, text := range []string{"one\ntwo", "", "three"} {
		s.write("in/a.txt", text)
		s.settle()
	}
	s.has("one", "two", "one", "two", "three")
	if got := s.contents(s.path("in/done")); !slices.Equal(got, []string{"", "one\ntwo", "one\ntwo", "three"}) {
		t.Errorf("done_dir holds %q", got)
	}
	if left := s.contents(s.path("in")); len(left) > 0 || len(s.saved().Files) > 0 {
		t.Errorf("%q are left, and %+v remembered", left, s.saved().Files)
	}
}

func TestAFileThatStaysIsNewOnlyIfWrittenAgain(t *testing.T) {
	s := newDrop(t, "")
	lines, text := numbered(50)
	s.write("in/a.txt", text)
	s.settle()
	s.crash()
	s.must(os.Chmod(s.path("in/a.txt"), 0o640))
	s.rename("in/a.txt", "in/b.txt")
	s.settle()
	s.append("in/b.txt", "added\n")
	s.settle()
	want := append(slices.Clone(lines), "added")
	s.has(want...)

	// Only the middle differs, which no fingerprint covers.
	lines[25] = "X" + lines[25][1:]
	s.write("in/b.txt", strings.Join(lines, "\n")+"\nadded\nagain\n")
	s.settle()
	s.has(slices.Concat(want, lines, []string{"added", "again"})...)
}

func TestWholeFilesAreNeverFollowed(t *testing.T) {
	s := newStepper(t, "*.json")
	s.settings.Codec = codec.Config{Whole: &codec.Whole{}}
	s.write("a.json", "{\n}")
	s.settle()
	s.append("a.json", "\n")
	s.settle()
	later := time.Now().Add(time.Hour)
	s.must(os.Chtimes(s.path("a.json"), later, later))
	s.settle()
	s.has("{\n}", "{\n}\n", "{\n}\n")
}

func TestAMoveThatFailsIsTriedAgainWithoutReading(t *testing.T) {
	s := newDrop(t, "done")
	s.write("done", "a file is in the way")
	s.write("in/a.txt", "one\n")
	s.settle()
	s.crash()
	s.must(os.Remove(s.path("done")))
	s.settle()
	s.has("one")
	if got := s.contents(s.path("done")); !slices.Equal(got, []string{"one\n"}) {
		t.Errorf("done_dir holds %q", got)
	}
}

func TestMovesToAnotherFileSystem(t *testing.T) {
	other, err := os.MkdirTemp("/dev/shm", "flowd-test")
	if err != nil {
		t.Skip("there is no second file system at /dev/shm")
	}
	defer os.RemoveAll(other)
	s := newDrop(t, "")
	s.settings.DoneDir = other
	s.write("in/a.txt", "one\n")
	s.drain()
	if got := s.contents(other); !slices.Equal(got, []string{"one\n"}) || len(s.contents(s.path("in"))) > 0 {
		t.Errorf("done_dir holds %q", got)
	}
}

func TestManyFilesAreReadOldestFirst(t *testing.T) {
	b := newBench(t, "*.txt")
	var want []string
	for i := range maxOpenFiles + 20 {
		name, at := fmt.Sprint(i, ".txt"), time.Unix(int64(i), 0)
		b.write(name, name)
		b.must(os.Chtimes(filepath.Join(b.dir, name), at, at))
		want = append(want, name)
	}
	b.drain()
	b.drain()
	b.expect(want...)
}
