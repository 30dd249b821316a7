package sdk

import "github.com/flowd/flowd/plugins/api"

// TraceContext returns the message's W3C trace context, which is empty if it
// has none. Set its entries as headers of an outgoing request, or give it to
// OpenTelemetry as a propagation.MapCarrier.
func TraceContext(message *api.Message) map[string]string { return message.TraceContext() }
