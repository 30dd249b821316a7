package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// idleCheck is how often, under --until-idle, the group is asked how far it is.
const idleCheck = 200 * time.Millisecond

type partition struct {
	topic  string
	number int32
}

// backlog has, for each partition with something to read, the offset at its end.
type backlog map[partition]int64

// survey makes sure that the topics exist, for the library would wait for them
// in silence. Under --until-idle it returns their backlog.
func (c *consumer) survey(ctx context.Context) (backlog, error) {
	admin := kadm.NewClient(c.client)
	topics, err := admin.ListTopicsWithInternal(ctx, c.Topics...)
	if err != nil {
		return nil, fmt.Errorf("looking up the topics: %w", err)
	}
	for _, topic := range topics.Sorted() {
		if topic.Err != nil {
			return nil, fmt.Errorf("the topic %s: %w", topic.Topic, topic.Err)
		}
	}
	if !c.env.UntilIdle && c.Start != "now" {
		return nil, nil
	}
	var since int64
	if c.Start == "now" {
		since = c.FirstRun.UnixMilli()
	}
	starts, startErr := admin.ListOffsetsAfterMilli(ctx, since, c.Topics...)
	ends, endErr := admin.ListCommittedOffsets(ctx, c.Topics...)
	committed, groupErr := c.committed(ctx)
	err = errors.Join(startErr, endErr, groupErr)
	// A partition with no leader must not keep the others from being read.
	if c.env.UntilIdle {
		err = errors.Join(err, starts.Error(), ends.Error())
	}
	if err != nil {
		return nil, fmt.Errorf("looking up the topics' offsets: %w", err)
	}
	unread, fresh := backlog{}, kadm.Offsets{}
	starts.Each(func(start kadm.ListedOffset) {
		// A group that has an offset goes on from there, however long before since.
		if at, known := committed.Lookup(start.Topic, start.Partition); known && at.At >= 0 && since > 0 {
			start.Offset = at.At
		} else if since > 0 && start.Err == nil {
			fresh.AddOffset(start.Topic, start.Partition, start.Offset, -1)
		}
		if end, _ := ends.Lookup(start.Topic, start.Partition); start.Offset < end.Offset {
			unread[partition{start.Topic, start.Partition}] = end.Offset
		}
	})
	return unread, c.pin(ctx, fresh)
}

// pin makes this source's "now" the group's. Otherwise a member that first runs
// later would pass over all that came between, in a partition with no offset yet.
func (c *consumer) pin(ctx context.Context, starts kadm.Offsets) error {
	if len(starts) == 0 {
		return nil
	}
	err := kadm.NewClient(c.client).CommitAllOffsets(ctx, c.Group, starts)
	// Only a group with no members takes offsets from outside.
	if err == nil || errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) {
		return nil
	}
	return fmt.Errorf("committing where the group starts: %w", err)
}

func (c *consumer) committed(ctx context.Context) (kadm.OffsetResponses, error) {
	offsets, err := kadm.NewClient(c.client).FetchOffsets(ctx, c.Group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	}
	return offsets, errors.Join(err, offsets.Error())
}

// pollToEnd polls for a while, and strikes from unread what the group has read.
func (c *consumer) pollToEnd(ctx context.Context, unread backlog) error {
	patience, cancel := context.WithTimeout(ctx, idleCheck)
	defer cancel()
	for patience.Err() == nil {
		if err := c.poll(ctx, patience); err != nil {
			return err
		}
	}
	// A commit that a rebalance refuses is made again by the next.
	_ = c.client.CommitMarkedOffsets(ctx)
	committed, err := c.committed(ctx)
	for p, end := range unread {
		if at, known := committed.Lookup(p.topic, p.number); known && at.At >= end {
			delete(unread, p)
		}
	}
	return err
}
