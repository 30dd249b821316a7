package engine

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/selector"
	"github.com/flowd/flowd/runtime/store"
	"github.com/flowd/flowd/runtime/wheel"
)

// Keeper is the engine that has a cluster's store and destinations. Its owners
// are stand-ins for those that the members run (standin.go), so it answers for
// all that is stored as any engine does.
type Keeper struct {
	*Engine
	settle func(model.Ref)
	// lendings has a *lending for each owner.
	lendings sync.Map
	lenders  sync.WaitGroup
}

// KeeperOptions are what a keeper is handed.
type KeeperOptions struct {
	Broker broker.Broker
	Wheel  *wheel.Wheel
	Log    *slog.Logger
	// Settle returns once the members run the owner if it is Wanted, and else not.
	Settle func(owner model.Ref)
	// Answer takes a reply to a member's request.
	Answer func(member, address string, record *broker.Record)
}

// Keep recovers the store. The keeper has no destination until it adopts an outline.
func Keep(ctx context.Context, options KeeperOptions) (*Keeper, error) {
	e, err := Prepare(ctx, Options{Config: standIns(Outline{}), Broker: options.Broker, Wheel: options.Wheel, Log: options.Log})
	if err != nil {
		return nil, err
	}
	e.keeper = &Keeper{Engine: e, settle: options.Settle}
	e.destinations.Share(options.Answer)
	return e.keeper, nil
}

func standIns(outline Outline) Config {
	definition := &model.Definition{Daemon: model.Daemon{MaxMessageSize: broker.MaxBody, ShutdownTimeout: time.Hour}, Destinations: outline.Destinations}
	for _, duty := range outline.Duties {
		definition.Owners = append(definition.Owners, duty.standIn())
	}
	return Config{Definition: definition}
}

// Adopt puts in force what the members have declared between them, sorted by name.
func (k *Keeper) Adopt(outline Outline) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	_, err := k.change(standIns(outline))
	return err
}

// Store returns the store.
func (k *Keeper) Store() *store.Store { return k.store }

// LogOf returns the log that a member is about to write to.
func (k *Keeper) LogOf(ref store.LogRef) *store.Log {
	log := k.store.LogOf(ref)
	if own := k.ownerOf(log); own != nil {
		own.container.Retries().Notice(log)
	}
	return log
}

func blockOf(log *store.Log) model.Ref {
	name, _, _ := strings.Cut(log.Name(), "/")
	return model.Ref(name)
}

func (k *Keeper) ownerOf(log *store.Log) *owner { return k.roster.Load().byRef[blockOf(log)] }

// Wanted says whether the members are to run an owner.
func (k *Keeper) Wanted(ref model.Ref) bool {
	own := k.roster.Load().byRef[ref]
	return own != nil && own.standing.Load() == standingOpen
}

// Burdened says that an owner has messages left from when it had order_by or
// aggregate, which only one daemon at a time can work off.
func (k *Keeper) Burdened(ref model.Ref) bool {
	own := k.roster.Load().byRef[ref]
	if own == nil {
		return false
	}
	status := own.container.Status()
	return status.Blocked+status.Aggregating > 0
}

// Attach adds a member's consumer to the subscription that terms name.
func (k *Keeper) Attach(from model.Ref, terms destination.Terms, selectorText string) (*destination.Consumer, error) {
	d, err := k.destinations.Get(from)
	if err != nil {
		return nil, err
	}
	var chosen *selector.Selector
	if chosen, err = parseSelector(selectorText); err != nil {
		return nil, err
	}
	k.deleting.Lock()
	defer k.deleting.Unlock()
	// A listener's terms are those of the latest configuration, not of each member's.
	subscription := d.Subscription(terms)
	if subscription == nil || !terms.Configured {
		if subscription, err = d.Subscribe(terms); err != nil {
			return nil, err
		}
	}
	if !terms.Configured {
		if err := k.checkUnordered(subscription); err != nil {
			return nil, err
		}
	}
	if d.IsTopic() {
		if err := k.store.Sync(); err != nil {
			return nil, err
		}
	}
	consumer, err := subscription.Consume(chosen)
	if err == nil {
		consumer.Receiver = !terms.Configured
	}
	return consumer, err
}

// Abandon ends a subscription that is not durable, if nothing uses it.
func (k *Keeper) Abandon(subscription *destination.Subscription) {
	if subscription.Durable {
		return
	}
	k.deleting.Lock()
	defer k.deleting.Unlock()
	for _, own := range k.listenersOf(subscription) {
		if own.standing.Load() != standingStopped {
			return
		}
	}
	_ = subscription.Destination().Unsubscribe(subscription) // It stays while it has consumers.
}

// Sweep abandons the subscriptions of members that never came back.
func (k *Keeper) Sweep() {
	k.changing.RLock()
	defer k.changing.RUnlock()
	for _, d := range k.destinations.All() {
		for _, subscription := range d.Subscriptions() {
			k.Abandon(subscription)
		}
	}
}

// Release gives back claims on one cursor, to be delivered again.
func (k *Keeper) Release(cursor *store.Cursor, claims []store.Claim) {
	if d, err := k.destinations.Get(blockOf(cursor.Log())); err == nil {
		for _, subscription := range d.Subscriptions() {
			if subscription.Reads(cursor) {
				subscription.Release(claims)
				return
			}
		}
	}
	k.store.Release(claims...)
	if own := k.ownerOf(cursor.Log()); own != nil && cursor != own.container.Blocked() {
		store.Nudge(k.lending(own.Ref).rewind)
	}
}

// Due waits for retries of an owner to come due.
func (k *Keeper) Due(ctx context.Context, ref model.Ref) ([]store.Claim, error) {
	select {
	case claims := <-k.lending(ref).due:
		return claims, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Behind says whether a listener has yet to finish a message that was sent
// before then, and whether it is stopped.
func (k *Keeper) Behind(ctx context.Context, listener model.Ref, before time.Time) (behind, stopped bool, err error) {
	own, err := k.owner(listener)
	if errors.Is(err, control.ErrNotFound) {
		return false, false, nil
	}
	behind, err = own.behindTwice(ctx, before)
	return behind, own.standing.Load() == standingStopped, err
}

// Close closes the store.
func (k *Keeper) Close() error {
	k.cancel()
	k.lenders.Wait()
	return k.Engine.Close()
}
