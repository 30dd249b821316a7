package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/flowd/flowd/plugins/api"
)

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

// sealWith returns what a file lacks of ending with terminator.
func sealWith(file io.ReaderAt, size int64, terminator []byte) (Repair, error) {
	if size == 0 {
		return Repair{}, nil
	}
	tail, err := lastBytes(file, size, len(terminator))
	return Repair{Seal: terminator[overlap(tail, terminator):]}, err
}

// overlap returns the length of the longest start of next that text ends with.
func overlap(text, next []byte) int {
	n := min(len(text), len(next))
	for !bytes.HasSuffix(text, next[:n]) {
		n--
	}
	return n
}

// lastBytes returns up to n bytes that end at the offset end.
func lastBytes(file io.ReaderAt, end int64, n int) ([]byte, error) {
	tail := make([]byte, min(int64(n), end))
	_, err := io.ReadFull(io.NewSectionReader(file, end-int64(len(tail)), end), tail)
	return tail, err
}

// unfinished scans a file from sound to size, and returns how many bytes follow
// its last whole frame.
func unfinished(scanner cutter, file io.ReaderAt, sound, size int64) (int64, error) {
	var partial int64
	buffer := make([]byte, min(size-sound, 256<<10))
	for sound < size {
		data := buffer[:min(size-sound, int64(len(buffer)))]
		if n, err := file.ReadAt(data, sound); n < len(data) {
			return 0, errors.Join(fmt.Errorf("it ends before byte %d", size), err)
		}
		for sound += int64(len(data)); len(data) > 0; {
			n, _, done := scanner.scan(data)
			if data, partial = data[n:], partial+int64(n); done {
				partial = 0
			}
		}
	}
	return partial, nil
}
