package stdinsource

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec/intake/intaketest"
	"github.com/flowd/flowd/runtime/source"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func run(ctx context.Context, stdin source.Type, inlet source.Inlet) error {
	env := source.Env{Env: api.Env{Log: slog.New(slog.DiscardHandler), MaxMessageSize: 16}}
	running, err := stdin.New(env, api.Config{})
	if err != nil {
		return err
	}
	return errors.Join(running.Run(ctx, inlet), running.Close())
}

func mustRun(ctx context.Context, t *testing.T, stdin source.Type, inlet source.Inlet) {
	if err := run(ctx, stdin, inlet); err != nil {
		t.Error(err)
	}
}

func TestReadsToTheEnd(t *testing.T) {
	text := "\ufeffone\r\n\n" + strings.Repeat("x", 17) + "\nlast"
	for _, reader := range []io.Reader{strings.NewReader(text), iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(text)))} {
		inlet := &intaketest.Inlet{}
		mustRun(t.Context(), t, Type(reader), inlet)
		inlet.Expect(t, "one", "last")
		if letters := inlet.Letters(); len(letters) != 1 || !strings.Contains(letters[0].Cause.Error(), "stdin:3: frame too large") {
			t.Errorf("got the dead letters %v", letters)
		}
	}
}

func TestBadFramesShareABatch(t *testing.T) {
	batches := 0
	inlet := &intaketest.Inlet{Accept: func(_ context.Context, messages []*api.Message) (int, error) {
		batches++
		return len(messages), nil
	}}
	mustRun(t.Context(), t, Type(strings.NewReader(strings.Repeat("good\n"+strings.Repeat("x", 17)+"\n", 100))), inlet)
	if good, bad := len(inlet.Messages()), len(inlet.Letters()); good != 100 || bad != 100 || batches != 1 {
		t.Errorf("%d messages and %d dead letters took %d batches", good, bad, batches)
	}
}

func TestAStopFinishesWhatWasRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rest := strings.NewReader("ee\nfour\n")
		ctx, cancel := context.WithCancel(t.Context())
		inlet := &intaketest.Inlet{Accept: func(ctx context.Context, messages []*api.Message) (int, error) {
			cancel()
			return len(messages), ctx.Err()
		}}
		mustRun(ctx, t, Type(io.MultiReader(strings.NewReader("one\ntwo\nthr"), rest)), inlet)
		inlet.Expect(t, "one", "two", "three")
		if rest.Len() != len("four\n") {
			t.Errorf("%d bytes are left", rest.Len())
		}
	})
}

func TestABlockedReadPassesToTheNextSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		stdin, inlet := Type(reader), &intaketest.Inlet{}
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, _ = io.WriteString(writer, "one\ntw")
			synctest.Wait()
			if err := run(ctx, stdin, inlet); err == nil {
				t.Error("two sources read at once")
			}
			cancel()
		}()
		mustRun(ctx, t, stdin, inlet)
		inlet.Expect(t, "one")
		go func() {
			_, _ = io.WriteString(writer, "o\n")
			writer.Close()
		}()
		mustRun(t.Context(), t, stdin, inlet)
		inlet.Expect(t, "one", "two")
	})
}

func TestAFailedEmitLosesNothing(t *testing.T) {
	broken := errors.New("broken")
	stdin := Type(strings.NewReader("one\ntwo\nthree\n"))
	inlet := &intaketest.Inlet{Accept: func(context.Context, []*api.Message) (int, error) { return 1, broken }}
	if err := run(t.Context(), stdin, inlet); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
	inlet.Accept = nil
	mustRun(t.Context(), t, stdin, inlet)
	inlet.Expect(t, "one", "two", "three")
}
