package filesource

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
)

// stepper runs a source's rounds one at a time, on a clock of its own.
type stepper struct {
	*bench
	run   *run
	clock time.Time
}

func newStepper(t testing.TB, patterns ...string) *stepper {
	s := &stepper{bench: newBench(t, patterns...), clock: time.Now()}
	t.Cleanup(s.crash)
	return s
}

// step runs a round after wait, and those that it asks for at once.
func (s *stepper) step(wait time.Duration) {
	s.Helper()
	if s.run == nil {
		framing, err := codec.New(s.settings.Codec, 0)
		s.must(err)
		s.run = &run{fileSource: &fileSource{settings: s.settings, codec: framing, log: slog.New(slog.DiscardHandler)}, inlet: s.Inlet}
		s.must(s.run.load(s.Context()))
	}
	s.clock = s.clock.Add(wait)
	for range 10 {
		_, _, err := s.run.round(s.Context(), s.clock)
		if s.must(err); !s.run.due.Equal(s.clock) {
			return
		}
	}
	s.Fatal("the rounds do not come to rest")
}

// settle runs a round now, and one when all has settled.
func (s *stepper) settle() {
	s.step(0)
	s.step(s.settings.Settle)
}

// crash drops all that was not saved.
func (s *stepper) crash() {
	if s.run != nil {
		s.run.releaseAll()
		s.run = nil
	}
}

func (s *stepper) has(bodies ...string) {
	s.Helper()
	if got := s.Bodies(); !slices.Equal(got, bodies) {
		s.Fatalf("got %.200q, want %.200q", got, bodies)
	}
	s.expect(bodies...)
}

func (b *bench) copy(from, to string) {
	text, err := os.ReadFile(b.path(from))
	b.must(err)
	b.write(to, string(text))
}

func TestRotation(t *testing.T) {
	rotations := map[string]func(*stepper){
		"rename":        func(s *stepper) { s.rename("app.log", "app.log.1") },
		"copy-truncate": func(s *stepper) { s.copy("app.log", "app.log.1"); s.write("app.log", "") },
	}
	banner := strings.Repeat("=", 2*window)
	for name, rotate := range rotations {
		for _, pattern := range []string{"app.log", "app.log*"} {
			for _, down := range []bool{false, true} {
				t.Run(fmt.Sprint(name, " ", pattern, " down=", down), func(t *testing.T) {
					s := newStepper(t, pattern)
					s.write("app.log", banner+"\none\ntw")
					s.step(0)
					s.has(banner, "one")
					if down {
						s.crash()
					}
					s.append("app.log", "o\nthree\n")
					rotate(s)
					s.append("app.log", banner+"\nnew and longer than before\n")
					s.settle()
					s.has(banner, "one", "two", "three", banner, "new and longer than before")
				})
			}
		}
	}
}

// tick waits until the file system gives a later time than it has so far.
func (b *bench) tick() {
	now := func() int64 {
		b.write(".clock", "x")
		info, err := statPath(b.path(".clock"))
		b.must(err)
		return info.Modified
	}
	for before := now(); now() == before; {
		time.Sleep(time.Millisecond)
	}
}

func TestFilesThatComeAndGoBetweenRoundsAreRead(t *testing.T) {
	rotations := map[string]func(s *stepper, to string){
		"rename": func(s *stepper, to string) { s.rename("app.log", to) },
		"copy":   func(s *stepper, to string) { s.copy("app.log", to) },
	}
	for name, away := range rotations {
		for _, names := range []string{"app.log.%d", "app.log-2030010%d", "app-2030-01-0%d.log"} {
			for _, down := range []bool{false, true} {
				t.Run(fmt.Sprint(name, " ", names, " down=", down), func(t *testing.T) {
					s, n := newStepper(t, "app.log"), 0
					rotate := func(line string) {
						s.tick()
						s.append("app.log", line+"\n")
						n++
						away(s, fmt.Sprintf(names, n))
						s.write("app.log", "")
					}
					look := func() {
						if down {
							s.crash()
						}
						s.step(0)
					}
					rotate("from before the first start")
					look()
					rotate("was empty when last seen")
					s.write("app-2.log", "another program's\n")
					look()
					s.tick()
					s.append("app.log", "begun\n")
					look()
					rotate("ended")
					rotate("never seen")
					rotate("nor this")
					s.append("app.log", "current\n")
					look()
					want := []string{"was empty when last seen", "begun", "ended", "never seen", "nor this", "current"}
					s.has(want...)
					s.step(linger)
					s.step(linger)
					rotate("last")
					look()
					s.has(append(want, "last")...)
				})
			}
		}
	}
}

