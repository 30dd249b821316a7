// Package source is the contract between the engine and what feeds a chain
// from outside the broker. Each built-in source is a package below this one;
// triggers and plugins' sources meet the same contract.
package source

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/store"
)

// Env is what the engine tells a source.
type Env struct {
	api.Env
	// Leaving is set while a reload is about to remove or replace the source. A
	// new source may then share its port.
	Leaving *atomic.Bool
	// Store and Backlog are for a trigger that handlers feed. Backlog says
	// whether listeners with such handlers, working or stopped, have yet to
	// finish messages that were sent before a time.
	Store   *store.Store
	Backlog func(ctx context.Context, before time.Time) (working, stopped bool, err error)
}

// Waiter is a source that runs without end on what the flow itself gives it.
type Waiter interface {
	// Waiting returns how much it has yet to emit, and whether none is due.
	Waiting() (pending int64, resting bool)
}

// Type is a kind of source or trigger.
type Type struct {
	api.Component
	// New takes whatever can be refused, such as a port, and emits nothing, so
	// that a flow starts whole or not at all. A source that is stopped and
	// started again is made anew.
	New func(env Env, config api.Config) (Source, error)
}

// TypeOf returns the type whose config struct is C. open is as Type.New.
func TypeOf[C any](spec api.Spec, open func(env Env, settings *C) (Source, error)) Type {
	return Type{Component: api.Describe[C](spec), New: func(env Env, config api.Config) (Source, error) {
		settings, err := api.Decode[C](config)
		if err != nil {
			return nil, err
		}
		return open(env, settings)
	}}
}

// Source is a source or trigger that is ready to run.
type Source interface {
	// Run feeds the inlet until ctx ends or there will be no more. It finishes
	// what it has taken from outside, saves its position, and returns nil.
	// After an error it is run again, with back-off.
	Run(ctx context.Context, inlet Inlet) error
	// Finite says that Run ends by itself, so that --until-idle waits for it.
	Finite() bool
	// Close gives back what New took. Run has returned, or was never called.
	Close() error
}

// Inlet is a built-in source's way into its chain.
type Inlet interface {
	api.Inlet
	// Submit is Emit for messages among which some could not be read. Those
	// have their cause in faults, by index, and are taken as by Reject.
	Submit(ctx context.Context, messages []*api.Message, faults map[int]error) (int, error)
	// Call runs the chain, on the calling goroutine, for a caller that waits
	// for the outcome. Nothing is retried or dead-lettered: the caller is
	// told. It returns an outcome for each message, once the sends of those
	// that succeeded are on disk. It fills in messages as Emit does.
	Call(ctx context.Context, messages []*api.Message) []Outcome
	// Connect returns the way in for one connection.
	Connect() Connection
}

// Connection runs the chains for one connection, and keeps what they remember
// of it. One goroutine uses it at a time. It needs no closing.
type Connection interface {
	// Call is Inlet.Call for frames in their order: each sees the state that
	// those before it left. The outcomes end with the first that has Err or
	// Close set, and nothing is stored for the frames after it. They may end
	// sooner, after at least one: the caller then calls again with the rest.
	// They may be built in the memory of spare, and of its Replies.
	Call(ctx context.Context, frames []*api.Message, spare []Outcome) []Outcome
	// Event runs the chain of that name, such as model.OnConnect. If the flow
	// has none, the outcome is zero.
	Event(ctx context.Context, name string, message *api.Message) Outcome
	// Has says whether the flow has a chain for the event, even an empty one.
	Has(event string) bool
}

// Outcome is what became of a message whose caller waits.
type Outcome struct {
	// Err is nil if the chain succeeded or on_error recovered. api.Classify
	// gives its kind, and it may wrap control.ErrFull or control.ErrTooLarge.
	// Its text holds no secret.
	Err error
	// Replies are what the chain answered, in order. Status is set where the
	// reply handler gave one.
	Replies []api.Message
	// Close asks for the connection to be closed after the replies.
	Close bool
	// Logged says that Err is in the log already.
	Logged bool
}
