// Package codec cuts streams of bytes into messages, and frames messages as
// bytes. A Codec is a checked Config. Each stream that is read has a Decoder,
// and each that is written has an Encoder.
package codec

import (
	"bytes"
	"cmp"

	"github.com/flowd/flowd/plugins/api"
)

// Config chooses a codec. A component declares it as
//
//	Codec codec.Config `json:"codec" flowd:"choice" default:"lines" doc:"…"`
type Config struct {
	Lines       *Lines       `json:"lines,omitempty" doc:"A message is a line of text. A byte order mark, the CR of a CRLF and empty lines are dropped."`
	Delimiter   *Delimiter   `json:"delimiter,omitempty" doc:"A message ends at a delimiter, which is dropped, as are empty messages."`
	Fixed       *Fixed       `json:"fixed,omitempty" doc:"Every message has the same length."`
	LengthField *LengthField `json:"length_field,omitempty" doc:"A binary field near its start gives each frame's length. The settings mean what they do in Netty's LengthFieldBasedFrameDecoder."`
	JSON        *JSON        `json:"json,omitempty" doc:"JSON values follow one another, on any number of lines."`
	CSV         *CSV         `json:"csv,omitempty" doc:"A row is an object of strings, keyed by the header's names."`
	Whole       *Whole       `json:"whole,omitempty" doc:"The whole input is one message, and output is written as it is."`
}

// Limit is the setting that every codec has.
type Limit struct {
	MaxFrame api.Size `json:"max_frame,omitempty" min:"1" max:"1GiB" doc:"The largest message that is read. A larger one is refused without being held in memory. The default is max_message_size."`
}

// Check finds settings that contradict each other. It names them as parts of
// a setting called codec.
func (c Config) Check() error {
	_, err := New(c, 0)
	return err
}

// format is one way of framing. It holds settings, and no stream's state.
type format interface {
	layout() layout
	newScanner() scanner
	newFramer() framer
}

// layout is what a Decoder needs to know of a format.
type layout struct {
	maxFrame api.Size
	// overhead is the most that a frame may be longer than its message.
	overhead int
	// end is what ends a frame, where that is all of the overhead.
	end string
	// mark is the byte order mark to drop from the start of a stream.
	mark string
	// feed is a line feed, if the scanner must be shown the one that a resumed stream follows.
	feed string
	// paired says that the scanner is given bytes two at a time, until the stream ends.
	paired bool
}

const utf8Mark = "\xef\xbb\xbf"

// unmarked drops the byte order mark that a JSON payload may start with.
func unmarked(body []byte) []byte { return bytes.TrimPrefix(body, []byte(utf8Mark)) }

// defaultLimit bounds frames when the caller gives no limit.
const defaultLimit = 8 << 20

// Codec makes decoders and encoders. It is safe for concurrent use.
type Codec struct {
	format format
	layout layout
	limit  int
	// variants read a stream that starts with their byte order mark.
	variants []*Codec
}

// New checks config. maxMessageSize is the default of max_frame. The zero
// Config is lines.
func New(config Config, maxMessageSize api.Size) (*Codec, error) {
	format, err := config.format()
	if err != nil {
		return nil, err
	}
	if table, ok := format.(*table); ok {
		return table.codec(maxMessageSize), nil
	}
	return codecOf(format, maxMessageSize), nil
}

func codecOf(format format, maxMessageSize api.Size) *Codec {
	layout := format.layout()
	c := &Codec{format: format, layout: layout, limit: int(cmp.Or(layout.maxFrame, maxMessageSize, defaultLimit))}
	if layout.mark != "" {
		c.variants = []*Codec{c}
	}
	return c
}

// Limit returns the size of the largest message that is read.
func (c *Codec) Limit() int { return c.limit }

func (c Config) format() (format, error) {
	switch {
	case c.Delimiter != nil:
		return c.Delimiter, c.Delimiter.check()
	case c.Fixed != nil:
		return c.Fixed, c.Fixed.check()
	case c.LengthField != nil:
		return c.LengthField, c.LengthField.check()
	case c.JSON != nil:
		return c.JSON, nil
	case c.CSV != nil:
		return c.CSV.compile("codec.")
	case c.Whole != nil:
		return c.Whole, nil
	default:
		return cmp.Or(c.Lines, &Lines{}), nil
	}
}
