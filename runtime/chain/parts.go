package chain

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/flowd/flowd/plugins/api"
)

// MaxParts is the most parts that one message can be split into, in all.
const MaxParts = 50_000

// Split makes the remaining handlers run on a part for each body, in place of x.
func (x *Exchange) Split(bodies [][]byte) error {
	whole := x.Whole()
	if whole.numParts += len(bodies); whole.numParts > MaxParts {
		return api.Reject(fmt.Errorf("one message may be split into at most %d parts", MaxParts))
	}
	parts := make([]Exchange, len(bodies))
	x.parts, x.dropped = make([]*Exchange, len(bodies)), len(bodies) == 0
	for i, body := range bodies {
		part := &parts[i]
		part.Reset(&x.Message, x.Terms)
		part.Message.ID, part.Message.Body = x.Message.ID+"/"+strconv.Itoa(i), body
		part.Results, part.State, part.Error = slices.Clip(x.Results), x.State, x.Error
		part.whole, part.turns, x.parts[i] = whole, slices.Clip(x.turns), part
	}
	return nil
}

func (x *Exchange) isSplit() bool { return len(x.parts) > 0 }

// leaves returns the batch with each exchange that is split replaced by its parts.
func leaves(batch []*Exchange) []*Exchange {
	if !slices.ContainsFunc(batch, (*Exchange).isSplit) {
		return batch
	}
	var all []*Exchange
	for _, x := range batch {
		if x.isSplit() {
			all = append(all, leaves(x.parts)...)
		} else {
			all = append(all, x)
		}
	}
	return all
}

// join ends x's parts, and takes over what they hold, in their order.
func (x *Exchange) join() {
	for _, part := range x.parts {
		part.join()
		x.Sends, x.Replies = append(x.Sends, part.Sends...), append(x.Replies, part.Replies...)
	}
	x.parts = nil
}

// portions cuts a batch that is to be split, so that the parts in memory at one
// time come from little more than one message.
func portions(batch []*Exchange) (all [][]*Exchange) {
	const most, mostBytes = 256, 128 << 10
	for len(batch) > 0 {
		n := 0
		for size := 0; n < min(len(batch), most) && size < mostBytes; n++ {
			size += len(batch[n].Message.Body)
		}
		all, batch = append(all, batch[:n]), batch[n:]
	}
	return all
}
