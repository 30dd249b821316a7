package bridge

import (
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

const idHeader = "Nats-Msg-Id"

func hasPrefix(name, prefix string) bool {
	return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}

// fromClient reads headers as the HTTP API does, but for two things: the id is
// in Nats-Msg-Id, and a message's own headers need no prefix.
func fromClient(m *api.Message) (control.Outgoing, error) {
	if len(m.Headers) == 0 {
		return control.Outgoing{Body: m.Body}, nil
	} else if len(m.Headers) > wire.MaxHeaders {
		return control.Outgoing{}, control.Errorf(control.ErrTooLarge, "a message takes at most %d headers", wire.MaxHeaders)
	}
	var own control.Outgoing
	options := http.Header{}
	for _, header := range m.Headers {
		switch {
		case strings.EqualFold(header.Name, idHeader):
			own.ID = header.Value
		case hasPrefix(header.Name, "Nats-Expected-Last-"):
			return own, control.Errorf(control.ErrInvalid, "%s cannot be checked, as flowd keeps no sequences: use %s to drop repeats", header.Name, idHeader)
		case hasPrefix(header.Name, "Nats-"):
		case hasPrefix(header.Name, "Flowd-"):
			options.Add(header.Name, header.Value)
		default:
			if earlier, repeated := own.Headers.Get(header.Name); repeated {
				own.Headers = own.Headers.With(header.Name, earlier+", "+header.Value)
			} else {
				own.Headers = append(own.Headers, header)
			}
		}
	}
	for name, values := range wire.RequestHeader(own) {
		options[name] = append(options[name], values...)
	}
	out, err := wire.ParseRequestHeader(options)
	out.Body = m.Body
	return out, err
}

// toClient is the inverse of fromClient. A header that NATS would alter, or that
// a client would act on, travels percent-encoded in Flowd-Headers.
func toClient(m *api.Message) api.Headers {
	headers := append(make(api.Headers, 0, len(m.Headers)+1), api.Header{Name: idHeader, Value: carried(m.ID)})
	rest := control.Outgoing{CorrelationID: carried(m.CorrelationID), ReplyTo: carried(m.ReplyTo)}
	if m.Priority != api.DefaultPriority {
		rest.Priority = &m.Priority
	}
	for _, header := range m.Headers {
		// Clients take an empty message with a Status for a signal from the server.
		reserved := hasPrefix(header.Name, "Nats-") || hasPrefix(header.Name, "Flowd-") || len(m.Body) == 0 && strings.EqualFold(header.Name, "Status")
		if reserved || !httpguts.ValidHeaderFieldName(header.Name) || !fits(header.Value) {
			rest.Headers = append(rest.Headers, header)
		} else {
			headers = append(headers, header)
		}
	}
	for name, values := range wire.RequestHeader(rest) {
		headers = append(headers, api.Header{Name: name, Value: values[0]})
	}
	return headers
}

func fits(value string) bool {
	return httpguts.ValidHeaderFieldValue(value) && strings.TrimSpace(value) == value
}

// carried percent-encodes an id that would not fit in a header.
func carried(id string) string {
	if fits(id) {
		return id
	}
	return url.PathEscape(id)
}
