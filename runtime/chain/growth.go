package chain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flowd/flowd/plugins/api"
)

// A batch is sized by the messages that come in, but a handler such as decode
// can make each of them a thousand times larger.
const (
	// maxGrowth is how many bytes a batch may gain before the rest of it is put off.
	maxGrowth = 128 << 20
	// maxPartsSize bounds what the parts of one message may come to. Past it too,
	// messages that have had an effect outside are put off like the others.
	maxPartsSize = 512 << 20
	// stride is how many messages a handler works on between two weighings.
	stride = 16
)

var (
	errPutOff     = api.Unavailability(fmt.Errorf("its batch grew by more than %s, so it was put off", api.Size(maxGrowth)), 0)
	errLargeParts = api.Reject(fmt.Errorf("the parts of one message may take at most %s in all; send them to a queue first", api.Size(maxPartsSize)))
)

// growth is how much the messages of one run have gained.
type growth struct {
	batch []*Exchange
	// recent is since messages were last put off.
	recent, total int
}

func watchGrowth(batch []*Exchange) {
	if len(batch) > 1 {
		g := &growth{batch: batch}
		for _, x := range batch {
			x.growth, x.peak = g, len(x.Message.Body)
		}
	}
}

// weigh notes the size of x at a handler. It may fail x and those behind it.
func (x *Exchange) weigh(at *Site) {
	size := 0
	for _, arg := range x.Call.Args {
		size += len(arg)
	}
	size = max(size, len(x.Message.Body))
	if x.whole == nil { // A part shares most of its results with the others.
		for i := range x.Results {
			size += len(x.Results[i].Body)
		}
	} else if own := len(x.whole.Results); len(x.Results) > own {
		for _, result := range x.Results[own:] {
			size += len(result.Body)
		}
	}
	if size > x.peak {
		x.gain(size-x.peak, at)
	}
}

func (x *Exchange) gain(bytes int, at *Site) {
	x.peak += bytes
	whole := x.Whole()
	if x != whole {
		if whole.partsSize += bytes; whole.partsSize > maxPartsSize {
			x.fail(errLargeParts, at)
		}
	}
	g := whole.growth
	if g == nil {
		return
	}
	if g.recent, g.total = g.recent+bytes, g.total+bytes; g.recent <= maxGrowth {
		return
	}
	// The first always goes on, and the others keep their order.
	g.recent = 0
	for _, later := range g.batch[max(slices.Index(g.batch, whole), 1):] {
		if later.Err == nil && (!later.Acted || g.total > maxPartsSize) {
			later.fail(errPutOff, at)
		}
	}
}

// runInStrides runs a handler that computes, and stops for those that it may not.
func (n *node) runInStrides(ctx context.Context, batch []*Exchange) {
	for some := range slices.Chunk(batch, stride) {
		if some = without(some, (*Exchange).over); len(some) > 0 {
			n.step.Run(ctx, some)
		}
		for _, x := range some {
			x.weigh(n.Site)
		}
	}
}

// PutOff says that x did not fail by itself: its batch had grown too large.
func (x *Exchange) PutOff() bool { return errors.Is(x.Err, errPutOff) }

// PutOff says that the end of a batch can run again as if it had not begun,
// because the batch had grown too large by then.
func (c *Chain) PutOff(rest []*Exchange) bool {
	putOff := func(x *Exchange) bool { return x.PutOff() && !x.Acted }
	return putOff(rest[0]) && (c.pure || !slices.ContainsFunc(rest, func(x *Exchange) bool { return !putOff(x) }))
}
