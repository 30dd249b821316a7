package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/engine"
)

// handoverKey is the store's key of a legacy. It is set only between two keepers.
const handoverKey = "handover"

// resumeTime is how long a session that was handed on waits for its member.
const resumeTime = 4 * time.Second

// legacy is what a keeper leaves to the next, so that the members' work in
// flight goes on, and none of it is given to another.
type legacy struct {
	Version  int
	Serial   uint64
	Sessions []savedSession
}

type savedSession struct {
	Dossier   dossier
	Consumers []consumeOp
	// Claims has the sequences of each cursor's.
	Claims map[string][]uint64
}

// handOver finishes the requests that are under way, closes the store and gives
// up the lease. If the store is whole, the members are told to resume.
func (k *keeper) handOver() error {
	k.busy.Wait()
	k.mu.Lock()
	sessions := slices.Clone(k.sessions)
	k.mu.Unlock()
	left := legacy{Version: protocolVersion, Serial: k.serial}
	for _, s := range sessions {
		if s.gone.Load() || s.Daemon == k.node.fleet.Self() && k.node.closing.Load() {
			s.wrapUp()
		} else {
			left.Sessions = append(left.Sessions, s.save())
		}
	}
	var saved bytes.Buffer
	err := gob.NewEncoder(&saved).Encode(left)
	if err == nil && len(left.Sessions) > 0 {
		k.store.Put(handoverKey, saved.Bytes())
	}
	err = errors.Join(err, k.engine.Close())
	k.term.Release()
	k.node.keeper.Store(nil)
	var telling sync.WaitGroup
	for _, s := range sessions {
		if s.conn != nil {
			telling.Go(func() {
				if err == nil {
					_ = s.conn.send(reply{Moved: true})
				}
				s.conn.close()
			})
		}
	}
	telling.Wait()
	return err
}

func (s *session) save() savedSession {
	saved := savedSession{Dossier: s.dossier, Claims: map[string][]uint64{}}
	for _, c := range s.consumers {
		saved.Consumers = append(saved.Consumers, c.made)
	}
	for cursor, held := range s.claims {
		saved.Claims[cursor] = slices.Sorted(maps.Keys(held))
	}
	return saved
}

// inherit makes anew the sessions that the keeper before has left.
func (k *keeper) inherit(ctx context.Context) error {
	var left legacy
	saved := k.store.Get(handoverKey)
	// After a crash of this keeper they would be out of date.
	k.store.Put(handoverKey, nil)
	if gob.NewDecoder(bytes.NewReader(saved)).Decode(&left) != nil || left.Version != protocolVersion {
		return k.store.Sync() // There are none, or their members must start over.
	}
	k.serial = left.Serial
	// Claims come first: once there are destinations, messages move.
	for _, old := range left.Sessions {
		s := k.newSession(old.Dossier)
		k.sessions = append(k.sessions, s)
		for cursor, seqs := range old.Claims {
			claims, err := destination.Reclaim(ctx, k.store.CursorOf(cursor), seqs)
			if err != nil {
				return err
			}
			s.hold(claims)
		}
	}
	if err := errors.Join(k.adopt(nil, engine.Outline{}, nil), k.store.Sync()); err != nil {
		return err
	}
	for i, s := range slices.Clone(k.sessions) {
		for _, made := range left.Sessions[i].Consumers {
			_ = s.attach(made) // Its member is told when it next asks.
		}
	}
	for _, s := range slices.Clone(k.sessions) {
		time.AfterFunc(resumeTime, func() {
			k.mu.Lock()
			absent := s.conn == nil
			if absent {
				s.kill()
			}
			k.mu.Unlock()
			if absent {
				k.end(s)
			}
		})
	}
	return k.store.Err()
}
