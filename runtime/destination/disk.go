package destination

import (
	"fmt"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/store"
)

// trickle is the backlog past which a destination gets nothing from listeners
// while the disk is tight. So one that multiplies its input waits for those
// after it, and they for nothing: the disk can still empty.
var trickle = store.Backlog{Messages: 4096, Bytes: 1 << 20}

// diskShare is what one post may take of the disk.
type diskShare struct {
	broker.Space
	looked  bool
	refusal error
	// before is what was taken by the parcels before the one at hand.
	taken, before int64
	loads         map[*Destination]store.Backlog
}

// take counts a send that is to be stored, or says why there is no room for it.
func (s *diskShare) take(p *Poster, send *Send) error {
	if !s.looked {
		if s.looked, s.Space = true, p.set.store.Space(); p.FromOutside {
			s.refusal = p.set.store.Room()
		}
	}
	if s.refusal != nil {
		return s.refusal
	}
	// A journal or an atomic batch has it on disk twice for a moment.
	const overhead = 64
	if s.taken += 2 * int64(len(send.Record.Body)+overhead); s.taken > s.Free {
		return fmt.Errorf("the disk of the data folder is too full for this, with %d MiB to spare", max(s.Free, 0)>>20)
	}
	d := send.To
	if !s.Tight && s.Free-s.taken >= s.Low || d == nil || p.cycle.Load().includes(send) {
		return nil
	}
	load, known := s.loads[d]
	if !known {
		if s.loads == nil {
			s.loads = map[*Destination]store.Backlog{}
		}
		load = d.unfinished(p.set.store.Load)
		s.loads[d] = load
	}
	if load.Messages > trickle.Messages || load.Bytes+s.before > trickle.Bytes {
		return fmt.Errorf("the disk of the data folder is nearly full, and %s has to be worked off first", d.Ref)
	}
	return nil
}
