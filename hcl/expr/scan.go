package expr

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

const byteOrderMark = "\uFEFF"

// token locates a JSON value or key. Tokens are in document order, so a
// collection is followed by its parts, and next skips over them.
type token struct{ start, end, next uint32 }

// tape is a JSON text that has been checked, with the place of each value.
type tape struct {
	text   string
	tokens []token
	// escapedKeys is set if some key has an escape, so needs decoding.
	escapedKeys bool
}

// scanner checks a text and fills a tape in one pass. Its methods take an
// offset and return the one after what they read or, if the text is bad, the
// complement of the offset where it is.
type scanner struct {
	tape
	escaped bool
	tooDeep bool
}

// scan returns the tape of text, reusing the memory of tokens. Its errors
// complete a sentence that starts with the name of the text.
func scan(text string, tokens []token) (tape, error) {
	if len(text) > math.MaxInt32 {
		return tape{}, &limitError{"is larger than the 2 GiB that can be read as JSON"}
	}
	s := scanner{tape: tape{text: text, tokens: tokens[:0]}}
	end := s.value(skipSpace(text, len(text)-len(strings.TrimPrefix(text, byteOrderMark))), 0)
	if end >= 0 {
		if end = skipSpace(text, end); end == len(text) {
			return s.tape, nil
		}
		end = ^end
	}
	return tape{}, s.explain(^end)
}

func (s *scanner) explain(offset int) error {
	switch {
	case s.tooDeep:
		return &limitError{fmt.Sprintf("is nested more than %d deep, at offset %d", maxJSONDepth, offset)}
	case s.text == "":
		return errors.New("is not JSON: it is empty")
	case offset >= len(s.text):
		return fmt.Errorf("is not JSON: it ends too soon, at offset %d", len(s.text))
	}
	r, size := utf8.DecodeRuneInString(s.text[offset:])
	if r == utf8.RuneError && size == 1 {
		return fmt.Errorf("is not JSON: the byte 0x%02x at offset %d is not UTF-8", s.text[offset], offset)
	}
	return fmt.Errorf("is not JSON: unexpected %q at offset %d", r, offset)
}

func skipSpace(text string, i int) int {
	for i < len(text) && text[i] <= ' ' && isSpace(text[i]) {
		i++
	}
	return i
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

func (s *scanner) value(i, depth int) int {
	if i >= len(s.text) {
		return ^i
	}
	var end int
	switch s.text[i] {
	case '{', '[':
		return s.collection(i, depth+1)
	case '"':
		end = s.quoted(i)
	case 't':
		end = scanWord(s.text, i, "true")
	case 'f':
		end = scanWord(s.text, i, "false")
	case 'n':
		end = scanWord(s.text, i, "null")
	default:
		end = scanNumber(s.text, i)
	}
	s.add(i, end)
	return end
}

func (s *scanner) add(start, end int) {
	s.tokens = append(s.tokens, token{uint32(start), uint32(end), uint32(len(s.tokens) + 1)})
}

func (s *scanner) collection(i, depth int) int {
	if depth > maxJSONDepth {
		s.tooDeep = true
		return ^i
	}
	text, self := s.text, len(s.tokens)
	closer := text[i] + 2 // Both ']' and '}' are two past their openers.
	s.add(i, i)
	i = skipSpace(text, i+1)
	for more := i >= len(text) || text[i] != closer; more; {
		if closer == '}' {
			if i = s.key(i); i < 0 {
				return i
			}
		}
		if i = s.value(i, depth); i < 0 {
			return i
		}
		i = skipSpace(text, i)
		if more = i < len(text) && text[i] == ','; more {
			i = skipSpace(text, i+1)
		}
	}
	if i >= len(text) || text[i] != closer {
		return ^i
	}
	s.tokens[self].end, s.tokens[self].next = uint32(i+1), uint32(len(s.tokens))
	return i + 1
}

// key reads a key and its colon.
func (s *scanner) key(i int) int {
	text := s.text
	if i >= len(text) || text[i] != '"' {
		return ^i
	}
	s.escaped = false
	end := s.quoted(i)
	if end < 0 {
		return end
	}
	s.add(i, end)
	s.escapedKeys = s.escapedKeys || s.escaped
	if i = skipSpace(text, end); i >= len(text) || text[i] != ':' {
		return ^i
	}
	return skipSpace(text, i+1)
}

func (s *scanner) quoted(i int) int {
	text := s.text
	for i = skipPlain(text, i+1); i < len(text); i = skipPlain(text, i) {
		switch text[i] {
		case '"':
			return i + 1
		case '\\':
			s.escaped = true
			if i = scanEscape(text, i+1); i < 0 {
				return i
			}
		default:
			_, size := utf8.DecodeRuneInString(text[i:])
			if size == 1 { // A control character, or not UTF-8.
				return ^i
			}
			i += size
		}
	}
	return ^i
}

func scanEscape(text string, i int) int {
	if i < len(text) && strings.IndexByte(escapeLetters, text[i]) >= 0 {
		return i + 1
	}
	if i >= len(text) || text[i] != 'u' {
		return ^i
	}
	for j := i + 1; j <= i+4; j++ {
		if j >= len(text) || !isDigit(text[j]) && (text[j]|0x20 < 'a' || text[j]|0x20 > 'f') {
			return ^j
		}
	}
	return i + 5
}

func scanWord(text string, i int, word string) int {
	if !strings.HasPrefix(text[i:], word) {
		return ^i
	}
	return i + len(word)
}

func scanNumber(text string, i int) int {
	if i < len(text) && text[i] == '-' {
		i++
	}
	if i < len(text) && text[i] == '0' {
		i++
	} else if i = scanDigits(text, i); i < 0 {
		return i
	}
	if i < len(text) && text[i] == '.' {
		if i = scanDigits(text, i+1); i < 0 {
			return i
		}
	}
	if i < len(text) && text[i]|0x20 == 'e' {
		if i++; i < len(text) && (text[i] == '+' || text[i] == '-') {
			i++
		}
		return scanDigits(text, i)
	}
	return i
}

func scanDigits(text string, start int) int {
	i := start
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

func isDigit(c byte) bool { return c-'0' < 10 }
