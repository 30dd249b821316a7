package tracing

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Chain implements chain.Observer. The run's span is a child of the context in
// the message, or else starts a trace.
func (t *Tracer) Chain(owner model.Ref, run chain.StepFunc) chain.StepFunc {
	return func(ctx context.Context, batch []*chain.Exchange) {
		for _, x := range batch {
			name, kind := string(owner), trace.SpanKindConsumer
			switch {
			case x.Error != nil:
				name, kind = name+" on_error", trace.SpanKindInternal
			case x.Caller:
				kind = trace.SpanKindServer
			case owner.Kind() == model.KindTrigger:
				kind = trace.SpanKindInternal
			}
			parent := propagation.TraceContext{}.Extract(context.Background(), carrier{&x.Message.Headers})
			_, span := t.tracer.Start(parent, name, trace.WithSpanKind(kind))
			if x.Span = span; span.IsRecording() {
				span.SetAttributes(t.describe(owner, &x.Message)...)
			}
		}
		run(ctx, batch)
		for _, x := range batch {
			outcome, err := x.Outcome()
			t.end(x.Span.(trace.Span), outcome, err)
		}
	}
}

func (t *Tracer) describe(owner model.Ref, m *api.Message) []attribute.KeyValue {
	facts := []attribute.KeyValue{
		attribute.String("flowd.owner", string(owner)), attribute.Int("flowd.attempt", m.Attempt),
		attribute.String("messaging.system", "flowd"), attribute.String("messaging.message.id", t.text(m.ID)),
		attribute.Int("messaging.message.body.size", len(m.Body)),
	}
	if m.Destination != "" {
		facts = append(facts, attribute.String("messaging.destination.name", m.Destination))
	}
	if m.Origin != nil && m.Origin.Method != "" {
		facts = append(facts, attribute.String("http.request.method", t.text(m.Origin.Method)))
	}
	return facts
}

// visit is an exchange's time in one handler.
type visit struct {
	// outer is Exchange.Span as it was, and span is nil in a trace that is not recorded.
	outer any
	span  trace.Span
	// own are the headers that the message came with, and lent is the
	// traceparent that stands in them meanwhile.
	own   api.Headers
	lent  string
	sends int
}

// Handler implements chain.Observer. While the handler runs, the message's
// headers name its span: so a send stores that, and a call passes it on.
func (t *Tracer) Handler(_ model.Ref, handler *model.Handler, site *chain.Site, run chain.StepFunc) chain.StepFunc {
	kind := trace.SpanKindInternal
	switch handler.Type {
	case "send":
		kind = trace.SpanKindProducer
	case "http", "request", "socket":
		kind = trace.SpanKindClient
	}
	options := []trace.SpanStartOption{
		trace.WithSpanKind(kind),
		trace.WithAttributes(attribute.String("flowd.handler.type", handler.Type)),
	}
	answers := handler.Type == "reply"
	return func(ctx context.Context, batch []*chain.Exchange) {
		visits := make([]visit, len(batch))
		var position attribute.KeyValue
		for i, x := range batch {
			v, current := &visits[i], spanOf(x)
			v.outer, v.own, v.sends = x.Span, x.Message.Headers, len(x.Sends)
			within := trace.ContextWithSpan(context.Background(), current)
			if current.IsRecording() {
				within, v.span = t.tracer.Start(within, site.Name, options...)
				if !position.Valid() {
					position = attribute.String("flowd.handler.position", t.text(site.Position()))
				}
				v.span.SetAttributes(position)
				x.Span = v.span
			}
			if !answers || !x.Caller { // A caller has its own context.
				v.lent = lend(within, &x.Message.Headers)
			}
		}
		run(ctx, batch)
		for i, x := range batch {
			t.leave(x, site, &visits[i])
		}
	}
}

func (t *Tracer) leave(x *chain.Exchange, site *chain.Site, v *visit) {
	x.Span = v.outer
	x.Message.Headers = model.RestoreTraceContext(x.Message.Headers, v.lent, v.own)
	// A span that is not ended is not exported.
	outcome, err := x.OutcomeAt(site)
	if v.span == nil || outcome == control.OutcomeSkipped {
		return
	}
	if len(x.Sends) == v.sends+1 && x.Sends[v.sends].To != nil {
		v.span.SetAttributes(attribute.String("messaging.destination.name", string(x.Sends[v.sends].To.Ref)))
	}
	t.end(v.span, outcome, err)
}

// spanOf returns the span within which x is. A part starts in that of its whole.
func spanOf(x *chain.Exchange) trace.Span {
	if span, ok := x.Span.(trace.Span); ok {
		return span
	}
	return x.Whole().Span.(trace.Span)
}

// lend puts a span's context in the headers, and returns its traceparent.
func lend(within context.Context, headers *api.Headers) string {
	*headers = headers.Without(api.HeaderTraceState) // One that is malformed must not be passed on.
	propagation.TraceContext{}.Inject(within, carrier{headers})
	parent, _ := headers.Get(api.HeaderTraceParent)
	return parent
}

func (t *Tracer) end(span trace.Span, outcome string, err error) {
	if !span.IsRecording() {
		return
	}
	if span.SetAttributes(attribute.String("flowd.outcome", outcome)); err != nil {
		span.SetStatus(codes.Error, t.text(err.Error()))
	}
	t.ended.Add(1)
	span.End()
}

// carrier is a propagation.TextMapCarrier.
type carrier struct{ headers *api.Headers }

func (c carrier) Get(name string) string {
	value, _ := c.headers.Get(name)
	return value
}

func (c carrier) Set(name, value string) { *c.headers = c.headers.With(name, value) }
func (c carrier) Keys() []string         { return []string{api.HeaderTraceParent, api.HeaderTraceState} }
