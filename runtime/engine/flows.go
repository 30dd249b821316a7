package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// onError is what taps and outlines call an owner's chain for errors.
const onError = "on_error"

// shownSettings are those of a source or trigger that an outline has.
var shownSettings = []string{"listen", "path", "paths", "schedule", "timezone", "count"}

// shownDurations are more of them, which a configuration has in nanoseconds.
var shownDurations = []string{"every", "after"}

// Flows implements control.Daemon.
func (e *Engine) Flows() control.Flows {
	definition := e.Definition()
	o := outliner{redact: e.redact, chains: map[string][]control.HandlerOutline{}}
	flows := control.Flows{Destinations: []control.DestinationOutline{}, Owners: []control.OwnerOutline{}, Chains: o.chains}
	for _, d := range definition.Destinations {
		flows.Destinations = append(flows.Destinations, o.destination(d))
	}
	for _, declared := range definition.Owners {
		flows.Owners = append(flows.Owners, o.owner(declared))
	}
	return flows
}

// outliner describes blocks, and gathers the chains that they call.
type outliner struct {
	redact func(string) string
	chains map[string][]control.HandlerOutline
}

// set adds a setting, if it is worth telling.
func (o outliner) set(settings map[string]string, name string, value any, worth bool) {
	if worth {
		settings[name] = o.redact(fmt.Sprint(value))
	}
}

func (o outliner) destination(d *model.Destination) control.DestinationOutline {
	settings := map[string]string{}
	o.set(settings, "persistent", d.Persistent, !d.Persistent)
	o.set(settings, "max_messages", d.MaxMessages, d.MaxMessages > 0)
	o.set(settings, "max_bytes", d.MaxBytes, d.MaxBytes > 0)
	o.set(settings, "ttl", brief(d.TTL), d.TTL > 0)
	o.set(settings, "priorities", d.Priorities, d.Priorities)
	return control.DestinationOutline{Ref: d.Ref, Position: d.Pos.String(), Settings: settings}
}

func (o outliner) owner(declared *model.Owner) control.OwnerOutline {
	out := control.OwnerOutline{
		Ref: declared.Ref, Position: declared.Pos.String(), Type: declared.Type, Settings: map[string]string{}, Targets: []model.Ref{},
		DeadLetter: declared.DeadLetter, Handlers: o.handlers(declared.Chain), Events: map[string][]control.HandlerOutline{},
	}
	if l := declared.Listener; l != nil {
		out.From = l.From
		o.set(out.Settings, "selector", l.Selector, l.Selector != "")
		o.set(out.Settings, "subscription", l.Subscription, l.From.Kind() == model.KindTopic)
		o.set(out.Settings, "concurrency", l.Concurrency, true)
		o.set(out.Settings, "delivery", l.Delivery, true)
	}
	var fixed map[string]json.RawMessage
	_ = json.Unmarshal(declared.Config.Fixed, &fixed) // A listener has none.
	for _, name := range shownSettings {
		text := string(fixed[name])
		_ = json.Unmarshal(fixed[name], &text) // What is not a string stays JSON.
		o.set(out.Settings, name, text, text != "")
	}
	for _, name := range shownDurations {
		var length time.Duration
		err := json.Unmarshal(fixed[name], &length)
		o.set(out.Settings, name, brief(length), err == nil)
	}
	for name, handlers := range declared.Events {
		out.Events[name] = o.handlers(handlers)
	}
	if len(declared.OnError) > 0 {
		out.Events[onError] = o.handlers(declared.OnError)
	}
	model.Walk(declared.Handlers(), func(handler *model.Handler) { out.Targets = append(out.Targets, targetsOf(handler)...) })
	slices.Sort(out.Targets)
	out.Targets = slices.Compact(out.Targets)
	return out
}

func (o outliner) handlers(handlers []*model.Handler) []control.HandlerOutline {
	all := make([]control.HandlerOutline, len(handlers))
	for i, h := range handlers {
		out := control.HandlerOutline{Name: cmp.Or(h.Name, h.Type), Type: h.Type, Position: h.Pos.String(), Conditional: h.Condition != nil, Targets: targetsOf(h)}
		for _, branch := range h.Cases {
			out.Branches = append(out.Branches, o.handlers(branch.Chain))
		}
		if h.Called != nil {
			if out.Calls = h.Called.Name; o.chains[out.Calls] == nil {
				o.chains[out.Calls] = o.handlers(h.Called.Handlers)
			}
		}
		all[i] = out
	}
	return all
}

// brief writes a duration without its trailing zeros: "1h", not "1h0m0s".
func brief(length time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(length.String())
}

// targetsOf returns what a handler sends to, arms or disarms.
func targetsOf(handler *model.Handler) []model.Ref {
	return slices.Concat(handler.Names["to"], handler.Names["trigger"])
}
