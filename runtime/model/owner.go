package model

import (
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

// Owner is a listener, source or trigger: something that owns a chain. Its
// durable state is keyed by Ref.
type Owner struct {
	Ref Ref      `json:"-"`
	Pos Position `json:"-"`
	// moved is set by Follow.
	moved atomic.Pointer[Position]
	// Listener is set for a listener.
	Listener *Listener `json:"-"`
	// Type and Config are set for a source or trigger: "http", "cron", or
	// "ALIAS.NAME" for a plugin's source.
	Type   string     `json:"-"`
	Config api.Config `json:"-"`

	Chain   []*Handler `json:"-"`
	OnError []*Handler `json:"-"`
	// Events has the chains that a source has for events of its connections.
	Events map[string][]*Handler `json:"-"`

	AutoStart bool `json:"auto_start" default:"true" doc:"Whether it starts with flowd. If not, it waits for flowd start."`
	Phase     int  `json:"phase" default:"0" doc:"Owners of a lower phase start first and stop last."`
	// Retry and Backoff hold their defaults where the blocks are left out.
	Retry      Retry   `json:"retry" doc:"What happens to a message that fails."`
	Backoff    Backoff `json:"backoff" doc:"How a dependency that is away is probed."`
	DeadLetter Ref     `json:"dead_letter" refs:"queue" doc:"A queue for its dead letters. Without it they stay with their owner."`
}

// The events of a connection, named as their blocks are.
const (
	OnConnect    = "on_connect"
	OnIdle       = "on_idle"
	OnDisconnect = "on_disconnect"
)

// Handlers returns the top-level handlers of all the owner's chains.
func (o *Owner) Handlers() []*Handler {
	return slices.Concat(o.Chain, o.OnError, o.Events[OnConnect], o.Events[OnIdle], o.Events[OnDisconnect])
}

// Retry is the retry block.
type Retry struct {
	Attempts   int           `json:"attempts" default:"5" min:"1" doc:"How many times a message is tried, the first included."`
	Delay      time.Duration `json:"delay" default:"1s" doc:"The wait before the second attempt. Waits are up to a fifth longer, at random."`
	MaxDelay   time.Duration `json:"max_delay" default:"1m" doc:"The longest wait. A longer delay raises the default."`
	Multiplier float64       `json:"multiplier" default:"2" min:"1" doc:"How much longer each wait is than the one before."`
}

// Backoff is the backoff block.
type Backoff struct {
	Delay    time.Duration `json:"delay" default:"250ms" min:"1ms" doc:"The wait before the first probe. It doubles with each probe that fails."`
	MaxDelay time.Duration `json:"max_delay" default:"10s" min:"1ms" doc:"The longest wait between probes. A longer delay raises the default."`
}

// The delivery modes of a listener.
const (
	AtLeastOnce = "at_least_once"
	Transacted  = "transacted"
	AtMostOnce  = "at_most_once"
)

// MaxConcurrency is the most workers that a container can have.
const MaxConcurrency = 4096

// Listener holds the settings that only a listener has.
type Listener struct {
	From           Ref           `json:"from" refs:"queue,topic" flowd:"required" doc:"The queue or topic to take messages from."`
	Selector       string        `json:"selector" doc:"A JMS selector. Only messages that it matches are taken."`
	Concurrency    string        `json:"concurrency" default:"1" doc:"How many workers run the chain: a number, or a range such as \"2-16\"."`
	ScaleDownAfter time.Duration `json:"scale_down_after" default:"10s" min:"1ms" doc:"How long a worker is idle before a range of workers shrinks."`
	Delivery       string        `json:"delivery" default:"at_least_once" enum:"at_least_once,transacted,at_most_once" doc:"What a crash may do: repeat a message, repeat none of its sends, or lose it."`
	Durable        bool          `json:"durable" default:"true" doc:"On a topic: whether messages are kept while the listener is not running."`
	Subscription   string        `json:"subscription" doc:"On a topic: the subscription's name, which is the listener's by default. Listeners that name the same one share it."`
	NoLocal        bool          `json:"no_local" default:"false" doc:"On a topic: skip the messages that this listener sent."`
	// OrderBy declares the setting; Key is its compiled form.
	OrderBy json.RawMessage `json:"order_by" doc:"A per-message expression. Messages with the same value complete in order, at any concurrency."`

	// MinWorkers and MaxWorkers are what Concurrency says.
	MinWorkers int `json:"-"`
	MaxWorkers int `json:"-"`
	// Key gives order_by's value as JSON. It is nil without order_by.
	Key Expr `json:"-"`
}
