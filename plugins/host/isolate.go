package host

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

// maxCrashesInRow is how many messages in a row may crash a process alone
// before the rest of their batch is put off: the plugin is likely at fault.
const maxCrashesInRow = 3

// isolate runs calls singly on in, with nothing else there, and gives each its
// outcome. Each gets the time that the batch had, even if the deadline of ctx
// has passed, as it has after a hang.
func (b *batch) isolate(ctx context.Context, in *instance, calls []*api.Call) {
	ctx, cancel := b.plugin.outlast(ctx)
	defer cancel()
	if b.halted == nil {
		if err := in.gate.Acquire(ctx, wholeGate); err != nil {
			b.halted = b.plugin.unavailable(err)
		} else {
			defer in.gate.Release(wholeGate)
		}
	}
	var crashed []*api.Call
	inRow, timeLeft := 0, max(b.limit, b.plugin.timing.call)
	for _, call := range calls {
		if b.halted != nil {
			call.Err = b.halted
			continue
		}
		began, id := time.Now(), call.Message.ID
		switch err := b.alone(ctx, in, call); {
		case isCrash(err):
			b.culprits.accuse(id)
			call.Err, crashed = b.plugin.named(fmt.Errorf("while handling only this message, %w", err)), append(crashed, call)
			if inRow++; inRow == maxCrashesInRow {
				b.halted = b.plugin.unavailable(fmt.Errorf("it crashes on one message after another: %w", err))
			}
		case err != nil:
			call.Err = b.halted
		default:
			b.culprits.clear(id)
			inRow = 0
			if timeLeft -= time.Since(began); timeLeft <= 0 && b.halted == nil {
				b.halted = b.plugin.unavailable(errors.New("no time was left to run the message again after a crash"))
			}
		}
	}
	for _, call := range crashed {
		call.Err = &api.Failure{Kind: b.culprits.kind(call.Message.ID), Err: call.Err}
	}
}

// alone runs one call on in, whose whole gate is held. It returns a crash only
// if that can be laid to the message: the process had done nothing else, or
// the message has crashed one before. Any other error has halted the batch.
func (b *batch) alone(ctx context.Context, in *instance, call *api.Call) error {
	for {
		proc, err := in.await(ctx)
		if err != nil {
			b.halted = b.plugin.unavailable(err)
		}
		if err != nil || !b.ready(ctx, proc) {
			return errors.New("not tried")
		}
		conclusive := !proc.used.Load() || b.culprits.has(call.Message.ID)
		// The gate keeps the next process unused, so this runs at most twice.
		if err := b.exchange(ctx, proc, b.limit, []*api.Call{call}); conclusive || !isCrash(err) {
			return err
		}
	}
}

// maxCulprits caps a handler's memory of messages that crashed it.
const maxCulprits = 4096

// culprits remembers the messages that crashed a process alone, so that their
// retries run alone too, and tells poison from a plugin that dies on anything.
//
// A message is guilty once the handler has succeeded since its crash. Until
// then it is only accused, and is given the benefit of the doubt if others are
// accused with it. So a plugin that is broken for all messages costs at most
// one of them its attempts.
type culprits struct {
	mu      sync.Mutex
	guilty  map[uint64]bool // By the hash of the id; false while only accused.
	accused int
	seed    maphash.Seed
}

func newCulprits() *culprits { return &culprits{guilty: map[uint64]bool{}, seed: maphash.MakeSeed()} }

// separate returns the calls that are not known to crash, and those that are.
func (c *culprits) separate(calls []*api.Call) (others, known []*api.Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.guilty) == 0 {
		return calls, nil
	}
	others = make([]*api.Call, 0, len(calls))
	for _, call := range calls {
		if _, ok := c.guilty[c.key(call.Message.ID)]; ok {
			known = append(known, call)
		} else {
			others = append(others, call)
		}
	}
	return others, known
}

func (c *culprits) key(id string) uint64 { return maphash.String(c.seed, id) }

func (c *culprits) has(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, ok := c.guilty[c.key(id)]
	return ok
}

func (c *culprits) accuse(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.guilty[c.key(id)]; ok {
		return
	}
	for key := range c.guilty {
		if len(c.guilty) < maxCulprits {
			break
		}
		delete(c.guilty, key)
	}
	c.guilty[c.key(id)] = false
	c.accused++
}

// clear forgets a message that has run without a crash.
func (c *culprits) clear(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.guilty, c.key(id))
}

// handlerWorks notes a success, which shows the accused to be guilty.
func (c *culprits) handlerWorks() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.accused == 0 {
		return
	}
	for key := range c.guilty {
		c.guilty[key] = true
	}
	c.accused = 0
}

// kind returns the kind of failure of a message that has just crashed alone.
func (c *culprits) kind(id string) api.FailureKind {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.guilty[c.key(id)] || c.accused <= 1 {
		return api.Failed
	}
	return api.Ambiguous
}
