// Package transcode has the decode and encode handlers, which change the format
// of a whole payload.
package transcode

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/handler/httpheader"
)

// Choice holds the settings that both handlers have.
type Choice struct {
	Format string     `json:"format" flowd:"required,fixed" enum:"csv,form,gzip,zstd,base64" doc:"The format to read or write."`
	CSV    *codec.CSV `json:"csv" doc:"How the table is laid out, where the defaults do not fit."`
}

// Check finds what is wrong with the csv block, if there is one.
func (c *Choice) Check() error {
	if c.CSV == nil {
		return nil
	}
	if c.Format != "csv" {
		return api.Invalid("csv", "this block is for format = \"csv\"; remove it")
	}
	return c.CSV.Check()
}

type decodeSettings struct {
	Choice
	Replies bool `json:"replies" default:"false" flowd:"fixed" doc:"Whether a reply is encoded in the same format on its way back."`
}

// Decode returns the decode handler.
func Decode() api.HandlerType {
	spec := api.Spec{
		Name: "decode",
		Doc: "Reads the payload from a format. `csv` gives a list of rows, each an object of strings; " +
			"`form` gives an object of strings, with a list for a repeated name; " +
			"`gzip`, `zstd` and `base64` give the bytes inside. A payload that is not in the format, " +
			"or would grow past `max_message_size`, is rejected.",
		Pure: true,
	}
	return api.HandlerOf(spec, func(_ context.Context, env api.Env, s *decodeSettings) (decoder, error) {
		c, err := s.converter(env.MaxMessageSize)
		return decoder{c}, err
	})
}

// Encode returns the encode handler.
func Encode() api.HandlerType {
	spec := api.Spec{
		Name: "encode",
		Doc: "Writes the payload in a format. `csv` takes a list of rows, or one row; `form` takes an object of plain values or lists of them; " +
			"`gzip`, `zstd` and `base64` take any bytes. It sets the message's Content-Type or Content-Encoding header to match.",
		Pure: true,
	}
	return api.HandlerOf(spec, func(_ context.Context, env api.Env, s *Choice) (encoder, error) {
		c, err := s.converter(env.MaxMessageSize)
		return encoder{c}, err
	})
}

type decoder struct{ *converter }

func (d decoder) Process(_ context.Context, _ *decodeSettings, message *api.Message) error {
	return d.decode(message)
}

func (d decoder) ProcessReply(_ context.Context, s *decodeSettings, reply *api.Message) error {
	if !s.Replies {
		return nil
	}
	return d.encode(reply)
}

type encoder struct{ *converter }

func (e encoder) Process(_ context.Context, _ *Choice, message *api.Message) error {
	return e.encode(message)
}

// format converts payloads both ways, on several goroutines at once. One whose
// output can dwarf its input stops early, with more than limit bytes or errTooLarge.
type format interface {
	decode(body []byte, limit int) ([]byte, error)
	encode(body []byte, limit int) ([]byte, error)
}

// converter applies a format to messages.
type converter struct {
	name   string
	format format
	// label is the header that says a payload is in the format, if there is one.
	label api.Header
	limit api.Size
}

func (c *Choice) converter(limit api.Size) (_ *converter, err error) {
	name := c.Format
	made := &converter{name: name, limit: limit}
	switch name {
	case "csv":
		made.format, made.label = table{cmp.Or(c.CSV, &codec.CSV{})}, api.Header{Name: "Content-Type", Value: "text/csv"}
	case "form":
		made.format, made.label = form{}, api.Header{Name: "Content-Type", Value: "application/x-www-form-urlencoded"}
	case "gzip":
		made.format, made.label = &gzipped{}, api.Header{Name: "Content-Encoding", Value: name}
	case "zstd":
		made.label = api.Header{Name: "Content-Encoding", Value: name}
		made.format, err = newZstandard(int(limit))
	case "base64":
		made.format = base64Text{}
	default:
		err = api.Invalid("format", "there is no format %q", name)
	}
	return made, err
}

func (c *converter) decode(message *api.Message) error {
	err := c.convert("decoding", c.format.decode, message)
	if err == nil && c.label.Name != "" {
		message.Headers = message.Headers.Without(c.label.Name)
	}
	return err
}

func (c *converter) encode(message *api.Message) error {
	plain := message.Body
	if err := c.convert("encoding", c.format.encode, message); err != nil || c.label.Name == "" {
		return err
	}
	message.Headers = message.Headers.With(c.label.Name, c.label.Value)
	if _, typed := message.Headers.Get("Content-Type"); !typed { // Once it is compressed, nothing else can tell.
		message.Headers = message.Headers.With("Content-Type", httpheader.ContentType(plain))
	}
	return nil
}

func (c *converter) convert(doing string, apply func([]byte, int) ([]byte, error), message *api.Message) error {
	body, err := apply(message.Body, int(c.limit))
	if len(body) > int(c.limit) || errors.Is(err, errTooLarge) {
		err = fmt.Errorf("the result is larger than max_message_size, %s", c.limit)
	}
	if err != nil {
		return api.Reject(fmt.Errorf("%s %s: %w", doing, c.name, err))
	}
	message.Body = body
	return nil
}

var errTooLarge = errors.New("too large")

// table is CSV, as the codec reads and writes it.
type table struct{ layout *codec.CSV }

func (t table) decode(body []byte, limit int) ([]byte, error) {
	return codec.DecodeCSV(*t.layout, body, api.Size(limit))
}

func (t table) encode(body []byte, limit int) ([]byte, error) {
	return codec.EncodeCSV(*t.layout, body, api.Size(limit))
}
