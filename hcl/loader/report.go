package loader

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
)

// A snippet has at most this many bytes on each side of a mistake's start.
const snippetReach = 120

// report turns the mistakes into text that is safe to show.
func (l *loader) report() *Error {
	for _, diag := range l.diags {
		diag.Subject = cmp.Or(diag.Subject, &hcl.Range{})
	}
	order := func(a, b *hcl.Diagnostic) int {
		return cmp.Or(cmp.Compare(a.Subject.Filename, b.Subject.Filename), a.Subject.Start.Byte-b.Subject.Start.Byte, cmp.Compare(a.Summary, b.Summary))
	}
	slices.SortStableFunc(l.diags, order)
	// Each instance of for_each, and each call of a chain, repeats its mistakes.
	diags := slices.CompactFunc(l.diags, func(a, b *hcl.Diagnostic) bool { return order(a, b) == 0 })

	secrets := l.secrets.spellings()
	masks := map[*file]mask{}
	report := &Error{}
	for _, diag := range diags {
		at := *diag.Subject
		d := Diagnostic{File: inert(at.Filename), Line: at.Start.Line, Summary: redact(diag.Summary, secrets), Detail: redact(diag.Detail, secrets)}
		if f := l.files[at.Filename]; f != nil && d.Line > 0 {
			d.Column = at.Start.Column
			if !f.private {
				if masks[f] == nil {
					masks[f] = maskOf(f, secrets)
				}
				d.Snippet, d.marker = snippet(f.source, masks[f], at)
			}
		}
		report.Diagnostics = append(report.Diagnostics, d)
	}
	return report
}

// redact makes one safe line of a message.
func redact(message string, secrets []string) string {
	m := make(mask, len(message))
	for start, end := range occurrences(message, secrets) {
		m.mark(start, end)
	}
	return strings.Join(strings.FieldsFunc(masked([]byte(message), m, 0, len(message)), func(r rune) bool { return r == '\n' }), " ")
}

// masked returns a part of text, inert but for its line breaks, with hidden for
// each run of marked bytes.
func masked(text []byte, m mask, start, end int) string {
	var out strings.Builder
	for i := start; i < end; {
		r, size := utf8.DecodeRune(text[i:end])
		switch {
		case m[i] && i > start && m[i-1]:
		case m[i]:
			out.WriteString(hidden)
		case r == '\n':
			out.WriteRune(r)
		default:
			out.WriteRune(visible(r))
		}
		i += size
	}
	return out.String()
}

func inert(text string) string { return strings.Map(visible, text) }

// visible replaces what a terminal would act on, or what would reorder a line.
func visible(r rune) rune {
	switch {
	case r == '\t':
		return ' '
	case !unicode.IsGraphic(r):
		return unicode.ReplacementChar
	}
	return r
}

// snippet returns the line at which a range starts, and the carets under it.
func snippet(source []byte, m mask, at hcl.Range) (line, marker string) {
	start := min(at.Start.Byte, len(source))
	from, to := max(start-snippetReach, 0), min(start+snippetReach, len(source))
	var opening, ending string
	if i := bytes.LastIndexByte(source[from:start], '\n'); i >= 0 {
		from += i + 1
	} else if from > 0 && source[from-1] != '\n' {
		opening = "…"
	}
	if i := bytes.IndexByte(source[start:to], '\n'); i >= 0 {
		to = start + i
	} else if to < len(source) && source[to] != '\n' {
		ending = "…"
	}
	// A mistake inside hidden text is marked by the whole of it.
	for start > from && start < to && m[start] && m[start-1] {
		start--
	}
	width := func(end int) int { return utf8.RuneCountInString(opening + masked(source, m, from, end)) }
	indent := width(start)
	carets := max(width(min(max(at.End.Byte, start), to))-indent, 1)
	return strings.TrimRight(opening+masked(source, m, from, to)+ending, " "), strings.Repeat(" ", indent) + strings.Repeat("^", carets)
}
