package amqp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

type publishSettings struct {
	Exchange   string                     `json:"exchange" doc:"The exchange. The default is the nameless one, for which the routing key is a queue's name."`
	RoutingKey *string                    `json:"routing_key" doc:"The routing key. The default is the header amqp_routing_key, or an empty key."`
	Headers    map[string]json.RawMessage `json:"headers" doc:"More headers, which keep their types. A whole number is a 64-bit integer, and a positive fraction of up to 9 digits a decimal; other numbers are exact text."`
	TTL        time.Duration              `json:"ttl" min:"1ms" max:"3650d" doc:"How long the message may wait in a queue before RabbitMQ drops it."`
	Persistent bool                       `json:"persistent" default:"true" doc:"Whether a durable queue writes the message to disk before it is confirmed."`
	Mandatory  bool                       `json:"mandatory" flowd:"fixed" default:"true" doc:"Whether a message that reaches no queue is a failure. An answer to a direct reply-to address never is."`
}

func publish(config *sdk.Config[server]) api.HandlerType {
	spec := api.Spec{Name: "publish", Doc: "Publishes the message, and succeeds once the server has confirmed it. The message goes on unchanged.\n\n" +
		"Its id, correlation id, timestamp and priority become AMQP's properties; an id of over 255 bytes goes as its SHA-256. One that `consume` read keeps the priority that it came with. " +
		"Its headers go as strings, " +
		"except that those which `consume` makes of properties become those again. `amqp_exchange`, `amqp_user_id` and `amqp_cc` are left out.\n\n" +
		"| Outcome | When |\n|---|---|\n" +
		"| Rejected | The message is too large for the server, or a name, key or property has over 255 bytes. |\n" +
		"| Failed | The exchange does not exist, or routes the message to no queue. |\n" +
		"| Unavailable | The server is away, refuses the login or has a memory or disk alarm, or a full queue refuses the message. |\n" +
		"| Failed or unavailable | The user may not write to the exchange. |"}
	return sdk.WriterOf(spec, func(_ context.Context, env api.Env, settings *publishSettings) (*publisher, error) {
		open := func(ctx context.Context) (*link, error) {
			conn, err := config.Get().connect(ctx, env)
			return &link{connection: conn, mandatory: settings.Mandatory}, err
		}
		return &publisher{sdk.Share(open, (*link).close)}, nil
	})
}

type publisher struct{ *sdk.Shared[*link] }

func (p *publisher) Write(ctx context.Context, all []*api.Item[publishSettings]) {
	items, batch := make([]*api.Item[publishSettings], 0, len(all)), make([]*outgoing, 0, len(all))
	for _, item := range all {
		if out, err := outgoingOf(item.Settings, item.Message); err != nil {
			item.Err = api.Reject(err)
		} else {
			items, batch = append(items, item), append(batch, out)
		}
	}
	l, err := p.Get(ctx)
	if err == nil && l.IsClosed() {
		p.Discard(l)
		l, err = p.Get(ctx)
	}
	if err == nil {
		err = l.alarm()
	}
	if err != nil {
		sdk.FailAll(items, err)
		return
	}

	// The library's calls take no context, so they run aside.
	outcomes := make(chan []error, 1)
	l.start(func() { outcomes <- l.publish(ctx, batch) })
	select {
	case errs := <-outcomes:
		for i, err := range errs {
			items[i].Err = err
		}
	case <-ctx.Done():
		// A blocked connection is kept: on a new one, each probe would leave
		// a copy of its message for the server to read later.
		if err = l.alarm(); err == nil {
			l.cut()
			err = api.Unavailability(errors.New("RabbitMQ did not confirm the message in time"), 0)
		}
		sdk.FailAll(items, err)
	}
}

func (l *link) alarm() error {
	if reason := l.blocked.Load(); reason != nil {
		return api.Unavailability(fmt.Errorf("RabbitMQ has blocked its publishers: %s", *reason), 0)
	}
	return nil
}
