package host

import (
	"context"
	"crypto/sha256"
	"hash/maphash"
	"maps"
	"sync"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

// maxUnheard caps a source's memory of messages whose answer it missed.
const maxUnheard = 1 << 16

// unheard remembers the messages that became safe after their source's process
// had died, so that the next run is told so without their being run again.
//
// A message that crashes a handler takes down any source in the same process.
// Were it run again each time that source emits it, the source would never
// learn that it is safe, and never get past it.
type unheard struct {
	seed maphash.Seed

	mu sync.Mutex
	// all has the digest of each body, by the hash of the id. It lasts through
	// crashes, as a source may save its position only after several emits.
	all map[uint64][sha256.Size]byte
	// due is those that this run has yet to repeat.
	due map[uint64][sha256.Size]byte
}

func newUnheard() *unheard {
	return &unheard{seed: maphash.MakeSeed(), all: map[uint64][sha256.Size]byte{}}
}

func (u *unheard) beginRun() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.due = maps.Clone(u.all)
}

// forget is for the end of a run in which the source had all its answers.
func (u *unheard) forget() {
	u.mu.Lock()
	defer u.mu.Unlock()
	clear(u.all)
}

// emit gives inlet the messages that are no repeats, and returns how many of
// all the messages are safe. run ends when the source can no longer be told.
func (u *unheard) emit(ctx, run context.Context, inlet api.Inlet, wire []*protocol.Message) (safe int, err error) {
	fresh := u.fresh(wire)
	slab, messages := make([]api.Message, len(fresh)), make([]*api.Message, len(fresh))
	for i, at := range fresh {
		messages[i] = wire[at].Into(&slab[i])
	}
	if safe, err = inlet.Emit(ctx, messages); safe < len(fresh) {
		safe = fresh[safe]
	} else {
		safe = len(wire)
	}
	if run.Err() != nil {
		u.add(wire[:safe])
	}
	return safe, err
}

// fresh returns the indexes of the messages that are no repeats.
func (u *unheard) fresh(wire []*protocol.Message) []int {
	u.mu.Lock()
	defer u.mu.Unlock()
	indexes := make([]int, 0, len(wire))
	for i, message := range wire {
		if len(u.due) > 0 {
			key := maphash.Bytes(u.seed, message.Id)
			if digest, ok := u.due[key]; ok && digest == sha256.Sum256(message.Body) {
				delete(u.due, key)
				continue
			}
		}
		indexes = append(indexes, i)
	}
	return indexes
}

func (u *unheard) add(wire []*protocol.Message) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.all)+len(wire) > maxUnheard {
		clear(u.all) // To forget costs only repeats.
	}
	for _, message := range wire[max(0, len(wire)-maxUnheard):] {
		if len(message.Id) > 0 { // Without an id, the same body may be a new message.
			u.all[maphash.Bytes(u.seed, message.Id)] = sha256.Sum256(message.Body)
		}
	}
}
