// Package messaging has the handlers that use the broker and the chain's own
// state: send, reply, request and recover.
package messaging

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

// Envelope holds the settings that send and request share.
type Envelope struct {
	To            model.Ref     `json:"to" refs:"queue,topic" flowd:"required" doc:"The destination. An expression may choose among those that it names."`
	TTL           time.Duration `json:"ttl" min:"1ms" doc:"How long the message may wait, any delay included, before it becomes a dead letter. The default is the destination's."`
	Priority      *int          `json:"priority" min:"0" max:"9" doc:"From 0 to 9. The default is the message's own."`
	CorrelationID *string       `json:"correlation_id" doc:"What replies carry, to be matched with this message. The default is the message's own."`
}

func (e *Envelope) address(m *api.Message) {
	if e.Priority != nil {
		m.Priority = *e.Priority
	}
	if e.CorrelationID != nil {
		m.CorrelationID = *e.CorrelationID
	}
}

type sendSettings struct {
	Envelope
	Delay   time.Duration `json:"delay" excludes:"at" doc:"How long to keep the message from consumers."`
	At      time.Time     `json:"at" doc:"When to give the message to consumers."`
	ReplyTo *model.Ref    `json:"reply_to" refs:"queue,topic" doc:"Where replies go. The default is the message's own."`
	ID      *string       `json:"id" doc:"The message's new id. A repeat of it within the destination's dedupe_window is dropped."`
}

// targets are the destinations that a setting's expression names. A message
// can choose among these, and no others.
type targets map[model.Ref]*destination.Destination

func targetsOf(env chain.Env, handler *model.Handler) (targets, error) {
	named := targets{}
	for _, ref := range handler.Names["to"] {
		if kind := ref.Kind(); kind != model.KindQueue && kind != model.KindTopic {
			continue
		}
		d, err := env.Listing.Get(ref)
		if err != nil {
			return nil, err
		}
		named[ref] = d
	}
	return named, nil
}

func (t targets) get(ref model.Ref) (*destination.Destination, error) {
	d, ok := t[ref]
	if !ok {
		return nil, api.Reject(fmt.Errorf("to is %.200q, which is not a destination that its expression names", ref))
	}
	return d, nil
}

// Send is the handler that sends to a destination.
func Send() chain.Type {
	return chain.Type{
		Component: api.Describe[sendSettings](api.Spec{
			Name: "send", Pure: true,
			Doc: "Sends the message, as it is at this point, to a queue or topic. The chain goes on, and the message is stored only " +
				"once it has succeeded.\n\nThe message keeps its id. A second send of it to the same destination gets the id with `~2` added, and so on.",
		}),
		New: func(_ context.Context, env chain.Env, handler *model.Handler) (chain.Step, error) {
			named, err := targetsOf(env, handler)
			if err != nil {
				return nil, err
			}
			binder, err := api.NewBinder[sendSettings](handler.Config)
			return &sender{env: env, named: named, binder: binder}, err
		},
	}
}

type sender struct {
	env    chain.Env
	named  targets
	binder *api.Binder[sendSettings]
}

func (s *sender) Run(_ context.Context, batch []*chain.Exchange) {
	var scratch *sendSettings
	if len(batch[0].Call.Args) > 0 {
		scratch = new(sendSettings)
	}
	records, now := make([]broker.Record, len(batch)), time.Now()
	for i, x := range batch {
		var settings *sendSettings
		if settings, x.Call.Err = s.binder.Bind(x.Call.Args, scratch); x.Call.Err == nil {
			x.Call.Err = s.send(x, settings, &records[i], now)
		}
	}
}

func (s *sender) send(x *chain.Exchange, settings *sendSettings, record *broker.Record, now time.Time) error {
	to, err := s.named.get(settings.To)
	if err != nil {
		return err
	}
	message, options := x.Message, destination.Options{Due: settings.At, TTL: settings.TTL, Sender: model.Ref(s.env.Owner)}
	settings.address(&message)
	if settings.Delay > 0 {
		options.Due = now.Add(settings.Delay)
	}
	if settings.ReplyTo != nil {
		message.ReplyTo = string(*settings.ReplyTo)
		if err := s.env.Destinations.CheckReplyTo(message.ReplyTo); err != nil {
			return api.Reject(err)
		}
	}
	if options.Unique = settings.ID != nil; options.Unique {
		if message.ID = *settings.ID; message.ID == "" {
			return api.Reject(errors.New("id is empty"))
		}
	} else if earlier := sentTo(x, to); earlier > 0 {
		message.ID += "~" + strconv.Itoa(earlier+1)
	}
	send, err := to.Prepare(record, &message, options, now)
	if err != nil {
		return api.Reject(err)
	}
	return x.Hold(send)
}

func sentTo(x *chain.Exchange, to *destination.Destination) (n int) {
	for _, send := range x.Sends {
		if send.To == to {
			n++
		}
	}
	return n
}
