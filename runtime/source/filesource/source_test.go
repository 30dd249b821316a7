package filesource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/codec/intake"
	"github.com/flowd/flowd/runtime/codec/intake/intaketest"
	"github.com/flowd/flowd/runtime/source"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// bench is a folder, a source's settings for it, and an inlet that outlasts runs.
type bench struct {
	testing.TB
	*intaketest.Inlet
	dir      string
	settings *settings
}

func newBench(t testing.TB, patterns ...string) *bench {
	b := &bench{TB: t, Inlet: &intaketest.Inlet{}, dir: t.TempDir(), settings: api.Defaults[settings]()}
	for _, pattern := range patterns {
		b.settings.Paths = append(b.settings.Paths, b.path(pattern))
	}
	return b
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) put(name, text string, flag int) {
	b.Helper()
	b.must(os.MkdirAll(filepath.Dir(b.path(name)), 0o700))
	file, err := os.OpenFile(b.path(name), os.O_WRONLY|os.O_CREATE|flag, 0o600)
	b.must(err)
	_, err = file.WriteString(text)
	b.must(errors.Join(err, file.Close()))
}

func (b *bench) write(name, text string)  { b.put(name, text, os.O_TRUNC) }
func (b *bench) append(name, text string) { b.put(name, text, os.O_APPEND) }
func (b *bench) rename(from, to string)   { b.must(os.Rename(b.path(from), b.path(to))) }

func (b *bench) config() api.Config {
	fixed, err := json.Marshal(b.settings)
	b.must(err)
	return api.Config{Fixed: fixed}
}

func (b *bench) source(untilIdle bool) (source.Source, error) {
	env := api.Env{Log: slog.New(slog.DiscardHandler), MaxMessageSize: 4096, UntilIdle: untilIdle}
	return Type().New(source.Env{Env: env}, b.config())
}

// drain runs the source until it is idle.
func (b *bench) drain() {
	b.Helper()
	files, err := b.source(true)
	b.must(err)
	b.must(files.Run(b.Context(), b.Inlet))
}

// start runs the source until stop is called, or the test ends.
func (b *bench) start() (stop func()) {
	files, err := b.source(false)
	b.must(err)
	ctx, cancel := context.WithCancel(b.Context())
	ended := make(chan error)
	go func() { ended <- files.Run(ctx, b.Inlet) }()
	stop = sync.OnceFunc(func() {
		cancel()
		b.must(<-ended)
	})
	b.Cleanup(stop)
	return stop
}

func (b *bench) expect(bodies ...string) {
	b.Helper()
	b.Expect(b.TB, bodies...)
	ids := map[string]bool{}
	for _, message := range b.Messages() {
		if ids[message.ID] {
			b.Fatalf("two messages have the id %s", message.ID)
		}
		ids[message.ID] = true
	}
}

func (b *bench) saved() (saved state) {
	if text, _ := b.Load(b.Context()); text != nil {
		b.must(json.Unmarshal(text, &saved))
	}
	return saved
}

func numbered(n int) (lines []string, text string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf(`{"n":%d,"pad":"%0100d"}`, i, i))
	}
	return lines, strings.Join(lines, "\n") + "\n"
}

func TestReadsAFileAsPeopleSaveIt(t *testing.T) {
	b := newBench(t, "in.txt")
	b.write("in.txt", "\ufeffone\r\n\r\n\ntwo\r\nthree")
	b.drain()
	b.expect("one", "two", "three")
	for i, line := range []int64{1, 4, 5} {
		if got := b.Messages()[i].Origin; got.File != b.path("in.txt") || got.Line != line {
			t.Errorf("message %d is from %+v, want line %d", i, got, line)
		}
	}
	b.drain()
	b.append("in.txt", "\nfour\n")
	b.drain()
	b.expect("one", "two", "three", "four")
	if got := b.Messages()[3].Origin.Line; got != 6 {
		t.Errorf("the added line has the number %d", got)
	}
}

func TestALongLineIsADeadLetter(t *testing.T) {
	b := newBench(t, "in.txt")
	b.write("in.txt", "one\nstart"+strings.Repeat("x", 3<<20)+"\nthree\n")
	b.drain()
	b.drain()
	b.expect("one", "three")
	letters := b.Letters()
	if len(letters) != 1 {
		t.Fatalf("got %d dead letters", len(letters))
	}
	letter := letters[0]
	if !errors.Is(letter.Cause, codec.ErrTooLarge) || !strings.Contains(letter.Cause.Error(), "in.txt:2") ||
		letter.Origin.Line != 2 || !strings.HasPrefix(string(letter.Body), "startx") || len(letter.Body) > 1024 {
		t.Errorf("got %v, with %.20q", letter.Cause, letter.Body)
	}
}