func TestACopyUnderWayIsNoMissedFile(t *testing.T) {
	s := newStepper(t, "app.log")
	s.write("app.log", "")
	s.step(0)
	s.tick()
	s.append("app.log", "one\n")
	s.copy("app.log", "app.log.1")
	s.step(0)
	s.write("app.log", "two\n")
	s.settle()
	s.has("one", "two")
}

func TestACompressedFileIsNotReadAsLines(t *testing.T) {
	b := newBench(t, "app.log*")
	b.write("app.log.2.gz", "\x1f\x8b\n")
	b.write("app.log", "one\n")
	b.drain()
	if b.expect("one"); len(b.Letters()) != 1 || !strings.Contains(b.Letters()[0].Cause.Error(), "app.log.2.gz is compressed") {
		t.Errorf("got the dead letters %v", b.Letters())
	}
}

func TestARotatedFileIsFollowedForAWhile(t *testing.T) {
	s := newStepper(t, "app.log")
	s.write("app.log", "one\n")
	s.step(0)
	s.rename("app.log", "app.log.1")
	s.settle()
	s.append("app.log.1", "late\nunfinished")
	s.step(time.Minute)
	s.has("one", "late")
	s.settle()
	s.has("one", "late", "unfinished")
	if s.step(linger); len(s.saved().Files) > 0 || s.run.openFiles > 0 {
		t.Errorf("it still keeps %+v", s.saved().Files)
	}
}

func TestADeletedFileIsReadToItsEnd(t *testing.T) {
	s := newStepper(t, "app.log")
	s.write("app.log", "one\n")
	s.step(0)
	s.append("app.log", "two\n")
	s.must(os.Remove(s.path("app.log")))
	s.settle()
	if s.has("one", "two"); len(s.saved().Files) > 0 {
		t.Errorf("it still keeps %+v", s.saved().Files)
	}
}

func TestACopyIsNotReadBeforeTheTruncation(t *testing.T) {
	s := newStepper(t, "app.log*")
	lines, text := numbered(20)
	s.write("app.log", text)
	s.step(0)
	s.copy("app.log", "app.log.1")
	s.append("app.log", "not copied\n")
	s.step(time.Second)
	s.write("app.log", "new\n")
	s.settle()
	s.has(append(lines, "not copied", "new")...)
}

func TestTruncationWhileABatchIsOut(t *testing.T) {
	s := newStepper(t, "app.log")
	lines, text := numbered(12_000)
	s.write("app.log", text)
	s.Accept = func(_ context.Context, messages []*api.Message) (int, error) {
		if len(s.Messages()) == 0 {
			s.copy("app.log", "app.log.1")
			s.write("app.log", strings.ReplaceAll(text, "pad", "new"))
		}
		return len(messages), nil
	}
	s.step(0)
	s.has(append(lines, strings.Fields(strings.ReplaceAll(text, "pad", "new"))...)...)
}

func TestTruncationUnderAWriterThatDoesNotAppend(t *testing.T) {
	s := newStepper(t, "app.log")
	writer, err := os.Create(s.path("app.log"))
	s.must(err)
	defer writer.Close()
	long := strings.Repeat("x", 100_000)
	fmt.Fprintln(writer, long)
	s.step(0)
	s.must(os.Truncate(s.path("app.log"), 0))
	fmt.Fprintln(writer, "two")
	s.step(0)
	fmt.Fprintln(writer, "three")
	s.step(0)
	s.has(long, "two", "three")
}

