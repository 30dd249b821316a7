package reference

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

// Markdown renders spec as a section under a second-level heading, with a
// subsection for each nested block. Only a table with a per-message setting
// has the column that tells those from the fixed ones.
func Markdown(role Role, spec api.Spec) string {
	var out strings.Builder
	heading := "##"
	for _, part := range sections(role, spec) {
		fmt.Fprintf(&out, "%s `%s`\n", heading, part.title)
		heading = "\n###"
		if part.doc != "" {
			fmt.Fprintf(&out, "\n%s\n", part.doc)
		}
		if len(part.settings) > 0 {
			out.WriteByte('\n')
			writeTable(&out, part.settings)
		}
	}
	return out.String()
}

func writeTable(out *strings.Builder, settings []setting) {
	mixed := slices.ContainsFunc(settings, func(s setting) bool { return s.perMessage })
	row := func(name, kind, fallback, evaluated, doc string) {
		cells := []string{name, kind, fallback, doc}
		if mixed {
			cells = slices.Insert(cells, 3, evaluated)
		}
		writeRow(out, cells...)
	}
	row("Setting", "Type", "Default", "Evaluated", "Description")
	row("---", "---", "---", "---", "---")
	for _, s := range settings {
		fallback, evaluated := "", "fixed"
		if s.required {
			fallback = "required"
		} else if s.fallback != "" {
			fallback = "`" + s.fallback + "`"
		}
		if s.perMessage {
			evaluated = "per message"
		} else if s.isBlock {
			evaluated = ""
		}
		row("`"+s.name+"`", s.kind, fallback, evaluated, s.doc)
	}
}

func writeRow(out *strings.Builder, cells ...string) {
	for _, cell := range cells {
		fmt.Fprintf(out, "| %s ", strings.ReplaceAll(cell, "|", `\|`))
	}
	out.WriteString("|\n")
}
