package metrics

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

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
	// users are guarded by Metrics.mu. The series ends with the last of them.
	users []*chain.Site
}

// seriesOf returns the series that the handler is to add to.
func (m *Metrics) seriesOf(owner model.Ref, at *chain.Site) *handlerSeries {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := site{owner, at.Name}
	series := m.handlers[key]
	if series == nil {
		series = &handlerSeries{duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "flowd_handler_duration_seconds", Help: "How long a call of the handler took. A call may carry a batch of messages.",
			ConstLabels: prometheus.Labels{"owner": string(owner), "handler": at.Name}, Buckets: durationBuckets,
		})}
		m.handlers[key] = series
	}
	series.users = append(slices.DeleteFunc(series.users, (*chain.Site).Closed), at)
	return series
}

func (m *Metrics) latenessOf(trigger model.Ref) prometheus.Histogram {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.triggers[trigger] == nil {
		m.triggers[trigger] = prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "flowd_trigger_lateness_seconds", Help: "How long after it was due a firing's chain started.",
			ConstLabels: prometheus.Labels{"owner": string(trigger)}, Buckets: latenessBuckets,
		})
	}
	return m.triggers[trigger]
}

// Handler implements chain.Observer. It reads the clock for a batch, and not
// for each message.
func (m *Metrics) Handler(owner model.Ref, _ *model.Handler, at *chain.Site, run chain.StepFunc) chain.StepFunc {
	series := m.seriesOf(owner, at)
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
	lateness := m.latenessOf(owner)
	var latest atomic.Int64 // A run that again asks for has the same time.
	return func(ctx context.Context, batch []*chain.Exchange) {
		now := m.options.Wheel.Now()
		for _, x := range batch {
			first := x.Message.Attempt <= 1 && !x.Message.Redelivered && x.Stage == 0 && x.Error == nil
			if due := x.Message.Timestamp; first && latest.Swap(due.UnixNano()) != due.UnixNano() {
				lateness.Observe(max(now.Sub(due).Seconds(), 0))
			}
		}
		run(ctx, batch)
	}
}

func (m *Metrics) collectChains(s scrape, present map[model.Ref]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for trigger, lateness := range m.triggers {
		if present[trigger] {
			lateness.Collect(s.out)
		}
	}
	maps.DeleteFunc(m.handlers, func(_ site, series *handlerSeries) bool {
		series.users = slices.DeleteFunc(series.users, (*chain.Site).Closed)
		return len(series.users) == 0
	})
	for key, series := range m.handlers {
		series.duration.Collect(s.out)
		s := s.with("owner", string(key.owner)).with("handler", key.handler)
		for i, outcome := range outcomes {
			if count := series.messages[i].Load(); count > 0 || outcome == control.OutcomeOK {
				s.with("outcome", outcome).counter("flowd_handler_messages_total", "Messages that reached the handler, by how it ended for them.", count)
			}
		}
	}
}
