package expr

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/plugins/api"
)

func (c *compiler) template(e *hclsyntax.TemplateExpr) *node {
	pieces := c.compileAll(e.Parts)
	n := derive(e.SrcRange, pieces...)
	n.pieces, n.sources = pieces, nil
	for _, piece := range pieces {
		expect(n, piece, Value.toText)
	}
	return c.finish(n, func(f *frame) (Value, error) {
		texts, size := make([]string, 0, 8), 0
		for _, piece := range pieces {
			text, err := as(f, piece, Value.toText)
			if err != nil {
				return Value{}, err
			}
			texts, size = append(texts, text), size+len(text)
		}
		if size > maxResult {
			return Value{}, n.locate(errTooLarge)
		}
		return String(strings.Join(texts, "")), n.locate(f.spend(size))
	})
}

// templateLoop compiles a %{ for } directive.
func (c *compiler) templateLoop(e *hclsyntax.TemplateJoinExpr) *node {
	turns := c.compile(e.Tuple)
	n := derive(e.Range(), turns)
	n.sources = nil
	return c.finish(n, func(f *frame) (Value, error) {
		list, err := turns.eval(f)
		if err != nil {
			return list, err
		}
		joined, err := join("", list.Elements())
		if err == nil {
			err = f.spendOn(joined)
		}
		return joined, n.locate(err)
	})
}

// addPart appends text to parts, which starts as one empty fixed part.
func addPart(parts api.Template, text string, fixed bool) api.Template {
	endsFixed := len(parts)%2 == 1
	switch {
	case fixed && endsFixed:
		parts[len(parts)-1] += text
		return parts
	case !fixed && !endsFixed:
		parts = append(parts, "")
	}
	return append(parts, text)
}

// arm follows conditionals to the node that gives n's value.
func (n *node) arm(f *frame) (*node, error) {
	var err error
	for err == nil && n.branch != nil {
		n, err = n.branch.choose(f)
	}
	return n, err
}

// evalParts appends the text of n, keeping apart what came from the message.
func evalParts(f *frame, n *node, parts api.Template) (api.Template, error) {
	n, err := n.arm(f)
	if err != nil {
		return nil, err
	}
	if n.pieces == nil {
		text, err := as(f, n, Value.toText)
		return addPart(parts, text, n.constant), err
	}
	for _, piece := range n.pieces {
		if parts, err = evalParts(f, piece, parts); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// outline appends what evalParts would, with nothing for per-message parts. It
// reports false if that depends on the message.
func outline(n *node, parts api.Template) (api.Template, bool) {
	switch {
	case n.constant:
		text, err := n.value.toText()
		return addPart(parts, text, true), err == nil
	case n.branch != nil:
		yes, yesOK := outline(n.branch.yes, slices.Clone(parts))
		no, noOK := outline(n.branch.no, parts)
		return yes, yesOK && noOK && slices.Equal(yes, no)
	case n.pieces == nil:
		return addPart(parts, "", false), true
	}
	for _, piece := range n.pieces {
		var ok bool
		if parts, ok = outline(piece, parts); !ok {
			return nil, false
		}
	}
	return parts, true
}

// listsTemplates says that n is written as a list, for a setting such as a
// command, in which each element has its own fixed and per-message parts.
func (s setting) listsTemplates(n *node) bool {
	return n.elements != nil && s.Type.Kind == api.KindList && s.Type.Elem != nil && s.Type.Elem.Kind == api.KindTemplate
}

// appendTemplates appends such a list, with the parts that cut gives each element.
func (s setting) appendTemplates(out []byte, n *node, cut func(*node) (api.Template, error)) ([]byte, error) {
	out = append(out, '[')
	for i, element := range n.elements {
		parts, err := cut(element)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		if out, err = s.appendTemplate(out, parts); err != nil {
			return nil, element.locate(err)
		}
	}
	return append(out, ']'), nil
}
