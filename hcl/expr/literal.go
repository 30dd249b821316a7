package expr

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// literal compiles a literal. The parser has normalised or rounded its value,
// so that is read again from source.
func (c *compiler) literal(parsed cty.Value, at hcl.Range, source []byte) *node {
	written := at.SliceBytes(source)
	switch {
	case !parsed.IsKnown():
		return c.report(at, "Invalid expression", "This expression has a syntax error.")
	case parsed.IsNull():
		return constant(at, Value{})
	case parsed.Type() == cty.Bool:
		return constant(at, Bool(parsed.True()))
	case parsed.Type() == cty.String:
		return constant(at, String(exactString(parsed.AsString(), written)))
	}
	number, err := exactNumber(parsed, string(written))
	if err != nil {
		return c.report(at, "Invalid number", "%s", Sentence(err))
	}
	return constant(at, number)
}

// literalKey compiles the key of a step such as ["name"], [0] or .0.
func (c *compiler) literalKey(step hcl.TraverseIndex) *node {
	// The step's range takes in its brackets, so it reads as a list of the key.
	written := step.SrcRange.SliceBytes(c.env.Source)
	parsed, diags := hclsyntax.ParseExpression(written, "", hcl.InitialPos)
	if list, ok := parsed.(*hclsyntax.TupleConsExpr); ok && !diags.HasErrors() && len(list.Exprs) == 1 {
		if text, ok := list.Exprs[0].(*hclsyntax.TemplateExpr); ok && step.Key.Type() == cty.String {
			return constant(step.SrcRange, String(exactString(step.Key.AsString(), text.Parts[0].Range().SliceBytes(written))))
		}
	}
	return c.literal(step.Key, step.SrcRange, nil)
}

func exactNumber(parsed cty.Value, written string) (Value, error) {
	if !looseNumber.MatchString(written) {
		// Printing a number takes time and memory by its exponent.
		float := parsed.AsBigFloat()
		if exponent := float.MantExp(nil); max(exponent, -exponent) > 4*maxDigits {
			return Value{}, errNumberRange
		}
		return computedNumber(float.Text('g', -1))
	}
	if strings.ContainsAny(written, "eE") {
		return computedNumber(written)
	}
	return String(written).toNumber()
}

// exactString undoes the parser's normalisation of a quoted or heredoc string.
func exactString(parsed string, written []byte) string {
	if string(written) == parsed {
		return parsed
	}
	for _, kind := range []hclsyntax.TokenType{hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit} {
		decoded, diags := hclsyntax.ParseStringLiteralToken(hclsyntax.Token{Type: kind, Bytes: written})
		if diags.HasErrors() {
			continue
		}
		if cty.NormalizeString(decoded) == parsed {
			return decoded
		}
		if restored, ok := restoreWords(parsed, strings.Fields(decoded)); ok {
			return restored
		}
	}
	return parsed
}

// restoreWords puts the written words back into parsed, from which ~ markers
// and heredoc indents have taken only white space.
func restoreWords(parsed string, words []string) (string, bool) {
	var restored strings.Builder
	for _, word := range words {
		space, rest, found := strings.Cut(parsed, cty.NormalizeString(word))
		if !found || strings.TrimSpace(space) != "" {
			return "", false
		}
		restored.WriteString(space + word)
		parsed = rest
	}
	return restored.String() + parsed, strings.TrimSpace(parsed) == ""
}
