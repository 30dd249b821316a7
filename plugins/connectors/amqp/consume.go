package amqp

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

const (
	consumerTag = "flowd"
	// idleCheck is how often, under --until-idle, the queue's length is asked for.
	idleCheck = 200 * time.Millisecond
)

type consumeSettings struct {
	Queue    string       `json:"queue" flowd:"required" doc:"The classic or quorum queue to read."`
	Prefetch int          `json:"prefetch" default:"1000" min:"1" max:"65535" doc:"How many messages the server may send ahead of their acknowledgements. The plugin holds them in memory."`
	Declare  *declaration `json:"declare" doc:"Creates the queue, as a durable one, if it does not exist. Without this block it must."`
}

type declaration struct {
	Type string    `json:"type" enum:"classic,quorum" doc:"The kind of queue to create. The default is the server's."`
	Bind []binding `json:"bind" doc:"Routes an exchange's messages to the queue."`
}

type binding struct {
	Exchange   string `json:"exchange" flowd:"required" doc:"An exchange that exists, such as amq.topic."`
	RoutingKey string `json:"routing_key" doc:"The key, or for a topic exchange the pattern."`
}

func (s *consumeSettings) Check() error {
	if s.Queue == "" || len(s.Queue) > maxShort {
		return api.Invalid("queue", "a queue's name has 1 to %d bytes", maxShort)
	}
	return nil
}

func consume(config *sdk.Config[server]) api.SourceType {
	spec := api.Spec{Name: "consume", Doc: "Reads a queue, and acknowledges each message once it is safe in flowd.\n\n" +
		"A message keeps its `message_id` as its id, and its `correlation_id` and `timestamp`. One with no `message_id` gets a new id each time that it comes. " +
		"Its headers become text: numbers exactly, times in RFC 3339, and arrays and tables as JSON, in which bytes that are not UTF-8 are in base64. It also has the headers `amqp_exchange` and `amqp_routing_key` " +
		"and, for the properties that are set, `Content-Type`, `Content-Encoding`, `amqp_reply_to`, `amqp_type`, `amqp_app_id`, `amqp_user_id` and `amqp_priority`. " +
		"The header `CC` becomes `amqp_cc`. Under `--until-idle` the source ends once the queue is empty."}
	return api.SourceFunc(spec, func(ctx context.Context, env api.Env, settings *consumeSettings, inlet api.Inlet) error {
		conn, err := config.Get().connect(ctx, env)
		if err != nil {
			return err
		}
		defer conn.close()
		if err := settings.read(ctx, env, conn, inlet); err != nil && ctx.Err() == nil {
			return fmt.Errorf("reading the queue %s: %w", settings.Queue, err)
		}
		return nil
	})
}

func (s *consumeSettings) read(ctx context.Context, env api.Env, conn *connection, inlet api.Inlet) error {
	spare := context.AfterFunc(ctx, conn.cut)
	ch, pushed, err := s.subscribe(conn)
	if !spare() || err != nil {
		return err
	}
	env.Log.Info("consuming", "queue", s.Queue)
	// What is in hand when the channel ends cannot be acknowledged, and comes again.
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	conn.users.Go(func() { stop(ch.cause()) })
	deliveries := make(chan *amqp091.Delivery, s.Prefetch)
	conn.users.Go(func() {
		defer close(deliveries)
		for delivery := range pushed {
			select {
			case deliveries <- &delivery:
			case <-ctx.Done():
			}
		}
	})
	var emptied atomic.Bool
	if env.UntilIdle {
		conn.users.Go(func() {
			if s.awaitEmpty(ctx, ch) {
				emptied.Store(true)
				_ = ch.Cancel(consumerTag, false) // A failure ends the channel.
			}
		})
	}
	relay := sdk.Relay[*amqp091.Delivery]{
		Read: messageOf,
		Ack:  func(safe []*amqp091.Delivery) error { return safe[len(safe)-1].Ack(true) },
	}
	err = relay.Run(ctx, inlet, deliveries)
	switch {
	case ch.IsClosed():
		return ch.cause()
	case err == nil && !emptied.Load():
		return errors.New("the server cancelled the consumer, as it does when a queue is deleted or its node fails")
	}
	// The server answers this once it has passed the acknowledgements on.
	defer time.AfterFunc(closeTime, conn.cut).Stop()
	return errors.Join(err, ch.Close())
}

func (s *consumeSettings) subscribe(conn *connection) (ch channel, pushed <-chan amqp091.Delivery, err error) {
	if s.Declare != nil {
		ch, err = s.Declare.apply(conn, s.Queue)
	} else {
		ch, err = conn.open()
	}
	if err == nil {
		err = ch.Qos(s.Prefetch, 0, false)
	}
	if err == nil {
		pushed, err = ch.Consume(s.Queue, consumerTag, false, false, false, false, nil)
	}
	return ch, pushed, err
}

// apply returns an open channel. It leaves a queue that exists as it is, for the
// server refuses a declaration that lacks any of that queue's arguments.
func (d *declaration) apply(conn *connection, queue string) (channel, error) {
	ch, err := conn.open()
	if err != nil {
		return ch, err
	}
	_, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	if absent, ok := errors.AsType[*amqp091.Error](err); ok && absent.Code == amqp091.NotFound {
		arguments := amqp091.Table{}
		if d.Type != "" {
			arguments[amqp091.QueueTypeArg] = d.Type
		}
		if ch, err = conn.open(); err == nil { // That answer has closed the channel.
			_, err = ch.QueueDeclare(queue, true, false, false, false, arguments)
		}
	}
	for i := 0; i < len(d.Bind) && err == nil; i++ {
		err = ch.QueueBind(queue, d.Bind[i].RoutingKey, d.Bind[i].Exchange, false, nil)
	}
	return ch, err
}

// awaitEmpty says whether the queue has handed out all that it has.
func (s *consumeSettings) awaitEmpty(ctx context.Context, ch channel) bool {
	for {
		queue, err := ch.QueueDeclarePassive(s.Queue, true, false, false, false, nil)
		if err != nil || queue.Messages == 0 {
			return err == nil
		}
		select {
		case <-time.After(idleCheck):
		case <-ctx.Done():
			return false
		}
	}
}
