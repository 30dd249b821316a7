package expr

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// The names that an expression can start with.
var (
	loadRoots    = []string{"var", "local", "each", "queue", "topic", "chain", "listener", "source", "trigger"}
	messageRoots = []string{"body", "text", "headers", "msg", "result", "state", "error"}
)

// root compiles the start of a traversal, and returns the steps that remain.
func (c *compiler) root(path hcl.Traversal) (*node, hcl.Traversal) {
	name, at, steps := path.RootName(), path[0].SourceRange(), path[1:]
	candidates := slices.Concat(loadRoots, messageRoots)
	for slot, variable := range slices.Backward(c.variables) {
		if variable.name == name {
			return c.readSlot(at, slot), steps
		}
		candidates = append(candidates, variable.name)
	}
	switch {
	case slices.Contains(loadRoots, name):
		return c.resolve(name, at, steps)
	case !slices.Contains(messageRoots, name):
		advice := didYouMean(name, candidates)
		if advice == "" {
			advice = " Text needs quotes; a variable is read as var.NAME, and a field of the message as body.NAME."
		}
		return c.report(at, "Unknown name", "There is nothing named %q.%s", name, advice), nil
	case !c.env.PerMessage:
		return c.needsMessage(at, name), nil
	case name == "error" && !c.env.InOnError:
		return c.report(at, "Not available here", "error is set only in an on_error block."), nil
	}
	return c.messageRoot(name, at, steps)
}

func (c *compiler) needsMessage(at hcl.Range, what string) *node {
	return c.report(at, "Not available here",
		"%s differs from message to message, but this value is fixed when the flow is loaded.", what)
}

// firstName returns the name that the first step selects, if it selects one,
// and extends at over the step.
func (c *compiler) firstName(at hcl.Range, steps hcl.Traversal) (string, hcl.Range, bool) {
	if len(steps) == 0 {
		return "", at, false
	}
	key := c.stepKey(steps[0])
	return key.value.Text(), hcl.RangeOver(at, key.at), true
}

func (c *compiler) resolve(root string, at hcl.Range, steps hcl.Traversal) (*node, hcl.Traversal) {
	name, at, ok := c.firstName(at, steps)
	switch {
	case !ok:
		return c.report(at, "Incomplete reference", "%s needs a name after it, as in %[1]s.NAME.", root), nil
	case c.env.Resolve == nil:
		return c.report(at, "Not available here", "%s.%s cannot be used here: give the value itself.", root, name), nil
	}
	v, diags := c.env.Resolve(root, name, at)
	if c.diags = append(c.diags, diags...); diags.HasErrors() {
		return broken(at), nil
	}
	n := constant(at, v)
	n.path = root + "." + name
	return n, steps[1:]
}

// perMessage returns a node that reads the message.
func perMessage(at hcl.Range, path string, read evaluator) *node {
	n := &node{at: at, path: path, varies: true}
	n.eval = func(f *frame) (Value, error) {
		v, err := read(f)
		return v, n.locate(err)
	}
	return n
}

func (c *compiler) messageRoot(name string, at hcl.Range, steps hcl.Traversal) (*node, hcl.Traversal) {
	switch name {
	case "body":
		return perMessage(at, name, (*frame).readBody), steps
	case "text":
		return perMessage(at, name, func(f *frame) (Value, error) { return String(asString(f.scope.Message.Body)), nil }), steps
	case "state":
		return perMessage(at, name, (*frame).readState), steps
	case "headers":
		return c.headers(at, steps)
	case "msg":
		return c.record(name, at, steps, messageFacts())
	case "error":
		return c.record(name, at, steps, errorFacts())
	}
	return c.result(at, steps)
}

// headers reads a named header without building the object of them all.
func (c *compiler) headers(at hcl.Range, steps hcl.Traversal) (*node, hcl.Traversal) {
	name, at, ok := c.firstName(at, steps)
	if !ok {
		return perMessage(at, "headers", func(f *frame) (Value, error) { return f.readHeaders(), nil }), nil
	}
	return perMessage(at, extendPath("headers", constant(at, String(name))), func(f *frame) (Value, error) {
		if header, ok := f.readHeader(name); ok {
			return header, nil
		}
		return Value{}, &missingError{"headers", f.readHeaders(), String(name)}
	}), steps[1:]
}

// record compiles a name whose attributes are known at load.
func (c *compiler) record(path string, at hcl.Range, steps hcl.Traversal, facts []fact) (*node, hcl.Traversal) {
	name, at, ok := c.firstName(at, steps)
	if !ok {
		return perMessage(at, path, func(f *frame) (Value, error) { return readFacts(f, facts) }), nil
	}
	var names []string
	for _, fact := range facts {
		if fact.name == name {
			return perMessage(at, path+"."+name, fact.read), steps[1:]
		}
		names = append(names, fact.name)
	}
	advice := didYouMean(name, names)
	if advice == "" {
		advice = " It has " + strings.Join(names, ", ") + "."
	}
	return c.report(at, "Unknown attribute", "%s has no attribute %q.%s", path, name, advice), nil
}

func (c *compiler) result(at hcl.Range, steps hcl.Traversal) (*node, hcl.Traversal) {
	name, at, ok := c.firstName(at, steps)
	if !ok {
		return perMessage(at, "result", (*frame).readResults), nil
	}
	if c.env.Results != nil && !slices.Contains(c.env.Results, name) {
		return c.report(at, "Unknown result", "No handler before this one has into = %q.%s", name, didYouMean(name, c.env.Results)), nil
	}
	return c.record("result."+name, at, steps[1:], resultFacts(name))
}
