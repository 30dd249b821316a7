package codec

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/flowd/flowd/plugins/api"
)

const maxDelimiter = 256

// Delimiter is the codec of messages that end with given bytes.
type Delimiter struct {
	Delimiter string `json:"delimiter" flowd:"required" doc:"What ends a message, such as \"\\u0000\" or \"\\r\\n\\r\\n\"."`
	Limit
}

func (d *Delimiter) check() error {
	if d.Delimiter == "" || len(d.Delimiter) > maxDelimiter {
		return api.Invalid("codec.delimiter", "it must have from 1 to %d bytes", maxDelimiter)
	}
	return nil
}

func (d *Delimiter) layout() layout {
	return layout{maxFrame: d.MaxFrame, overhead: len(d.Delimiter), end: d.Delimiter, mark: utf8Mark}
}
func (d *Delimiter) newScanner() scanner { return &delimited{end: []byte(d.Delimiter)} }
func (d *Delimiter) newFramer() framer   { return &delimited{end: []byte(d.Delimiter)} }

type delimited struct {
	end []byte
	// matched is how much of end the frame so far ends with.
	matched int
}

func (d *delimited) scan(data []byte) (n, lines int, done bool) {
	text, carried := data, d.matched
	if carried > 0 {
		// A delimiter that began in earlier bytes ends within the next few.
		text = slices.Concat(d.end[:carried], data[:min(len(data), len(d.end))])
		if !bytes.Contains(text, d.end) && len(data) > len(d.end) {
			text, carried = data, 0
		}
	}
	if i := bytes.Index(text, d.end); i >= 0 {
		d.matched = 0
		return i + len(d.end) - carried, 1, true
	}
	d.matched = overlap(text, d.end)
	return len(data), 0, false
}

func (d *delimited) open(raw []byte, done bool) (body, framing []byte, err error) {
	if done {
		raw = raw[:len(raw)-len(d.end)]
	}
	if len(raw) == 0 {
		return nil, nil, errNoMessage
	}
	return raw, nil, nil
}

func (d *delimited) frame(dst, body, _ []byte) ([]byte, error) {
	framed := append(append(dst, body...), d.end...)
	if bytes.Index(framed[len(dst):], d.end) < len(body) {
		return nil, fmt.Errorf("the message would be cut at the delimiter %q within it; remove that, or choose another codec", d.end)
	}
	return framed, nil
}

func (d *delimited) resume(file io.ReaderAt, sound, size int64) (Repair, error) {
	if overlap(d.end[1:], d.end) == 0 {
		return sealWith(file, size, d.end)
	}
	// With a delimiter such as "||", a file's last bytes do not tell where one starts.
	scanner := &delimited{end: d.end}
	partial, err := unfinished(scanner, file, sound, size)
	if partial == 0 {
		return Repair{}, err
	}
	return Repair{Seal: d.end[scanner.matched:]}, nil
}
