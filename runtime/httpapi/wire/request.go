package wire

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
)

// The limits of one request.
const (
	// MaxLines and MaxLinesSize bound a publish that is split into lines.
	MaxLines              = 100_000
	MaxLinesSize api.Size = 64 << 20
	// MaxReceive bounds the messages of a receive.
	MaxReceive = 10_000
	// MaxHeaders bounds the headers of a published message.
	MaxHeaders = 1000
	// MaxHead bounds the request line and headers. It has room for a message's
	// headers when they are percent-encoded.
	MaxHead api.Size = 256 << 10
)

// The request headers of a publish, as net/http spells them.
const (
	headerPrefix        = "Flowd-Header-"
	headerExact         = "Flowd-Headers"
	headerDelay         = "Flowd-Delay"
	headerTTL           = "Flowd-Ttl"
	headerPriority      = "Flowd-Priority"
	headerCorrelationID = "Flowd-Correlation-Id"
	headerReplyTo       = "Flowd-Reply-To"
	headerID            = "Idempotency-Key"
)

// RequestHeader returns the request headers that carry all of m but its body.
func RequestHeader(m control.Outgoing) http.Header {
	header := http.Header{}
	set := func(name, value string, given bool) {
		if given {
			header.Set(name, value)
		}
	}
	pairs := make([]string, len(m.Headers))
	for i, h := range m.Headers {
		pairs[i] = url.QueryEscape(h.Name) + "=" + url.QueryEscape(h.Value)
	}
	set(headerExact, strings.Join(pairs, "&"), len(pairs) > 0)
	set(headerDelay, m.Delay.String(), m.Delay != 0)
	set(headerTTL, m.TTL.String(), m.TTL != 0)
	set(headerCorrelationID, m.CorrelationID, m.CorrelationID != "")
	set(headerReplyTo, m.ReplyTo, m.ReplyTo != "")
	set(headerID, m.ID, m.ID != "")
	if m.Priority != nil {
		header.Set(headerPriority, strconv.Itoa(*m.Priority))
	}
	return header
}

// ParseRequestHeader returns the message, less its body, that the request
// headers of a publish describe.
func ParseRequestHeader(header http.Header) (control.Outgoing, error) {
	var m control.Outgoing
	var names []string
	for name := range header {
		if name == headerID || strings.HasPrefix(name, "Flowd-") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		if err := parseField(&m, name, header[name]); err != nil {
			return m, control.Errorf(control.ErrInvalid, "%s: %w", name, err)
		}
	}
	takeTraceContext(&m, header)
	return m, nil
}

// takeTraceContext lets the message continue the request's trace, unless it was
// given a context of its own.
func takeTraceContext(m *control.Outgoing, header http.Header) {
	parent := header["Traceparent"]
	if len(parent) != 1 {
		return
	}
	if _, own := m.Headers.Get(api.HeaderTraceParent); own {
		return
	}
	m.Headers = m.Headers.With(api.HeaderTraceParent, parent[0])
	if state := header["Tracestate"]; state != nil {
		m.Headers = m.Headers.With(api.HeaderTraceState, strings.Join(state, ","))
	}
}

func parseField(m *control.Outgoing, name string, values []string) (err error) {
	if own, ok := strings.CutPrefix(name, headerPrefix); ok {
		return addHeader(m, own, strings.Join(values, ", "))
	}
	if name == headerExact {
		return addExactHeaders(m, strings.Join(values, "&"))
	}
	if len(values) != 1 || !utf8.ValidString(values[0]) {
		return fmt.Errorf("give it once, in UTF-8")
	}
	switch value := values[0]; name {
	case headerID:
		m.ID = value
	case headerCorrelationID:
		m.CorrelationID = value
	case headerReplyTo:
		m.ReplyTo = value
	case headerDelay:
		m.Delay, err = api.ParseDuration(value)
	case headerTTL:
		m.TTL, err = api.ParseDuration(value)
	case headerPriority:
		if len(value) != 1 || value[0] < '0' || value[0] > '9' {
			return fmt.Errorf("%q is not a priority from 0 to 9", value)
		}
		m.Priority = new(int(value[0] - '0'))
	default:
		return fmt.Errorf("flowd has no such request header; a header of your own goes as %sNAME", headerPrefix)
	}
	return err
}

// addExactHeaders reads pairs by hand, as url.ParseQuery loses their order.
func addExactHeaders(m *control.Outgoing, pairs string) error {
	for pair := range strings.SplitSeq(pairs, "&") {
		name, value, found := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if !found || nameErr != nil || valueErr != nil {
			return fmt.Errorf("%q is not a percent-encoded NAME=VALUE", pair)
		}
		if err := addHeader(m, name, value); err != nil {
			return err
		}
	}
	return nil
}

func addHeader(m *control.Outgoing, name, value string) error {
	if name == "" || !utf8.ValidString(name) {
		return fmt.Errorf("a header needs a name, in UTF-8")
	}
	if len(m.Headers) == MaxHeaders {
		return fmt.Errorf("a message takes at most %d headers", MaxHeaders)
	}
	if _, taken := m.Headers.Get(name); taken {
		return fmt.Errorf("the header %q is given twice; names match without regard to case", name)
	}
	m.Headers = append(m.Headers, api.Header{Name: name, Value: value})
	return nil
}

// ParseWait reads a duration, or "forever" as control.Forever.
func ParseWait(text string) (time.Duration, error) {
	if text == "forever" {
		return control.Forever, nil
	}
	wait, err := api.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%w, nor \"forever\"", err)
	}
	return wait, nil
}

// FormatWait is the inverse of ParseWait.
func FormatWait(wait time.Duration) string {
	if wait == control.Forever {
		return "forever"
	}
	return wait.String()
}
