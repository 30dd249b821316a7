package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/flowd/flowd/plugins/api"
)

// ErrTooLarge is in the error of a frame that is larger than max_frame.
var ErrTooLarge = errors.New("frame too large")

// errNoMessage is a scanner's word for a frame that is not a message, such as
// an empty line.
var errNoMessage = errors.New("no message")

// excerptSize is how much is kept of a frame that is too large.
const excerptSize = 1024

// Position is a place in a stream, between two frames.
type Position struct {
	Offset int64 `json:"offset"`
	// Lines counts the lines before Offset or, in a format that has no lines,
	// the frames.
	Lines int64 `json:"lines"`
}

// Frame is one message of a stream, or a piece that could not be read as one.
type Frame struct {
	// Body may be part of the bytes that were fed. With Err it is the frame as
	// it came or, if that was too large, its first bytes.
	Body []byte
	// Err is Rejected. The stream goes on after the frame.
	Err error
	// Framing is what Encoder.AppendReply needs to frame a reply in the same
	// way. It may be part of the bytes that were fed.
	Framing    []byte
	Start, End Position
}

// cutter finds where the frames of one stream end.
type cutter interface {
	// scan takes the next n bytes of data into the present frame, and says how
	// many lines they end, and whether the frame is done. If it is not, n is
	// all of data.
	scan(data []byte) (n, lines int, done bool)
}

// scanner reads one stream in one format. It keeps none of the stream's bytes.
type scanner interface {
	cutter
	// open returns the message in raw, all of a frame that was scanned. done
	// is false if the stream ended first.
	open(raw []byte, done bool) (body, framing []byte, err error)
}

// announcer is a scanner that learns a frame's size before its bytes.
type announcer interface{ announced() int64 }

// prefaced is a scanner that needs a stream's start to read the rest.
type prefaced interface {
	// briefed says that nothing more is to be learned from the start.
	briefed() bool
	// skipTo prepares for the frame at offset.
	skipTo(stream io.ReaderAt, offset int64) error
}

// salvager is a scanner whose frames can run away, as after a quote that is
// never closed, and take good frames with them.
type salvager interface {
	// salvage is given a frame that cannot be read. If its first line alone is
	// to blame, it returns that line's size and fault, and prepares to scan
	// what follows that line. Otherwise it returns 0.
	salvage(raw []byte) (int, error)
}

// Decoder cuts one stream into frames, which are the same however the bytes
// are cut. It has a buffer only while it holds part of a frame. It is not safe
// for concurrent use.
//
//	decoder.Feed(data)
//	for frame, ok := decoder.Next(); ok; frame, ok = decoder.Next() { … }
type Decoder struct {
	codec   *Codec
	scanner scanner
	// data was fed, and is not yet scanned.
	data []byte
	// held is the present frame so far, or an excerpt if that is too large.
	held []byte
	// start and at are where the present frame starts, and how far it is scanned.
	start, at Position
	// rescanned counts the bytes that salvage gave back.
	rescanned int64
	pastMark  bool
	ended     bool
}

// NewDecoder returns a decoder for the start of a stream.
func (c *Codec) NewDecoder() *Decoder {
	return &Decoder{codec: c, scanner: c.format.newScanner(), pastMark: len(c.variants) == 0}
}

// ResumeDecoder returns a decoder that is to be fed stream from at.Offset on.
// It reads what it needs of the bytes before, such as a CSV header.
func (c *Codec) ResumeDecoder(stream io.ReaderAt, at Position) (*Decoder, error) {
	d := c.NewDecoder()
	if at.Offset == 0 {
		return d, nil
	}
	if _, ok := d.scanner.(prefaced); ok {
		// A byte order mark may bring another scanner.
		scanner := func() prefaced { return d.scanner.(prefaced) }
		enough := func() bool { return scanner().briefed() || d.start.Offset >= at.Offset }
		if err := d.skim(io.NewSectionReader(stream, 0, math.MaxInt64), enough); err != nil {
			return nil, err
		}
		if err := scanner().skipTo(stream, at.Offset); err != nil {
			return nil, err
		}
	} else if len(c.variants) > 1 {
		if err := d.skim(io.NewSectionReader(stream, 0, int64(len(utf8Mark))), func() bool { return d.pastMark }); err != nil {
			return nil, err
		}
	}
	if feed := d.codec.layout.feed; feed != "" {
		tail, err := lastBytes(stream, at.Offset, len(feed))
		if err != nil {
			return nil, err
		}
		if d.scanner = d.codec.format.newScanner(); string(tail) == feed {
			d.scanner.scan(tail)
		}
	}
	return &Decoder{codec: d.codec, scanner: d.scanner, start: at, at: at, pastMark: true}, nil
}

