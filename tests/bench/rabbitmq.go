package main

import (
	"context"
	"errors"

	"github.com/rabbitmq/amqp091-go"

	"github.com/flowd/flowd/tests/servers"
)

// rabbitWindow is how many messages a client has unconfirmed or unacknowledged.
const rabbitWindow = 1000

// rabbitSystem is a durable classic queue, with persistent messages.
var rabbitSystem = system{
	plugin: "amqp", scale: 0.12, program: &servers.RabbitMQProgram,
	start: func(context.Context) (*servers.Server, error) {
		server, err := servers.RabbitMQ(servers.Options{})
		if err != nil {
			return nil, err
		}
		return server, onChannel(rabbitURL(server), func(ch *amqp091.Channel) error {
			_, err := ch.QueueDeclare("orders", true, false, false, false, nil)
			return err
		})
	},
	address: rabbitURL, put: putRabbit, take: takeRabbit,
	workers: 4,
	config:  "url = ADDRESS",
	handler: `handler "amqp.publish" { routing_key = "orders" }`,
	source:  "source \"amqp.consume\" \"import\" {\n  queue = \"orders\"",
	output:  `{ amqp_0_9: { urls: [ADDRESS], exchange: "", key: orders, persistent: true, mandatory: true, max_in_flight: 1024, metadata: { exclude_prefixes: [nats_] } } }`,
	input:   "{ amqp_0_9: { urls: [ADDRESS], queue: orders, prefetch_count: 1000 } }",
}

func rabbitURL(s *servers.Server) string { return servers.URL("amqp", s.Address, "") }

func onChannel(url string, use func(*amqp091.Channel) error) error {
	conn, err := amqp091.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	return use(ch)
}

func putRabbit(ctx context.Context, url string, bodies [][]byte) error {
	return onChannel(url, func(ch *amqp091.Channel) (err error) {
		if err := ch.Confirm(false); err != nil {
			return err
		}
		confirmations := make([]*amqp091.DeferredConfirmation, len(bodies))
		for i := range len(bodies) + 4*rabbitWindow {
			if i < len(bodies) {
				message := amqp091.Publishing{Body: bodies[i], DeliveryMode: amqp091.Persistent}
				if confirmations[i], err = ch.PublishWithDeferredConfirm("", "orders", true, false, message); err != nil {
					return err
				}
			}
			if oldest := i - 4*rabbitWindow; oldest >= 0 {
				if confirmed, err := confirmations[oldest].WaitContext(ctx); !confirmed {
					return errors.Join(errors.New("an order was not confirmed"), err)
				}
			}
		}
		return nil
	})
}

func takeRabbit(ctx context.Context, url string, count int) (bodies [][]byte, err error) {
	err = onChannel(url, func(ch *amqp091.Channel) error {
		if err := ch.Qos(rabbitWindow, 0, false); err != nil {
			return err
		}
		deliveries, err := ch.ConsumeWithContext(ctx, "orders", "", false, false, false, false, nil)
		if err != nil {
			return err
		}
		for delivery := range deliveries {
			if bodies = append(bodies, delivery.Body); len(bodies)%(rabbitWindow/4) == 0 || len(bodies) == count {
				if err := delivery.Ack(true); err != nil || len(bodies) == count {
					return err
				}
			}
		}
		return errors.New("the deliveries ended early")
	})
	return bodies, err
}
