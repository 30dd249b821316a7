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
	if !c.env.UntilIdle {
		return nil, nil
	}
	var since int64
	if c.Start == "now" {
		since = c.FirstRun.UnixMilli()
	}
	starts, startErr := admin.ListOffsetsAfterMilli(ctx, since, c.Topics...)
	ends, endErr := admin.ListCommittedOffsets(ctx, c.Topics...)
	committed, groupErr := c.committed(ctx)
	if err := errors.Join(startErr, endErr, groupErr, starts.Error(), ends.Error()); err != nil {
		return nil, fmt.Errorf("looking up the topics' offsets: %w", err)
	}
	unread := backlog{}
	ends.Each(func(end kadm.ListedOffset) {
		start, _ := starts.Lookup(end.Topic, end.Partition)
		// A group that has an offset goes on from there, however long before since.
		if at, known := committed.Lookup(end.Topic, end.Partition); known && at.At >= 0 && since > 0 {
			start.Offset = at.At
		}
		if start.Offset < end.Offset {
			unread[partition{end.Topic, end.Partition}] = end.Offset
		}
	})
	return unread, nil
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
