package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

type produceSettings struct {
	Topic        *string  `json:"topic" flowd:"required" doc:"The topic to write to."`
	Key          *string  `json:"key" doc:"The record's key, which chooses its partition as Java's client does. The default is the header kafka_key, or no key."`
	Acks         string   `json:"acks" flowd:"fixed" default:"all" enum:"all,leader" doc:"Who must have a record before it counts as written: all replicas that are in sync, or only the leader, whose failure then loses it."`
	Compression  string   `json:"compression" flowd:"fixed" default:"snappy" enum:"none,gzip,snappy,lz4,zstd" doc:"How batches are compressed."`
	MaxBatchSize api.Size `json:"max_batch_size" flowd:"fixed" default:"1MiB" min:"1KiB" max:"64MiB" doc:"The largest batch, and so record, before compression. Raise it with the topic's max.message.bytes."`
	AutoCreate   bool     `json:"auto_create" flowd:"fixed" default:"false" doc:"Asks the broker to create a topic that does not exist, if its auto.create.topics.enable allows that."`
}

func (s *produceSettings) Check() error {
	if s.Topic == nil { // It is per message.
		return nil
	}
	if err := checkTopic(*s.Topic); err != nil {
		return &api.SettingError{Name: "topic", Err: err}
	}
	return nil
}

func (s *produceSettings) options() []kgo.Opt {
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	options := []kgo.Opt{kgo.ProducerBatchCompression(codecs[s.Compression]), kgo.ProducerBatchMaxBytes(int32(s.MaxBatchSize))}
	if s.Acks == "leader" {
		options = append(options, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	}
	if s.AutoCreate {
		options = append(options, kgo.AllowAutoTopicCreation())
	}
	return options
}

func produce(config *sdk.Config[cluster]) api.HandlerType {
	spec := api.Spec{Name: "produce", Doc: "Writes the message to a topic, and succeeds once all replicas that are in sync have it. The message goes on unchanged.\n\n" +
		"The record gets the message's headers, its id as the header `flowd_id`, and its correlation id as `flowd_correlation_id`. The headers that `consume` " +
		"adds are left out. An empty payload with the header `kafka_tombstone = \"true\"` is written as null. The producer is idempotent, so its own retries " +
		"within the handler's `timeout` repeat nothing.\n\n" +
		"| Outcome | When |\n|---|---|\n" +
		"| Rejected | The record is too large, the topic's name is not valid, or the broker finds the record invalid, as one with no key for a compacted topic. |\n" +
		"| Failed | The topic does not exist. |\n" +
		"| Unavailable | No broker or leader answers in time, too few replicas are in sync, or the login is refused. |\n" +
		"| Failed or unavailable | The user may not write to the topic. |"}
	return sdk.WriterOf(spec, func(_ context.Context, env api.Env, settings *produceSettings) (*producer, error) {
		open := func(ctx context.Context) (*kgo.Client, error) {
			return config.Get().connect(ctx, env.Log, settings.options()...)
		}
		return &producer{Shared: sdk.Share(open, func(client *kgo.Client) error { client.Close(); return nil })}, nil
	})
}

// mostUnknown is how many records for unknown topics a client sees before it is
// replaced, as it keeps every name that a message has made up.
const mostUnknown = 10_000

// producer never purges a topic from its client, which would then number that
// topic's records from 0 again, and have the broker drop them as repeats.
type producer struct {
	*sdk.Shared[*kgo.Client]
	unknown atomic.Int64
}

func (p *producer) Write(ctx context.Context, items []*api.Item[produceSettings]) {
	client, err := p.Get(ctx)
	if err != nil {
		sdk.FailAll(items, err)
		return
	}
	slab, records := make([]kgo.Record, len(items)), make([]*kgo.Record, 0, len(items))
	for i, item := range items {
		if err := checkTopic(*item.Settings.Topic); err != nil {
			item.Err = api.Reject(err)
			continue
		}
		fill(&slab[i], item.Settings, item.Message)
		records = append(records, &slab[i])
	}

	// An idempotent client never gives up on a record that it has sent. Closing
	// it does, and makes the next call say why the cluster cannot be reached.
	var closing sync.WaitGroup
	closing.Add(1)
	spare := context.AfterFunc(ctx, func() { defer closing.Done(); p.Discard(client) })
	results := client.ProduceSync(context.WithoutCancel(ctx), records...)
	if !spare() {
		closing.Wait()
	}

	failures := map[*kgo.Record]error{}
	for _, result := range results {
		if result.Err == nil {
			continue
		}
		failures[result.Record] = classify(result.Record.Topic, result.Err)
		if errors.Is(result.Err, kerr.UnknownTopicID) || errors.Is(result.Err, kerr.UnknownTopicOrPartition) && p.unknown.Add(1)%mostUnknown == 0 {
			p.Discard(client)
		}
	}
	for i := 0; i < len(items) && len(failures) > 0; i++ {
		if err := failures[&slab[i]]; err != nil {
			items[i].Err = err
		}
	}
}

func classify(topic string, cause error) error {
	if errors.Is(cause, kgo.ErrClientClosed) {
		cause = errors.New("the cluster did not confirm the record in time")
	}
	err := fmt.Errorf("writing to the topic %s: %w", topic, cause)
	code, _ := errors.AsType[*kerr.Error](cause)
	switch code {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.CorruptMessage:
		// The broker refuses a batch whole, and the client then fails all that
		// it holds for the partition. Before 2.4, an invalid record was "corrupt".
		return sdk.Together(api.Reject(err))
	case kerr.InvalidTopicException:
		return api.Reject(err)
	case kerr.UnknownTopicOrPartition:
		return fmt.Errorf("%w Create the topic, or set auto_create", err)
	case kerr.UnknownTopicID:
		// The topic was deleted. Only a new client sees one that has taken its name.
		return sdk.Together(api.Unavailability(err, 0))
	case kerr.TopicAuthorizationFailed, kerr.PolicyViolation, kerr.UnknownServerError:
		return api.Ambiguity(err)
	}
	return api.Unavailability(err, 0)
}
