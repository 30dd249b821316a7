package codec

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/flowd/flowd/plugins/api"
)

// LengthField is the codec of frames that state their length. A frame has
// offset + size + the field's value + adjustment bytes.
type LengthField struct {
	Offset     int    `json:"offset" min:"0" max:"65536" doc:"How many bytes come before the length field."`
	Size       int    `json:"size" default:"4" doc:"How many bytes the field has: 1, 2, 3, 4 or 8. It has no sign."`
	Adjustment int    `json:"adjustment" min:"-1073741824" max:"1073741824" doc:"What to add to the field's value to get the number of bytes after the field. It is negative if the value counts the header too."`
	Strip      *int   `json:"strip,omitempty" min:"0" max:"65536" doc:"How many bytes at a frame's start are not part of its message. A reply gets them back. The default is size if the field comes first, and otherwise 0."`
	ByteOrder  string `json:"byte_order" default:"big" enum:"big,little" doc:"Which end of the field comes first."`
	Limit
}

func (l *LengthField) check() error {
	if !slices.Contains([]int{1, 2, 3, 4, 8}, l.Size) {
		return api.Invalid("codec.size", "a length field has 1, 2, 3, 4 or 8 bytes, not %d", l.Size)
	}
	return nil
}

func (l *LengthField) stripped() int {
	switch {
	case l.Strip != nil:
		return *l.Strip
	case l.Offset == 0:
		return l.Size
	}
	return 0
}

// header returns how many bytes a frame has up to the field's end.
func (l *LengthField) header() int { return l.Offset + l.Size }

// shift returns how many bits lie below the field's byte i.
func (l *LengthField) shift(i int) int {
	if l.ByteOrder == "little" {
		return 8 * i
	}
	return 8 * (l.Size - 1 - i)
}

func (l *LengthField) layout() layout      { return layout{maxFrame: l.MaxFrame, overhead: l.stripped()} }
func (l *LengthField) newScanner() scanner { return &lengthScanner{LengthField: l} }
func (l *LengthField) newFramer() framer   { return l }

type lengthScanner struct {
	*LengthField
	// have counts the present frame's bytes, and value is its field so far.
	have  int64
	value uint64
	// length is what the last whole field stated.
	length int64
}

func (s *lengthScanner) scan(data []byte) (n, lines int, done bool) {
	header := int64(s.header())
	for ; s.have < header; n, s.have = n+1, s.have+1 {
		if n == len(data) {
			return n, 0, false
		}
		if i := int(s.have) - s.Offset; i >= 0 {
			s.value |= uint64(data[n]) << s.shift(i)
		}
	}
	s.length = int64(min(s.value, math.MaxInt64/2)) + header + int64(s.Adjustment)
	taken := min(int64(len(data)-n), max(0, s.length-s.have))
	if n, s.have = n+int(taken), s.have+taken; s.have < s.length {
		return n, 0, false
	}
	s.have, s.value = 0, 0
	return n, 1, true
}

func (s *lengthScanner) announced() int64 {
	if s.have < int64(s.header()) {
		return 0
	}
	return s.length
}

func (s *lengthScanner) open(raw []byte, done bool) (body, framing []byte, err error) {
	strip := s.stripped()
	switch {
	case !done:
		return nil, nil, fmt.Errorf("the input ends within a frame, after %d of its bytes", len(raw))
	case s.length < int64(max(s.header(), strip)):
		return nil, nil, fmt.Errorf("the length field makes the frame %d bytes long, which is less than its header; check offset, size, adjustment, strip and byte_order", s.length)
	}
	return raw[strip:], raw[:strip:strip], nil
}

// frame undoes open: it puts back the bytes that were stripped from the request,
// or zeros, and then sets the field, wherever that lies.
func (l *LengthField) frame(dst, body, framing []byte) ([]byte, error) {
	start, strip := len(dst), l.stripped()
	dst = append(dst, make([]byte, strip)...)
	copy(dst[start:], framing)
	dst = append(dst, body...)
	frame := dst[start:]
	if len(frame) < l.header() {
		return nil, fmt.Errorf("the message has %d bytes, but with strip = %d it must start with %d bytes of header, which include room for the length", len(body), strip, l.header()-strip)
	}
	value := int64(len(frame) - l.header() - l.Adjustment)
	if value < 0 || value>>(8*l.Size) != 0 {
		return nil, fmt.Errorf("a message of %d bytes needs the length %d, which does not fit in a field of size %d", len(body), value, l.Size)
	}
	for i := range l.Size {
		frame[l.Offset+i] = byte(value >> l.shift(i))
	}
	return dst, nil
}

func (l *LengthField) resume(file io.ReaderAt, sound, size int64) (Repair, error) {
	scanner := &lengthScanner{LengthField: l}
	torn, err := unfinished(scanner, file, sound, size)
	if scanner.announced() > int64(cmp.Or(l.MaxFrame, 1<<28))+int64(l.stripped()) {
		return Repair{}, errors.New("it does not hold frames of this codec; move it away, or choose another path")
	}
	return Repair{Torn: torn}, err
}
