package sdktest

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/internal/settings"
)

// Recorder keeps what a source does. Use one for several runs to see the
// source resume. Read its fields when Run has returned.
type Recorder struct {
	// Limit, if not 0, is the number of Messages at which the source is asked
	// to stop. No more are taken.
	Limit    int
	Messages []*api.Message
	Rejected []*api.Message
	Position []byte
}

// Run runs the source until it ends or reaches the limit, and returns its error.
func (r *Recorder) Run(t testing.TB, kind api.SourceType, given Settings) error {
	t.Helper()
	config, err := settings.Config(kind.Component, given)
	must(t, err)
	source, err := kind.New(env(t), config)
	must(t, err)
	ctx, stop := context.WithTimeout(t.Context(), timeout)
	defer stop()
	err = source.Run(ctx, &inlet{Recorder: r, stop: stop})
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		t.Fatalf("the source neither ended nor reached the limit within %s", timeout)
	}
	if errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

type inlet struct {
	*Recorder
	stop func()
	mu   sync.Mutex
}

func (in *inlet) Emit(_ context.Context, messages []*api.Message) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	safe := len(messages)
	if room := in.Limit - len(in.Messages); in.Limit > 0 && safe >= room {
		safe = max(room, 0)
		in.stop()
	}
	in.Messages = append(in.Messages, messages[:safe]...)
	if safe < len(messages) {
		return safe, context.Canceled
	}
	return safe, nil
}

func (in *inlet) Reject(_ context.Context, message *api.Message, _ error) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.Rejected = append(in.Rejected, message)
	return nil
}

func (in *inlet) Load(context.Context) ([]byte, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.Position, nil
}

func (in *inlet) Save(_ context.Context, position []byte) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.Position = bytes.Clone(position)
	return nil
}
