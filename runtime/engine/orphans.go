package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/store"
)

// estate is what the store holds under the name of a block.
type estate struct {
	logs []*store.Log
	keys []string
}

// estates returns the stored state of the blocks that are no longer configured.
func (e *Engine) estates() map[string]*estate {
	estates := map[string]*estate{}
	of := func(path string) *estate {
		name, _, _ := strings.Cut(path, "/")
		if e.configured(model.Ref(name)) {
			return &estate{}
		}
		if estates[name] == nil {
			estates[name] = &estate{}
		}
		return estates[name]
	}
	for _, log := range e.store.Logs("") {
		found := of(log.Name())
		found.logs = append(found.logs, log)
	}
	for _, prefix := range []string{positionKey, wantedKey, destination.SubscriptionKey} {
		for _, key := range e.store.Keys(prefix) {
			found := of(key[len(prefix):])
			found.keys = append(found.keys, key)
		}
	}
	// A block that has come and gone in this run may have stored nothing.
	maps.DeleteFunc(estates, func(_ string, found *estate) bool {
		return len(found.keys) == 0 && !slices.ContainsFunc(found.logs, func(log *store.Log) bool { return log.Last() > 0 })
	})
	return estates
}

func (e *Engine) configured(ref model.Ref) bool {
	_, err := e.destinations.Get(ref)
	return err == nil || e.roster.Load().byRef[ref] != nil
}

func (e *Engine) orphans() []control.Orphan {
	orphans := []control.Orphan{}
	estates := e.estates()
	for _, name := range slices.Sorted(maps.Keys(estates)) {
		orphan := control.Orphan{Name: name}
		for _, log := range estates[name].logs {
			var deepest int64
			for _, cursor := range log.Cursors() {
				deepest = max(deepest, e.store.Backlog(cursor).Messages)
			}
			if !strings.HasSuffix(log.Name(), destination.IDsSuffix) && !strings.HasSuffix(log.Name(), destination.StateSuffix) {
				orphan.Messages += deepest
			}
		}
		orphans = append(orphans, orphan)
	}
	for _, d := range e.destinations.All() {
		for _, s := range d.Subscriptions() {
			if s.Terms().Configured && s.Durable && len(e.listenersOf(s)) == 0 {
				orphans = append(orphans, control.Orphan{Name: string(d.Ref) + "/" + s.Name, Messages: e.store.Backlog(s.Cursors()...).Messages})
			}
		}
	}
	return orphans
}

// Delete implements control.Daemon.
func (e *Engine) Delete(_ context.Context, name string) error {
	e.changing.RLock()
	defer e.changing.RUnlock()
	if e.store.Snapshotting() {
		return errBackingUp
	}
	ref, subscription, isSubscription := strings.Cut(name, "/")
	d, err := e.destinations.Get(model.Ref(ref))
	if err == nil && isSubscription && d.IsTopic() {
		return e.unsubscribe(d, subscription)
	}
	if !isSubscription && e.configured(model.Ref(ref)) {
		return control.Errorf(control.ErrConflict, "%s is in the configuration: take it out and reload first, or purge its messages", ref)
	}
	e.deleting.Lock()
	defer e.deleting.Unlock()
	orphan := e.estates()[name]
	if orphan == nil {
		return control.Errorf(control.ErrNotFound, "there is no orphan %q: flowd status lists them", name)
	}
	for _, key := range orphan.keys {
		e.store.Put(key, nil)
	}
	return e.store.Delete(orphan.logs)
}

func (e *Engine) unsubscribe(d *destination.Destination, name string) error {
	for _, subscription := range d.SubscriptionsNamed(name) {
		if !subscription.Durable {
			continue
		}
		if listeners := e.listenersOf(subscription); len(listeners) > 0 {
			return control.Errorf(control.ErrConflict, "%s has that subscription: take it out of the configuration and reload first, or purge its messages", listeners[0].Ref)
		}
		return d.Unsubscribe(subscription)
	}
	return control.Errorf(control.ErrNotFound, "%s has no durable subscription %q", d.Ref, name)
}
