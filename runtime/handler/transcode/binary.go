package transcode

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

var errCutShort = errors.New("the payload is empty or cut short")

// gzipped keeps its coders, whose tables cost more than a small payload does.
type gzipped struct{ readers, writers sync.Pool }

func (g *gzipped) decode(body []byte, limit int) ([]byte, error) {
	reader, ok := g.readers.Get().(*gzip.Reader)
	if !ok {
		reader = new(gzip.Reader)
	}
	defer g.readers.Put(reader)
	var plain []byte
	err := reader.Reset(bytes.NewReader(body))
	if err == nil {
		plain, err = io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutShort
	}
	return plain, err
}

func (g *gzipped) encode(body []byte, _ int) ([]byte, error) {
	writer, ok := g.writers.Get().(*gzip.Writer)
	if !ok {
		writer = gzip.NewWriter(nil)
	}
	defer g.writers.Put(writer)
	var packed bytes.Buffer
	writer.Reset(&packed)
	_, err := writer.Write(body)
	err = errors.Join(err, writer.Close())
	return packed.Bytes(), err
}

// zstandard uses only the coders' whole-payload calls, which start no goroutine.
type zstandard struct {
	decoder *zstd.Decoder
	encoder *zstd.Encoder
}

// zstdWindow is the window that RFC 8878 asks decoders to support. A stream
// announces one however little it holds, and the decoder refuses a window
// above its limit.
const zstdWindow = 8 << 20

func newZstandard(limit int) (format, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(uint64(max(limit, zstdWindow))))
	if err != nil {
		return nil, err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithZeroFrames(true), zstd.WithLowerEncoderMem(true))
	return zstandard{decoder, encoder}, err
}

func (z zstandard) decode(body []byte, _ int) ([]byte, error) {
	plain, err := z.decoder.DecodeAll(body, nil)
	switch {
	case errors.Is(err, zstd.ErrDecoderSizeExceeded):
		err = errTooLarge
	case errors.Is(err, zstd.ErrWindowSizeExceeded):
		err = errors.New("its window is larger than max_message_size; compress without --long or --ultra")
	case len(body) == 0 || errors.Is(err, io.ErrUnexpectedEOF):
		err = errCutShort
	}
	return plain, err
}

func (z zstandard) encode(body []byte, _ int) ([]byte, error) {
	return z.encoder.EncodeAll(body, nil), nil
}

type base64Text struct{}

// decode takes either alphabet, with or without padding and line breaks.
func (base64Text) decode(body []byte, _ int) ([]byte, error) {
	text := bytes.TrimRight(trimText(body), "=\r\n")
	if bytes.IndexByte(text, '-') >= 0 || bytes.IndexByte(text, '_') >= 0 {
		return base64.RawURLEncoding.AppendDecode(nil, text)
	}
	return base64.RawStdEncoding.AppendDecode(nil, text)
}

func (base64Text) encode(body []byte, _ int) ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, body), nil
}

// trimText drops what an editor leaves around a text.
func trimText(body []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))) }
