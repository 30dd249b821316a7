package reference

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

// markdown renders spec as a section under a second-level heading, with a
// subsection for each nested block. Only a table with a per-message setting
// has the column that tells those from the fixed ones. A block that the page
// has shown is a link: shown has the title that it stands under, by its text.
func markdown(role Role, spec api.Spec, shown map[string]string) string {
	var out strings.Builder
	parts := sections(role, spec)
	writeSection(&out, "##", parts[0])
	var links []string
	var blocks strings.Builder
	for nested := parts[1:]; len(nested) > 0; {
		var block strings.Builder
		name := nested[0].block()
		for ; len(nested) > 0 && nested[0].block() == name; nested = nested[1:] {
			writeSection(&block, "\n###", nested[0])
		}
		if first, known := shown[block.String()]; known {
			links = append(links, fmt.Sprintf("`%s` is as in [`%s`](#%s).", name, first, strings.NewReplacer(" ", "-", `"`, "", ".", "").Replace(first)))
		} else {
			shown[block.String()] = parts[0].title
			blocks.WriteString(block.String())
		}
	}
	if links != nil {
		fmt.Fprintf(&out, "\n%s\n", strings.Join(links, " "))
	}
	return out.String() + blocks.String()
}

func writeSection(out *strings.Builder, heading string, part section) {
	fmt.Fprintf(out, "%s `%s`\n", heading, part.title)
	if part.doc != "" {
		fmt.Fprintf(out, "\n%s\n", part.doc)
	}
	if len(part.settings) > 0 {
		out.WriteByte('\n')
		writeTable(out, part.settings)
	}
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

// block returns the name of the outermost block that a nested section is part of.
func (s section) block() string {
	name, _, _ := strings.Cut(s.title, " ")
	return name
}
