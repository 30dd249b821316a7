package model

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/flowd/flowd/runtime/broker"
)

var errCrashed = errors.New("crashed")

// mortal is a broker that crashes at a chosen write. Of that write it keeps what
// the storage interface allows a crash to keep, and of later ones nothing.
type mortal struct {
	broker.Broker

	mu     sync.Mutex
	random *rand.Rand
	// fuse counts the writes until the one that crashes; 0 is never.
	fuse int
	dead bool
}

func (m *mortal) crashAfter(writes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fuse = writes
}

func (m *mortal) kill() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dead = true
}

func (m *mortal) crashed() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.dead
}

// write calls do with how many of a write's parts reach the disk, if any do.
func (m *mortal) write(ctx context.Context, parts int, do func(ctx context.Context, kept int) error) error {
	m.mu.Lock()
	if m.dead {
		parts = 0
	} else if m.fuse--; m.fuse == 0 {
		m.dead, parts = true, m.random.IntN(parts+1)
	}
	m.mu.Unlock()
	var err error
	if parts > 0 {
		err = do(context.WithoutCancel(ctx), parts)
	}
	if m.crashed() {
		return errCrashed
	}
	return err
}

func (m *mortal) Open(ctx context.Context, name string, volatile bool) (broker.Stream, error) {
	s := &mortalStream{mortal: m}
	return s, m.write(ctx, 1, func(ctx context.Context, _ int) (err error) {
		s.Stream, err = m.Broker.Open(ctx, name, volatile)
		return err
	})
}

func (m *mortal) Delete(ctx context.Context, name string) error {
	return m.write(ctx, 1, func(ctx context.Context, _ int) error { return m.Broker.Delete(ctx, name) })
}

type mortalStream struct {
	broker.Stream
	mortal *mortal
}

func (s *mortalStream) Append(ctx context.Context, records []*broker.Record, atomic bool) (last uint64, err error) {
	parts := len(records)
	if atomic {
		parts = 1
	}
	err = s.mortal.write(ctx, parts, func(ctx context.Context, kept int) (err error) {
		last, err = s.Stream.Append(ctx, records[:len(records)*kept/parts], atomic)
		return err
	})
	return last, err
}

func (s *mortalStream) Trim(ctx context.Context, through uint64) error {
	return s.mortal.write(ctx, 1, func(ctx context.Context, _ int) error { return s.Stream.Trim(ctx, through) })
}
