package loader

import (
	"fmt"
	"io"
	"strings"
)

// Error holds everything that is wrong with a configuration, sorted by file
// and position. Its text has no secrets and no control characters.
type Error struct {
	Diagnostics []Diagnostic `json:"diagnostics"`
}

// Diagnostic is one mistake.
type Diagnostic struct {
	// File is the path as the user gave it. It is empty, and Line is 0, for a
	// mistake that has no such place, as on the command line.
	File string `json:"file,omitempty"`
	// Line and Column count from 1.
	Line   int `json:"line,omitempty"`
	Column int `json:"column,omitempty"`
	// Summary says what is wrong, and Detail why, or what to do.
	Summary string `json:"summary"`
	Detail  string `json:"detail,omitempty"`
	// Snippet is the line, or the part of a long one around the mistake.
	Snippet string `json:"snippet,omitempty"`

	// marker is the line of carets that goes under the snippet.
	marker string
}

// Error returns the text that WriteText writes without colour.
func (e *Error) Error() string {
	var text strings.Builder
	_ = e.WriteText(&text, false) // A Builder does not fail.
	return strings.TrimSuffix(text.String(), "\n")
}

// WriteText writes the diagnostics for people, with ANSI colours if asked.
func (e *Error) WriteText(w io.Writer, colour bool) error {
	const bold, red = "1", "1;31"
	paint := func(code, text string) string {
		if !colour {
			return text
		}
		return "\x1b[" + code + "m" + text + "\x1b[0m"
	}
	var out strings.Builder
	for i, d := range e.Diagnostics {
		if i > 0 {
			out.WriteByte('\n')
		}
		if d.Line > 0 {
			out.WriteString(paint(bold, fmt.Sprintf("%s:%d:%d:", d.File, d.Line, d.Column)) + " ")
		} else if d.File != "" {
			out.WriteString(paint(bold, d.File+":") + " ")
		}
		fmt.Fprintf(&out, "%s %s\n", paint(red, "error:"), d.Summary)
		if d.Snippet != "" {
			fmt.Fprintf(&out, "%5d | %s\n      | %s\n", d.Line, d.Snippet, paint(red, d.marker))
		}
		if d.Detail != "" {
			fmt.Fprintf(&out, "  %s\n", d.Detail)
		}
	}
	if count := len(e.Diagnostics); count > 1 {
		fmt.Fprintf(&out, "\n%d errors\n", count)
	}
	_, err := io.WriteString(w, out.String())
	return err
}
