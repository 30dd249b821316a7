// Package selector compiles JMS message selectors, a subset of SQL-92's
// conditions, into tests of a message's headers.
//
// Headers are strings. One that is compared with a number or a boolean is read
// as one, and if it is none, the comparison is false, as between unlike types
// in JMS. A missing header is NULL, and makes a comparison unknown.
package selector

import (
	"fmt"
	"unicode/utf8"

	"github.com/flowd/flowd/plugins/api"
)

const (
	maxLength = 1 << 20 // bytes
	maxDepth  = 200     // of parentheses, NOTs and signs
)

// Selector is a compiled selector. It is safe for concurrent use. A nil
// Selector matches every message.
type Selector struct {
	text string
	test condition
}

// Parse compiles a selector. A blank text gives nil. Any error is an *Error.
func Parse(text string) (*Selector, error) {
	p := parser{lexer: lexer{text: text}}
	test := p.selector()
	if p.err != nil {
		return nil, p.err
	}
	if test == nil {
		return nil, nil
	}
	return &Selector{text: text, test: test}, nil
}

// Matches reports whether the selector is true of m, rather than false or
// unknown. It does not allocate.
func (s *Selector) Matches(m *api.Message) bool {
	return s == nil || s.test(m) == yes
}

// String returns the selector as it was written.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}

// Error says what is wrong with a selector, and where.
type Error struct {
	// Message is the error without its column.
	Message string
	column  int
}

func errorAt(text string, offset int, message string) *Error {
	return &Error{Message: message, column: utf8.RuneCountInString(text[:offset]) + 1}
}

// Column counts characters from the start of the selector, the first being 1.
func (e *Error) Column() int { return e.column }

func (e *Error) Error() string { return fmt.Sprintf("column %d: %s", e.column, e.Message) }
