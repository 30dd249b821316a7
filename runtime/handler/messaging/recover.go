package messaging

import (
	"context"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/model"
)

// Recover is the handler that marks a failure as handled.
func Recover() chain.Type {
	return chain.Type{
		Component: api.Describe[struct{}](api.Spec{
			Name: "recover", Pure: true,
			Doc: "Marks the error as handled, so that the message does not become a dead letter. It stands in `on_error`, whose remaining handlers must succeed too.",
		}),
		New: func(context.Context, chain.Env, *model.Handler) (chain.Step, error) {
			return chain.StepFunc(func(_ context.Context, batch []*chain.Exchange) {
				for _, x := range batch {
					x.Whole().Recovered = true
				}
			}), nil
		},
	}
}
