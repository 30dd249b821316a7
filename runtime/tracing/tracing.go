// Package tracing records a span for each run of a chain and of a handler
// (chains.go), and sends them to an OpenTelemetry collector. The context
// travels in the message's own traceparent and tracestate headers, so whatever
// carries a message carries its trace.
package tracing

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/flowd/flowd/runtime/model"
)

// Options are what a tracer is made of.
type Options struct {
	Settings *model.Tracing
	Version  string
	Log      *slog.Logger
	// Redact removes secrets from a text.
	Redact func(string) string
}

// Tracer is a chain.Observer. It never makes a chain wait: spans for which the
// collector is too slow are dropped.
type Tracer struct {
	provider        *sdktrace.TracerProvider
	tracer          trace.Tracer
	redact          func(string) string
	client          *http.Client
	ended, exported atomic.Int64
}

// New returns a tracer that must be closed. It does not call the collector yet.
func New(ctx context.Context, options Options) (*Tracer, error) {
	const queued = 8192
	settings := options.Settings
	url, err := settings.URL()
	if err != nil {
		return nil, err
	}
	secure, err := settings.TLS.Config(options.Log)
	if err != nil {
		return nil, fmt.Errorf("tracing: %w", err)
	}
	headers := map[string]string{}
	for name, value := range settings.Headers {
		headers[name] = strings.TrimSpace(value)
	}
	t := &Tracer{redact: options.Redact, client: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure}, Timeout: 10 * time.Second,
		// A redirect would take the headers elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(url), otlptracehttp.WithHeaders(headers), otlptracehttp.WithHTTPClient(t.client))
	if err != nil {
		return nil, fmt.Errorf("tracing: %w", err)
	}
	// Else the library would print errors itself, with any secrets in them.
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { options.Log.Warn("spans were lost", "error", err) }))
	about := []attribute.KeyValue{attribute.String("service.name", settings.ServiceName), attribute.String("service.version", options.Version)}
	for name, value := range settings.Attributes {
		about = append(about, attribute.String(name, t.text(value)))
	}
	t.provider = sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(counting{exporter, &t.exported}, sdktrace.WithMaxQueueSize(queued), sdktrace.WithBatchTimeout(time.Second)),
		sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(settings.Sample))),
		sdktrace.WithResource(resource.NewSchemaless(about...)),
	)
	t.tracer = t.provider.Tracer("flowd")
	return t, nil
}

// Spans counts those that were recorded, and those that the collector took.
func (t *Tracer) Spans() (ended, exported int64) { return t.ended.Load(), t.exported.Load() }

// Close sends the spans that are left, unless that would hold up a stop.
func (t *Tracer) Close() {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
	t.client.CloseIdleConnections()
}

// text makes a value fit for a span. One byte that is not UTF-8 would have its
// whole batch refused.
func (t *Tracer) text(value string) string {
	const longest = 1 << 10
	value = t.redact(value)
	return strings.ToValidUTF8(value[:min(len(value), longest)], "?")
}

type counting struct {
	sdktrace.SpanExporter
	exported *atomic.Int64
}

func (c counting) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	err := c.SpanExporter.ExportSpans(ctx, spans)
	if err == nil {
		c.exported.Add(int64(len(spans)))
	}
	return err
}
