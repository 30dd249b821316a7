package reference

import (
	"fmt"
	"strings"

	"github.com/mitchellh/go-wordwrap"

	"github.com/flowd/flowd/plugins/api"
)

const textWidth = 80

// Text renders spec for a terminal of 80 columns.
func Text(role Role, spec api.Spec) string {
	var out strings.Builder
	for i, part := range sections(role, spec) {
		if i > 0 {
			out.WriteByte('\n')
		}
		fmt.Fprintln(&out, part.title)
		if part.doc != "" {
			out.WriteByte('\n')
			writeProse(&out, "  ", part.doc)
		}
		for _, s := range part.settings {
			fmt.Fprintf(&out, "\n  %s (%s)\n", s.name, strings.Join(s.facts(), "; "))
			writeProse(&out, "      ", s.doc)
		}
	}
	return out.String()
}

func (s setting) facts() []string {
	facts := []string{s.kind}
	if s.required {
		facts = append(facts, "required")
	} else if s.fallback != "" {
		facts = append(facts, "default "+s.fallback)
	}
	if s.isBlock {
		return facts
	}
	if s.perMessage {
		return append(facts, "per message")
	}
	return append(facts, "fixed")
}

// writeProse wraps Markdown's paragraphs, and indents its code as it stands.
func writeProse(out *strings.Builder, indent, markdown string) {
	for i, part := range strings.Split(markdown, "```") {
		margin := indent
		if isCode := i%2 == 1; isCode {
			_, part, _ = strings.Cut(part, "\n") // The fence's line names the language.
			margin += "    "
		} else {
			part = wrapParagraphs(part, uint(textWidth-len(indent)))
		}
		if part = strings.TrimRight(part, " \n"); part == "" {
			continue
		}
		if i > 0 {
			out.WriteByte('\n')
		}
		for line := range strings.SplitSeq(part, "\n") {
			fmt.Fprintln(out, strings.TrimRight(margin+line, " "))
		}
	}
}

func wrapParagraphs(prose string, width uint) string {
	paragraphs := strings.Split(strings.TrimSpace(strings.ReplaceAll(prose, "`", "")), "\n\n")
	for i, paragraph := range paragraphs {
		if isListOrTable := strings.Contains("\n"+paragraph, "\n- ") || strings.HasPrefix(paragraph, "|"); !isListOrTable {
			paragraph = strings.Join(strings.Fields(paragraph), " ")
		}
		paragraphs[i] = wordwrap.WrapString(paragraph, width)
	}
	return strings.Join(paragraphs, "\n\n")
}
