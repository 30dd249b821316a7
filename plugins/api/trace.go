package api

// The message headers that carry W3C trace context.
const (
	HeaderTraceParent = "traceparent"
	HeaderTraceState  = "tracestate"
)

// TraceContext returns the message's W3C trace context, by the names of its
// headers. It is empty if the message has none.
func (m *Message) TraceContext() map[string]string {
	carrier := map[string]string{}
	for _, name := range []string{HeaderTraceParent, HeaderTraceState} {
		if value, ok := m.Headers.Get(name); ok {
			carrier[name] = value
		}
	}
	return carrier
}
