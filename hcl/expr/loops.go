package expr

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// variable is a name that a for expression binds, or the item of a splat.
type variable struct {
	name string
	item *hclsyntax.AnonSymbolExpr
	path string
}

func (c *compiler) readSlot(at hcl.Range, slot int) *node {
	return &node{at: at, path: c.variables[slot].path, outermost: slot + 1, eval: func(f *frame) (Value, error) {
		return f.slots[slot], nil
	}}
}

// reserve makes room for the slots below end.
func (f *frame) reserve(end int) {
	for len(f.slots) < end {
		f.slots = append(f.slots, Value{})
	}
}

// bind returns the node of a loop, whose own variables start at slot first.
func (c *compiler) bind(at hcl.Range, first int, inputs ...*node) *node {
	c.variables = c.variables[:first]
	n := derive(at, inputs...)
	if n.outermost > first {
		n.outermost = 0
	}
	return n
}

// forLoop is a for expression. Its key and value are in slot and the next.
type forLoop struct {
	*node
	slot                     int
	over, filter, key, value *node
	grouped                  bool
}

func (c *compiler) loop(e *hclsyntax.ForExpr) *node {
	l := &forLoop{slot: len(c.variables), over: c.compile(e.CollExpr), grouped: e.Group}
	c.variables = append(c.variables, variable{name: e.KeyVar, path: e.KeyVar}, variable{name: e.ValVar, path: e.ValVar})
	inputs := []*node{l.over}
	part := func(e hclsyntax.Expression) *node {
		if e == nil {
			return nil
		}
		inputs = append(inputs, c.compile(e))
		return inputs[len(inputs)-1]
	}
	l.key, l.value, l.filter = part(e.KeyExpr), part(e.ValExpr), part(e.CondExpr)
	l.node = c.bind(e.SrcRange, l.slot, inputs...)
	expect(l.node, l.over, toCollection)
	return c.finish(l.node, l.run)
}

func toCollection(v Value) (Value, error) {
	if !v.isCollection() {
		return v, mismatch("a list or an object", v)
	}
	return v, nil
}

func (l *forLoop) run(f *frame) (Value, error) {
	over, err := as(f, l.over, toCollection)
	if err != nil {
		return over, err
	}
	in, out := over.open(), &collection{kind: KindList}
	if l.key != nil {
		out.kind = KindObject
	}
	if err := f.spend(len(in.items) * stepCost); err != nil {
		return Value{}, l.locate(err)
	}
	if l.filter == nil {
		out.items = make([]Value, 0, len(in.items))
	}
	f.reserve(l.slot + 2)
	for i, item := range in.items {
		key := Int(int64(i))
		if over.Kind() == KindObject {
			key = String(in.keys[i])
		} else if in.set {
			key = item
		}
		f.slots[l.slot], f.slots[l.slot+1] = key, item
		if err := l.step(f, out); err != nil {
			return Value{}, err
		}
	}
	result := Value{parts: out}
	return result, l.locate(f.spendOn(result))
}

func (l *forLoop) step(f *frame, out *collection) error {
	if l.filter != nil {
		if keep, err := as(f, l.filter, Value.toBool); err != nil || !keep {
			return err
		}
	}
	v, err := l.value.eval(f)
	if err != nil {
		return err
	}
	if l.key == nil {
		out.items = append(out.items, v)
		return nil
	}
	key, err := as(f, l.key, Value.toText)
	if err == nil {
		err = l.locate(f.spend(len(key) / 4))
	}
	switch {
	case err != nil:
		return err
	case l.grouped:
		out.group(key, v)
	case out.find(key) >= 0:
		return l.key.locate(fmt.Errorf("two items give the key %s; to group them, write ... after the value", quote(key)))
	default:
		out.put(key, v)
	}
	return nil
}

// splat treats null as an empty list, and any other single value as a list of it.
func (c *compiler) splat(e *hclsyntax.SplatExpr) *node {
	source, slot := c.compile(e.Source), len(c.variables)
	item := variable{item: e.Item}
	if source.path != "" {
		item.path = source.path + "[*]"
	}
	c.variables = append(c.variables, item)
	each := c.compile(e.Each)
	n := c.bind(e.SrcRange, slot, source, each)
	return c.finish(n, func(f *frame) (Value, error) {
		over, err := source.eval(f)
		if err != nil || over.Kind() == KindNull {
			return List(nil), err
		}
		items := []Value{over}
		if over.Kind() == KindList {
			items = over.Elements()
		}
		if err := f.spend(len(items) * (stepCost + elementCost)); err != nil {
			return Value{}, n.locate(err)
		}
		f.reserve(slot + 1)
		results := make([]Value, len(items))
		for i, item := range items {
			f.slots[slot] = item
			if results[i], err = each.eval(f); err != nil {
				return Value{}, err
			}
		}
		return List(results), nil
	})
}

func (c *compiler) splatItem(e *hclsyntax.AnonSymbolExpr) *node {
	return c.readSlot(e.SrcRange, slices.IndexFunc(c.variables, func(v variable) bool { return v.item == e }))
}
