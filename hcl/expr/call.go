package expr

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// call is a compiled call of a function.
type call struct {
	*node
	fn   *function
	args []*node
	// ready holds the arguments that were converted at load, by position.
	ready []*Value
	// expanded is the list that gives the last arguments, if there is one.
	expanded *node
}

func (c *compiler) call(e *hclsyntax.FunctionCallExpr) *node {
	args := c.compileAll(e.Args)
	n := derive(e.Range(), args...)
	if refused := c.checkCall(e); refused {
		n.varies = true
		return n
	}
	fn := library()[e.Name]
	if fn.run == nil {
		return c.guard(n, args, e.Name == "can")
	}
	n.varies = n.varies || fn.traits&varies != 0
	if fn.traits&atLoad != 0 {
		n.loadOnly = e
	}
	k := &call{node: n, fn: fn, args: args, ready: make([]*Value, len(args))}
	if e.ExpandFinal {
		k.args, k.expanded = args[:len(args)-1], args[len(args)-1]
	}
	for i, arg := range k.args {
		if !arg.constant {
			continue
		}
		v, err := fn.convert(i, arg.value, arg.path)
		switch {
		case err == nil:
			k.ready[i] = &v
		case fn.param(i).compiled:
			// Inside can(), this would otherwise be false for every message.
			c.report(arg.at, "Invalid argument", "%v.", err)
			n.varies = true
		case !n.known():
			n.failures = append(n.failures, &fault{&arg.at, err})
		}
	}
	return c.finish(n, k.evaluate)
}

// checkCall reports what is wrong with a call whatever its arguments' values.
func (c *compiler) checkCall(e *hclsyntax.FunctionCallExpr) (refused bool) {
	fn, count := library()[e.Name], len(e.Args)
	switch {
	case fn == nil:
		c.report(e.NameRange, "Unknown function", "There is no function named %q.%s", e.Name, didYouMean(e.Name, slices.Sorted(maps.Keys(library()))))
		return true
	case fn.traits&varies != 0 && !c.env.PerMessage:
		c.needsMessage(e.Range(), e.Name+"()")
		return true
	case fn.run == nil && e.ExpandFinal:
		c.report(e.Range(), "Invalid argument", "The arguments of %s() cannot be expanded with \"...\".", e.Name)
		return true
	case e.ExpandFinal:
		count = max(count-1, fn.required) // The list may give any number.
	}
	err := fn.checkCount(count)
	if err != nil {
		c.report(e.Range(), "Wrong number of arguments", "%v.", err)
	}
	return err != nil
}

func (fn *function) checkCount(count int) error {
	switch {
	case count < fn.required:
		return fmt.Errorf("%s() lacks its argument %q; it is called as %s", fn.name, fn.params[count].name, fn.signature)
	case count > len(fn.params) && !fn.variadic:
		return fmt.Errorf("%s() has too many arguments; it is called as %s", fn.name, fn.signature)
	}
	return nil
}

func (fn *function) param(i int) *param { return &fn.params[min(i, len(fn.params)-1)] }

func (fn *function) convert(i int, v Value, path string) (Value, error) {
	p := fn.param(i)
	v, err := p.convert(v)
	if err == nil {
		return v, nil
	}
	if path != "" {
		path = " (" + path + ")"
	}
	return v, fmt.Errorf("%s(), argument %q%s: %w", fn.name, p.name, path, err)
}

func (k *call) evaluate(f *frame) (Value, error) {
	base := len(f.stack)
	var result Value
	err := k.push(f)
	if err == nil {
		result, err = k.fn.run(f, f.stack[base:])
		if k.fn.traits&selects == 0 {
			err = cmp.Or(f.spendReading(f.stack[base:]), err, f.spendOn(result))
			if err == nil && f.load != nil && f.load.OnCall != nil {
				f.load.OnCall(f.stack[base:], result)
			}
		}
		if err != nil {
			err = k.locate(&callError{k.fn.name, err})
		}
	}
	clear(f.stack[base:])
	f.stack = f.stack[:base]
	return result, err
}

// push puts the converted arguments on the frame's stack.
func (k *call) push(f *frame) error {
	for i, arg := range k.args {
		if ready := k.ready[i]; ready != nil {
			f.stack = append(f.stack, *ready)
			continue
		}
		v, err := arg.eval(f)
		if err == nil {
			v, err = k.fn.convert(i, v, arg.path)
		}
		if err != nil {
			return arg.locate(err)
		}
		f.stack = append(f.stack, v)
	}
	if k.expanded == nil {
		return nil
	}
	list, err := as(f, k.expanded, only(KindList))
	if err != nil {
		return err
	}
	items := list.Elements()
	if err := k.fn.checkCount(len(k.args) + len(items)); err != nil {
		return k.locate(err)
	}
	for i, item := range items {
		v, err := k.fn.convert(len(k.args)+i, item, "")
		if err != nil {
			return k.expanded.locate(err)
		}
		f.stack = append(f.stack, v)
	}
	return nil
}

// guard compiles try() or can(), whose arguments may fail.
func (c *compiler) guard(n *node, args []*node, isCan bool) *node {
	n.failures = slices.DeleteFunc(n.failures, func(failure *fault) bool { return !isLimit(failure) })
	if isCan {
		n.sources = nil
		return c.finish(n, func(f *frame) (Value, error) {
			_, err := args[0].eval(f)
			if err != nil && isLimit(err) {
				return Value{}, err
			}
			return Bool(err == nil), nil
		})
	}
	for _, arg := range args {
		if arg.constant && len(n.failures) == 0 {
			return arg
		}
		if !arg.known() {
			break
		}
	}
	return c.finish(n, func(f *frame) (v Value, err error) {
		for _, arg := range args {
			if v, err = arg.eval(f); err == nil || isLimit(err) {
				break
			}
		}
		return v, err
	})
}
