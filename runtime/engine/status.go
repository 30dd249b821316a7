package engine

import (
	"context"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Status implements control.Daemon. A member's has nothing of what is stored.
func (e *Engine) Status(context.Context) (control.Status, error) {
	r := e.roster.Load()
	destinations := map[string]map[string]control.DestinationStatus{model.KindQueue: {}, model.KindTopic: {}}
	for _, d := range e.destinations.All() {
		destinations[d.Ref.Kind()][d.Ref.Name()] = d.Status()
	}
	e.RedactSelectors(destinations[model.KindTopic])
	owners := map[string]map[string]control.OwnerStatus{model.KindListener: {}, model.KindSource: {}, model.KindTrigger: {}}
	for _, own := range r.owners {
		owners[own.Ref.Kind()][own.Ref.Name()] = own.status()
	}
	plugins := map[string]api.PluginStatus{}
	for name, plugin := range r.Plugins {
		status := plugin.Status()
		status.LastError = e.redact(status.LastError)
		plugins[name] = status
	}
	var orphans []control.Orphan
	if e.options.Member == nil {
		orphans = e.orphans()
	}
	return control.Status{
		StartedAt: e.startedAt, Queues: destinations[model.KindQueue], Topics: destinations[model.KindTopic],
		Listeners: owners[model.KindListener], Sources: owners[model.KindSource], Triggers: owners[model.KindTrigger],
		Plugins: plugins, Orphans: orphans, Reload: e.lastReload.Load(),
	}, nil
}

// RedactSelectors hides the secrets that are in the selectors of subscriptions.
func (e *Engine) RedactSelectors(topics map[string]control.DestinationStatus) {
	for _, topic := range topics {
		for name, subscription := range topic.Subscriptions {
			subscription.Selector = e.redact(subscription.Selector)
			topic.Subscriptions[name] = subscription
		}
	}
}

func (o *owner) status() control.OwnerStatus {
	read := o.container.Status
	if o.engine.options.Member != nil {
		read = o.container.Work
	}
	status := read()
	if status.Type = o.Type; o.Listener != nil {
		status.From = string(o.Listener.From)
	}
	if o.intake == nil {
		return status
	}
	if status.State == control.OwnerRunning && o.intake.finished.Load() {
		status.State = control.OwnerFinished
	}
	status.Armed, _ = o.intake.waiting()
	status.NextFirings = o.intake.nextFirings()
	return status
}
