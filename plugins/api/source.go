package api

import "context"

// Inlet is a source's way into its chain. It is safe for concurrent use.
type Inlet interface {
	// Emit runs the messages through the chain, in order, and blocks while the
	// flow is behind. It returns how many, from the first, are safe in flowd:
	// done, waiting on disk for a retry, or dead letters. Only those may be
	// acknowledged upstream. The count is short only with an error, as when
	// ctx ends. The error is Rejected if the next message is too large even for
	// a dead letter: to get past it, give Reject what will identify it.
	//
	// Emit keeps the messages. Each needs an ID that is the same if the source
	// emits it again; one without gets a new one. A zero Timestamp becomes the
	// present, and Priority starts as DefaultPriority.
	Emit(ctx context.Context, messages []*Message) (int, error)
	// Reject stores input that the source could not read as a dead letter.
	Reject(ctx context.Context, message *Message, cause error) error
	// Load returns what Save last stored for this source, or nil.
	Load(ctx context.Context) ([]byte, error)
	// Save stores the source's position, and returns once it is on disk.
	Save(ctx context.Context, position []byte) error
}

// Source is a running source.
type Source interface {
	// Run emits messages until ctx ends or there will be no more, and then
	// returns nil. After an error it is run again, with back-off.
	Run(ctx context.Context, inlet Inlet) error
}

// SourceType is a kind of source that flows can name.
type SourceType struct {
	Component
	// New prepares a source, and holds nothing that needs closing.
	New func(env Env, config Config) (Source, error)
}

type runFunc func(context.Context, Inlet) error

func (f runFunc) Run(ctx context.Context, inlet Inlet) error { return f(ctx, inlet) }

// SourceFunc makes a source type from a config struct and its Run function.
func SourceFunc[C any](spec Spec, run func(ctx context.Context, env Env, settings *C, inlet Inlet) error) SourceType {
	return SourceType{
		Component: Describe[C](spec),
		New: func(env Env, config Config) (Source, error) {
			settings, err := Decode[C](config)
			if err != nil {
				return nil, err
			}
			return runFunc(func(ctx context.Context, inlet Inlet) error { return run(ctx, env, settings, inlet) }), nil
		},
	}
}
