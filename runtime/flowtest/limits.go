package flowtest

import (
	"context"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/model"
)

// Limits end a test whose flows loop, before it has used up the memory.
type Limits struct {
	// Messages and Bytes bound the journal, and what one listener or trigger
	// runs while the clock stands still.
	Messages, Bytes int
	// Timeout bounds the real time.
	Timeout time.Duration
}

// DefaultLimits are those that the manual states.
var DefaultLimits = Limits{Messages: 100_000, Bytes: 256 << 20, Timeout: time.Minute}

type tally struct{ messages, bytes int }

// add counts a message. It returns the limit that is past, if one is.
func (t *tally) add(payload []byte, limits Limits) (past string) {
	t.messages, t.bytes = t.messages+1, t.bytes+len(payload)
	if t.messages > limits.Messages {
		return humanize.Comma(int64(limits.Messages))
	} else if t.bytes > limits.Bytes {
		return humanize.IBytes(uint64(limits.Bytes)) + " of"
	}
	return ""
}

func (l Limits) timedOut() *Failure {
	return failf("the test is still running after %s of real time", l.Timeout).with("Advance the clock less far, or raise --timeout.")
}

// keepTime aborts a test that is overdue. Only the bubble's own goroutines can.
func (r *run) keepTime() {
	if r.overdue.Load() {
		r.abort(r.timedOut())
	}
}

// warden is a chain.Observer. It ends the loops that leave nothing in the
// journal, such as that of an again whose condition stays true.
type warden struct{ *run }

func (w warden) Chain(owner model.Ref, step chain.StepFunc) chain.StepFunc {
	var mu sync.Mutex
	var instant time.Time
	var runs tally
	return func(ctx context.Context, batch []*chain.Exchange) {
		w.keepTime()
		mu.Lock()
		// A source runs what the test gives it, and that has an end.
		if now := time.Now(); !now.Equal(instant) || owner.Kind() == model.KindSource {
			instant, runs = now, tally{}
		}
		for _, x := range batch {
			if past := runs.add(x.Message.Body, w.Limits); past != "" {
				w.abort(failf("%s has run more than %s messages while the clock stood still", owner, past).
					with("Look for a loop. The latest: " + w.excerpt(x.Message.Body)))
				break
			}
		}
		mu.Unlock()
		step(ctx, batch)
	}
}

func (warden) Handler(_ model.Ref, _ *model.Handler, _ *chain.Site, step chain.StepFunc) chain.StepFunc {
	return step
}
