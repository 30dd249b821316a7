package messaging

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/model"
)

type replySettings struct {
	Status int       `json:"status" min:"200" max:"599" doc:"The status for an HTTP caller. The default is 200."`
	To     model.Ref `json:"to" refs:"queue,topic" doc:"Where the reply goes if there is no caller and the message has no reply_to."`
}

// Reply is the handler that answers a message.
func Reply() chain.Type {
	return chain.Type{
		Component: api.Describe[replySettings](api.Spec{
			Name: "reply", Pure: true,
			Doc: "Answers with the message as it is at this point: to the caller of a source, else to `msg.reply_to`, else to `to`. " +
				"The chain goes on, and the reply leaves once it has succeeded and its sends are on disk.\n\n" +
				"The reply's correlation id is the message's, or else the message's id.",
		}),
		New: func(_ context.Context, env chain.Env, handler *model.Handler) (chain.Step, error) {
			named, err := targetsOf(env, handler)
			if err != nil {
				return nil, err
			}
			binder, err := api.NewBinder[replySettings](handler.Config)
			return &replier{env: env, named: named, binder: binder}, err
		},
	}
}

type replier struct {
	env    chain.Env
	named  targets
	binder *api.Binder[replySettings]
}

func (r *replier) Run(ctx context.Context, batch []*chain.Exchange) {
	var scratch *replySettings
	if len(batch[0].Call.Args) > 0 {
		scratch = new(replySettings)
	}
	if !slices.ContainsFunc(batch, (*chain.Exchange).HasWayBack) {
		for _, x := range batch {
			reply := replyTo(&x.Message)
			x.Call.Err = r.reply(x, scratch, &reply)
		}
		return
	}
	replies := make([]api.Message, len(batch))
	for i, x := range batch {
		replies[i] = replyTo(&x.Message)
	}
	for i, returned := range chain.Return(ctx, batch, replies) {
		if x := batch[i]; returned.Err == nil {
			x.Call.Err = r.reply(x, scratch, returned.Message)
		} else if !errors.Is(returned.Err, api.ErrDrop) {
			x.Call.Err = returned.Err
		}
	}
}

func replyTo(m *api.Message) api.Message {
	reply := *m
	reply.CorrelationID, reply.ReplyTo, reply.Status = cmp.Or(m.CorrelationID, m.ID), "", 0
	return reply
}

func (r *replier) reply(x *chain.Exchange, scratch *replySettings, reply *api.Message) error {
	settings, err := r.binder.Bind(x.Call.Args, scratch)
	if err != nil {
		return err
	}
	if x.Caller {
		reply.Status = cmp.Or(settings.Status, reply.Status)
		x.Replies = append(x.Replies, *reply)
		return nil
	}
	address := x.Message.ReplyTo
	if address == "" {
		if settings.To == "" {
			return api.Reject(errors.New("there is nobody to reply to: the message has no reply_to, and the handler no to"))
		}
		if _, err := r.named.get(settings.To); err != nil {
			return err
		}
		address = string(settings.To)
	}
	send, err := r.env.Destinations.PrepareReply(address, reply, model.Ref(r.env.Owner))
	if err != nil {
		return api.Reject(err)
	}
	return x.Hold(send)
}
