package mqtt

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

// idleAfter is the silence that, under --until-idle, stands for an empty
// session. MQTT has no way to ask.
const idleAfter = time.Second

type subscribeSettings struct {
	Topics         []string      `json:"topics" flowd:"required" doc:"The topic filters, with + for one level and # for the rest. $share/GROUP/FILTER shares the messages among a group."`
	QoS            int           `json:"qos" default:"1" min:"0" max:"1" doc:"The highest quality of service to get. At 0 nothing is acknowledged, so a message can be lost."`
	ClientID       string        `json:"client_id" doc:"The name of the session, which no other client may use. The default is made at the first run and kept in the data folder."`
	CleanStart     bool          `json:"clean_start" default:"false" doc:"Whether the session ends with each connection, so that what is published between two is lost."`
	SessionExpiry  time.Duration `json:"session_expiry" min:"1s" max:"3650d" doc:"How long the broker keeps the session while flowd is away. The default is for ever."`
	ReceiveMaximum int           `json:"receive_maximum" default:"2000" min:"1" max:"65535" doc:"How many messages the broker may send ahead of their acknowledgements. The plugin holds them in memory."`
}

func (s *subscribeSettings) Check() error {
	if len(s.Topics) == 0 {
		return api.Invalid("topics", "list at least one topic")
	}
	for _, filter := range s.Topics {
		if err := checkFilter(filter); err != nil {
			return &api.SettingError{Name: "topics", Err: err}
		}
	}
	return nil
}

// session is what flowd knows of the broker's session.
type session struct {
	ClientID string `json:"client_id"`
	// Topics are all that it may be subscribed to.
	Topics []string `json:"topics"`
	// Begun says that the broker should have it.
	Begun bool `json:"begun"`
}

func subscribe(config *sdk.Config[broker]) api.SourceType {
	spec := api.Spec{Name: "subscribe", Doc: "Subscribes to topics, and acknowledges each message once it is safe in flowd. " +
		"The broker keeps the session, and what is published to it, while flowd is away. A filter that is taken out of `topics` is unsubscribed from, " +
		"and retained messages come only when a filter is new.\n\n" +
		"A message's user properties are its headers. It also has `mqtt_topic` and, where they apply, `mqtt_retained`, `mqtt_response_topic` and `Content-Type`. " +
		"Its id is the user property `flowd_id`; one without gets a new id each time that it comes. " +
		"Under `--until-idle` the source ends after a second in which nothing came."}
	return api.SourceFunc(spec, func(ctx context.Context, env api.Env, settings *subscribeSettings, inlet api.Inlet) error {
		known := session{ClientID: newClientID()}
		if err := sdk.LoadJSON(ctx, inlet, &known); err != nil {
			return err
		}
		if id := cmp.Or(settings.ClientID, known.ClientID); id != known.ClientID {
			known = session{ClientID: id}
		}
		// Saved first, so that no crash leaves the broker with more than flowd knows of.
		known.Topics = slices.Compact(slices.Sorted(slices.Values(slices.Concat(known.Topics, settings.Topics))))
		if err := sdk.SaveJSON(ctx, inlet, known); err != nil {
			return err
		}
		deliveries := make(chan *paho.Publish, settings.ReceiveMaximum)
		conn, err := config.Get().connect(ctx, env, settings.hello(known.ClientID), deliveries)
		if err != nil {
			return err
		}
		defer conn.close()
		if known.Begun && !settings.CleanStart && !conn.connack.SessionPresent {
			env.Log.Warn("the broker no longer has the session, so what was published meanwhile is lost", "client_id", known.ClientID)
		}

		// What is in hand when the connection ends cannot be acknowledged, and comes again.
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		defer context.AfterFunc(conn.life, func() { stop(context.Cause(conn.life)) })()
		// A session's messages come at once, and the answer to a subscription behind them.
		var subscribing sync.WaitGroup
		subscribing.Go(func() {
			if err := settings.adjust(ctx, conn, known, inlet); err != nil {
				stop(err)
			} else {
				env.Log.Info("subscribed", "client_id", known.ClientID)
			}
		})
		relay := sdk.Relay[*paho.Publish]{Read: messageOf, Ack: conn.acknowledge}
		if env.UntilIdle {
			relay.Quiet = idleAfter
		}
		if err := relay.Run(ctx, inlet, deliveries); err != nil {
			stop(err)
		}
		subscribing.Wait()
		return context.Cause(ctx)
	})
}

func (s *subscribeSettings) hello(clientID string) *paho.Connect {
	expiry := cmp.Or(uint32(s.SessionExpiry.Seconds()), math.MaxUint32)
	if s.CleanStart {
		expiry = 0
	}
	return &paho.Connect{ClientID: clientID, CleanStart: s.CleanStart, Properties: &paho.ConnectProperties{
		SessionExpiryInterval: &expiry, ReceiveMaximum: new(uint16(s.ReceiveMaximum)), RequestProblemInfo: true,
	}}
}

// adjust makes the session's subscriptions those of the settings.
func (s *subscribeSettings) adjust(ctx context.Context, conn *connection, known session, inlet api.Inlet) error {
	const retainedIfNew = 1
	request := &paho.Subscribe{}
	for _, filter := range s.Topics {
		request.Subscriptions = append(request.Subscriptions, paho.SubscribeOptions{Topic: filter, QoS: byte(s.QoS), RetainHandling: retainedIfNew})
	}
	answer, err := conn.client.Subscribe(ctx, request)
	if answer == nil {
		return fmt.Errorf("subscribing: %w", err)
	}
	for i, code := range answer.Reasons[:min(len(answer.Reasons), len(s.Topics))] {
		if code >= firstFailure {
			return &refusal{"the broker refused the subscription to " + s.Topics[i], code}
		}
		if int(code) < s.QoS {
			return fmt.Errorf("the broker grants only qos 0 for %s; set qos = 0 if messages may be lost", s.Topics[i])
		}
	}
	if stale := slices.DeleteFunc(known.Topics, func(filter string) bool { return slices.Contains(s.Topics, filter) }); len(stale) > 0 {
		if _, err := conn.client.Unsubscribe(ctx, &paho.Unsubscribe{Topics: stale}); err != nil {
			return fmt.Errorf("unsubscribing from %q: %w", stale, err)
		}
	}
	return sdk.SaveJSON(ctx, inlet, session{ClientID: known.ClientID, Topics: s.Topics, Begun: !s.CleanStart})
}

func (c *connection) acknowledge(safe []*paho.Publish) error {
	for _, p := range safe {
		if p.QoS == 0 {
			continue
		}
		if err := c.window.State.Ack(&packets.Publish{QoS: p.QoS, PacketID: p.PacketID}); err != nil {
			return fmt.Errorf("acknowledging: %w", err)
		}
	}
	return nil
}
