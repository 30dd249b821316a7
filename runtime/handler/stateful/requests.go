package stateful

import (
	"context"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/model"
)

// Again is the handler that runs its trigger once more.
func Again() chain.Type {
	return request("again", "Runs this trigger once more when the chain has succeeded, with the same payload and timestamp, as to fetch an API's next page. "+
		"Give it a `when`. The next run is stored, so it outlives a restart.", 0, func(held *chain.Held) { held.Again = true })
}

// Close is the handler that closes its connection.
func Close() chain.Type {
	return request("close", "Closes the connection when the chain has succeeded and its replies are written. Later frames are not handled.",
		chain.Bears, func(held *chain.Held) { held.Close = true })
}

// request returns a handler that only asks something of the chain's caller.
func request(name, doc string, traits chain.Traits, ask func(*chain.Held)) chain.Type {
	return chain.Type{
		Component: api.Describe[struct{}](api.Spec{Name: name, Pure: true, Doc: doc}),
		New: func(context.Context, chain.Env, *model.Handler) (chain.Step, error) {
			return chain.WithTraits(chain.StepFunc(func(_ context.Context, batch []*chain.Exchange) {
				for _, x := range batch {
					ask(&x.Whole().Held)
				}
			}), traits), nil
		},
	}
}
