package destination

import (
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// reservation is room in limited destinations for sends not yet appended.
type reservation map[*Destination]store.Backlog

// Cycle says which of a listener's sends are never refused, since waiting for
// room there could deadlock.
type Cycle struct {
	// Sends has the destinations from which messages come back to its own.
	Sends map[model.Ref]bool
	// Replies has those from which they reach a listener that replies. A reply_to
	// from outside can name any destination, and so close a cycle that no flow shows.
	Replies map[model.Ref]bool
}

func (c *Cycle) includes(send *Send) bool {
	return send.Cyclic || c != nil && (c.Sends[send.To.Ref] || send.Rank == Closing && c.Replies[send.To.Ref])
}

// SetCycle says which cycle a listener's sends are in from now on.
func (p *Poster) SetCycle(cycle Cycle) { p.cycle.Store(&cycle) }

func (s *settings) limited() bool { return s.MaxMessages > 0 || s.MaxBytes > 0 }

// Holds says whether the destination's limits allow that much.
func (d *Destination) Holds(amount store.Backlog) bool {
	s := d.settings.Load()
	return (s.MaxMessages == 0 || amount.Messages <= s.MaxMessages) && (s.MaxBytes == 0 || amount.Bytes <= int64(s.MaxBytes))
}

// repeats says that the send will be dropped for its id, and so needs no room.
func (s *Send) repeats() bool {
	return s.To != nil && s.Record.Dedupe != "" && s.To.settings.Load().ids.Has(s.Record.ID, time.Now())
}

// admit reserves room for the leading parcels that fit whole, and says why the
// next does not. Nothing of a refused parcel is sent, so that one full
// destination does not make another get repeats.
func (p *Poster) admit(parcels []Parcel) (n int, reserved reservation, err error) {
	var load reservation
	var disk diskShare
	for ; n < len(parcels); n++ {
		var needed reservation
		disk.before = disk.taken
		for i := range parcels[n].Sends {
			send := &parcels[n].Sends[i]
			d := send.To
			if !send.Forced && (send.Log != nil || d != nil && d.settings.Load().Persistent) {
				// A store that has failed is not full, and the append says so.
				if err := disk.take(p, send); err != nil && !send.repeats() && p.set.store.Err() == nil {
					return n, reserved, control.Errorf(control.ErrFull, "%w", err)
				}
			}
			if d == nil || send.Forced {
				continue
			}
			given := d.settings.Load()
			if send.Record.Dedupe != "" && given.ids.Full() && !send.repeats() {
				return n, reserved, control.Errorf(control.ErrFull, "%s remembers %d ids, and can take no more: shorten its dedupe_window", d.Ref, store.MaxMarks)
			}
			if given.limited() && !p.cycle.Load().includes(send) && !send.repeats() {
				if needed == nil {
					needed = reservation{}
				}
				needed[d] = needed[d].Plus(store.Backlog{Messages: 1, Bytes: int64(len(send.Record.Body))})
			}
		}
		if needed != nil && reserved == nil {
			p.set.admission.Lock()
			defer p.set.admission.Unlock()
			reserved, load = reservation{}, reservation{}
		}
		for d, amount := range needed {
			if _, known := load[d]; !known {
				load[d] = d.unfinished(p.set.store.Load)
			}
			// More than a destination can ever hold goes in when it is empty.
			if used := load[d].Plus(d.reserved); used.Messages > 0 && !d.Holds(used.Plus(amount)) {
				return n, reserved, control.Errorf(control.ErrFull, "%s is full, with %d messages of %d bytes in all", d.Ref, used.Messages, used.Bytes)
			}
		}
		for d, amount := range needed {
			d.reserved, reserved[d] = d.reserved.Plus(amount), reserved[d].Plus(amount)
		}
	}
	return n, reserved, nil
}

// redeem ships a plan and gives up the room reserved for it, as one step.
func (s *Set) redeem(reserved reservation, p *plan) store.Commits {
	if len(reserved) > 0 {
		s.admission.Lock()
		defer s.admission.Unlock()
		for d, amount := range reserved {
			d.reserved = d.reserved.Minus(amount)
		}
	}
	return p.ship()
}
