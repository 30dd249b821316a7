package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/flowd/flowd/plugins/api"
)

// oldestTime bounds the look for the partitions' oldest offsets.
const oldestTime = 5 * time.Second

type partition struct {
	topic  string
	number int32
}

// offsets has an offset for some partitions.
type offsets map[partition]int64

func offsetsOf(listed kadm.ListedOffsets) offsets {
	all := offsets{}
	listed.Each(func(at kadm.ListedOffset) {
		if at.Err == nil {
			all[partition{at.Topic, at.Partition}] = at.Offset
		}
	})
	return all
}

func (c *consumer) committed(ctx context.Context) (offsets, error) {
	answers, err := kadm.NewClient(c.client).FetchOffsets(ctx, c.Group)
	all := offsets{}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return all, nil
	}
	answers.Each(func(answer kadm.OffsetResponse) {
		if answer.At >= 0 {
			all[partition{answer.Topic, answer.Partition}] = answer.At
		}
	})
	return all, errors.Join(err, answers.Error())
}

// commit stores offsets for the group, whoever has their partitions.
func (c *consumer) commit(ctx context.Context, all offsets) error {
	if len(all) == 0 {
		return nil
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = c.Group
	if request.MemberID, request.Generation = c.client.GroupMetadata(); request.MemberID != "" && c.StaticMembership {
		request.InstanceID = &c.Instance
	}
	topics, err := kadm.NewClient(c.client).ListTopicsWithInternal(ctx, c.Topics...)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		committed := kmsg.OffsetCommitRequestTopic{Topic: topic.Topic, TopicID: topic.ID}
		for number := range topic.Partitions {
			if at, given := all[partition{topic.Topic, number}]; given {
				committed.Partitions = append(committed.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: number, Offset: at, LeaderEpoch: -1})
			}
		}
		request.Topics = append(request.Topics, committed)
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}

// positions returns where the group is. With start = "now" it first commits that
// for every partition of a topic that is new to the group. So any other partition
// with no offset was added since, and is read from its start.
func (c *consumer) positions(ctx context.Context) (offsets, error) {
	all, err := c.committed(ctx)
	if err != nil || c.Start != "now" {
		return all, err
	}
	known := map[string]bool{}
	for p := range all {
		known[p.topic] = true
	}
	var unknown []string
	for _, topic := range c.Topics {
		if !known[topic] {
			unknown = append(unknown, topic)
		}
	}
	if unknown == nil {
		return all, nil
	}
	listed, err := kadm.NewClient(c.client).ListOffsetsAfterMilli(ctx, c.FirstRun.UnixMilli(), unknown...)
	if err != nil {
		return nil, err
	}
	starts := offsetsOf(listed)
	maps.Copy(all, starts)
	return all, c.commit(ctx, starts)
}

// oldest leaves out what it cannot find: a partition with no leader must not
// keep the others from being read, and its first fetch tells the same.
func (c *consumer) oldest(ctx context.Context) offsets {
	ctx, cancel := context.WithTimeout(ctx, oldestTime)
	defer cancel()
	listed, _ := kadm.NewClient(c.client).ListStartOffsets(ctx, c.Topics...)
	return offsetsOf(listed)
}

// takeOver says where to start in the partitions that the group has given this member.
func (c *consumer) takeOver(ctx context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	positions, err := c.positions(ctx)
	if err != nil {
		return nil, err
	}
	oldest, passed := c.oldest(ctx), offsets{}
	for topic, starts := range assigned {
		for number, start := range starts {
			p := partition{topic, number}
			at, known := positions[p]
			if !known {
				c.expected.Delete(p)
				continue
			}
			if at < oldest[p] {
				if err := c.reportDeleted(ctx, p, at, oldest[p]); err != nil {
					return nil, err
				}
				at, passed[p] = oldest[p], oldest[p]
			}
			if c.expected.Store(p, at); at != start.EpochOffset().Offset {
				starts[number] = kgo.NewOffset().At(at)
			}
		}
	}
	return assigned, c.commit(ctx, passed)
}

// findDeleted reports the records that retention took while this member was
// behind. The library goes on from the oldest that is left, and does not say so.
func (c *consumer) findDeleted(ctx context.Context, fetches kgo.Fetches) (err error) {
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		if len(fetched.Records) == 0 {
			return
		}
		p := partition{fetched.Topic, fetched.Partition}
		// Compaction leaves gaps too, but only above the log's start.
		resumed := min(fetched.LogStartOffset, fetched.Records[0].Offset)
		if at, known := c.expected.Swap(p, fetched.Records[len(fetched.Records)-1].Offset+1); known && at.(int64) < resumed {
			err = errors.Join(err, c.reportDeleted(ctx, p, at.(int64), resumed))
		}
	})
	return err
}

// reportDeleted makes a dead letter that stands for the offsets from first up to end.
func (c *consumer) reportDeleted(ctx context.Context, p partition, first, end int64) error {
	return c.inlet.Reject(ctx, &api.Message{
		ID:   fmt.Sprintf("%s/%d/%d-%d", p.topic, p.number, first, end-1),
		Body: fmt.Appendf(nil, `{"topic":%q,"partition":%d,"first_offset":%d,"last_offset":%d}`, p.topic, p.number, first, end-1),
	}, fmt.Errorf("the cluster deleted offsets %d to %d of partition %d of %s before the group %s had read them: raise the topic's retention",
		first, end-1, p.number, p.topic, c.Group))
}
