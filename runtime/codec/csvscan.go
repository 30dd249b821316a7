package codec

import (
	"bytes"
	"errors"
	"io"
	"strings"
)

// delimiters are those that are recognised in a header.
const delimiters = ",;\t|"

var (
	errOpenQuote  = errors.New("a quote is opened and not closed")
	errAfterQuote = errors.New(`text follows a closing quote; within quotes, a quote is written twice ("")`)
)

// rowScanner finds the ends of rows: CR or LF, outside quotes. The LF of a CRLF
// is a frame of its own, so that a row need not wait for the byte after it.
type rowScanner struct {
	charset *charset
	// cuts are the characters that may end a field.
	cuts string
	// spaced says that spaces after a delimiter are part of it.
	spaced bool
	quoted bool
	// previous is the last unit, and closed says that it was a closing quote.
	previous rune
	closed   bool
	// secondHalf says that the last unit was the LF of a CRLF.
	secondHalf bool
	// half is the first byte of a wide unit, if halfway is set.
	half    byte
	halfway bool
}

func (s *rowScanner) scan(data []byte) (n, lines int, done bool) {
	wide := s.charset.width == 2
	for i, c := range data {
		unit := rune(c)
		if wide {
			if s.halfway = !s.halfway; s.halfway {
				s.half = c
				continue
			}
			unit = s.charset.unit(s.half, c)
		}
		previous, closed := s.previous, s.closed
		s.previous, s.closed = unit, false
		switch unit {
		case ' ':
			if s.spaced && !s.quoted && strings.ContainsRune(s.cuts, previous) {
				s.previous = previous
			}
		case '"':
			s.closed = s.quoted
			s.quoted = !s.quoted && (closed || previous == '\n' || previous == '\r' || strings.ContainsRune(s.cuts, previous))
		case '\r', '\n':
			if s.secondHalf = previous == '\r' && unit == '\n'; !s.secondHalf {
				lines++
			}
			if !s.quoted {
				return i + 1, lines, true
			}
		}
	}
	return len(data), lines, false
}

// restart prepares for a row that follows the unit previous.
func (s *rowScanner) restart(previous rune) {
	if previous != '\r' {
		previous = '\n'
	}
	*s = rowScanner{charset: s.charset, cuts: s.cuts, spaced: s.spaced, previous: previous}
}

func (s *rowScanner) skipTo(stream io.ReaderAt, offset int64) error {
	tail, err := lastBytes(stream, offset, s.charset.width)
	if s.restart('\n'); err == nil && len(tail) == s.charset.width {
		s.restart(s.charset.unitAt(tail))
	}
	return err
}

// firstLine returns the size of raw's first line, and prepares to scan what
// follows it. It returns 0 if raw has only one.
func (s *rowScanner) firstLine(raw []byte) int {
	width := s.charset.width
	for end := width; end < len(raw); end += width {
		if unit := s.charset.unitAt(raw[end-width:]); unit == '\r' || unit == '\n' {
			s.restart(unit)
			return end
		}
	}
	return 0
}

// cutField returns row's first field. rest is nil if that is also its last.
func cutField(row []byte, cuts string) (field, rest []byte, err error) {
	if len(row) == 0 || row[0] != '"' {
		if i := bytes.IndexAny(row, cuts); i >= 0 {
			return row[:i], row[i+1:], nil
		}
		return row, nil, nil
	}
	end, doubled := 1, false
	for {
		i := bytes.IndexByte(row[end:], '"')
		if i < 0 {
			return nil, nil, errOpenQuote
		}
		if end += i + 1; end == len(row) || row[end] != '"' {
			break
		}
		end, doubled = end+1, true
	}
	if field = row[1 : end-1]; doubled {
		field = bytes.ReplaceAll(field, []byte(`""`), []byte(`"`))
	}
	switch {
	case end == len(row):
		return field, nil, nil
	case strings.IndexByte(cuts, row[end]) < 0:
		return nil, nil, errAfterQuote
	}
	return field, row[end+1:], nil
}

// cut is cutField for the rows that s scans.
func (s *rowScanner) cut(row []byte) (field, rest []byte, err error) {
	field, rest, err = cutField(row, s.cuts)
	for s.spaced && len(rest) > 0 && rest[0] == ' ' {
		rest = rest[1:]
	}
	return field, rest, err
}

// isSpaced says that a space follows every delimiter of a header, as in "a, b".
func isSpaced(row []byte, cuts string) bool {
	for spaced := false; ; spaced = true {
		_, rest, err := cutField(row, cuts)
		if rest == nil {
			return spaced && err == nil
		}
		if row = bytes.TrimLeft(rest, " "); len(row) == len(rest) {
			return false
		}
	}
}

// isEmptyRow says that no field of row holds more than spaces.
func isEmptyRow(row []byte, cuts string) bool {
	for row != nil {
		field, rest, err := cutField(row, cuts)
		if err != nil || !isBlank(field) {
			return false
		}
		row = rest
	}
	return true
}

func isBlank(field []byte) bool { return len(bytes.TrimLeft(field, " ")) == 0 }
