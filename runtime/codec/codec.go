// Package codec cuts streams of bytes into messages, and frames messages as
// bytes. A Codec is a checked Config. Each stream that is read has a Decoder,
// and each that is written has an Encoder.
package codec

import (
	"cmp"
	"io"

	"github.com/flowd/flowd/plugins/api"
)

// Config chooses a codec. A component declares it as
//
//	Codec codec.Config `json:"codec" flowd:"choice" default:"lines" doc:"…"`
type Config struct {
	Lines *Lines `json:"lines,omitempty" doc:"A message is a line of text. A byte order mark, the CR of a CRLF and empty lines are dropped."`
	Whole *Whole `json:"whole,omitempty" doc:"The whole input is one message, and output is written as it is."`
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
	newScanner(limit int) scanner
	newFramer() framer
}

// layout is what a Decoder needs to know of a format.
type layout struct {
	maxFrame api.Size
	// overhead is the most that a frame may be longer than its message.
	overhead int
	// mark is the byte order mark to drop from the start of a stream.
	mark string
}

const utf8Mark = "\xef\xbb\xbf"

// defaultLimit bounds frames when the caller gives no limit.
const defaultLimit = 8 << 20

// Codec makes decoders and encoders. It is safe for concurrent use.
type Codec struct {
	format format
	layout layout
	limit  int
}

// New checks config. maxMessageSize is the default of max_frame. The zero
// Config is lines.
func New(config Config, maxMessageSize api.Size) (*Codec, error) {
	format, err := config.format()
	if err != nil {
		return nil, err
	}
	layout := format.layout()
	return &Codec{format: format, layout: layout, limit: int(cmp.Or(layout.maxFrame, maxMessageSize, defaultLimit))}, nil
}

func (c Config) format() (format, error) {
	switch {
	case c.Whole != nil:
		return c.Whole, nil
	default:
		return cmp.Or(c.Lines, &Lines{}), nil
	}
}

// framer writes one stream in one format.
type framer interface {
	frame(dst, body, framing []byte) ([]byte, error)
	resume(file io.ReaderAt, sound, size int64) (Repair, error)
}

// Encoder frames the messages of one stream. It is not safe for concurrent use.
type Encoder struct{ framer framer }

// NewEncoder returns an encoder for a stream that is still empty.
func (c *Codec) NewEncoder() *Encoder { return &Encoder{c.format.newFramer()} }

// Append adds body's frame to dst. If the codec cannot carry body, it returns
// dst as it was and a Rejected error.
func (e *Encoder) Append(dst, body []byte) ([]byte, error) { return e.AppendReply(dst, body, nil) }

// AppendReply is Append for a reply, which is framed as its request was.
// framing is the request's Frame.Framing.
func (e *Encoder) AppendReply(dst, body, framing []byte) ([]byte, error) {
	framed, err := e.framer.frame(dst, body, framing)
	if err != nil {
		return dst, api.Reject(err)
	}
	return framed, nil
}

// Repair says how to keep a file's half-written last frame apart from the next.
type Repair struct {
	// Seal ends the frame, if it is written first.
	Seal []byte
	// Torn is how many bytes must leave the file's end, where no bytes could
	// end the frame without forging its content.
	Torn int64
}

// Resume readies the encoder to append to a file of size bytes, whose first
// sound bytes are known to be whole frames.
func (e *Encoder) Resume(file io.ReaderAt, sound, size int64) (Repair, error) {
	return e.framer.resume(file, sound, size)
}
