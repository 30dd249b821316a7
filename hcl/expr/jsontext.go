package expr

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON's short escapes, and the bytes that they stand for.
const (
	escapeLetters = `"\/bfnrt`
	escapedBytes  = "\"\\/\b\f\n\r\t"
)

// skipPlain returns the offset of the first byte from i on that is a quote, a
// backslash, a control character or not ASCII. It tests eight bytes at a time.
func skipPlain(text string, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(text); i += 8 {
		w := binary.LittleEndian.Uint64(asBytes(text[i : i+8]))
		// A subtraction sets a byte's high bit where it is below the bound.
		// A borrow can only mark bytes after one that is rightly marked.
		if found := (w | (w - ones*' ') | (w ^ ones*'"' - ones) | (w ^ ones*'\\' - ones)) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] >= ' ' && text[i] < utf8.RuneSelf && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return i
}

// unescape decodes the inside of a checked JSON string. A lone surrogate
// becomes the three bytes that UTF-8 would give it, and appendQuoted turns
// those back, so that it is carried unchanged.
func unescape(text string) string {
	if strings.IndexByte(text, '\\') < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for {
		before, after, found := strings.Cut(text, `\`)
		out = append(out, before...)
		if !found {
			return asString(out)
		}
		if after[0] != 'u' {
			out, text = append(out, escapedBytes[strings.IndexByte(escapeLetters, after[0])]), after[1:]
			continue
		}
		r := hexRune(after[1:])
		if text = after[5:]; strings.HasPrefix(text, `\u`) {
			if pair := utf16.DecodeRune(r, hexRune(text[2:])); pair != utf8.RuneError {
				r, text = pair, text[6:]
			}
		}
		if utf16.IsSurrogate(r) {
			out = append(out, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
}

func hexRune(text string) rune {
	r, _ := strconv.ParseUint(text[:4], 16, 16) // The scanner has checked the digits.
	return rune(r)
}

// leadingSurrogate returns the surrogate that unescape wrote at the start of
// text, or 0.
func leadingSurrogate(text string) rune {
	if len(text) < 3 || text[0] != 0xed || text[1]&0xe0 != 0xa0 || text[2]&0xc0 != 0x80 {
		return 0
	}
	return 0xd000 | rune(text[1]&0x3f)<<6 | rune(text[2]&0x3f)
}

func appendQuoted(out []byte, text string) ([]byte, error) {
	out = append(out, '"')
	copied := 0
	for i := skipPlain(text, 0); i < len(text); i = skipPlain(text, i) {
		r, size := utf8.DecodeRuneInString(text[i:])
		if size > 1 {
			i += size
			continue
		}
		if r == utf8.RuneError {
			// Two halves of a pair are not lone: read back, they would be other bytes.
			r, size = leadingSurrogate(text[i:]), 3
			if r == 0 || utf16.DecodeRune(r, leadingSurrogate(text[i+3:])) != utf8.RuneError {
				return out, fmt.Errorf("text that is not UTF-8 (the byte 0x%02x at offset %d) cannot be written as JSON; wrap it in base64encode()", text[i], i)
			}
		}
		out = append(out, text[copied:i]...)
		if short := strings.IndexRune(escapedBytes, r); short >= 0 {
			out = append(out, '\\', escapeLetters[short])
		} else {
			const digits = "0123456789abcdef"
			out = append(out, '\\', 'u', digits[r>>12], digits[r>>8&15], digits[r>>4&15], digits[r&15])
		}
		i += size
		copied = i
	}
	return append(append(out, text[copied:]...), '"'), nil
}

// appendJSON writes v as compact JSON.
func appendJSON(out []byte, v Value) ([]byte, error) {
	if len(out)+len(v.text) > maxResult {
		return out, errTooLarge
	}
	switch {
	case v.Kind() == KindNull:
		return append(out, "null"...), nil
	case v.Kind() == KindBool:
		return strconv.AppendBool(out, v.True()), nil
	case v.Kind() == KindNumber:
		return appendNumber(out, v), nil
	case v.parts.plain:
		return append(append(append(out, '"'), v.text...), '"'), nil
	case v.isText():
		return appendQuoted(out, v.text)
	case v.parts.doc != nil:
		return appendCompact(out, v.parts.doc.source(int(v.n))), nil
	}
	return appendParts(out, v, func(out []byte, _ int, item Value) ([]byte, error) { return appendJSON(out, item) })
}

// appendParts writes a list or object, leaving each element to write.
func appendParts(out []byte, v Value, write func(out []byte, i int, item Value) ([]byte, error)) ([]byte, error) {
	parts, brackets := v.open(), "[]"
	if v.Kind() == KindObject {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	var err error
	for i, item := range parts.items {
		if i > 0 {
			out = append(out, ',')
		}
		if v.Kind() == KindObject {
			if out, err = appendQuoted(out, parts.keys[i]); err != nil {
				return out, err
			}
			out = append(out, ':')
		}
		if out, err = write(out, i, item); err != nil {
			return out, err
		}
	}
	return append(out, brackets[1]), nil
}

// appendCompact copies checked JSON, less the space between its tokens.
func appendCompact(out []byte, text string) []byte {
	copied := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i = skipPlain(text, i+1); text[i] != '"'; i = skipPlain(text, i+1) {
				if text[i] == '\\' {
					i++
				}
			}
		case c <= ' ':
			out, copied = append(out, text[copied:i]...), i+1
		}
	}
	return append(out, text[copied:]...)
}
