package main

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/pacing"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/httpapi"
	"github.com/flowd/flowd/runtime/metrics"
	"github.com/flowd/flowd/runtime/tracing"
)

// monitor is what watches a daemon from before its start until after its stop:
// the metrics, the tracer and the probes. Each is nil unless it is configured.
type monitor struct {
	observers []chain.Observer
	metrics   http.Handler
	tracer    *tracing.Tracer
	probes    *httpapi.Server
	// life is set once it has begun.
	life atomic.Pointer[life]
}

// startMonitor returns a monitor that must be closed.
func (r *runner) startMonitor(ctx context.Context) (_ *monitor, err error) {
	m, daemon, log := &monitor{}, r.definition.Daemon, r.log.Logger()
	followMemoryLimit(ctx, log)
	pacing.Collector(ctx)
	measuring := metrics.Options{Version: buildVersion(), DataDir: daemon.DataDir, Wheel: r.wheel, Log: log, Daemon: m.daemon}
	if daemon.Tracing != nil {
		if m.tracer, err = tracing.New(ctx, tracing.Options{Settings: daemon.Tracing, Version: buildVersion(), Log: log, Redact: r.log.Redact}); err != nil {
			return nil, err
		}
		measuring.Spans = m.tracer.Spans
	}
	if daemon.Metrics {
		measured := metrics.New(measuring)
		m.metrics, m.observers = measured, append(m.observers, measured)
	}
	if m.tracer != nil { // The last observer is outermost, so handlers are timed without it.
		m.observers = append(m.observers, m.tracer)
	}
	if daemon.Probes != "" && !r.untilIdle {
		if m.probes, err = (httpapi.Probes{Address: daemon.Probes, Ready: m.ready, Metrics: m.metrics, Log: log}).Start(); err != nil {
			m.close()
			return nil, err
		}
		log.Info("listening", "probes", m.probes.Addr())
	}
	return m, nil
}

func (m *monitor) daemon() metrics.Daemon {
	if e := m.life.Load(); e != nil {
		return e.measured
	}
	return nil
}

func (m *monitor) ready() error {
	if daemon := m.daemon(); daemon != nil {
		return daemon.Ready()
	}
	return httpapi.ErrStarting
}

func (m *monitor) close() {
	if m.tracer != nil {
		m.tracer.Close()
	}
	if m.probes != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = m.probes.Close(ctx) // A scrape that is cut off does no harm.
	}
}
