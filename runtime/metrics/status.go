package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

func (s scrape) destinations(ctx context.Context, daemon Daemon, status control.Status) {
	age := func(s scrape, name string, of model.Ref, subscription string) {
		sent, err := daemon.Oldest(ctx, of, subscription)
		if err != nil {
			return // It is gone since the status was taken, or the store has failed.
		}
		var seconds float64
		if !sent.IsZero() {
			seconds = max(time.Since(sent).Seconds(), 0)
		}
		s.add(name, "How long ago the oldest unfinished message was sent, or 0.", prometheus.GaugeValue, seconds)
	}
	for kind, all := range map[string]map[string]control.DestinationStatus{model.KindQueue: status.Queues, model.KindTopic: status.Topics} {
		for name, d := range all {
			ref := model.NewRef(kind, name)
			s := s.with("destination", string(ref))
			s.gauge("flowd_destination_depth", "Messages that are not yet acknowledged. A topic's are those of its deepest subscription.", d.Depth)
			s.gauge("flowd_destination_bytes", "The size of the payloads that are not yet acknowledged.", d.Bytes)
			s.gauge("flowd_destination_delayed", "Messages that are not yet due.", d.Delayed)
			s.gauge("flowd_destination_dead_letters", "Messages that expired unconsumed, and are kept.", d.DeadLetters)
			s.counter("flowd_destination_sent_total", "Messages that were sent to the destination.", d.Sent)
			age(s, "flowd_destination_oldest_age_seconds", ref, "")
			for name, subscription := range d.Subscriptions {
				if !subscription.Durable {
					continue // Each connection may have one of a new name.
				}
				s := s.with("subscription", name)
				s.gauge("flowd_subscription_depth", "Messages that the durable subscription has not acknowledged.", subscription.Depth)
				s.gauge("flowd_subscription_consumers", "Running listeners and waiting receivers.", int64(subscription.Consumers))
				age(s, "flowd_subscription_oldest_age_seconds", ref, name)
			}
		}
	}
	var orphaned int64
	for _, orphan := range status.Orphans {
		orphaned += orphan.Messages
	}
	s.gauge("flowd_orphaned_messages", "Messages whose destination or owner is no longer in the configuration.", orphaned)
}

// owners returns those that it reported on.
func (s scrape) owners(status control.Status) map[model.Ref]bool {
	present := map[model.Ref]bool{}
	for kind, all := range map[string]map[string]control.OwnerStatus{
		model.KindListener: status.Listeners, model.KindSource: status.Sources, model.KindTrigger: status.Triggers,
	} {
		for name, o := range all {
			ref := model.NewRef(kind, name)
			s := s.with("owner", string(ref))
			present[ref] = true
			for _, state := range []string{control.OwnerRunning, control.OwnerBackingOff, control.OwnerStopped, control.OwnerFinished} {
				s.with("state", state).flag("flowd_owner_state", "1 for the state that the owner is in.", o.State == state)
			}
			s.gauge("flowd_owner_workers", "Workers that the owner has now.", int64(o.Workers))
			s.gauge("flowd_owner_in_flight", "Messages that the owner holds in memory.", int64(o.InFlight))
			s.counter("flowd_owner_processed_total", "Messages whose chain succeeded.", o.Processed)
			s.counter("flowd_owner_failures_total", "Runs of the chain that did not succeed.", o.Failures)
			s.counter("flowd_owner_dead_lettered_total", "Dead letters that the owner has made, wherever they went.", o.DeadLettered)
			s.gauge("flowd_owner_dead_letters", "Dead letters that are kept with the owner.", o.DeadLetters)
			for reason, count := range map[string]int64{"retrying": o.Retrying, "blocked": o.Blocked, "aggregating": o.Aggregating, "armed": o.Armed} {
				s.with("reason", reason).gauge("flowd_owner_waiting", "Messages that wait on disk with the owner.", count)
			}
		}
	}
	return present
}

func (s scrape) plugins(status control.Status) {
	for name, p := range status.Plugins {
		s := s.with("plugin", name)
		s.gauge("flowd_plugin_processes", "Instances of the plugin that are up.", int64(len(p.PIDs)))
		s.counter("flowd_plugin_restarts_total", "Processes that were started in place of one that ended.", p.Restarts)
		s.counter("flowd_plugin_calls_total", "Calls of the plugin, each with a batch of messages.", p.Calls)
	}
}
