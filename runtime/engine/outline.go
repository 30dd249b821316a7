package engine

import (
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/model"
)

// Outline is what the keeper of a cluster's store needs to know of a daemon's
// configuration. It has no handler, and so no secret.
type Outline struct {
	// Loaded is when the configuration was read. Where daemons differ, the
	// latest wins.
	Loaded       time.Time
	Destinations []*model.Destination
	Duties       []Duty
}

// Duty is an owner in an outline.
type Duty struct {
	Ref       model.Ref
	Type      string
	AutoStart bool
	// From is set for a listener, with the terms of its subscription.
	From                      model.Ref
	Selector, Subscription    string
	Durable, NoLocal, Ordered bool
	// Stages counts its aggregate handlers.
	Stages int
	// Leased says that only one daemon may run it at a time, and Settled that it
	// is not to be moved just to even the load.
	Leased, Settled bool
}

// Feed is the same for the listeners that compete for messages.
func (d Duty) Feed() string {
	f := feedOf(d.From, d.Subscription)
	return string(f.from) + "/" + f.subscription
}

func (r *roster) outline() Outline {
	outline := Outline{Loaded: r.Loaded, Destinations: r.Definition.Destinations}
	for _, own := range r.owners {
		// A timer would count from the start again. Files and ports are a machine's.
		duty := Duty{Ref: own.Ref, Type: own.Type, AutoStart: own.AutoStart, Leased: own.leased(), Settled: own.Type == "timer" || own.Type == "file" || own.answers()}
		if l := own.Listener; l != nil {
			duty.From, duty.Selector, duty.Subscription = l.From, l.Selector, l.Subscription
			duty.Durable, duty.NoLocal, duty.Ordered = l.Durable, l.NoLocal, own.ordered()
		}
		for _, handler := range own.Chain {
			if handler.Type == "aggregate" {
				duty.Stages++
			}
		}
		outline.Duties = append(outline.Duties, duty)
	}
	return outline
}

// standIn returns an owner that has the duty's stored state, and runs nothing.
func (d Duty) standIn() *model.Owner {
	owner := &model.Owner{Ref: d.Ref, Type: d.Type, AutoStart: d.AutoStart}
	owner.Chain = slices.Repeat([]*model.Handler{{Type: "aggregate", Config: api.Config{Fixed: []byte("{}")}}}, d.Stages)
	if d.From != "" {
		owner.Listener = &model.Listener{From: d.From, Selector: d.Selector, Subscription: d.Subscription, Durable: d.Durable, NoLocal: d.NoLocal}
		if d.Ordered {
			owner.Listener.OrderBy = []byte("true")
		}
	}
	return owner
}

func (o *owner) ordered() bool {
	return o.Listener != nil && (o.Listener.Key != nil || o.engine.keeper != nil && o.Listener.OrderBy != nil)
}

// answers says that it is a source whose callers are told of a failure.
func (o *owner) answers() bool {
	return o.Ref.Kind() == model.KindSource && slices.Contains([]string{"http", "tcp", "udp"}, o.Type)
}

// leased says that it keeps an order, a position or other state in memory. A
// transacted listener does not: each of its writes settles its own input.
func (o *owner) leased() bool {
	if o.ordered() || o.parts.Has(chain.Follows|chain.Persists|chain.Collects) {
		return true
	} else if o.Listener == nil {
		return !o.answers() && o.Type != "stdin"
	}
	throttled := false
	model.Walk(o.Handlers(), func(handler *model.Handler) { throttled = throttled || handler.Type == "throttle" })
	return throttled
}
