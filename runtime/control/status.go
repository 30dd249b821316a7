package control

import (
	"time"

	"github.com/flowd/flowd/plugins/api"
)

// Status is an overview of a daemon. Its maps are keyed by name, without the
// kind. Counts of events run from the daemon's start.
type Status struct {
	StartedAt time.Time                    `json:"started_at"`
	Queues    map[string]DestinationStatus `json:"queues"`
	Topics    map[string]DestinationStatus `json:"topics"`
	Listeners map[string]OwnerStatus       `json:"listeners"`
	Sources   map[string]OwnerStatus       `json:"sources"`
	Triggers  map[string]OwnerStatus       `json:"triggers"`
	Plugins   map[string]api.PluginStatus  `json:"plugins"`
	Orphans   []Orphan                     `json:"orphans"`
	// Cluster is nil with the embedded broker.
	Cluster *Cluster `json:"cluster,omitempty"`
	// Reload is nil until there has been one.
	Reload *Reload `json:"reload,omitempty"`
}

// Cluster is the daemons that share a store. With it, a status counts the events
// of them all.
type Cluster struct {
	Daemons []ClusterDaemon `json:"daemons"`
	// Sync is one of SyncAlways, SyncLater and SyncUnknown.
	Sync string `json:"sync"`
}

// When the NATS servers sync a write: all before they acknowledge it, or at
// least one of them later.
const (
	SyncAlways  = "always"
	SyncLater   = "later"
	SyncUnknown = "unknown"
)

// ClusterDaemon is one of a cluster's daemons.
type ClusterDaemon struct {
	Name string `json:"name"`
	// Keeper says that it keeps the store, and Self that it gave this status.
	Keeper bool `json:"keeper"`
	Self   bool `json:"self"`
	// Silent says that it did not answer, so that its events are not counted.
	Silent bool `json:"silent,omitempty"`
}

// Reload is how the last reload ended.
type Reload struct {
	At time.Time `json:"at"`
	// Error is why the configuration before it is still in force.
	Error string `json:"error,omitempty"`
}

// Changes names the blocks that a reload has touched, each list in order.
type Changes struct {
	Added   []string `json:"added"`
	Changed []string `json:"changed"`
	Removed []string `json:"removed"`
}

// DestinationStatus is the state of a queue or topic.
type DestinationStatus struct {
	// Depth counts what is not yet acknowledged: ready, in flight, delayed or
	// waiting with a listener. A topic's is that of its deepest subscription.
	Depth int64 `json:"depth"`
	// Bytes is the size of those messages' payloads.
	Bytes   int64 `json:"bytes"`
	Delayed int64 `json:"delayed"`
	Sent    int64 `json:"sent"`
	// DeadLetters counts the messages kept here that expired unconsumed.
	DeadLetters   int64                         `json:"dead_letters"`
	Subscriptions map[string]SubscriptionStatus `json:"subscriptions,omitempty"`
}

// SubscriptionStatus is the state of one subscription to a topic.
type SubscriptionStatus struct {
	Depth    int64  `json:"depth"`
	Durable  bool   `json:"durable"`
	Selector string `json:"selector,omitempty"`
	// Consumers counts the running listeners and waiting receivers.
	Consumers int `json:"consumers"`
}

// The states of an owner.
const (
	OwnerRunning    = "running"
	OwnerBackingOff = "backing_off"
	OwnerStopped    = "stopped"
	// OwnerFinished is a source or trigger that has no more to give.
	OwnerFinished = "finished"
)

// OwnerStatus is the state of a listener, source or trigger.
type OwnerStatus struct {
	State string `json:"state"`
	// From is a listener's destination, and Type a source's or trigger's type.
	From     string `json:"from,omitempty"`
	Type     string `json:"type,omitempty"`
	Workers  int    `json:"workers"`
	InFlight int    `json:"in_flight"`
	// Processed counts the messages whose chain succeeded, and Failures the
	// runs of the chain that did not.
	Processed int64 `json:"processed"`
	Failures  int64 `json:"failures"`
	// Retrying and Blocked count the messages that wait on disk for their next
	// attempt, or behind one with the same order_by value.
	Retrying int64 `json:"retrying"`
	Blocked  int64 `json:"blocked"`
	// Aggregating counts the messages whose group is not complete, and Armed
	// the keys for which a running deadline trigger is to fire.
	Aggregating int64 `json:"aggregating"`
	Armed       int64 `json:"armed"`
	// DeadLettered counts the dead letters that it has made, wherever they went.
	DeadLettered int64 `json:"dead_lettered"`
	// DeadLetters counts those kept with the owner now.
	DeadLetters int64     `json:"dead_letters"`
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
	// Suspect is the id of the only message that keeps failing, while nothing
	// shows whether it or a dependency is at fault.
	Suspect string `json:"suspect,omitempty"`
	// Daemons names those of a cluster that run it.
	Daemons []string `json:"daemons,omitempty"`
	// NextFirings are when a running trigger is going to fire, soonest first.
	NextFirings []time.Time `json:"next_firings,omitempty"`
}

// Orphan is stored state whose destination, subscription or owner is no longer
// in the configuration.
type Orphan struct {
	// Name is "queue.old", "listener.old" or "topic.priced/old".
	Name     string `json:"name"`
	Messages int64  `json:"messages"`
}
