package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/flowd/flowd/tests/servers"
)

// kafkaSystem is kfake, in this process, with four partitions.
var kafkaSystem = system{
	plugin: "kafka", scale: 0.4,
	start: func(context.Context) (*servers.Server, error) {
		server, err := servers.Kafka(kfake.SeedTopics(4, "orders"))
		return server.Server, err
	},
	address: func(s *servers.Server) string { return s.Address },
	put:     putKafka, take: takeKafka,
	config:  "brokers = [ADDRESS]",
	handler: `handler "kafka.produce" { topic = "orders" }`,
	source:  "source \"kafka.consume\" \"import\" {\n  topics = [\"orders\"]\n  group = \"bench\"",
	output:  "{ kafka_franz: { seed_brokers: [ADDRESS], topic: orders, max_in_flight: 64, batching: { count: 500, period: 10ms } } }",
	input:   "{ kafka_franz: { seed_brokers: [ADDRESS], topics: [orders], consumer_group: bench, checkpoint_limit: 50000, fetch_max_wait: 100ms } }",
}

func putKafka(ctx context.Context, address string, bodies [][]byte) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.DefaultProduceTopic("orders"))
	if err != nil {
		return err
	}
	defer client.Close()
	records := make([]*kgo.Record, len(bodies))
	for i, body := range bodies {
		records[i] = kgo.SliceRecord(body)
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

func takeKafka(ctx context.Context, address string, count int) (bodies [][]byte, err error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("bench"))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for len(bodies) < count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		fetches.EachRecord(func(record *kgo.Record) { bodies = append(bodies, record.Value) })
	}
	return bodies, client.CommitUncommittedOffsets(ctx)
}