// skim decodes stream, and drops the frames, until enough says so.
func (d *Decoder) skim(stream io.Reader, enough func() bool) error {
	buffer := make([]byte, 16<<10)
	for !enough() {
		if d.ready() {
			if !enough() { // Dropping the mark may have been enough.
				d.step()
			}
			continue
		}
		if d.ended {
			break
		}
		n, err := stream.Read(buffer)
		if d.Feed(buffer[:n]); errors.Is(err, io.EOF) {
			d.End()
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Feed gives the decoder the stream's next bytes. They must stay as they are
// until Next has returned false, and for as long as its frames are in use.
func (d *Decoder) Feed(data []byte) {
	if len(d.data) > 0 {
		data = slices.Concat(d.data, data)
	}
	d.data = data
}

// End says that no more bytes follow, so that Next gives the last frame even
// if nothing ends it. Nothing may be fed after it.
func (d *Decoder) End() { d.ended = true }

// Position returns the place after the last whole frame, be it a message or not.
func (d *Decoder) Position() Position { return d.start }

// Partial returns how many of the bytes that were fed are past Position.
func (d *Decoder) Partial() int64 { return d.at.Offset - d.start.Offset + int64(len(d.data)) }

// Overflow returns an error as soon as the unfinished frame is known to be too
// large. Next reports that frame only at its end, which a peer may never send.
func (d *Decoder) Overflow() error {
	size := d.at.Offset - d.start.Offset
	if scanner, ok := d.scanner.(announcer); ok {
		size = max(size, scanner.announced())
	}
	if end := d.codec.layout.end; end != "" && size > int64(d.codec.limit) {
		size += int64(len(end) - overlap(d.held, []byte(end))) // What it lacks of its end is still to come.
	}
	if size > d.room() {
		return api.Reject(d.tooLarge())
	}
	return nil
}

func (d *Decoder) room() int64 { return int64(d.codec.limit + d.codec.layout.overhead) }

func (d *Decoder) tooLarge() error {
	return fmt.Errorf("%w: it has more than %s; check the codec, or raise its max_frame", ErrTooLarge, api.Size(d.codec.limit))
}

// Next returns the next frame, or false if it needs more bytes.
func (d *Decoder) Next() (Frame, bool) {
	for d.ready() {
		if frame, ok := d.step(); ok {
			return frame, true
		}
	}
	return Frame{}, false
}

// ready says that there is a step to take. If not, it lets go of what was fed.
func (d *Decoder) ready() bool {
	if !d.pastMark && !d.dropMark() {
		return false
	}
	if len(d.data) == 1 && d.codec.layout.paired && !d.ended {
		d.data = bytes.Clone(d.data)
		return false
	}
	if len(d.data) > 0 {
		return true
	}
	d.data = nil
	return d.ended && d.at != d.start
}

// dropMark returns false while it cannot tell if there is a byte order mark.
func (d *Decoder) dropMark() bool {
	for _, variant := range d.codec.variants {
		mark := []byte(variant.layout.mark)
		if rest, ok := bytes.CutPrefix(d.data, mark); ok {
			if variant != d.codec {
				d.codec, d.scanner = variant, variant.format.newScanner()
			}
			d.data, d.start.Offset, d.at.Offset = rest, int64(len(mark)), int64(len(mark))
			break
		}
		if bytes.HasPrefix(mark, d.data) && (!d.ended || len(d.data) == 0) {
			d.data = mark[:len(d.data)]
			return false
		}
	}
	d.pastMark = true
	return true
}

// step scans up to the end of a frame, of the data, or of the room for a frame.
func (d *Decoder) step() (Frame, bool) {
	before, room := d.at.Offset-d.start.Offset, d.room()
	data, last, done := d.data, len(d.data) == 0, false
	if before <= room {
		data = data[:min(int64(len(data)), room+1-before)]
	}
	if d.codec.layout.paired && len(d.data) > 1 {
		data = d.data[:min(len(data)+1, len(d.data))&^1]
	}
	if !last {
		var n, lines int
		n, lines, done = d.scanner.scan(data)
		data = data[:n]
		d.at.Offset += int64(n)
		d.at.Lines += int64(lines)
	}
	unscanned := d.data
	d.data = d.data[len(data):]
	size := before + int64(len(data))

	raw := data
	switch {
	case before > room:
		raw = d.held
	case before > 0 || !done:
		d.hold(data)
		raw = d.held
	}

	frame := Frame{Start: d.start}
	switch {
	case size > room:
		frame.Err = ErrTooLarge
	case done || last:
		frame.Body, frame.Framing, frame.Err = d.scanner.open(raw, done)
		if frame.Err == nil && len(frame.Body) > d.codec.limit {
			frame.Err = ErrTooLarge
		}
	default:
		return Frame{}, false
	}

	if frame.Err != nil {
		if errors.Is(frame.Err, errNoMessage) {
			d.start, d.held = d.at, nil
			return Frame{}, false
		}
		if n, fault := d.salvage(raw, size); n > 0 {
			if before == 0 {
				d.data = unscanned[n:]
			} else {
				d.data = slices.Concat(raw[n:], d.data)
			}
			d.at = Position{d.start.Offset + int64(n), d.start.Lines + 1}
			raw, frame.Err = raw[:n], fault
		} else if errors.Is(frame.Err, ErrTooLarge) {
			if before <= room {
				raw = bytes.Clone(raw[:min(len(raw), excerptSize)])
			}
			if !done && !last {
				d.held = raw
				return Frame{}, false
			}
			frame.Err = d.tooLarge()
		}
		frame.Body, frame.Framing, frame.Err = raw, nil, api.Reject(frame.Err)
	}
	frame.Body, frame.End = slices.Clip(frame.Body), d.at
	d.start, d.held = d.at, nil
	return frame, true
}

// hold adds to the present frame. Up to 1 MiB its room doubles: append's own
// small steps would copy a large frame five times.
func (d *Decoder) hold(data []byte) {
	if len(data) > cap(d.held)-len(d.held) {
		d.held = slices.Grow(d.held, max(len(data), min(len(d.held), 1<<20)))
	}
	d.held = append(d.held, data...)
}

// salvage asks the scanner to cut a bad frame short, if all size bytes of it
// are in raw. A budget keeps the time linear, whatever the input.
func (d *Decoder) salvage(raw []byte, size int64) (int, error) {
	scanner, ok := d.scanner.(salvager)
	if !ok || int64(len(raw)) < size || d.rescanned > 16*(d.start.Offset+d.room()) {
		return 0, nil
	}
	n, fault := scanner.salvage(raw)
	if n > 0 {
		d.rescanned += size
	}
	return n, fault
}
