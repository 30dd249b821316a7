package expr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/runtime/model"
)

// evaluator computes a node's value. Its errors are faults.
type evaluator func(*frame) (Value, error)

// node is a compiled sub-expression.
type node struct {
	eval evaluator
	at   hcl.Range
	// path names the value in errors, as "body.items[0]". It may be empty.
	path string

	constant bool
	value    Value

	// varies is set if the value depends on a message, or has a load error.
	varies bool
	// outermost is one more than the lowest slot of the loop variables that
	// the node reads but does not bind, or 0 if there are none.
	outermost int
	// failures are the parts that fail whenever they are evaluated.
	failures []*fault
	// loadOnly is a call in the node that must be folded away.
	loadOnly *hclsyntax.FunctionCallExpr
	// sources are the nodes whose references can end up in the value.
	sources []*node

	// These show the node's shape, where a setting can make use of it.
	pieces   []*node // of a template
	elements []*node // of a list
	branch   *branch // of a conditional
	// emit, if set, appends the value as JSON without building it.
	emit func(*frame, []byte) ([]byte, error)
}

type compiler struct {
	env   *Env
	diags hcl.Diagnostics
	// folder is the frame in which constants are evaluated.
	folder *frame
	// variables are the loop variables in scope, by slot.
	variables []variable
	depth     int
	// constants are the values of the largest parts that are known at load.
	constants []Value
}

func (c *compiler) report(at hcl.Range, summary, format string, args ...any) *node {
	c.diags = append(c.diags, &hcl.Diagnostic{
		Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at,
	})
	return broken(at)
}

// broken stands for an expression with a load error. It is never evaluated.
func broken(at hcl.Range) *node { return &node{at: at, varies: true} }

func constant(at hcl.Range, v Value) *node {
	return &node{at: at, constant: true, value: v, eval: func(*frame) (Value, error) { return v, nil }}
}

// derive starts a node that is computed from inputs.
func derive(at hcl.Range, inputs ...*node) *node {
	n := &node{at: at, sources: inputs}
	for _, input := range inputs {
		n.varies = n.varies || input.varies
		if input.outermost != 0 && (n.outermost == 0 || input.outermost < n.outermost) {
			n.outermost = input.outermost
		}
		n.failures = append(n.failures, input.failures...)
		if n.loadOnly == nil {
			n.loadOnly = input.loadOnly
		}
	}
	return n
}

// known reports whether the node can be evaluated at load time.
func (n *node) known() bool { return !n.varies && n.outermost == 0 }

// finish gives n its evaluator, and folds it if it can be evaluated now.
func (c *compiler) finish(n *node, eval evaluator) *node {
	n.eval = eval
	if !n.known() {
		return n
	}
	v, err := eval(c.folder)
	if err == nil {
		_, _, err = measure(v)
		err = n.locate(err)
	}
	if err == nil {
		folded := constant(n.at, v)
		folded.path = n.path
		return folded
	}
	if failure, _ := errors.AsType[*fault](err); !slices.Contains(n.failures, failure) {
		n.failures = append(n.failures, failure)
	}
	return &node{at: n.at, failures: n.failures, eval: func(*frame) (Value, error) { return Value{}, err }}
}

func (n *node) references() []model.Ref {
	var refs []model.Ref
	for _, text := range n.value.appendTexts(nil, KindRef) {
		refs = append(refs, model.Ref(text))
	}
	for _, source := range n.sources {
		refs = append(refs, source.references()...)
	}
	return refs
}

func (c *compiler) compile(e hcl.Expression) *node {
	if c.depth >= maxExpressionDepth {
		if c.diags.HasErrors() { // Each operand at this depth would say the same.
			return broken(e.Range())
		}
		return c.report(e.Range(), "Expression too deep", "Expressions nest at most %d deep. Move parts of this one into locals.", maxExpressionDepth)
	}
	c.depth++
	before := len(c.constants)
	n := c.compileKind(e)
	if c.depth--; n.constant {
		c.constants = append(c.constants[:before], n.value)
	}
	return n
}

func (c *compiler) compileKind(e hcl.Expression) *node {
	switch e := e.(type) {
	case *hclsyntax.LiteralValueExpr:
		return c.literal(e.Val, e.SrcRange, c.env.Source)
	case *hclsyntax.ParenthesesExpr:
		return c.compile(e.Expression)
	case *hclsyntax.TemplateWrapExpr:
		return c.compile(e.Wrapped)
	case *hclsyntax.TemplateExpr:
		return c.template(e)
	case *hclsyntax.TemplateJoinExpr:
		return c.templateLoop(e)
	case *hclsyntax.ScopeTraversalExpr:
		return c.traverse(c.root(e.Traversal))
	case *hclsyntax.RelativeTraversalExpr:
		return c.traverse(c.compile(e.Source), e.Traversal)
	case *hclsyntax.IndexExpr:
		return c.index(e.Range(), c.compile(e.Collection), c.compile(e.Key))
	case *hclsyntax.TupleConsExpr:
		return c.list(e)
	case *hclsyntax.ObjectConsExpr:
		return c.object(e)
	case *hclsyntax.ObjectConsKeyExpr:
		return c.objectKey(e)
	case *hclsyntax.ConditionalExpr:
		return c.conditional(e)
	case *hclsyntax.UnaryOpExpr:
		return c.unary(e)
	case *hclsyntax.BinaryOpExpr:
		return c.binary(e)
	case *hclsyntax.ForExpr:
		return c.loop(e)
	case *hclsyntax.SplatExpr:
		return c.splat(e)
	case *hclsyntax.AnonSymbolExpr:
		return c.splatItem(e)
	case *hclsyntax.FunctionCallExpr:
		return c.call(e)
	}
	return c.report(e.Range(), "Invalid expression", "This is not an expression in HCL's native syntax.")
}

func (c *compiler) compileAll(expressions []hclsyntax.Expression) []*node {
	nodes := make([]*node, len(expressions))
	for i, e := range expressions {
		nodes[i] = c.compile(e)
	}
	return nodes
}

// as evaluates n and converts its value, blaming n if that cannot be done.
func as[T any](f *frame, n *node, convert func(Value) (T, error)) (T, error) {
	v, err := n.eval(f)
	if err != nil {
		var none T
		return none, err
	}
	converted, err := convert(v)
	if err != nil {
		err = n.blame(err)
	}
	return converted, err
}

// expect notes a failure in n if input is a constant that convert refuses.
func expect[T any](n, input *node, convert func(Value) (T, error)) {
	if n.known() || !input.constant {
		return
	}
	if _, err := as(nil, input, convert); err != nil {
		failure, _ := errors.AsType[*fault](err)
		n.failures = append(n.failures, failure)
	}
}
