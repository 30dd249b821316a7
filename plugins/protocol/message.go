package protocol

import (
	"maps"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/flowd/flowd/plugins/api"
)

// SizeOf returns roughly how many bytes a message takes on the wire.
func SizeOf(message *api.Message) int {
	const framing = 64
	size := framing + len(message.ID) + len(message.Body) + len(message.CorrelationID) + len(message.ReplyTo)
	for _, header := range message.Headers {
		size += len(header.Name) + len(header.Value)
	}
	return size
}

// From makes m say what message does, and returns it. m shares the message's
// memory, so is only for sending.
func (m *Message) From(message *api.Message) *Message {
	m.Id, m.Body, m.Headers = view(message.ID), message.Body, fromHeaders(message.Headers)
	m.Timestamp, m.ExpiresAt = fromTime(message.Timestamp), fromTime(message.ExpiresAt)
	m.Attempt, m.Redelivered = int64(message.Attempt), message.Redelivered
	m.Destination, m.Priority, m.Status = view(message.Destination), int64(message.Priority), int64(message.Status)
	m.CorrelationId, m.ReplyTo = view(message.CorrelationID), view(message.ReplyTo)
	m.Origin = fromOrigin(message.Origin)
	return m
}

// Into makes message say what m does, and returns it. Only the body is shared.
// A field that already has its value is left alone.
func (m *Message) Into(message *api.Message) *api.Message {
	message.Body, message.Headers = slices.Clip(m.GetBody()), toHeaders(m.GetHeaders())
	setText(&message.ID, m.GetId())
	setText(&message.Destination, m.GetDestination())
	setText(&message.CorrelationID, m.GetCorrelationId())
	setText(&message.ReplyTo, m.GetReplyTo())
	setTime(&message.Timestamp, m.GetTimestamp())
	setTime(&message.ExpiresAt, m.GetExpiresAt())
	message.Attempt, message.Redelivered = int(m.GetAttempt()), m.GetRedelivered()
	message.Priority, message.Status = int(m.GetPriority()), int(m.GetStatus())
	message.Origin = toOrigin(m.GetOrigin())
	return message
}

// SameEnvelope reports whether m and message agree in all but their bodies.
func (m *Message) SameEnvelope(message *api.Message) bool {
	return string(m.GetId()) == message.ID &&
		m.GetTimestamp() == fromTime(message.Timestamp) && m.GetExpiresAt() == fromTime(message.ExpiresAt) &&
		m.GetAttempt() == int64(message.Attempt) && m.GetRedelivered() == message.Redelivered &&
		string(m.GetDestination()) == message.Destination &&
		m.GetPriority() == int64(message.Priority) && m.GetStatus() == int64(message.Status) &&
		string(m.GetCorrelationId()) == message.CorrelationID && string(m.GetReplyTo()) == message.ReplyTo &&
		slices.EqualFunc(m.GetHeaders(), message.Headers, func(a *Header, b api.Header) bool {
			return string(a.Name) == b.Name && string(a.Value) == b.Value
		}) && sameOrigin(toOrigin(m.GetOrigin()), message.Origin)
}

// view returns the bytes of text without a copy. They must not be written to.
func view(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

func setText(text *string, value []byte) {
	if *text != string(value) {
		*text = string(value)
	}
}

// fromTime gives a time that 64 bits cannot hold the nearest that they can.
func fromTime(moment time.Time) int64 {
	const limit = math.MaxInt64 / int64(time.Second)
	switch seconds := moment.Unix(); {
	case moment.IsZero():
		return 0
	case seconds >= limit:
		return math.MaxInt64
	case seconds < -limit:
		return math.MinInt64
	}
	return moment.UnixNano()
}

func setTime(moment *time.Time, nanos int64) {
	switch nanos {
	case fromTime(*moment):
	case 0:
		*moment = time.Time{}
	default:
		*moment = time.Unix(0, nanos).UTC()
	}
}

func fromHeaders(headers api.Headers) []*Header {
	if len(headers) == 0 {
		return nil
	}
	slab, wire := make([]Header, len(headers)), make([]*Header, len(headers))
	for i, header := range headers {
		slab[i].Name, slab[i].Value, wire[i] = view(header.Name), view(header.Value), &slab[i]
	}
	return wire
}

func toHeaders(wire []*Header) api.Headers {
	if len(wire) == 0 {
		return nil
	}
	headers := make(api.Headers, len(wire))
	for i, header := range wire {
		headers[i] = api.Header{Name: string(header.Name), Value: string(header.Value)}
	}
	return headers
}

func fromOrigin(origin *api.Origin) *Origin {
	if origin == nil {
		return nil
	}
	return &Origin{
		RemoteAddr: view(origin.RemoteAddr), Method: view(origin.Method), Path: view(origin.Path),
		Params: fromMap(origin.Params), Query: fromMap(origin.Query), File: view(origin.File), Line: origin.Line,
	}
}

func toOrigin(wire *Origin) *api.Origin {
	if wire == nil {
		return nil
	}
	return &api.Origin{
		RemoteAddr: string(wire.RemoteAddr), Method: string(wire.Method), Path: string(wire.Path),
		Params: toMap(wire.Params), Query: toMap(wire.Query), File: string(wire.File), Line: wire.Line,
	}
}

func sameOrigin(a, b *api.Origin) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.RemoteAddr == b.RemoteAddr && a.Method == b.Method && a.Path == b.Path && a.File == b.File &&
		a.Line == b.Line && maps.Equal(a.Params, b.Params) && maps.Equal(a.Query, b.Query)
}

func fromMap(values map[string]string) (wire []*Header) {
	for name, value := range values {
		wire = append(wire, &Header{Name: view(name), Value: view(value)})
	}
	return wire
}

func toMap(wire []*Header) map[string]string {
	if len(wire) == 0 {
		return nil
	}
	values := make(map[string]string, len(wire))
	for _, pair := range wire {
		values[string(pair.Name)] = string(pair.Value)
	}
	return values
}
