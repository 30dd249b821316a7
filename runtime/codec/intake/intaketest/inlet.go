// Package intaketest has an inlet in memory, for testing sources.
package intaketest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/source"
)

// Letter is a dead letter.
type Letter struct {
	*api.Message
	Cause error
}

// Inlet keeps what it is given. The zero value is ready to use.
type Inlet struct {
	source.Inlet // Emit and Call are not for these sources.
	// Accept, if set, decides what Submit returns.
	Accept func(ctx context.Context, messages []*api.Message) (int, error)

	mu       sync.Mutex
	messages []*api.Message
	letters  []Letter
	position []byte
	changed  chan struct{}
}

func (in *Inlet) change(apply func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	apply()
	if in.changed != nil {
		close(in.changed)
		in.changed = nil
	}
}

// Submit keeps the messages that Accept takes, and those with a fault as dead letters.
func (in *Inlet) Submit(ctx context.Context, messages []*api.Message, faults map[int]error) (n int, err error) {
	if n = len(messages); in.Accept != nil {
		n, err = in.Accept(ctx, messages)
	}
	in.change(func() {
		for i, message := range messages[:n] {
			if faults[i] != nil {
				in.letters = append(in.letters, Letter{message, faults[i]})
			} else {
				in.messages = append(in.messages, message)
			}
		}
	})
	return n, err
}

// Reject keeps a dead letter.
func (in *Inlet) Reject(_ context.Context, message *api.Message, cause error) error {
	in.change(func() { in.letters = append(in.letters, Letter{message, cause}) })
	return nil
}

// Load returns what was last saved.
func (in *Inlet) Load(context.Context) ([]byte, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.position, nil
}

// Save keeps position, unless ctx has ended.
func (in *Inlet) Save(ctx context.Context, position []byte) error {
	if ctx.Err() == nil {
		in.change(func() { in.position = position })
	}
	return ctx.Err()
}

// Messages returns what has been emitted.
func (in *Inlet) Messages() []*api.Message {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.messages)
}

// Bodies returns the bodies of Messages.
func (in *Inlet) Bodies() []string {
	var bodies []string
	for _, message := range in.Messages() {
		bodies = append(bodies, string(message.Body))
	}
	return bodies
}

// Letters returns what has been rejected.
func (in *Inlet) Letters() []Letter {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.letters)
}

// Await returns once holds does, which it asks after each Submit, Reject and Save.
func (in *Inlet) Await(t testing.TB, holds func() bool) {
	t.Helper()
	for timeout := time.After(time.Minute); ; {
		changed := make(chan struct{})
		in.mu.Lock()
		in.changed = changed
		in.mu.Unlock()
		if holds() {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			t.Fatalf("waited in vain, with %.200q and the dead letters %v", in.Bodies(), in.Letters())
		}
	}
}

// Expect waits for as many messages as there are bodies, and compares them.
func (in *Inlet) Expect(t testing.TB, bodies ...string) {
	t.Helper()
	in.Await(t, func() bool { return len(in.Messages()) >= len(bodies) })
	if got := in.Bodies(); !slices.Equal(got, bodies) {
		t.Fatalf("got %.200q, want %.200q", got, bodies)
	}
}
