package loader

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
)

// hidden is what a diagnostic shows in place of what is, or may be, a secret.
const hidden = "***"

// secrets are the texts that diagnostics must not show.
type secrets struct {
	// values were declared secret, and go into the definition.
	values map[string]bool
	// derived were computed from those, perhaps among other things.
	derived map[string]bool
}

// add trims the secret, so that it is found with or without the line break
// that it had in a file. A program's output is logged line by line, so each
// line of a secret such as a key is one too, unless it is as short as `true,`.
func (s secrets) add(secret string) {
	if secret = strings.TrimSpace(secret); secret != "" {
		s.values[secret] = true
	}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= shortestPiece {
			s.values[line] = true
		}
	}
}

// note records the strings and numbers of a value that is secret, or derived.
func (s secrets) note(value expr.Value, secret, derived bool) {
	switch kind := value.Kind(); {
	case !secret && !derived:
	case kind != expr.KindString && kind != expr.KindNumber:
		for _, element := range value.Elements() {
			s.note(element, secret, derived)
		}
	case secret:
		s.add(value.Text())
	case value.Text() != "":
		s.derived[value.Text()] = true
	}
}

// hasSecretPart reports whether a value of the type, such as a map of blocks,
// can hold a secret setting.
func hasSecretPart(t api.Type) bool {
	return t.Elem != nil && hasSecretPart(*t.Elem) ||
		slices.ContainsFunc(t.Fields, func(field api.Field) bool { return field.Secret || hasSecretPart(field.Type) })
}

// noteParts records the secret settings inside a value of the type t.
func (s secrets) noteParts(value expr.Value, t api.Type) {
	if t.Elem != nil {
		for _, element := range value.Elements() {
			s.noteParts(element, *t.Elem)
		}
	}
	for _, field := range t.Fields {
		member, _ := value.Get(field.Name)
		s.note(member, field.Secret, false)
		s.noteParts(member, field.Type)
	}
}

// spellings returns each secret as it is, and as it would stand in quotes.
func (s secrets) spellings() []string {
	var all []string
	for _, set := range []map[string]bool{s.values, s.derived} {
		for secret := range set {
			quoted := strconv.Quote(secret)
			all = append(all, secret, quoted[1:len(quoted)-1])
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// occurrences yields the start and end of each secret in text. A very short one
// counts only as a word of its own, or little else would be left to read.
func occurrences(text string, secrets []string) iter.Seq2[int, int] {
	inWord := func(i int) bool { return i >= 0 && i < len(text) && isName(text[i:i+1]) }
	return func(yield func(int, int) bool) {
		for _, secret := range secrets {
			for end := 0; ; {
				i := strings.Index(text[end:], secret)
				if i < 0 {
					break
				}
				start := end + i
				end = start + len(secret)
				if (len(secret) >= shortestWord || !inWord(start-1) && !inWord(end)) && !yield(start, end) {
					return
				}
			}
		}
	}
}

// classify records whether e is the value of a secret, for snippets. So then are
// the locals and defaults that it reads.
func (l *loader) classify(e hcl.Expression, secret bool) {
	f := l.files[e.Range().Filename]
	if !secret {
		f.plain[e.Range()] = true
		return
	}
	if f.secret[e.Range()] {
		return
	}
	f.secret[e.Range()] = true
	for _, path := range e.Variables() {
		root, name := referent(path)
		if d := l.declared[kindOf(root)][name]; d != nil && d.source != nil {
			l.classify(d.source, true)
		}
	}
}

var valueInMessage = regexp.MustCompile(`such as "[^"]*"(?:(?:, | or )"[^"]*")*|(?:argument |mean |function named |into = )?"(?:[^"\\]|\\.)*"|the number \S*\d`)

// withoutValues hides the values that a message about e quotes. It keeps the
// examples, names of functions and their arguments, and what e gives to env() and file().
func withoutValues(message string, e hcl.Expression) string {
	names := map[string]bool{}
	if node, ok := e.(hclsyntax.Node); ok {
		_ = hclsyntax.VisitAll(node, func(node hclsyntax.Node) hcl.Diagnostics {
			if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && namesSecret(call.Name) && len(call.Args) > 0 {
				if name, ok := call.Args[0].(*hclsyntax.TemplateExpr); ok && name.IsStringLiteral() {
					names[strconv.Quote(name.Parts[0].(*hclsyntax.LiteralValueExpr).Val.AsString())] = true
				}
			}
			return nil
		})
	}
	return valueInMessage.ReplaceAllStringFunc(message, func(match string) string {
		switch {
		case strings.HasPrefix(match, "the number "):
			return "the number " + hidden
		case match[0] != '"' || names[match]:
			return match
		}
		return strconv.Quote(hidden)
	})
}

// namesSecret reports whether a function's first argument says only where a
// value is kept.
func namesSecret(function string) bool { return function == "env" || function == "file" }
