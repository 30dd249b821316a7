package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// Member is a daemon's session with the keeper of a cluster's store. An engine
// that has one runs the owners that the keeper grants it, and is the right one
// to ask only for what concerns them, for sending and for receiving.
type Member interface {
	Store() *store.Store
	Destinations() destination.Keeper
	// Declare tells the keeper of a configuration, and gives back the grants for
	// the stopped owners.
	Declare(ctx context.Context, outline Outline, stopped []model.Ref) error
	// Grant returns 0 unless the daemon is to run the owner, and another number
	// each time that it is told to.
	Grant(owner model.Ref) uint64
	// Resign gives back a grant, and asks for no more.
	Resign(owner model.Ref)
	// Due is delays.Lanes.Run for an owner's retries.
	Due(ctx context.Context, owner model.Ref, deliver func([]store.Claim))
	// Behind is Keeper.Behind.
	Behind(ctx context.Context, listener model.Ref, before time.Time) (behind, stopped bool, err error)
}

// Set returns the engine's destinations.
func (e *Engine) Set() *destination.Set { return e.destinations }

// Comply starts and stops owners as the grants say, and tells done of each.
func (e *Engine) Comply(refs []model.Ref, done func(model.Ref, error)) {
	r := e.roster.Load()
	var starting []*owner
	for _, ref := range refs {
		if own := r.byRef[ref]; own == nil {
			done(ref, nil)
		} else if e.options.Member.Grant(ref) > 0 {
			starting = append(starting, own)
		} else {
			go func() { done(ref, own.comply()) }()
		}
	}
	slices.SortStableFunc(starting, r.compare)
	for _, own := range starting {
		done(own.Ref, own.comply())
	}
}

func (o *owner) comply() error {
	const again = 2 * time.Second
	e := o.engine
	o.mu.Lock()
	defer o.mu.Unlock()
	switch grant := e.options.Member.Grant(o.Ref); {
	case grant == 0:
		if o.halt(); o.intake != nil && !o.leaving.Load() {
			return o.intake.close()
		}
	case e.stopping() && !o.running:
		e.options.Member.Resign(o.Ref)
	case o.running && o.grant == grant: // If it has finished, it is not to run again.
	case !e.stopping() && !o.leaving.Load():
		o.grant = grant
		err := o.launch()
		if err != nil && e.store.Err() == nil {
			cause := e.redact(err.Error())
			o.log.Error("cannot start, and will try again", "error", cause)
			o.container.Note(err)
			time.AfterFunc(again, func() { _ = o.comply() }) // It reports its own failure.
			return errors.New(cause)
		}
	}
	return nil
}

// declare tells a keeper, if there is one, of the change. The leaving owners
// have stopped.
func (c *change) declare(ctx context.Context) error {
	member := c.engine.options.Member
	if member == nil {
		return nil
	}
	stopped := make([]model.Ref, len(c.leaving))
	for i, own := range c.leaving {
		stopped[i] = own.Ref
	}
	return member.Declare(ctx, c.to.outline(), stopped)
}
