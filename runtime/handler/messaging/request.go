package messaging

import (
	"context"
	"fmt"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

// Request is the handler that sends a message and waits for its answer.
func Request() chain.Type {
	return chain.Type{
		Component: api.Describe[Envelope](api.Spec{
			Name: "request",
			Doc: "Sends the message to a queue or topic at once, and goes on with the payload and headers of the first answer.\n\n" +
				"The request's `reply_to` is an address that lives until the answer comes or `timeout` is over. Later answers are dropped.",
		}),
		New: func(_ context.Context, env chain.Env, handler *model.Handler) (chain.Step, error) {
			named, err := targetsOf(env, handler)
			if err != nil {
				return nil, err
			}
			return chain.Each(handler, func(ctx context.Context, settings *Envelope, x *chain.Exchange) error {
				to, err := named.get(settings.To)
				if err != nil {
					return err
				}
				return request(ctx, env, to, settings, &x.Message)
			})
		},
	}
}

func request(ctx context.Context, env chain.Env, to *destination.Destination, settings *Envelope, message *api.Message) error {
	address, answers, closeInbox := env.Destinations.OpenInbox()
	defer closeInbox()
	question := *message
	question.ReplyTo = address
	settings.address(&question)
	send, err := to.Prepare(new(broker.Record), &question, destination.Options{TTL: settings.TTL, Sender: model.Ref(env.Owner)}, time.Now())
	if err != nil {
		return api.Reject(err)
	}
	_, commits, err := env.Poster.Post([]destination.Parcel{{Sends: []destination.Send{send}}})
	if err == nil {
		err = commits.Wait()
	}
	if err != nil {
		return api.Unavailability(err, 0)
	}
	select {
	case answer := <-answers:
		message.Body, message.Headers = answer.Body, answer.Headers
		return nil
	case <-ctx.Done():
		return fmt.Errorf("no answer from %s: %w", to.Ref, ctx.Err())
	}
}
