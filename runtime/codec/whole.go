package codec

import "io"

// Whole is the codec that does not cut: a file, a datagram or all that a
// connection sends is one message.
type Whole struct{ Limit }

func (w *Whole) layout() layout      { return layout{maxFrame: w.MaxFrame} }
func (w *Whole) newScanner() scanner { return w }
func (w *Whole) newFramer() framer   { return w }

func (*Whole) scan(data []byte) (n, lines int, done bool) { return len(data), 0, false }

func (*Whole) open(raw []byte, _ bool) (body, framing []byte, err error) { return raw, nil, nil }

func (*Whole) frame(dst, body, _ []byte) ([]byte, error) { return append(dst, body...), nil }

func (*Whole) resume(io.ReaderAt, int64, int64) (Repair, error) { return Repair{}, nil }
