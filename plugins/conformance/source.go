package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/flowd/flowd/plugins/api"
)

// Source checks one kind of source. Each run is stopped at its first Emit.
func Source(ctx context.Context, kind api.SourceType, options Options) Report {
	s := newSuite(ctx, "source "+kind.Spec.Name, options)
	s.env.Owner = "source.check"
	config, ok := s.configFor(kind.Component)
	if !ok {
		return s.report
	}
	run := func(inlet *refuser) error {
		source, err := kind.New(s.env, config)
		if err != nil {
			return err
		}
		ctx, stop := context.WithTimeout(ctx, s.Timeout/4)
		defer stop()
		inlet.stop = stop
		switch err := source.Run(ctx, inlet); {
		case err == nil || errors.Is(err, ctx.Err()):
			return nil
		case strings.Contains(err.Error(), errNotStored.Error()):
			return skip("its input starts with something that it cannot read")
		default:
			return err
		}
	}
	first, again := new(refuser), new(refuser)
	if !s.check("runs, and stops when asked", func() error { return run(first) }) ||
		!s.check("gives its messages ids", first.checkIDs) {
		return s.report
	}
	repeatable := s.check("repeats an id with its message", func() error {
		if err := run(again); err != nil {
			return err
		}
		return first.checkRepeat(again)
	})
	if repeatable && first.startsLike(again) {
		s.check("saves no position past what is safe", func() error {
			resumed := &refuser{position: first.position}
			if err := run(resumed); err != nil || first.startsLike(resumed) {
				return err
			}
			return fmt.Errorf("flowd did not take message %q, yet the source went on after it", first.offered[0].ID)
		})
	}
	return s.report
}

// refuser is an inlet that takes nothing, and stops its source.
type refuser struct {
	stop     func()
	mu       sync.Mutex
	offered  []*api.Message
	position []byte
}

func (r *refuser) Emit(ctx context.Context, messages []*api.Message) (int, error) {
	if len(messages) == 0 {
		return 0, nil
	}
	r.mu.Lock()
	if r.offered == nil {
		r.offered = messages
	}
	r.mu.Unlock()
	r.stop()
	// The stop must reach the source before the answer, as it does in flowd.
	<-ctx.Done()
	return 0, ctx.Err()
}

var errNotStored = errors.New("the check stores no dead letters")

func (r *refuser) Reject(context.Context, *api.Message, error) error { return errNotStored }

func (r *refuser) Load(context.Context) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.position, nil
}

func (r *refuser) Save(_ context.Context, position []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.position = bytes.Clone(position)
	return nil
}

func (r *refuser) checkIDs() error {
	if r.offered == nil {
		return skip("it emitted nothing")
	}
	seen := map[string]bool{}
	for _, message := range r.offered {
		if message.ID == "" {
			return warn("a message has no id, so flowd could not tell a repeat of it")
		}
		if seen[message.ID] {
			return fmt.Errorf("two messages have the id %q", message.ID)
		}
		seen[message.ID] = true
	}
	return nil
}

func (r *refuser) startsLike(other *refuser) bool {
	return other.offered != nil && r.offered[0].ID != "" && r.offered[0].ID == other.offered[0].ID
}

func (r *refuser) checkRepeat(again *refuser) error {
	if again.offered == nil {
		return skip("it emitted nothing the second time")
	}
	a, b := r.offered[0], again.offered[0]
	switch sameBody := bytes.Equal(a.Body, b.Body); {
	case sameBody && a.ID != b.ID:
		return warn("the same payload came as %q, then as %q; derive ids from the input", a.ID, b.ID)
	case !sameBody && r.startsLike(again):
		return warn("the id %q came with two payloads, so one may be dropped as a repeat", a.ID)
	}
	return nil
}
