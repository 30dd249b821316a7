package jetstream

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/broker"
)

// A record is one plain JetStream message. Its payload is the message's, its
// headers are the message's, and two more hold the rest:
//
//	Flowd: id=7f3a t=1893456000:250000000 p=9
//	Flowd-Note: {"attempts":2,"retry":true}
//
// Bytes that NATS would alter or refuse are written as %XX.
const (
	metaHeader = "Flowd"
	noteHeader = "Flowd-Note"
)

// encodeHeaders adds the record's headers to into.
func encodeHeaders(r *broker.Record, into nats.Header) error {
	for _, header := range r.Headers {
		into[escapeName(header.Name)] = []string{escapeValue(header.Value)}
	}
	if r.Note != nil {
		note, err := json.Marshal(r.Note)
		if err != nil {
			return err
		}
		into[noteHeader] = []string{string(note)}
	}
	var buffer [192]byte
	meta := appendEscaped(append(buffer[:0], "id="...), r.ID, unsafeInMeta)
	meta = appendTime(meta, " t=", r.Timestamp)
	meta = appendTime(meta, " exp=", r.ExpiresAt)
	meta = appendTime(meta, " due=", r.Due)
	meta = appendTime(meta, " until=", r.Until)
	meta = appendText(meta, " corr=", r.CorrelationID)
	meta = appendText(meta, " reply=", r.ReplyTo)
	meta = appendText(meta, " by=", r.Sender)
	meta = appendText(meta, " dedupe=", r.Dedupe)
	if r.Priority != api.DefaultPriority {
		meta = appendInt(meta, " p=", int64(r.Priority))
	}
	if r.Settles.Cursor != "" {
		meta = appendText(meta, " ack=", r.Settles.Cursor)
		meta = appendInt(meta, " seq=", int64(r.Settles.Seq))
		meta = appendInt(meta, " size=", int64(r.Settles.Size))
		if r.Settles.Also != "" {
			meta = appendInt(meta, " also=", int64(len(r.Settles.Also)))
		}
	}
	into[metaHeader] = []string{string(meta)}
	return nil
}

func appendText(meta []byte, key, text string) []byte {
	if text == "" {
		return meta
	}
	return appendEscaped(append(meta, key...), text, unsafeInMeta)
}

func appendInt(meta []byte, key string, n int64) []byte {
	return strconv.AppendInt(append(meta, key...), n, 10)
}

// appendTime writes seconds and nanoseconds, since nanoseconds alone end in
// the year 2262.
func appendTime(meta []byte, key string, t time.Time) []byte {
	if t.IsZero() {
		return meta
	}
	return appendInt(appendInt(meta, key, t.Unix()), ":", int64(t.Nanosecond()))
}

// decodeHeaders fills in r, whose Body is set, from a stored message's headers.
func decodeHeaders(from nats.Header, r *broker.Record) error {
	r.Priority = api.DefaultPriority
	for name, values := range from {
		var err error
		switch {
		case name == metaHeader:
			err = decodeMeta(values[0], r)
		case name == noteHeader:
			err = json.Unmarshal([]byte(values[0]), &r.Note)
		case !strings.HasPrefix(name, "Nats-"):
			var header api.Header
			if header.Name, err = url.PathUnescape(strings.TrimPrefix(name, emptyName)); err == nil {
				header.Value, err = url.PathUnescape(values[0])
			}
			r.Headers = append(r.Headers, header)
		}
		if err != nil {
			return fmt.Errorf("header %q: %w", name, err)
		}
	}
	slices.SortFunc(r.Headers, broker.CompareHeaders)
	return nil
}

func decodeMeta(meta string, r *broker.Record) (err error) {
	for pair := range strings.SplitSeq(meta, " ") {
		key, value, _ := strings.Cut(pair, "=")
		switch key {
		case "id":
			r.ID, err = url.PathUnescape(value)
		case "t":
			r.Timestamp, err = parseTime(value)
		case "exp":
			r.ExpiresAt, err = parseTime(value)
		case "due":
			r.Due, err = parseTime(value)
		case "until":
			r.Until, err = parseTime(value)
		case "corr":
			r.CorrelationID, err = url.PathUnescape(value)
		case "reply":
			r.ReplyTo, err = url.PathUnescape(value)
		case "by":
			r.Sender, err = url.PathUnescape(value)
		case "dedupe":
			r.Dedupe, err = url.PathUnescape(value)
		case "p":
			r.Priority, err = strconv.Atoi(value)
		case "ack":
			r.Settles.Cursor, err = url.PathUnescape(value)
		case "seq":
			r.Settles.Seq, err = strconv.ParseUint(value, 10, 64)
		case "size":
			r.Settles.Size, err = strconv.Atoi(value)
		case "also":
			err = cutAlso(r, value)
		default:
			err = fmt.Errorf("unknown field %q", key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// payloadOf returns what is stored as the record's payload. The receipt of a
// group may be too long for a header, so it follows the body.
func payloadOf(r *broker.Record) []byte {
	if r.Settles.Also == "" {
		return r.Body
	}
	return append(slices.Clip(r.Body), r.Settles.Also...)
}

func cutAlso(r *broker.Record, length string) error {
	n, err := strconv.Atoi(length)
	if err != nil || n < 0 || n > len(r.Body) {
		return fmt.Errorf("a payload of %d bytes cannot end in a receipt of %s", len(r.Body), length)
	}
	r.Body, r.Settles.Also = r.Body[:len(r.Body)-n], string(r.Body[len(r.Body)-n:])
	return nil
}

func parseTime(text string) (time.Time, error) {
	whole, part, _ := strings.Cut(text, ":")
	seconds, err := strconv.ParseInt(whole, 10, 64)
	if err != nil {
		return time.Time{}, err
	}
	nanoseconds, err := strconv.ParseInt(part, 10, 64)
	return time.Unix(seconds, nanoseconds), err
}

// emptyName stands for a header name of no bytes, which NATS would drop. No
// escaped name starts with it.
const emptyName = "%-"

// escapeName also hides the names that mean something to NATS or to flowd.
func escapeName(name string) string {
	if name == "" {
		return emptyName
	}
	reserved := strings.HasPrefix(name, "Nats-") || name == metaHeader || name == noteHeader || name == "Status"
	return string(appendEscaped(nil, name, func(c byte, edge bool) bool {
		word := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.'
		return !word || reserved && edge
	}))
}

func escapeValue(value string) string {
	return string(appendEscaped(nil, value, func(c byte, edge bool) bool {
		return c < ' ' || c == '%' || c == 0x7f || c == ' ' && edge
	}))
}

func unsafeInMeta(c byte, _ bool) bool { return c <= ' ' || c == '%' || c == 0x7f }

// appendEscaped writes as %XX each byte that is unsafe; edge is true for the
// first and the last.
func appendEscaped(to []byte, text string, unsafe func(c byte, edge bool) bool) []byte {
	const hex = "0123456789ABCDEF"
	for i := range len(text) {
		if c := text[i]; unsafe(c, i == 0 || i == len(text)-1) {
			to = append(to, '%', hex[c>>4], hex[c&15])
		} else {
			to = append(to, c)
		}
	}
	return to
}
