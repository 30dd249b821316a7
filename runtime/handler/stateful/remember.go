package stateful

import (
	"context"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/model"
)

type rememberSettings struct {
	Values chain.Values `json:"values" flowd:"required" doc:"The values to keep, by name. Others stay as they are, and null removes one."`
	Scope  string       `json:"scope" default:"owner" enum:"owner,connection" flowd:"fixed" doc:"Whose they are: the owner's, on disk, or the connection's, until it closes."`
}

// Remember is the handler that keeps values for later messages.
func Remember() chain.Type {
	return chain.Type{
		Component: api.Describe[rememberSettings](api.Spec{
			Name: "remember", Pure: true,
			Doc: "Keeps values, which the remaining handlers read as `state.NAME`, and later messages too once the chain has succeeded. " +
				"An owner that keeps values on disk runs one message at a time.",
		}),
		New: func(_ context.Context, _ chain.Env, handler *model.Handler) (chain.Step, error) {
			fixed, err := api.Decode[rememberSettings](handler.Config)
			if err != nil {
				return nil, err
			}
			if fixed.Scope == "connection" {
				step, err := chain.Each(handler, func(_ context.Context, s *rememberSettings, x *chain.Exchange) error {
					return x.Remember(nil, s.Values)
				})
				return chain.WithTraits(step, chain.Bears), err
			}
			step, err := chain.Each(handler, func(_ context.Context, s *rememberSettings, x *chain.Exchange) error {
				return x.Remember(s.Values, nil)
			})
			return chain.WithTraits(step, chain.Bears|chain.Persists), err
		},
	}
}
