package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

const (
	pollRecords = 4096
	// fetchBytes bounds an answer of one broker, though a larger batch still comes.
	fetchBytes = 4 << 20
	// leaveTime bounds the last commit and the leaving of the group.
	leaveTime = 5 * time.Second
)

type consumeSettings struct {
	Topics           []string      `json:"topics" flowd:"required" doc:"The topics to read. Each must exist."`
	Group            string        `json:"group" flowd:"required" doc:"The consumer group, whose members share the partitions and whose offsets say how far it has read."`
	Start            string        `json:"start" default:"earliest" enum:"earliest,now" doc:"Where to start in a topic for which the group has no offsets: at its oldest records, or at the time when this source first ran. A partition that is added later is read from its start."`
	SessionTimeout   time.Duration `json:"session_timeout" default:"45s" min:"1s" doc:"How long the group waits for a silent member before it hands out that member's partitions. Brokers allow 6s to 30m by default."`
	StaticMembership bool          `json:"static_membership" default:"true" doc:"Joins under an instance id that is kept in the data folder, so that after a crash it has its partitions back with no wait for session_timeout. It needs Kafka 2.4."`
}

func (s *consumeSettings) Check() error {
	if len(s.Topics) == 0 {
		return api.Invalid("topics", "list at least one topic")
	}
	for _, topic := range s.Topics {
		if err := checkTopic(topic); err != nil {
			return &api.SettingError{Name: "topics", Err: err}
		}
	}
	if s.Group == "" {
		return api.Invalid("group", "it must not be empty")
	}
	return nil
}

// identity is what the source keeps in flowd. Its offsets are the group's.
type identity struct {
	Instance string    `json:"instance"`
	FirstRun time.Time `json:"first_run"`
}

func consume(config *sdk.Config[cluster]) api.SourceType {
	spec := api.Spec{Name: "consume", Doc: "Reads topics as a member of a consumer group. An offset is committed only once every record before it is safe in flowd: " +
		"each second, before a partition is given up, and at a stop. Records of open or aborted transactions are not read.\n\n" +
		"A message's id is `topic/partition/offset`, and its timestamp is the record's. Beside the record's own headers it has `kafka_topic`, `kafka_partition`, " +
		"`kafka_offset`, `kafka_key` if there is a key, and `kafka_tombstone` if the value is null. " +
		"Records that retention deletes before the group has read them become one dead letter, which names their offsets. " +
		"Under `--until-idle` the source ends once the group has read all that the topics held at its start."}
	return api.SourceFunc(spec, func(ctx context.Context, env api.Env, settings *consumeSettings, inlet api.Inlet) error {
		c := &consumer{consumeSettings: settings, env: env, inlet: inlet, rebalancing: make(chan struct{}, 1)}
		c.identity = identity{Instance: "flowd-" + rand.Text(), FirstRun: time.Now()}
		if err := sdk.LoadJSON(ctx, inlet, &c.identity); err != nil {
			return err
		}
		if err := sdk.SaveJSON(ctx, inlet, c.identity); err != nil {
			return err
		}
		return c.run(ctx, config.Get())
	})
}

type consumer struct {
	*consumeSettings
	identity
	env    api.Env
	inlet  api.Inlet
	client *kgo.Client
	// rebalancing says that the group is waiting for the records in hand.
	rebalancing chan struct{}
	// expected has the offset that is to come next, by partition.
	expected sync.Map
}

func (c *consumer) options() []kgo.Opt {
	options := []kgo.Opt{
		kgo.ConsumerGroup(c.Group), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.AdjustFetchOffsetsFn(c.takeOver),
		kgo.SessionTimeout(c.SessionTimeout), kgo.HeartbeatInterval(min(c.SessionTimeout/6, 3*time.Second)),
		kgo.FetchMaxBytes(fetchBytes), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// A transaction's marker has an offset too, which the group must pass.
		kgo.KeepControlRecords(),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsCallbackBlocked(func(context.Context, *kgo.Client) {
			select {
			case c.rebalancing <- struct{}{}:
			default:
			}
		}),
	}
	if c.StaticMembership {
		options = append(options, kgo.InstanceID(c.Instance))
	}
	return options
}

