package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Reload implements control.Daemon. It goes on if the caller gives up.
func (e *Engine) Reload(context.Context) (changes control.Changes, err error) {
	if e.options.Reread == nil {
		return changes, control.Errorf(control.ErrConflict, "a flowd that runs until it is idle cannot reload")
	}
	e.changing.Lock()
	defer e.changing.Unlock()
	if !e.stopping() {
		err = e.options.Reread(e.life, func(config Config) (err error) {
			changes, err = e.apply(config)
			return err
		})
	}
	if e.stopping() {
		return changes, e.refusal()
	}
	outcome := &control.Reload{At: time.Now()}
	defer e.lastReload.Store(outcome)
	if err != nil {
		outcome.Error = e.redact(err.Error())
		e.options.Log.Error("cannot reload, and goes on as before", "error", outcome.Error)
		return changes, control.Errorf(control.ErrConflict, "cannot reload, so the running configuration stays:\n%s", outcome.Error)
	}
	e.options.Log.Info("reloaded", "added", len(changes.Added), "changed", len(changes.Changed), "removed", len(changes.Removed))
	return changes, nil
}

// apply prepares, and then commits. After an error nothing has changed.
func (e *Engine) apply(config Config) (control.Changes, error) {
	e.secrets.Add(config.Definition.Secrets)
	for path, blank := range config.Definition.Blank {
		if wasBlank, read := e.Definition().Blank[path]; blank && read && !wasBlank {
			return control.Changes{}, fmt.Errorf("%s is empty, as when it is about to be written anew; to do without what it held, delete it or leave a comment in it", path)
		}
	}
	if fixed := needRestart(e.Definition(), config.Definition); len(fixed) > 0 {
		return control.Changes{}, fmt.Errorf("a change of %s needs a restart", strings.Join(fixed, ", "))
	}
	return e.change(config)
}

func (e *Engine) change(config Config) (control.Changes, error) {
	c, err := e.plan(e.life, config)
	if err != nil {
		return control.Changes{}, err
	}
	c.stopLeaving()
	if err := c.declare(e.work); err != nil {
		c.abandon()
		return control.Changes{}, errors.Join(err, e.begin(c.leaving))
	}
	if err := c.install(e.work); err != nil {
		e.store.Fail(err)
		return control.Changes{}, err
	}
	c.keepUp()
	err = e.begin(c.coming)
	for _, own := range c.leaving {
		own.leaveSubscription()
	}
	if err = errors.Join(err, closeAll(c.leaving)); err != nil {
		e.options.Log.Error("did not reload cleanly", "error", err)
	}
	return c.summary(), nil
}

// keepUp tells the owners that stay where they now stand in their files, and the
// subscriptions whether a listener with order_by now has them to itself.
func (c *change) keepUp() {
	for _, declared := range c.to.Definition.Owners {
		if own := c.to.byRef[declared.Ref]; own.Owner != declared {
			own.Follow(declared)
		}
	}
	for _, own := range slices.Concat(c.leaving, c.coming) {
		if subscription := own.subscription.Load(); subscription != nil && own.ordered() {
			subscription.Reserve(c.engine.checkUnordered(subscription) != nil)
		}
	}
}

// stopLeaving gives the leaving owners as long as a shutdown would.
func (c *change) stopLeaving() {
	limit := c.from.Definition.Daemon.ShutdownTimeout
	late := time.AfterFunc(limit, func() {
		cause := fmt.Errorf("work was still in flight after the shutdown_timeout of %s", limit)
		c.engine.options.Log.Warn("the reload waits no longer", "error", errCancelled(cause, c.leaving))
		for _, own := range c.leaving {
			own.cancel()
		}
	})
	defer late.Stop()
	c.from.stopInTurn(c.leaving)
}

// needRestart names the settings that differ, and that a reload cannot change.
func needRestart(old, next *model.Definition) []string {
	fixed := slices.DeleteFunc(differences(old.Daemon, next.Daemon), func(name string) bool {
		return slices.Contains([]string{"log_level", "log_format", "shutdown_timeout", "drain"}, name)
	})
	for _, name := range differences(old.Broker, next.Broker) {
		fixed = append(fixed, "the broker's "+name)
	}
	before := destinationsOf(old)
	for _, d := range next.Destinations {
		if was := before[string(d.Ref)]; was != nil {
			for _, name := range differences(*was, *d) {
				if name == "persistent" || name == "priorities" {
					fixed = append(fixed, fmt.Sprintf("%s of %s (%s)", name, d.Ref, d.Pos))
				}
			}
		}
	}
	return fixed
}

// differences names the settings in which two blocks of a kind differ.
func differences[Block any](a, b Block) (names []string) {
	for field, value := range reflect.ValueOf(a).Fields() {
		name := field.Tag.Get("json")
		if name != "-" && !reflect.DeepEqual(value.Interface(), reflect.ValueOf(b).FieldByIndex(field.Index).Interface()) {
			names = append(names, name)
		}
	}
	return names
}

func destinationsOf(definition *model.Definition) map[string]*model.Destination {
	all := map[string]*model.Destination{}
	for _, d := range definition.Destinations {
		all[string(d.Ref)] = d
	}
	return all
}

func (c *change) summary() control.Changes {
	changes := control.Changes{Added: []string{}, Changed: []string{}, Removed: []string{}}
	compare(&changes, "", c.from.byRef, c.to.byRef, func(a, b *owner) bool { return a == b })
	compare(&changes, "plugin.", c.from.Plugins, c.to.Plugins, func(a, b Plugin) bool { return a == b })
	compare(&changes, "", destinationsOf(c.from.Definition), destinationsOf(c.to.Definition), func(a, b *model.Destination) bool {
		return len(differences(*a, *b)) == 0
	})
	for _, names := range [][]string{changes.Added, changes.Changed, changes.Removed} {
		slices.Sort(names)
	}
	return changes
}

func compare[Name ~string, Block any](changes *control.Changes, prefix string, from, to map[Name]Block, same func(a, b Block) bool) {
	for name, block := range to {
		if was, existed := from[name]; !existed {
			changes.Added = append(changes.Added, prefix+string(name))
		} else if !same(was, block) {
			changes.Changed = append(changes.Changed, prefix+string(name))
		}
	}
	for name := range from {
		if _, stays := to[name]; !stays {
			changes.Removed = append(changes.Removed, prefix+string(name))
		}
	}
}
