package codec

import (
	"fmt"
	"io"

	"github.com/flowd/flowd/plugins/api"
)

// Fixed is the codec of records of one length.
type Fixed struct {
	Length int `json:"length" flowd:"required" min:"1" max:"1073741824" doc:"How many bytes each message has."`
	Limit
}

func (f *Fixed) check() error {
	if f.Length < 1 || f.MaxFrame > 0 && api.Size(f.Length) > f.MaxFrame {
		return api.Invalid("codec.length", "it must be at least 1, and no more than max_frame")
	}
	return nil
}

func (f *Fixed) layout() layout      { return layout{maxFrame: f.MaxFrame} }
func (f *Fixed) newScanner() scanner { return &fixedScanner{length: f.Length} }
func (f *Fixed) newFramer() framer   { return f }

type fixedScanner struct{ length, have int }

func (s *fixedScanner) scan(data []byte) (n, lines int, done bool) {
	n = min(len(data), s.length-s.have)
	if s.have += n; s.have < s.length {
		return n, 0, false
	}
	s.have = 0
	return n, 1, true
}

func (s *fixedScanner) open(raw []byte, done bool) (body, framing []byte, err error) {
	if !done {
		return nil, nil, fmt.Errorf("the input ends after %d of a frame's %d bytes", len(raw), s.length)
	}
	return raw, nil, nil
}

func (f *Fixed) frame(dst, body, _ []byte) ([]byte, error) {
	if len(body) != f.Length {
		return nil, fmt.Errorf("the message has %d bytes, but the codec's length is %d", len(body), f.Length)
	}
	return append(dst, body...), nil
}

func (f *Fixed) resume(_ io.ReaderAt, _, size int64) (Repair, error) {
	return Repair{Torn: size % int64(f.Length)}, nil
}
