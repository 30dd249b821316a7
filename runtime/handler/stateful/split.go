// Package stateful has the handlers whose effect reaches beyond the message
// that they are given: split, dedupe, remember, again and close.
package stateful

import (
	"context"
	"encoding/json"

	"github.com/tidwall/gjson"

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
			fixed := []byte(gjson.GetBytes(handler.Config.Fixed, "items").Raw)
			return chain.WithTraits(chain.StepFunc(func(_ context.Context, batch []*chain.Exchange) {
				for _, x := range batch {
					items := fixed
					if len(x.Call.Args) > 0 {
						items = x.Call.Args[0]
					}
					x.Call.Err = x.Split(elements(items))
				}
			}), chain.Splits), nil
		},
	}
}

// elements cuts up a list that an expression has written, so it needs no check.
// Each is a copy, or one part that is kept would keep them all.
func elements(list []byte) (bodies [][]byte) {
	for _, item := range gjson.ParseBytes(list).ForEach {
		if bodies = append(bodies, []byte(item.Raw)); len(bodies) > chain.MaxParts {
			break
		}
	}
	return bodies
}
