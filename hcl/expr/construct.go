package expr

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

func (c *compiler) list(e *hclsyntax.TupleConsExpr) *node {
	elements := c.compileAll(e.Exprs)
	n := derive(e.SrcRange, elements...)
	n.elements = elements
	return c.finish(n, func(f *frame) (Value, error) {
		items, err := evalAll(f, make([]Value, 0, len(elements)), elements)
		if err != nil {
			return Value{}, err
		}
		return List(items), n.locate(f.spendOnCollection(len(items)))
	})
}

func evalAll(f *frame, values []Value, nodes []*node) ([]Value, error) {
	for _, n := range nodes {
		v, err := n.eval(f)
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, nil
}

func (c *compiler) object(e *hclsyntax.ObjectConsExpr) *node {
	var keys, values []*node
	for _, item := range e.Items {
		keys, values = append(keys, c.compile(item.KeyExpr)), append(values, c.compile(item.ValueExpr))
	}
	n := derive(e.SrcRange, slices.Concat(keys, values)...)
	for _, key := range keys {
		expect(n, key, Value.toText)
	}
	if shape, ok := fixedShape(keys); ok {
		n.emit = objectEmitter(shape.keys, values)
		return c.finish(n, func(f *frame) (Value, error) {
			items, err := evalAll(f, make([]Value, 0, len(values)), values)
			if err != nil {
				return Value{}, err
			}
			return shape.withItems(items), n.locate(f.spendOnCollection(len(items)))
		})
	}
	return c.finish(n, func(f *frame) (Value, error) {
		object := newObject(len(keys))
		for i, key := range keys {
			name, err := as(f, key, Value.toText)
			if err != nil {
				return Value{}, err
			}
			v, err := values[i].eval(f)
			if err != nil {
				return Value{}, err
			}
			object.put(name, v)
		}
		return object.asObject(), n.locate(f.spendOnCollection(len(keys)))
	})
}

// fixedShape returns an object with these keys, if they are distinct strings
// that are known at load.
func fixedShape(keys []*node) (*collection, bool) {
	shape := newObject(len(keys))
	for _, key := range keys {
		if key.value.Kind() != KindString {
			return nil, false
		}
		shape.put(key.value.text, Value{})
	}
	return shape, len(shape.keys) == len(keys)
}

// objectEmitter writes an object straight into the result, with its keys
// encoded ahead. It is nil if a key cannot be encoded.
func objectEmitter(keys []string, values []*node) func(*frame, []byte) ([]byte, error) {
	labels := make([][]byte, len(keys))
	for i, key := range keys {
		label, err := appendQuoted([]byte{','}, key)
		if err != nil {
			return nil
		}
		if i == 0 {
			label = label[1:]
		}
		labels[i] = append(label, ':')
	}
	return func(f *frame, out []byte) ([]byte, error) {
		out = append(out, '{')
		var err error
		for i, value := range values {
			if out, err = value.appendJSON(f, append(out, labels[i]...)); err != nil {
				return out, err
			}
		}
		return append(out, '}'), nil
	}
}

// appendJSON evaluates the node, and writes its value.
func (n *node) appendJSON(f *frame, out []byte) ([]byte, error) {
	if n.emit != nil {
		return n.emit(f, out)
	}
	v, err := n.eval(f)
	if err != nil {
		return out, err
	}
	if out, err = appendJSON(out, v); err != nil {
		return out, n.blame(err)
	}
	return out, nil
}

func (c *compiler) objectKey(e *hclsyntax.ObjectConsKeyExpr) *node {
	if !e.ForceNonLiteral {
		if path, ok := e.Wrapped.(*hclsyntax.ScopeTraversalExpr); ok && len(path.Traversal) > 1 {
			return c.report(e.Range(), "Ambiguous key",
				"Put this key in parentheses to use its value, or in quotes to use it as it is written.")
		}
		if name := hcl.ExprAsKeyword(e.Wrapped); name != "" {
			return constant(e.Range(), String(name))
		}
	}
	return c.compile(e.Wrapped)
}