func (c *consumer) run(ctx context.Context, cluster *cluster) (err error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	if c.client, err = cluster.connect(ctx, c.env.Log, append(c.options(), kgo.WithContext(life))...); err != nil {
		return err
	}
	defer c.leave(life, end)
	unread, err := c.survey(ctx)
	if err != nil {
		return err
	}
	c.client.AddConsumeTopics(c.Topics...)
	for ctx.Err() == nil {
		if !c.env.UntilIdle {
			err = c.poll(ctx, ctx)
		} else if err = c.pollToEnd(ctx, unread); len(unread) == 0 {
			return err
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// poll emits what comes before patience ends, and marks what is safe to be committed.
func (c *consumer) poll(ctx, patience context.Context) error {
	fetches := c.client.PollRecords(patience, pollRecords)
	defer c.client.AllowRebalance()
	if err := c.findDeleted(ctx, fetches); err != nil {
		return err
	}
	var problems []error
	if records := fetches.Records(); len(records) > 0 {
		problems = append(problems, c.emit(ctx, records))
	}
	fetches.EachError(func(topic string, partition int32, err error) {
		if _, truncated := errors.AsType[*kgo.ErrDataLoss](err); truncated {
			c.env.Log.Warn("the cluster has lost records", "error", err)
		} else if topic != "" {
			problems = append(problems, fmt.Errorf("reading partition %d of %s: %w", partition, topic, err))
		} else if !errors.Is(err, patience.Err()) {
			problems = append(problems, fmt.Errorf("in the group %s: %w", c.Group, err))
		}
	})
	return errors.Join(problems...)
}

// emit gives way to a rebalance: a flow that is behind may block for hours, and
// the whole group would wait with it.
func (c *consumer) emit(ctx context.Context, records []*kgo.Record) error {
	messages, positions := make([]*api.Message, 0, len(records)), make([]int, 0, len(records))
	for i, record := range records {
		if !record.Attrs.IsControl() {
			messages, positions = append(messages, messageOf(record)), append(positions, i)
		}
	}
	emitting, giveWay := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case <-c.rebalancing:
			giveWay()
		case <-emitting.Done():
		}
	})
	safe, err := sdk.EmitAll(emitting, c.inlet, messages)
	gaveWay := emitting.Err() != nil && ctx.Err() == nil
	giveWay()
	watching.Wait()

	done := append(positions, len(records))[safe]
	c.mark(records[:done])
	if done == len(records) {
		return nil
	}
	if gaveWay {
		return c.rewind(ctx, records[done:])
	}
	return err
}

// mark names only the last record of each run from one partition, as the
// library sorts what it is given.
func (c *consumer) mark(records []*kgo.Record) {
	var last []*kgo.Record
	for i, record := range records {
		if i == len(records)-1 || records[i+1].Partition != record.Partition || records[i+1].Topic != record.Topic {
			last = append(last, record)
		}
	}
	c.client.MarkCommitRecords(last...)
}

// rewind has records fetched again, by whoever has their partitions next.
func (c *consumer) rewind(ctx context.Context, records []*kgo.Record) error {
	// SetOffsets takes its offsets as committed, so they must be.
	if err := c.client.CommitMarkedOffsets(ctx); err != nil {
		return fmt.Errorf("committing before a rebalance: %w", err)
	}
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for _, record := range records {
		if offsets[record.Topic] == nil {
			offsets[record.Topic] = map[int32]kgo.EpochOffset{}
		}
		if _, seen := offsets[record.Topic][record.Partition]; !seen {
			offsets[record.Topic][record.Partition] = kgo.EpochOffset{Epoch: record.LeaderEpoch, Offset: record.Offset}
		}
	}
	c.client.SetOffsets(offsets)
	return nil
}

// leave commits, hands the partitions to the rest of the group, and closes the
// client. Ending the client's life cuts all that short.
func (c *consumer) leave(life context.Context, end context.CancelFunc) {
	defer time.AfterFunc(leaveTime, end).Stop()
	defer c.client.Close()
	if err := c.client.CommitMarkedOffsets(life); err != nil {
		c.env.Log.Warn("the last offsets were not committed, so their records will come again", "error", err)
	}
	member, _ := c.client.GroupMetadata()
	if c.client.LeaveGroupContext(life) == nil && c.StaticMembership && member != "" {
		// The library leaves a static member in its group. If this fails, the
		// session's time-out has the same effect.
		request := kmsg.NewPtrLeaveGroupRequest()
		request.Group, request.Members = c.Group, []kmsg.LeaveGroupRequestMember{{MemberID: member, InstanceID: &c.Instance}}
		_, _ = request.RequestWith(life, c.client)
	}
}
