package metrics

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
	"weak"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

var (
	durationBuckets = []float64{0.0001, 0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30}
	latenessBuckets = []float64{0.001, 0.002, 0.005, 0.025, 0.1, 1, 10, 60}

	outcomes = [...]string{
		control.OutcomeOK, control.OutcomeSkipped, control.OutcomeDropped,
		api.Failed.String(), api.Rejected.String(), api.Unavailable.String(), api.Ambiguous.String(),
	}
)

const skipped = 1 // in outcomes

// site names series. An owner's handlers of one name share theirs.
type site struct {
	owner   model.Ref
	handler string
}

type handlerSeries struct {
	duration prometheus.Histogram
	messages [len(outcomes)]atomic.Int64
}

type triggerSeries struct {
	lateness prometheus.Histogram
	// due is when the latest firing was, which again repeats.
	due atomic.Int64
}

// share returns the series that is in use at key, or a new one.
func share[S any](m *Metrics, all map[site]weak.Pointer[S], key site, fresh func() *S) *S {
	m.mu.Lock()
	defer m.mu.Unlock()
	series := all[key].Value()
	if series == nil {
		series = fresh()
		all[key] = weak.Make(series)
	}
	return series
}

// inUse returns the series of the owners that are present.
func inUse[S any](m *Metrics, all map[site]weak.Pointer[S], present map[model.Ref]bool) map[site]*S {
	m.mu.Lock()
	defer m.mu.Unlock()
	used := map[site]*S{}
	for key, pointer := range all {
		if series := pointer.Value(); series == nil {
			delete(all, key)
		} else if present[key.owner] {
			used[key] = series
		}
	}
	return used
}

// Handler implements chain.Observer. It reads the clock for a batch, and not
// for each message.
func (m *Metrics) Handler(owner model.Ref, _ *model.Handler, at *chain.Site, run chain.StepFunc) chain.StepFunc {
	series := share(m, m.handlers, site{owner, at.Name}, func() *handlerSeries {
		return &handlerSeries{duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "flowd_handler_duration_seconds", Help: "How long a call of the handler took. A call may carry a batch of messages.",
			ConstLabels: prometheus.Labels{"owner": string(owner), "handler": at.Name}, Buckets: durationBuckets,
		})}
	})
	epoch := time.Now() // Since reads one clock, where Now reads two.
	return func(ctx context.Context, batch []*chain.Exchange) {
		started := time.Since(epoch)
		run(ctx, batch)
		took := time.Since(epoch) - started
		var counts [len(outcomes)]int64
		for _, x := range batch {
			if x.Passed(at) {
				counts[0]++
			} else {
				outcome, _ := x.OutcomeAt(at)
				counts[slices.Index(outcomes[:], outcome)]++
			}
		}
		for i, count := range counts {
			if count > 0 {
				series.messages[i].Add(count)
			}
		}
		if counts[skipped] < int64(len(batch)) {
			series.duration.Observe(took.Seconds())
		}
	}
}

// Chain implements chain.Observer. It measures how late a trigger's chain starts.
func (m *Metrics) Chain(owner model.Ref, run chain.StepFunc) chain.StepFunc {
	if owner.Kind() != model.KindTrigger {
		return run
	}
	series := share(m, m.triggers, site{owner: owner}, func() *triggerSeries {
		return &triggerSeries{lateness: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "flowd_trigger_lateness_seconds", Help: "How long after it was due a firing's chain started.",
			ConstLabels: prometheus.Labels{"owner": string(owner)}, Buckets: latenessBuckets,
		})}
	})
	return func(ctx context.Context, batch []*chain.Exchange) {
		now := m.options.Wheel.Now()
		for _, x := range batch {
			first := x.Message.Attempt <= 1 && !x.Message.Redelivered && x.Stage == 0 && x.Error == nil
			if due := x.Message.Timestamp; first && series.due.Swap(due.UnixNano()) != due.UnixNano() {
				series.lateness.Observe(max(now.Sub(due).Seconds(), 0))
			}
		}
		run(ctx, batch)
	}
}

func (m *Metrics) collectChains(s scrape, present map[model.Ref]bool) {
	for _, series := range inUse(m, m.triggers, present) {
		series.lateness.Collect(s.out)
	}
	for key, series := range inUse(m, m.handlers, present) {
		series.duration.Collect(s.out)
		s := s.with("owner", string(key.owner)).with("handler", key.handler)
		for i, outcome := range outcomes {
			if count := series.messages[i].Load(); count > 0 || outcome == control.OutcomeOK {
				s.with("outcome", outcome).counter("flowd_handler_messages_total", "Messages that reached the handler, by how it ended for them.", count)
			}
		}
	}
}
