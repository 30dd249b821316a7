package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// answerTime is how long another daemon is waited for, to say what it does.
const answerTime = 2 * time.Second

type statusOp struct{ Unused bool }

// overview is the keeper's status, which has what is stored.
type overview struct {
	Status  control.Status
	Keeper  string
	Daemons []string
}

func (statusOp) serve(s *session) (any, error) {
	return poll(func(ctx context.Context) (any, error) {
		status, err := s.engine.Status(ctx)
		view := overview{Status: status, Keeper: s.node.fleet.Self()}
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, member := range s.sessions {
			view.Daemons = append(view.Daemons, member.Daemon)
		}
		slices.Sort(view.Daemons)
		view.Daemons = slices.Compact(view.Daemons)
		return view, err
	}), nil
}

// Status implements control.Daemon. It counts the events of all the daemons.
func (d *Daemon) Status(ctx context.Context) (control.Status, error) { return d.status(ctx, true) }

// Share is the daemon as its metrics show it, which are summed over daemons.
type Share struct{ *Daemon }

// Status counts only this daemon's events.
func (s Share) Status(ctx context.Context) (control.Status, error) { return s.status(ctx, false) }

func (d *Daemon) status(ctx context.Context, all bool) (control.Status, error) {
	n := d.member.node
	view, err := ask[overview](ctx, d.member, statusOp{})
	own, ownErr := d.Engine.Status(ctx)
	if err = cmp.Or(err, ownErr); err != nil {
		return own, err
	}
	d.RedactSelectors(view.Status.Topics) // A keeper knows no secrets.
	status := control.Status{
		StartedAt: own.StartedAt, Plugins: own.Plugins, Reload: own.Reload, Orphans: append([]control.Orphan{}, view.Status.Orphans...),
		Queues: unsent(view.Status.Queues), Topics: unsent(view.Status.Topics),
		Listeners: filled(view.Status.Listeners), Sources: filled(view.Status.Sources), Triggers: filled(view.Status.Triggers),
		Cluster: &control.Cluster{Daemons: make([]control.ClusterDaemon, len(view.Daemons)), Sync: syncOf(n.fleet.Syncs())},
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	var asking sync.WaitGroup
	work := make([]control.Status, len(view.Daemons))
	for i, name := range view.Daemons {
		daemon := &status.Cluster.Daemons[i]
		if *daemon = (control.ClusterDaemon{Name: name, Keeper: name == view.Keeper, Self: name == n.fleet.Self()}); daemon.Self {
			work[i] = own
		} else if all {
			asking.Go(func() {
				var err error
				work[i], err = last(call[control.Status](ctx, n, name, workCall{}))
				daemon.Silent = err != nil
			})
		}
	}
	asking.Wait()
	for i, name := range view.Daemons {
		addSent(status.Queues, work[i].Queues)
		addSent(status.Topics, work[i].Topics)
		addWork(status.Listeners, work[i].Listeners, name)
		addWork(status.Sources, work[i].Sources, name)
		addWork(status.Triggers, work[i].Triggers, name)
	}
	return status, nil
}

func syncOf(servers map[string]bool) string {
	if slices.Contains(slices.Collect(maps.Values(servers)), false) {
		return control.SyncLater
	} else if len(servers) == 0 {
		return control.SyncUnknown
	}
	return control.SyncAlways
}

// filled undoes that an empty map arrives as nil.
func filled[T any](all map[string]T) map[string]T {
	if all == nil {
		return map[string]T{}
	}
	return all
}

// unsent drops the keeper's counts, which start over with each keeper.
func unsent(all map[string]control.DestinationStatus) map[string]control.DestinationStatus {
	for name, d := range all {
		d.Sent = 0
		all[name] = d
	}
	return filled(all)
}

func addSent(total, part map[string]control.DestinationStatus) {
	for name, d := range total {
		d.Sent += part[name].Sent
		total[name] = d
	}
}

// states are in the order in which one daemon's wins over another's.
var states = []string{control.OwnerStopped, control.OwnerFinished, control.OwnerRunning, control.OwnerBackingOff}

func addWork(total, part map[string]control.OwnerStatus, daemon string) {
	for name, work := range part {
		o, declared := total[name]
		if !declared {
			continue
		}
		o.Processed, o.Failures, o.DeadLettered = o.Processed+work.Processed, o.Failures+work.Failures, o.DeadLettered+work.DeadLettered
		o.Workers, o.InFlight, o.Suspect = o.Workers+work.Workers, o.InFlight+work.InFlight, cmp.Or(o.Suspect, work.Suspect)
		if work.LastErrorAt.After(o.LastErrorAt) {
			o.LastError, o.LastErrorAt = work.LastError, work.LastErrorAt
		}
		if work.State != control.OwnerStopped {
			o.Daemons, o.Armed, o.NextFirings = append(o.Daemons, daemon), work.Armed, work.NextFirings
		}
		o.State = states[max(slices.Index(states, o.State), slices.Index(states, work.State), 0)]
		total[name] = o
	}
}

type oldestOp struct {
	Of           model.Ref
	Subscription string
}

type age struct{ Sent time.Time }

// Oldest is engine.Engine.Oldest.
func (d *Daemon) Oldest(ctx context.Context, of model.Ref, subscription string) (time.Time, error) {
	oldest, err := ask[age](ctx, d.member, oldestOp{of, subscription})
	return oldest.Sent, err
}

func (o oldestOp) serve(s *session) (any, error) {
	return poll(func(ctx context.Context) (any, error) {
		sent, err := s.engine.Oldest(ctx, o.Of, o.Subscription)
		return age{sent}, err
	}), nil
}
