package brokertest

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/broker/memory"
)

// ErrCrashed is what every write to a Crashing broker gives once it has crashed.
var ErrCrashed = errors.New("crashed")

// Crashing is a broker in memory that crashes in the middle of a write, and
// keeps as much or as little of that write as the storage interface allows.
type Crashing struct {
	*memory.Broker
	mu     sync.Mutex
	writes int
	chance uint64
}

// Crash returns a broker on disk's streams that crashes within that many writes.
func Crash(disk *memory.Broker, random *rand.Rand, within int) *Crashing {
	return &Crashing{Broker: disk, writes: random.IntN(within), chance: random.Uint64()}
}

// write lets do store all of its parts or, if it is the one to crash, some.
func (c *Crashing) write(parts int, do func(parts int) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writes--; c.writes >= 0 {
		return do(parts)
	}
	if kept := int(c.chance % uint64(parts+1)); c.writes == -1 && kept > 0 {
		return errors.Join(ErrCrashed, do(kept))
	}
	return ErrCrashed
}

// Open implements broker.Broker.
func (c *Crashing) Open(ctx context.Context, name string, volatile bool) (broker.Stream, error) {
	opened := &crashingStream{crashing: c}
	err := c.write(1, func(int) (err error) {
		opened.Stream, err = c.Broker.Open(ctx, name, volatile)
		return err
	})
	return opened, err
}

// Delete implements broker.Broker.
func (c *Crashing) Delete(ctx context.Context, name string) error {
	return c.write(1, func(int) error { return c.Broker.Delete(ctx, name) })
}

type crashingStream struct {
	broker.Stream
	crashing *Crashing
}

func (s *crashingStream) Append(ctx context.Context, records []*broker.Record, atomic bool) (last uint64, err error) {
	parts := len(records)
	if atomic {
		parts = 1
	}
	err = s.crashing.write(parts, func(kept int) (err error) {
		last, err = s.Stream.Append(ctx, records[:len(records)/parts*kept], atomic)
		return err
	})
	return last, err
}

func (s *crashingStream) Trim(ctx context.Context, through uint64) error {
	return s.crashing.write(1, func(int) error { return s.Stream.Trim(ctx, through) })
}
