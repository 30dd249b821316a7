// Package metrics answers Prometheus. Handlers and timers are measured as they
// run (chains.go). All else is read from the daemon when it is scraped
// (status.go, disk.go), so it costs nothing per message and follows a reload.
package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/wheel"
)

// Daemon is what a scrape reads.
type Daemon interface {
	Status(ctx context.Context) (control.Status, error)
	Ready() error
	// Oldest returns when the oldest unfinished message was sent, or zero.
	Oldest(ctx context.Context, of model.Ref, subscription string) (time.Time, error)
}

// Options say what is measured.
type Options struct {
	Version string
	DataDir string
	Wheel   *wheel.Wheel
	Log     *slog.Logger
	// Daemon returns nil until there is one.
	Daemon func() Daemon
	// Spans counts a tracer's spans. It is nil without one.
	Spans func() (ended, exported int64)
}

// Metrics is a chain.Observer, and the handler of /metrics. It has no goroutine.
type Metrics struct {
	options Options
	wakes   prometheus.Histogram
	handler func() http.Handler

	mu       sync.Mutex
	handlers map[site]*handlerSeries
	triggers map[model.Ref]prometheus.Histogram
}

// New starts measuring the wheel.
func New(options Options) *Metrics {
	m := &Metrics{
		options: options, handlers: map[site]*handlerSeries{}, triggers: map[model.Ref]prometheus.Histogram{},
		wakes: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "flowd_timer_lateness_seconds", Buckets: latenessBuckets,
			Help: "How far behind its time the timing wheel woke. It runs triggers, delays, retries and leases.",
		}),
	}
	m.handler = sync.OnceValue(m.newHandler)
	options.Wheel.OnWake(func(late time.Duration) { m.wakes.Observe(late.Seconds()) })
	return m
}

func (m *Metrics) newHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(m.collect), m.wakes, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog: slog.NewLogLogger(m.options.Log.Handler(), slog.LevelWarn), ErrorHandling: promhttp.ContinueOnError,
		// The probes' address has no token, so what callers can cost is bounded.
		MaxRequestsInFlight: 4,
	})
}

func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.handler().ServeHTTP(w, r) }

// collector describes nothing beforehand, since its series come and go.
type collector func(scrape)

func (collector) Describe(chan<- *prometheus.Desc) {}
func (c collector) Collect(out chan<- prometheus.Metric) {
	c(scrape{out: out, descriptions: map[string]*prometheus.Desc{}})
}

func (m *Metrics) collect(s scrape) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.with("version", m.options.Version).gauge("flowd_build_info", "Always 1, with flowd's version.", 1)
	s.disk(m.options.DataDir)
	if m.options.Spans != nil {
		ended, exported := m.options.Spans()
		s.counter("flowd_spans_total", "Spans that were recorded.", ended)
		s.counter("flowd_spans_exported_total", "Spans that the collector took.", exported)
	}
	daemon := m.options.Daemon()
	s.flag("flowd_ready", "1 while the daemon takes messages.", daemon != nil && daemon.Ready() == nil)
	if daemon == nil {
		return
	}
	status, err := daemon.Status(ctx)
	if err != nil {
		m.options.Log.Warn("a scrape lacks the daemon's status", "error", err)
		return
	}
	s.flag("flowd_reload_failed", "1 from a reload that was refused until one succeeds.", status.Reload != nil && status.Reload.Error != "")
	s.destinations(ctx, daemon, status)
	s.plugins(status)
	m.collectChains(s, s.owners(status))
}

// scrape adds series, all with the same labels.
type scrape struct {
	out           chan<- prometheus.Metric
	names, values []string
	// descriptions are by name. Making one costs more than a series does.
	descriptions map[string]*prometheus.Desc
}

func (s scrape) with(name, value string) scrape {
	n := len(s.names)
	return scrape{s.out, append(s.names[:n:n], name), append(s.values[:n:n], value), s.descriptions}
}

func (s scrape) add(name, help string, kind prometheus.ValueType, value float64) {
	if s.descriptions[name] == nil {
		s.descriptions[name] = prometheus.NewDesc(name, help, s.names, nil)
	}
	s.out <- prometheus.MustNewConstMetric(s.descriptions[name], kind, value, s.values...)
}

func (s scrape) gauge(name, help string, value int64) {
	s.add(name, help, prometheus.GaugeValue, float64(value))
}

func (s scrape) counter(name, help string, value int64) {
	s.add(name, help, prometheus.CounterValue, float64(value))
}

func (s scrape) flag(name, help string, set bool) {
	var value int64
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}
