package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

type publishSettings struct {
	Topic    *string       `json:"topic" flowd:"required" doc:"The topic, with no wildcard."`
	QoS      int           `json:"qos" default:"1" min:"0" max:"2" doc:"The quality of service. At 0 the broker confirms nothing, so a message can be lost. At 2 a retry by flowd can still repeat one."`
	Retain   bool          `json:"retain" default:"false" doc:"Whether the broker keeps the message for later subscribers."`
	TTL      time.Duration `json:"ttl" min:"1s" max:"3650d" doc:"How long the broker may hold the message before it drops it."`
	ClientID string        `json:"client_id" flowd:"fixed" doc:"The client id, for a broker that demands a certain one. No other client may use it. The default is random."`
}

func (s *publishSettings) Check() error {
	if s.Topic == nil { // It is per message.
		return nil
	}
	if err := checkTopic(*s.Topic); err != nil {
		return &api.SettingError{Name: "topic", Err: err}
	}
	return nil
}

func publish(config *sdk.Config[broker]) api.HandlerType {
	spec := api.Spec{Name: "publish", Doc: "Publishes the message, and succeeds once the broker has acknowledged it, whether or not anyone subscribes. The message goes on unchanged.\n\n" +
		"Its headers go as user properties, and its id as the user property `flowd_id`. Text that MQTT cannot carry, such as a line break, goes as `flowd-base64:` " +
		"and its base64, which `subscribe` undoes. The correlation id, `Content-Type` and `mqtt_response_topic` become MQTT's own properties. " +
		"`mqtt_topic` and `mqtt_retained` are left out.\n\n" +
		"| Outcome | When |\n|---|---|\n" +
		"| Rejected | The topic is not valid, or the message is too large for the broker. |\n" +
		"| Failed | The broker does not offer the `qos` or `retain`, or refuses with no reason. |\n" +
		"| Unavailable | The broker is away or busy, refuses the login, or a quota is used up. |\n" +
		"| Failed or unavailable | The user may not publish to the topic, or the broker hangs up at the message. |"}
	return sdk.WriterOf(spec, func(_ context.Context, env api.Env, settings *publishSettings) (*publisher, error) {
		// It needs no session: what the broker has not acknowledged is still in flowd.
		open := func(ctx context.Context) (*connection, error) {
			return config.Get().connect(ctx, env, &paho.Connect{ClientID: cmp.Or(settings.ClientID, newClientID()), CleanStart: true}, nil)
		}
		return &publisher{sdk.Share(open, (*connection).close)}, nil
	})
}

type publisher struct{ *sdk.Shared[*connection] }

func (p *publisher) Write(ctx context.Context, items []*api.Item[publishSettings]) {
	conn, err := p.Get(ctx)
	if err == nil && conn.life.Err() != nil {
		p.Discard(conn)
		conn, err = p.Get(ctx)
	}
	if err != nil {
		sdk.FailAll(items, err)
		return
	}
	// A publication that is never answered would take up the broker's window for good.
	defer context.AfterFunc(ctx, func() {
		conn.end(api.Unavailability(errors.New("the broker did not acknowledge in time"), 0))
		conn.cut()
	})()

	b := &batch{connection: conn, answers: make(chan answer, len(items))}
	for i, item := range items {
		packet, err := packetOf(item.Settings, item.Message)
		if err != nil {
			item.Err = api.Reject(err)
		} else if item.Err = conn.allows(packet); item.Err == nil {
			item.Err = b.add(i, packet)
		}
	}
	b.send()
	for answered := range b.finish {
		if items[answered.index].Err = nil; answered.code >= firstFailure {
			items[answered.index].Err = (&refusal{"the broker refused the message", answered.code}).failure()
		}
	}
	for _, item := range items {
		if errors.Is(item.Err, errUnanswered) {
			item.Err = conn.lost()
		}
	}
}

// allows checks a packet against what the broker offers.
func (c *connection) allows(packet *packets.Publish) error {
	limits := c.connack.Properties
	switch {
	case limits.MaximumQoS != nil && packet.QoS > *limits.MaximumQoS:
		return fmt.Errorf("the broker offers at most qos %d", *limits.MaximumQoS)
	case packet.Retain && !limits.RetainAvailable:
		return errors.New("the broker retains no messages")
	}
	return nil
}

// lost is the outcome of what was unanswered when the connection ended.
func (c *connection) lost() error {
	<-c.life.Done()
	err := context.Cause(c.life)
	if refused, ok := errors.AsType[*refusal](err); ok {
		err = refused.failure()
	} else if _, hasKind := errors.AsType[*api.Failure](err); !hasKind {
		err = api.Ambiguity(err)
	}
	if kind, _ := api.Classify(err); kind == api.Unavailable {
		return err
	}
	return sdk.Together(err)
}
