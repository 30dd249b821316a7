// Package backup writes a snapshot of a store as one file, and restores such a
// file into any broker.
//
// The file starts with the line "flowd backup VERSION". Frames follow, each the
// length of its data, the data, and a CRC-32C of all the file before it but the
// checksums. Numbers are 32 bits, big-endian, and data is compressed with
// Zstandard. The first frame has the Manifest as JSON. Then come the records of
// its streams, in order, a broker.Pack to a frame. The last frame has no data.
package backup

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
)

// Version is that of the format, and of the records and values in it. It goes
// up whenever an older flowd could misread a backup.
const Version = 1

const (
	magic = "flowd backup "
	// maxFrame has room for a pack that ends with the largest record.
	maxFrame = 64 << 20
)

// What a file can be refused for.
var (
	ErrForeign   = errors.New("it is not a flowd backup")
	ErrNewer     = errors.New("it was made by a newer flowd")
	ErrTruncated = errors.New("it is cut short")
	ErrDamaged   = errors.New("it is damaged")
)

// Manifest says what a backup holds.
type Manifest struct {
	Taken   time.Time `json:"taken_at"`
	Streams []Stream  `json:"streams"`
}

// Stream is one of the store's, and how many of its records the backup has.
type Stream struct {
	Name    string `json:"name"`
	Records uint64 `json:"records"`
}

// Records counts those of all the streams.
func (m Manifest) Records() (total int64) {
	for _, stream := range m.Streams {
		total += int64(stream.Records)
	}
	return total
}

// IsOne says whether in starts as a backup of any version does.
func IsOne(in io.Reader) bool {
	start, _ := io.ReadAll(io.LimitReader(in, int64(len(magic)))) // What cannot be read is not one.
	return string(start) == magic
}

func newSum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

type frameWriter struct {
	out     io.Writer
	sum     hash.Hash32
	encoder *zstd.Encoder
	frame   []byte
}

func newFrameWriter(out io.Writer) (*frameWriter, error) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	if err != nil {
		return nil, err
	}
	w := &frameWriter{out: out, sum: newSum(), encoder: encoder}
	_, err = fmt.Fprintf(io.MultiWriter(out, w.sum), "%s%d\n", magic, Version)
	return w, err
}

func (w *frameWriter) write(data []byte) error {
	if w.frame = append(w.frame[:0], 0, 0, 0, 0); len(data) > 0 {
		w.frame = w.encoder.EncodeAll(data, w.frame)
	}
	if max(len(data), len(w.frame)) > maxFrame {
		return fmt.Errorf("a backup has no room for %d bytes in one piece", len(data))
	}
	binary.BigEndian.PutUint32(w.frame, uint32(len(w.frame)-4))
	w.sum.Write(w.frame)
	w.frame = w.sum.Sum(w.frame)
	_, err := w.out.Write(w.frame)
	return err
}

type frameReader struct {
	in      *bufio.Reader
	sum     hash.Hash32
	decoder *zstd.Decoder
	// start and end are the places in the file of the frame last read.
	start, end int64
	frame      bytes.Buffer
	data       []byte
}

func newFrameReader(in io.Reader) (*frameReader, error) {
	r := &frameReader{in: bufio.NewReader(in), sum: newSum()}
	line, err := r.in.ReadSlice('\n')
	digits, ours := strings.CutPrefix(string(line), magic)
	version, bad := strconv.ParseUint(strings.TrimSuffix(digits, "\n"), 10, 32)
	switch {
	case errors.Is(err, io.EOF) && (strings.HasPrefix(magic, string(line)) || ours && bad == nil):
		return nil, fmt.Errorf("%w, after %d bytes", ErrTruncated, len(line))
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
		return nil, err
	case !ours:
		return nil, ErrForeign
	case strings.HasSuffix(digits, "\r\n"):
		return nil, fmt.Errorf("%w: its line ends were changed, as by copying it as text", ErrDamaged)
	case bad != nil || version == 0:
		return nil, fmt.Errorf("%w: its first line has no version", ErrDamaged)
	case version > Version:
		return nil, fmt.Errorf("%w: its format is %d, and this one reads up to %d: upgrade flowd", ErrNewer, version, Version)
	}
	r.sum.Write(line)
	r.end = int64(len(line))
	// With no stream to read, a decoder starts nothing that would need closing.
	r.decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxFrame))
	return r, err
}

func (r *frameReader) damaged(why any) error {
	return fmt.Errorf("%w after byte %d: %v", ErrDamaged, r.start, why)
}

// fill adds to the frame. It grows with what comes, not with what is claimed.
func (r *frameReader) fill(count int64) error {
	n, err := io.CopyN(&r.frame, r.in, count)
	if r.end += n; errors.Is(err, io.EOF) {
		return fmt.Errorf("%w, after %d bytes", ErrTruncated, r.end)
	}
	return err
}

// read returns the next frame's data, which is valid until the next call.
func (r *frameReader) read() (_ []byte, err error) {
	r.frame.Reset()
	r.start = r.end
	if err := r.fill(4); err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(r.frame.Bytes()))
	if length > maxFrame {
		return nil, r.damaged(fmt.Sprintf("a frame is longer than the limit of %d MiB", maxFrame>>20))
	}
	if err := r.fill(length + 4); err != nil {
		return nil, err
	}
	frame, sum := r.frame.Bytes()[:4+length], r.frame.Bytes()[4+length:]
	if r.sum.Write(frame); r.sum.Sum32() != binary.BigEndian.Uint32(sum) {
		return nil, r.damaged("a checksum is wrong")
	}
	if r.data, err = r.decoder.DecodeAll(frame[4:], r.data[:0]); err != nil {
		return nil, r.damaged(err)
	}
	return r.data, nil
}

// finish reads the last frame, which must end the file.
func (r *frameReader) finish() error {
	data, err := r.read()
	if err != nil {
		return err
	}
	r.start = r.end
	if _, err = r.in.ReadByte(); err == nil || len(data) > 0 {
		return r.damaged("it goes on past its end")
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
