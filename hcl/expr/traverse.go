package expr

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// traverse applies steps such as .name and [0] to from.
func (c *compiler) traverse(from *node, steps hcl.Traversal) *node {
	for _, step := range steps {
		from = c.index(step.SourceRange(), from, c.stepKey(step))
	}
	return from
}

func (c *compiler) stepKey(step hcl.Traverser) *node {
	if index, ok := step.(hcl.TraverseIndex); ok {
		return c.literalKey(index)
	}
	return constant(step.SourceRange(), String(step.(hcl.TraverseAttr).Name))
}

func (c *compiler) index(at hcl.Range, from, key *node) *node {
	n := derive(hcl.RangeOver(at, from.at), from, key)
	n.path, n.sources = extendPath(from.path, key), []*node{from}
	name, byName := key.value.text, key.value.Kind() == KindString
	return c.finish(n, func(f *frame) (Value, error) {
		in, err := from.eval(f)
		if err != nil {
			return in, err
		}
		if byName {
			if v, ok := in.Get(name); ok {
				return v, nil
			}
		}
		k, err := key.eval(f)
		if err != nil {
			return k, err
		}
		if k.Kind() == KindNull || k.isCollection() {
			return k, key.blame(mismatch("a string or number as the key", k))
		}
		if v, ok := lookup(in, k); ok {
			return v, nil
		}
		return Value{}, &fault{&key.at, &missingError{from.path, in, k}}
	})
}

func lookup(in, key Value) (Value, bool) {
	if in.Kind() != KindList {
		return in.Get(key.Text())
	}
	position, err := key.toInt()
	if err != nil {
		return Value{}, false
	}
	return in.at(position)
}

// extendPath names what key selects from path.
func extendPath(path string, key *node) string {
	switch {
	case path == "" || len(path) > 200:
		return ""
	case key.path != "":
		return path + "[" + key.path + "]"
	case key.value.Kind() == KindString && hclsyntax.ValidIdentifier(key.value.text):
		return path + "." + key.value.text
	case key.value.Kind() == KindString:
		return path + "[" + quote(key.value.text) + "]"
	case key.value.Kind() == KindNumber:
		return path + "[" + key.value.Text() + "]"
	}
	return path + "[…]"
}
