package source

import (
	"context"

	"github.com/flowd/flowd/plugins/api"
)

// Adapt makes a Type of a plugin's source. Nothing says whether such a source
// ends, so --until-idle waits for it to.
func Adapt(kind api.SourceType) Type {
	return Type{Component: kind.Component, New: func(env Env, config api.Config) (Source, error) {
		adapted, err := kind.New(env.Env, config)
		return adapter{adapted}, err
	}}
}

type adapter struct{ source api.Source }

func (a adapter) Run(ctx context.Context, inlet Inlet) error { return a.source.Run(ctx, inlet) }
func (adapter) Finite() bool                                 { return true }
func (adapter) Close() error                                 { return nil }
