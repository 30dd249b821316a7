package destination

import (
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// MaxSends is the most sends that a parcel with a receipt may have.
const MaxSends = 1 << 16

// Parcel is all that one input sends.
type Parcel struct {
	Sends []Send
	// Settles, if set, is the input. Its sends and its acknowledgement then
	// happen together, whenever flowd may crash.
	Settles broker.Receipt
}

// Poster stores the sends of one owner, or of the API.
type Poster struct {
	set *Set
	// FromOutside says that its sends are new work, which a disk that is
	// nearly full refuses. A listener's go on for longer: they let the disk empty.
	FromOutside bool
	cycle       atomic.Pointer[Cycle]
	owner       model.Ref
}

// Poster returns a poster for owner, which is empty for the API.
func (s *Set) Poster(owner model.Ref) *Poster {
	return &Poster{set: s, owner: owner, FromOutside: owner.Kind() != model.KindListener}
}

// Post stores the leading parcels that there is room for, in order, and takes
// over their sends. It returns how many, the commits to wait for, and why the
// next was refused: control.ErrFull. Any other error is the store's failure.
func (p *Poster) Post(parcels []Parcel) (int, store.Commits, error) {
	if p.set.keeper != nil {
		return p.postAtKeeper(parcels)
	}
	n, reserved, refusal := p.admit(parcels)
	parcels = parcels[:n]
	repeats, staged, journaled := p.route(parcels)
	if watchers := p.set.Taps.Watchers(); watchers != nil {
		show(watchers, parcels)
	}
	var stages [ranks]plan
	var answers []Send
	var direct []*broker.Record
	for _, parcel := range parcels {
		direct = direct[:0]
		var log *store.Log
		for _, send := range parcel.Sends {
			switch {
			case send.Inbox != "":
				answers = append(answers, send)
			case send.Repeat:
			case parcel.Settles.Cursor != "":
				if direct, log = append(direct, send.Record), send.Log; journaled {
					address(send)
				}
			case staged:
				stages[send.Rank].add(send.Log, send.Record)
			default:
				stages[Plain].add(send.Log, send.Record)
			}
		}
		if len(direct) > 0 {
			if direct[len(direct)-1].Settles = parcel.Settles; journaled {
				log = p.journal().Log()
			}
			stages[Plain].add(log, direct...)
		}
	}

	var commits store.Commits
	var err error
	if journaled {
		err = p.writeJournal(&stages)
	}
	if err == nil {
		commits, err = p.set.ship(&stages, reserved)
	}
	if err == nil && len(answers) > 0 {
		if err = commits.Wait(); err == nil {
			for _, answer := range answers {
				p.set.Answer(answer.Inbox, answer.Record)
			}
		}
	}
	// A repeat counts as accepted, which it is only once the first is on disk.
	for _, repeat := range repeats {
		if err == nil {
			err = repeat.To.settings.Load().ids.Await(repeat.Record.ID)
		}
	}
	if err != nil {
		return 0, nil, err
	}
	return n, commits, refusal
}

// route sets the Log of each send to a destination, but for those that it
// returns as repeats. staged says that some sends must wait for others, and
// journaled that a parcel with a receipt spans several logs.
func (p *Poster) route(parcels []Parcel) (repeats []Send, staged, journaled bool) {
	now := time.Now()
	for _, parcel := range parcels {
		var only *store.Log
		for i := range parcel.Sends {
			send := &parcel.Sends[i]
			if d := send.To; d != nil {
				if send.Record.Dedupe != "" && !d.settings.Load().ids.Reserve(send.Record.ID, now) {
					send.Repeat, repeats = true, append(repeats, *send)
					continue
				}
				if witness := p.set.witness; witness != nil {
					witness(p.owner, *send)
				}
				send.Log = d.logFor(send.Record, now)
				d.sent.Add(1)
			}
			if send.Log == nil {
				continue
			}
			if send.Stamped {
				send.Record.Until = now.Round(0)
			}
			journaled = journaled || parcel.Settles.Cursor != "" && only != nil && only != send.Log
			staged = staged || send.Rank != Plain && len(parcel.Sends) > 1
			only = send.Log
		}
	}
	return repeats, staged, journaled
}

// ship appends the stages in turn. It blocks until the last is under way, so that
// later sends come after these.
func (s *Set) ship(stages *[ranks]plan, reserved reservation) (store.Commits, error) {
	last := ranks - 1
	for last > Plain && len(stages[last].shipments) == 0 {
		last--
	}
	for rank := range last {
		if err := stages[rank].ship().Wait(); err != nil {
			return nil, err
		}
	}
	return s.redeem(reserved, &stages[last]), nil
}
