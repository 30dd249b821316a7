package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

type publishSettings struct {
	Topic    string        `json:"topic" flowd:"required" doc:"The topic, with no wildcard."`
	QoS      int           `json:"qos" default:"1" min:"0" max:"2" doc:"The quality of service. At 0 the broker confirms nothing, so a message can be lost. At 2 a retry by flowd can still repeat one."`
	Retain   bool          `json:"retain" default:"false" doc:"Whether the broker keeps the message for later subscribers."`
	TTL      time.Duration `json:"ttl" min:"1s" max:"3650d" doc:"How long the broker may hold the message before it drops it."`
	ClientID string        `json:"client_id" flowd:"fixed" doc:"The client id, for a broker that demands a certain one. No other client may use it. The default is random."`
}

func (s *publishSettings) Check() error {
	// One that is per message is empty here.
	if err := checkTopic(s.Topic); err != nil && s.Topic != "" {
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

	answers := make([]<-chan packets.ControlPacket, len(items))
	for i, item := range items {
		packet, err := packetOf(item.Settings, item.Message)
		if err != nil {
			item.Err = api.Reject(err)
		} else if item.Err = conn.allows(packet); item.Err == nil {
			answers[i], item.Err = conn.send(packet)
		}
	}
	for i, answer := range answers {
		if answer != nil {
			items[i].Err = conn.await(answer)
		}
	}
}

// allows checks a packet against the limits that the broker named.
func (c *connection) allows(packet *packets.Publish) error {
	limits := c.connack.Properties
	switch {
	case limits.MaximumQoS != nil && packet.QoS > *limits.MaximumQoS:
		return fmt.Errorf("the broker offers at most qos %d", *limits.MaximumQoS)
	case packet.Retain && !limits.RetainAvailable:
		return errors.New("the broker retains no messages")
	case limits.MaximumPacketSize != nil:
		if size, _ := packet.WriteTo(io.Discard); size > int64(*limits.MaximumPacketSize) {
			return api.Reject(fmt.Errorf("the message takes %d bytes, and the broker allows %d", size, *limits.MaximumPacketSize))
		}
	}
	return nil
}

// send waits for room in the broker's window. At QoS 0 there is no answer.
func (c *connection) send(packet *packets.Publish) (answer <-chan packets.ControlPacket, err error) {
	if packet.QoS > 0 {
		answer, err = c.session.AddToSession(c.life, packet)
	}
	if err == nil {
		_, err = packet.WriteTo(c.socket)
	}
	if err != nil {
		c.cut()
		return nil, c.lost()
	}
	return answer, nil
}

func (c *connection) await(answers <-chan packets.ControlPacket) error {
	var answer packets.ControlPacket
	select {
	case answer = <-answers:
	case <-c.life.Done():
		if len(answers) > 0 {
			answer = <-answers
		}
	}
	var code byte
	switch packet := answer.Content.(type) {
	case *packets.Puback:
		code = packet.ReasonCode
	case *packets.Pubrec:
		code = packet.ReasonCode
	case *packets.Pubcomp:
		code = packet.ReasonCode
	default:
		return c.lost()
	}
	if code < firstFailure {
		return nil
	}
	return (&refusal{"the broker refused the message", code}).failure()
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
