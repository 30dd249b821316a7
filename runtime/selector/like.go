package selector

import (
	"strings"
	"unicode/utf8"
)

const noEscape rune = -1

// pattern is the right side of LIKE.
type pattern []piece

// piece is a run of wildcards, and the literal text that follows it.
type piece struct {
	skip    int  // how many _
	stretch bool // whether there is a %
	literal string
}

// compilePattern returns false if escape is followed by nothing to escape.
func compilePattern(written string, escape rune) (pattern, bool) {
	var (
		compiled pattern
		current  piece
		literal  strings.Builder
		escaped  bool
	)
	finish := func() {
		current.literal = literal.String()
		compiled, current = append(compiled, current), piece{}
		literal.Reset()
	}
	for _, r := range written {
		wildcard := r == '%' || r == '_'
		switch {
		case escaped && !wildcard && r != escape:
			return nil, false
		case !escaped && r == escape:
			escaped = true
		case escaped || !wildcard:
			literal.WriteRune(r)
			escaped = false
		default:
			if literal.Len() > 0 {
				finish()
			}
			if r == '%' {
				current.stretch = true
			} else {
				current.skip++
			}
		}
	}
	finish()
	return compiled, !escaped
}

// matches places each %, with the pieces up to the next one, as early as it
// can, and never moves it again. That bounds its time by the product of the two
// lengths.
func (p pattern) matches(text string) bool {
	for len(p) > 0 {
		end := 1
		for end < len(p) && !p[end].stretch {
			end++
		}
		var found bool
		if text, found = p[:end].place(text, end == len(p)); !found {
			return false
		}
		p = p[end:]
	}
	return true
}

// place matches pieces of which only the first may stretch, and returns the
// text after them. If they are the last, there must be none.
func (p pattern) place(text string, last bool) (string, bool) {
	first := p[0]
	text, found := skip(text, first.skip)
	if !found || first.stretch && first.literal == "" {
		return "", found
	}
	for {
		at := strings.Index(text, first.literal)
		if at < 0 || at > 0 && !first.stretch {
			return "", false
		}
		rest, found := p[1:].cut(text[at+len(first.literal):])
		if found && (!last || rest == "") {
			return rest, true
		}
		if !first.stretch {
			return "", false
		}
		text = text[at+1:]
	}
}

// cut removes pieces that do not stretch from the start of text.
func (p pattern) cut(text string) (rest string, found bool) {
	for _, next := range p {
		if text, found = skip(text, next.skip); !found {
			return "", false
		}
		if text, found = strings.CutPrefix(text, next.literal); !found {
			return "", false
		}
	}
	return text, true
}

func skip(text string, characters int) (string, bool) {
	for range characters {
		if text == "" {
			return "", false
		}
		_, size := utf8.DecodeRuneInString(text)
		text = text[size:]
	}
	return text, true
}
