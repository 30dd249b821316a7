// Package aggregate gathers messages into groups, durably.
//
// The handler only stores its message in a log of the owner, and ends its
// chain. A Collector reads that log, and closes a group by writing one record
// that settles all its members, so no crash puts a message in two groups.
package aggregate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strconv"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

const name = "aggregate"

type settings struct {
	Key   string        `json:"key" doc:"Messages with the same key form a group. Without it, all do."`
	Count int           `json:"count" default:"100000" min:"1" max:"100000" flowd:"fixed" doc:"A group is complete with this many messages."`
	Bytes api.Size      `json:"bytes" min:"1" flowd:"fixed" doc:"A group is complete once its array is this large, or the next message would make it larger. The default, and the most, is max_message_size."`
	Wait  time.Duration `json:"wait" default:"1m" min:"1ms" flowd:"fixed" doc:"A group is complete this long after its first message was stored."`
}

func logPrefix(owner string) string { return owner + "/aggregate/" }

// Type is the aggregate handler.
func Type() chain.Type {
	return chain.Type{
		Component: api.Describe[settings](api.Spec{
			Name: name, Pure: true,
			Doc: "Gathers JSON messages into groups. It stores the message, which is then done. " +
				"The remaining handlers run on each complete group: a new message, whose payload is an array and whose headers are those that its members share. " +
				"It stands only at the top level of an owner's chain.",
		}),
		New: func(_ context.Context, env chain.Env, handler *model.Handler) (chain.Step, error) {
			log := env.Store.Log(logPrefix(env.Owner) + strconv.Itoa(env.Count(name)))
			step, err := chain.Each(handler, func(_ context.Context, s *settings, x *chain.Exchange) error {
				if err := env.Destinations.CheckSize(&x.Message); err != nil {
					return api.Reject(err)
				}
				body := bytes.TrimPrefix(x.Message.Body, []byte("\ufeff"))
				if !codec.IsJSON(body) {
					return api.Reject(errors.New("the payload is not JSON, so it cannot be part of an array: use set { body = text } first"))
				}
				member := broker.RecordOf(&api.Message{Body: body, Headers: x.Message.Headers, Priority: api.DefaultPriority})
				if s.Key != "" {
					sum := sha256.Sum256([]byte(s.Key))
					member.CorrelationID = base64.RawURLEncoding.EncodeToString(sum[:15])
				}
				if err := x.Hold(destination.Send{Record: &member, Log: log, Stamped: true}); err != nil {
					return err
				}
				return api.ErrDrop
			})
			return chain.WithTraits(step, chain.Collects), err
		},
	}
}
