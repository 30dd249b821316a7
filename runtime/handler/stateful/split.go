// Package stateful has the handlers whose effect reaches beyond the message
// that they are given: split, dedupe, remember, again and close.
package stateful

import (
	"context"
	"encoding/json"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/model"
)

type splitSettings struct {
	Items []json.RawMessage `json:"items" flowd:"required" doc:"A list. Each element, written as JSON, is the payload of a part."`
}

// Split is the handler that makes a message of each element of a list.
func Split() chain.Type {
	return chain.Type{
		Component: api.Describe[splitSettings](api.Spec{
			Name: "split", Pure: true,
			Doc: "Runs the remaining handlers on one part for each element of `items`. A part has its message's headers, and the id `ID/INDEX`. " +
				"If one part fails the whole message does, and no part sends anything.",
		}),
		New: func(_ context.Context, _ chain.Env, handler *model.Handler) (chain.Step, error) {
			step, err := chain.Each(handler, func(_ context.Context, settings *splitSettings, x *chain.Exchange) error {
				bodies := make([][]byte, len(settings.Items))
				for i, item := range settings.Items {
					bodies[i] = item
				}
				return x.Split(bodies)
			})
			return chain.WithTraits(step, chain.Splits), err
		},
	}
}
