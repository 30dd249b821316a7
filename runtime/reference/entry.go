package reference

import (
	"fmt"
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

// Entry is one thing that can be looked up.
type Entry struct {
	Role Role `json:"kind"`
	api.Spec
	// Group and Signature are a function's.
	Group     string `json:"group,omitempty"`
	Signature string `json:"signature,omitempty"`
}

// Summary returns the first sentence of the entry's doc, as plain text.
func (e Entry) Summary() string {
	paragraph, _, _ := strings.Cut(strings.TrimSpace(printable(e.Doc)), "\n\n")
	text := strings.Join(strings.Fields(strings.ReplaceAll(paragraph, "`", "")), " ")
	if sentence, _, found := strings.Cut(text, ". "); found {
		return sentence + "."
	}
	return text
}

// Text renders the entry for a terminal.
func (e Entry) Text() string {
	if e.Role != Function {
		return Text(e.Role, e.Spec)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%s\n\n", e.Signature)
	writeProse(&out, "  ", e.Doc)
	return out.String()
}

// Page renders entries as the body of a page of the manual: a section for each
// component, and a table for each group of functions.
func Page(entries []Entry) string {
	var out strings.Builder
	group, shown := "", map[string]string{}
	for _, e := range entries {
		if e.Role != Function {
			fmt.Fprintf(&out, "\n%s", markdown(e.Role, e.Spec, shown))
			continue
		}
		if e.Group != group {
			group = e.Group
			fmt.Fprintf(&out, "\n## %s\n\n", group)
			writeRow(&out, "Function", "Description")
			writeRow(&out, "---", "---")
		}
		writeRow(&out, "`"+e.Signature+"`", e.Doc)
	}
	return out.String()
}
