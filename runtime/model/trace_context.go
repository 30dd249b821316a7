package model

import "github.com/flowd/flowd/plugins/api"

// RestoreTraceContext returns headers with the trace context of own, if they
// still have the traceparent that they were lent.
func RestoreTraceContext(headers api.Headers, lent string, own api.Headers) api.Headers {
	if parent, _ := headers.Get(api.HeaderTraceParent); lent == "" || parent != lent {
		return headers
	}
	for _, name := range []string{api.HeaderTraceParent, api.HeaderTraceState} {
		if value, had := own.Get(name); had {
			headers = headers.With(name, value)
		} else {
			headers = headers.Without(name)
		}
	}
	return headers
}