func TestAStopRepeatsNothing(t *testing.T) {
	b := newBench(t, "in.txt")
	lines, text := numbered(20_000)
	b.write("in.txt", text)
	for len(b.Messages()) < len(lines) {
		ctx, cancel := context.WithCancel(t.Context())
		b.Accept = func(_ context.Context, messages []*api.Message) (int, error) {
			if len(messages) > intake.BatchMessages {
				t.Errorf("a batch has %d messages", len(messages))
			}
			cancel()
			return min(len(messages), 3000), ctx.Err()
		}
		files, err := b.source(false)
		b.must(err)
		b.must(files.Run(ctx, b.Inlet))
	}
	b.expect(lines...)
}

func TestIdsSurviveACrash(t *testing.T) {
	b := newBench(t, "in.txt")
	b.write("in.txt", "one\ntwo\n")
	var atCrash []byte
	b.Accept = func(ctx context.Context, messages []*api.Message) (int, error) {
		atCrash, _ = b.Load(ctx)
		return len(messages), nil
	}
	b.drain()
	b.must(b.Save(t.Context(), atCrash))
	b.append("in.txt", "three\n")
	b.drain()
	b.Expect(t, "one", "two", "one", "two", "three")
	if got := b.Messages(); got[0].ID != got[2].ID || got[1].ID != got[3].ID {
		t.Errorf("the ids changed: %s and %s", got[0].ID, got[2].ID)
	}
}

func TestAFailedEmitIsTriedAgain(t *testing.T) {
	b := newBench(t, "in.txt")
	b.write("in.txt", "one\ntwo\n")
	broken := errors.New("broken")
	b.Accept = func(context.Context, []*api.Message) (int, error) { return 1, broken }
	files, err := b.source(true)
	b.must(err)
	if err := files.Run(t.Context(), b.Inlet); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
	b.Accept = nil
	b.must(files.Run(t.Context(), b.Inlet))
	b.expect("one", "two")
}

func TestRefusesPathsThatCannotBeRead(t *testing.T) {
	for pattern, want := range map[string]string{"missing.txt": "no such file", "": "is a folder", "*.txt": ""} {
		_, err := newBench(t, pattern).source(true)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", pattern, err, want)
		}
	}
}

func TestChecksSettings(t *testing.T) {
	for fixed, want := range map[string]string{
		`{"paths": []}`:        "paths: name at least one",
		`{"paths": ["in/[a"]}`: "is not a file's name",
		`{"paths": ["in/*"], "follow": true, "done_dir": "done"}`: "set follow = false",
		`{"paths": ["in/*"], "done_dir": "in/"}`:                  "choose another folder",
	} {
		if err := Type().Check(api.Config{Fixed: []byte(fixed)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fixed, err, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	b := newBench(t, "in [1]/**/*.{log,txt}", "in [1]/a.log", "x[y].dat")
	for _, name := range []string{"in [1]/a.log", "in [1]/deep/er/b.txt", "in [1]/.partial.log", "in [1]/c.gz", "x[y].dat"} {
		b.write(name, name+"\n")
	}
	b.must(os.Symlink("..", b.path("in [1]/deep/loop")))
	b.drain()
	want := []string{"in [1]/a.log", "in [1]/deep/er/b.txt", "x[y].dat"}
	if got := slices.Sorted(slices.Values(b.Bodies())); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestFollowsFilesThatComeLater(t *testing.T) {
	b := newBench(t, "logs/*/app.log")
	b.start()
	b.write("logs/a/app.log", "one\ntw")
	b.expect("one")
	b.append("logs/a/app.log", "o\n")
	b.expect("one", "two")
}

func BenchmarkRead(b *testing.B) {
	files := newBench(b, "in.txt")
	lines, text := numbered(200_000)
	files.write("in.txt", text)
	b.ReportAllocs()
	for b.Loop() {
		files.Inlet = &intaketest.Inlet{}
		files.drain()
	}
	b.ReportMetric(float64(b.N*len(lines))/b.Elapsed().Seconds(), "lines/s")
}
