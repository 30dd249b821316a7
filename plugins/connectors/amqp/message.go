package amqp

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rabbitmq/amqp091-go"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

// maxShort is the most bytes in a name or a property. The library closes the
// connection at a longer one.
const maxShort = 255

// The headers that hold what a delivery has beside its own.
const (
	exchangeHeader   = "amqp_exchange"
	routingKeyHeader = "amqp_routing_key"
	replyToHeader    = "amqp_reply_to"
	typeHeader       = "amqp_type"
	appHeader        = "amqp_app_id"
	userHeader       = "amqp_user_id"
	priorityHeader   = "amqp_priority"
	copiesHeader     = "amqp_cc"
)

func messageOf(d *amqp091.Delivery) *api.Message {
	headers := append(make([]api.Header, 0, 4+len(d.Headers)),
		api.Header{Name: exchangeHeader, Value: d.Exchange}, api.Header{Name: routingKeyHeader, Value: d.RoutingKey})
	for _, property := range [...][2]string{
		{"Content-Type", d.ContentType}, {"Content-Encoding", d.ContentEncoding},
		{replyToHeader, d.ReplyTo}, {typeHeader, d.Type}, {appHeader, d.AppId}, {userHeader, d.UserId},
	} {
		if property[1] != "" {
			headers = append(headers, api.Header{Name: property[0], Value: property[1]})
		}
	}
	if d.Priority > 0 {
		headers = append(headers, api.Header{Name: priorityHeader, Value: strconv.Itoa(int(d.Priority))})
	}
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		header := api.Header{Name: name, Value: textOf(d.Headers[name])}
		if name == "CC" {
			header.Name = copiesHeader
		}
		headers = append(headers, header)
	}
	return &api.Message{
		ID: d.MessageId, Body: d.Body, Headers: sdk.Distinct(headers),
		Timestamp: d.Timestamp, CorrelationID: d.CorrelationId, Redelivered: d.Redelivered,
	}
}

func textOf(field any) string {
	switch value := field.(type) {
	case string:
		return value
	case []byte:
		return string(value)
	}
	switch value := plain(field).(type) {
	case nil:
		return ""
	case string:
		return value
	default:
		text, _ := json.Marshal(value) // plain leaves nothing that JSON lacks.
		return string(text)
	}
}

// plain turns the value of a table's field into one of JSON's.
func plain(field any) any {
	switch value := field.(type) {
	case []byte:
		return plain(string(value))
	case string:
		if !utf8.ValidString(value) {
			return base64.StdEncoding.EncodeToString([]byte(value))
		}
	case time.Time:
		return value.UTC().Format(time.RFC3339)
	case float32, float64:
		if _, err := json.Marshal(value); err != nil { // It is infinite, or not a number.
			return fmt.Sprint(value)
		}
	case amqp091.Decimal:
		scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(value.Scale)), nil)
		return json.Number(new(big.Rat).SetFrac(big.NewInt(int64(value.Value)), scale).FloatString(int(value.Scale)))
	case []any:
		list := make([]any, len(value))
		for i, element := range value {
			list[i] = plain(element)
		}
		return list
	case amqp091.Table:
		object := make(map[string]any, len(value))
		for name, element := range value {
			object[name] = plain(element)
		}
		return object
	}
	return field
}

// outgoing is a message as it is published.
type outgoing struct {
	route
	amqp091.Publishing
}

// route is what a returned message is known by.
type route struct{ exchange, key, id string }

// isDirectReply says whether it answers a caller that has no queue. The server
// delivers such a message, and yet returns it if it is mandatory.
func (r route) isDirectReply() bool {
	return r.exchange == "" && strings.HasPrefix(r.key, "amq.rabbitmq.reply-to.")
}

