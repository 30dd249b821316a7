package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// Lines is the codec of text with a message on each line.
type Lines struct{ Limit }

func (l *Lines) layout() layout {
	return layout{maxFrame: l.MaxFrame, overhead: len("\r\n"), end: "\r\n", mark: utf8Mark}
}
func (l *Lines) newScanner() scanner { return l }
func (l *Lines) newFramer() framer   { return l }

func (*Lines) scan(data []byte) (n, lines int, done bool) {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1, 1, true
	}
	return len(data), 0, false
}

func (*Lines) open(raw []byte, done bool) (body, framing []byte, err error) {
	end := len(raw)
	if done {
		end--
	}
	for end > 0 && raw[end-1] == '\r' {
		end--
	}
	if end == 0 {
		return nil, nil, errNoMessage
	}
	return raw[:end], raw[end:], nil
}

func (*Lines) frame(dst, body, framing []byte) ([]byte, error) {
	dst, err := appendLine(dst, body)
	if err != nil {
		return nil, errors.New(`the message has a line break and is not JSON, so it cannot be one line; write jsonencode(text), or choose another codec, such as "whole"`)
	}
	if len(framing) > 1 {
		dst = append(dst, '\r')
	}
	return append(dst, '\n'), nil
}

// appendLine appends body, compacted as JSON if it has line breaks.
func appendLine(dst, body []byte) ([]byte, error) {
	if bytes.IndexByte(body, '\n') < 0 && bytes.IndexByte(body, '\r') < 0 {
		return append(dst, body...), nil
	}
	line := bytes.NewBuffer(dst)
	err := json.Compact(line, unmarked(body))
	return line.Bytes(), err
}

func (*Lines) resume(file io.ReaderAt, _, size int64) (Repair, error) {
	return sealWith(file, size, []byte("\n"))
}

// fileLines reads lines that may also end in CR alone. Once one has ended in LF,
// a CR within a line is data, as in a log that quotes its users.
type fileLines struct{ *Lines }

func (f fileLines) layout() layout {
	layout := f.Lines.layout()
	layout.feed = "\n"
	return layout
}

func (f fileLines) newScanner() scanner { return &fileLineScanner{Lines: f.Lines} }

type fileLineScanner struct {
	*Lines
	fed bool
	// returns counts the CRs just scanned. The next byte says if they end the line.
	returns int
}

func (s *fileLineScanner) scan(data []byte) (n, lines int, done bool) {
	if s.fed {
		return s.Lines.scan(data)
	}
	for i, c := range data {
		switch {
		case c == '\n':
			s.fed = true
			return i + 1, 1, true
		case c == '\r':
			s.returns++
		case s.returns > 0:
			lines, s.returns = s.returns, 0
			return i, lines, true
		}
	}
	return len(data), 0, false
}