func TestAReusedInodeIsANewFile(t *testing.T) {
	s := newStepper(t, "app.log")
	s.write("app.log", "same\n")
	s.step(0)
	old := s.run.state.Files[0]
	if old.Born == 0 {
		t.Skip("this file system does not say when a file was made")
	}
	// No test can make a file system reuse an inode, so age the record instead.
	old.Born--
	s.append("app.log", "more\n")
	s.step(0)
	s.has("same", "same", "more")
}

func TestAFolderThatIsAwayKeepsItsPositions(t *testing.T) {
	s := newStepper(t, "volume/*.log")
	s.write("volume/app.log", "one\n")
	s.step(0)
	s.crash()
	s.rename("volume", "away")
	s.step(time.Hour)
	s.rename("away", "volume")
	s.append("volume/app.log", "two\n")
	s.step(time.Hour)
	s.has("one", "two")
	s.crash()
	s.must(os.RemoveAll(s.path("volume")))
	s.step(0)
	if s.step(absence + time.Second); len(s.saved().Files) > 0 {
		t.Errorf("it still keeps %+v", s.saved().Files)
	}
}

func TestAPathThatLeavesTheFlowKeepsItsPosition(t *testing.T) {
	b := newBench(t, "a.log")
	b.write("a.log", "one\n")
	b.drain()
	b.append("a.log", "two\n")
	b.settings.Paths = []string{b.path("b*")}
	b.drain()
	b.expect("one")
	b.settings.Paths = []string{b.path("*.log")}
	b.drain()
	b.expect("one", "two")
}

func TestCSVResumesWithItsHeader(t *testing.T) {
	s := newStepper(t, "in.csv")
	s.settings.Codec = codec.Config{CSV: &codec.CSV{}}
	s.write("in.csv", "\ufeffa;b\r\n1;2\r")
	s.step(0)
	s.crash()
	s.append("in.csv", "\nbad\r\n3;4\r\n")
	s.step(0)
	s.has(`{"a":"1","b":"2"}`, `{"a":"3","b":"4"}`)
	if letters := s.Letters(); len(letters) != 1 || !strings.Contains(letters[0].Cause.Error(), "in.csv:3: ") || s.Messages()[1].Origin.Line != 4 {
		t.Errorf("got the dead letters %v", letters)
	}
}

// However writes, rotations and crashes fall, each line comes once and in
// order, provided that flowd sees something of each file before it is rotated.
func TestTailingLosesAndRepeatsNothing(t *testing.T) {
	for seed := range 40 {
		s := newStepper(t, []string{"app.log", "app.log*"}[seed%2])
		actions := rapid.SliceOfN(rapid.SampledFrom([]string{"write", "step", "wait", "crash", "rename", "copy"}), 30, 30).Example(seed)
		var want []string
		write := func() {
			want = append(want, "the same in every file", fmt.Sprint("line ", len(want)))
			s.append("app.log", strings.Join(want[len(want)-2:], "\n")+"\n")
		}
		write()
		known := false
		for i, action := range actions {
			switch rotated := fmt.Sprint("app.log.", i); {
			case action == "write":
				write()
			case action == "step":
				s.step(0)
				known = true
			case action == "wait":
				s.step(linger)
				known = true
			case action == "crash":
				s.crash()
			case known && action == "rename":
				s.rename("app.log", rotated)
				write()
				known = false
			case known:
				s.copy("app.log", rotated)
				s.write("app.log", "")
				write()
				known = false
			}
		}
		s.settle()
		s.has(want...)
	}
}

func TestReadsTheRestOfAFileThatWasCompressed(t *testing.T) {
	for _, truncated := range []bool{false, true} {
		b := newBench(t, "app.log")
		archive := func(name, text string) {
			var packed strings.Builder
			w := gzip.NewWriter(&packed)
			_, err := io.WriteString(w, text)
			b.must(errors.Join(err, w.Close()))
			b.write(name, packed.String())
		}
		b.write("app.log", "one\n")
		b.drain()
		archive("app.log.2.gz", "long ago\n")
		archive("app.log.1.gz", "one\ntwo\nthree")
		if b.write("next", "four\n"); truncated {
			b.write("app.log", "four\n")
		} else {
			b.rename("next", "app.log")
		}
		b.drain()
		b.drain()
		b.expect("one", "two", "three", "four")
	}
}
