package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// idleCheck is how often, under --until-idle, the group is asked how far it is.
const idleCheck = 200 * time.Millisecond

// survey makes sure that the topics exist, for the library would wait for them
// in silence. Under --until-idle it returns the end of each partition that has
// something to read.
func (c *consumer) survey(ctx context.Context) (offsets, error) {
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
	positions, err := c.positions(ctx)
	// Only a group with no members takes offsets from outside. This one gives them again once it has joined.
	if err != nil && !errors.Is(err, kerr.UnknownMemberID) && !errors.Is(err, kerr.RebalanceInProgress) && !errors.Is(err, kerr.IllegalGeneration) {
		return nil, fmt.Errorf("finding where the group starts: %w", err)
	}
	if !c.env.UntilIdle {
		return nil, nil
	}
	firsts, firstErr := admin.ListOffsetsAfterMilli(ctx, 0, c.Topics...)
	ends, endErr := admin.ListCommittedOffsets(ctx, c.Topics...)
	if err := errors.Join(firstErr, endErr, firsts.Error(), ends.Error()); err != nil {
		return nil, fmt.Errorf("looking up the topics' offsets: %w", err)
	}
	unread, first, oldest := offsetsOf(ends), offsetsOf(firsts), c.oldest(ctx)
	maps.DeleteFunc(unread, func(p partition, end int64) bool {
		at, known := positions[p]
		deleted := known && at < oldest[p]
		return !deleted && max(at, first[p]) >= end
	})
	return unread, nil
}

// pollToEnd polls for a while, and strikes from unread what the group has read.
func (c *consumer) pollToEnd(ctx context.Context, unread offsets) error {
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
	maps.DeleteFunc(unread, func(p partition, end int64) bool { return committed[p] >= end })
	return err
}