func outgoingOf(settings *publishSettings, message *api.Message) (*outgoing, error) {
	out := &outgoing{route{settings.Exchange, "", message.ID}, amqp091.Publishing{
		Body: message.Body, CorrelationId: message.CorrelationID, Timestamp: message.Timestamp, Priority: uint8(message.Priority),
	}}
	if len(out.id) > maxShort {
		out.id = fmt.Sprintf("%x", sha256.Sum256([]byte(out.id)))
	}
	if out.MessageId = out.id; settings.Persistent {
		out.DeliveryMode = amqp091.Persistent
	}
	if settings.TTL > 0 {
		out.Expiration = strconv.FormatInt(settings.TTL.Milliseconds(), 10)
	}
	// One that came with no priority must not overtake those that came with 1 to 3.
	if _, consumed := message.Headers.Get(exchangeHeader); consumed && message.Priority == api.DefaultPriority {
		out.Priority = 0
	}
	for _, header := range message.Headers {
		if err := out.carry(header); err != nil {
			return nil, err
		}
	}
	for name, encoded := range settings.Headers {
		var value any
		decoder := json.NewDecoder(bytes.NewReader(encoded))
		decoder.UseNumber()
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		out.set(name, typed(value))
	}
	if settings.RoutingKey != nil {
		out.key = *settings.RoutingKey
	}
	return out, out.check()
}

func (out *outgoing) carry(header api.Header) error {
	switch strings.ToLower(header.Name) {
	case exchangeHeader, userHeader, copiesHeader:
	case routingKeyHeader:
		out.key = header.Value
	case "content-type":
		out.ContentType = header.Value
	case "content-encoding":
		out.ContentEncoding = header.Value
	case replyToHeader:
		out.ReplyTo = header.Value
	case typeHeader:
		out.Type = header.Value
	case appHeader:
		out.AppId = header.Value
	case priorityHeader:
		priority, err := strconv.ParseUint(header.Value, 10, 8)
		if err != nil {
			return fmt.Errorf("the header %s is %.100q, not a number from 0 to 255", priorityHeader, header.Value)
		}
		out.Priority = uint8(priority)
	default:
		out.set(header.Name, header.Value)
	}
	return nil
}

func (out *outgoing) set(name string, value any) {
	if out.Headers == nil {
		out.Headers = amqp091.Table{}
	}
	out.Headers[name] = value
}

// check finds what would close the channel or the connection.
func (out *outgoing) check() error {
	for _, short := range [...][2]string{
		{"exchange", out.exchange}, {"routing key", out.key}, {"correlation id", out.CorrelationId}, {"content type", out.ContentType},
		{"content encoding", out.ContentEncoding}, {replyToHeader, out.ReplyTo}, {typeHeader, out.Type}, {appHeader, out.AppId},
	} {
		if len(short[1]) > maxShort {
			return fmt.Errorf("the %s has %d bytes, and AMQP allows %d", short[0], len(short[1]), maxShort)
		}
	}
	for _, name := range [...]string{"CC", "BCC"} {
		if value, given := out.Headers[name]; given {
			if _, isList := value.([]any); !isList {
				return fmt.Errorf("RabbitMQ routes by the header %s, which must be a list: remove it, or give it in the setting headers", name)
			}
		}
	}
	return checkNames(out.Headers)
}

func checkNames(field any) (err error) {
	switch value := field.(type) {
	case []any:
		for _, element := range value {
			err = cmp.Or(err, checkNames(element))
		}
	case amqp091.Table:
		for name, element := range value {
			if len(name) > maxShort {
				return fmt.Errorf("a header's name has %d bytes, and AMQP allows %d", len(name), maxShort)
			}
			err = cmp.Or(err, checkNames(element))
		}
	}
	return err
}

// typed turns one of JSON's values into that of a table's field. A number that
// no type of AMQP holds exactly stays text.
func typed(decoded any) any {
	switch value := decoded.(type) {
	case json.Number:
		if whole, err := value.Int64(); err == nil {
			return whole
		}
		units, fraction, _ := strings.Cut(value.String(), ".")
		// Clients disagree on whether a decimal has a sign.
		if digits, err := strconv.ParseUint(units+fraction, 10, 31); err == nil && len(fraction) <= math.MaxUint8 {
			return amqp091.Decimal{Scale: uint8(len(fraction)), Value: int32(digits)}
		}
		return value.String()
	case []any:
		for i, element := range value {
			value[i] = typed(element)
		}
	case map[string]any:
		for name, element := range value {
			value[name] = typed(element)
		}
		return amqp091.Table(value)
	}
	return decoded
}
