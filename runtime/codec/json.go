package codec

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// JSON is the codec of JSON values, one after another.
type JSON struct{ Limit }

func (j *JSON) layout() layout    { return layout{maxFrame: j.MaxFrame, mark: utf8Mark} }
func (*JSON) newScanner() scanner { return &jsonScanner{} }
func (j *JSON) newFramer() framer { return j }

type jsonPlace uint8

const (
	jsonBetween   jsonPlace = iota // between values
	jsonScalar                     // in a number, true, false or null that stands alone
	jsonJunk                       // in a line that starts no value
	jsonStructure                  // in an array or object, and not in a string
	jsonString
	jsonEscape // after a backslash
)

// jsonScanner finds where a value ends, and leaves it to open to say whether it
// is valid. After a value that was cut short it finds the next one, if that is
// an array or object that starts a line.
type jsonScanner struct {
	place jsonPlace
	depth int
	// objects has a bit for each of the innermost levels, set if it is an object.
	objects uint64
	// last is the last byte that was neither white space nor in a string.
	last      byte
	lineStart bool
}

func isJSONSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func (s *jsonScanner) scan(data []byte) (n, lines int, done bool) {
	for ; n < len(data) && !done; n++ {
		if s.place == jsonString {
			if n += plainRun(data[n:]); n == len(data) {
				break
			}
		}
		c := data[n]
		if s.endsBefore(c) {
			done = true
			break
		}
		if done = s.take(c); c == '\n' {
			lines++
		}
		s.lineStart = c == '\n'
	}
	if done {
		*s = jsonScanner{}
	}
	return n, lines, done
}

// plainRun counts the bytes of a string that change nothing for the scanner.
func plainRun(data []byte) int {
	for i, c := range data {
		if c == '"' || c == '\\' || c == '\n' {
			return i
		}
	}
	return len(data)
}

// endsBefore says that c is the first byte of the next frame.
func (s *jsonScanner) endsBefore(c byte) bool {
	switch s.place {
	case jsonScalar:
		return isJSONSpace(c) || c == '{' || c == '[' || c == '"'
	case jsonJunk:
		return c == '\n'
	case jsonStructure:
		wantsValue := s.last == ':' || s.last == '[' || s.last == ',' && s.objects&1 == 0
		return s.lineStart && (c == '{' || c == '[') && !wantsValue
	}
	return false
}

// take says whether c is the frame's last byte.
func (s *jsonScanner) take(c byte) bool {
	switch {
	case s.place == jsonScalar || s.place == jsonJunk:
	case s.place == jsonEscape && c != '\n':
		s.place = jsonString
	case s.place == jsonString && c == '\\':
		s.place = jsonEscape
	case s.place == jsonString || s.place == jsonEscape: // A quote ends it, and so does a line break.
		s.place = jsonStructure
		return s.depth == 0
	case isJSONSpace(c):
		return s.place == jsonBetween
	case c == '"':
		s.place, s.last = jsonString, c
	case c == '{' || c == '[':
		s.place, s.last, s.depth, s.objects = jsonStructure, c, s.depth+1, s.objects<<1
		if c == '{' {
			s.objects |= 1
		}
	case s.place == jsonBetween && strings.IndexByte("-0123456789tfn", c) >= 0:
		s.place = jsonScalar
	case s.place == jsonBetween:
		s.place = jsonJunk
	case c == '}' || c == ']':
		s.last, s.depth, s.objects = c, s.depth-1, s.objects>>1
		return s.depth == 0
	default:
		s.last = c
	}
	return false
}

func (*jsonScanner) open(raw []byte, _ bool) (body, framing []byte, err error) {
	if isJSONSpace(raw[0]) {
		return nil, nil, errNoMessage
	}
	return raw, nil, checkJSON(raw)
}

func checkJSON(text []byte) error {
	if IsJSON(text) {
		return nil
	}
	return fmt.Errorf("it is not JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
}

func (*JSON) frame(dst, body, _ []byte) ([]byte, error) {
	body = unmarked(body)
	if err := checkJSON(body); err != nil {
		return nil, fmt.Errorf("the json codec cannot write the message: %w", err)
	}
	dst, err := appendLine(dst, body)
	return append(dst, '\n'), err
}

func (*JSON) resume(file io.ReaderAt, _, size int64) (Repair, error) {
	tail, err := lastBytes(file, size, 1)
	if err == nil && strings.ContainsAny(string(tail), ":[, \t") {
		// The next value would be taken for the one that is missing here.
		return Repair{Seal: []byte("?\n")}, nil
	}
	return sealWith(file, size, []byte("\n"))
}
