package expr

import "github.com/hashicorp/hcl/v2/hclsyntax"

// branch is a conditional whose condition is not known at load.
type branch struct{ condition, yes, no *node }

func (b *branch) choose(f *frame) (*node, error) {
	holds, err := as(f, b.condition, Value.toBool)
	if holds {
		return b.yes, err
	}
	return b.no, err
}

// conditional gives the chosen arm as it is. HCL would convert it to a type
// that suits both arms, turning 1 into "1".
func (c *compiler) conditional(e *hclsyntax.ConditionalExpr) *node {
	b := &branch{c.compile(e.Condition), c.compile(e.TrueResult), c.compile(e.FalseResult)}
	if b.condition.constant {
		if arm, err := b.choose(c.folder); err == nil {
			return arm
		}
	}
	n := derive(e.SrcRange, b.condition, b.yes, b.no)
	n.branch, n.sources = b, []*node{b.yes, b.no}
	expect(n, b.condition, Value.toBool)
	return c.finish(n, func(f *frame) (Value, error) {
		arm, err := b.choose(f)
		if err != nil {
			return Value{}, err
		}
		return arm.eval(f)
	})
}

func (c *compiler) unary(e *hclsyntax.UnaryOpExpr) *node {
	operand := c.compile(e.Val)
	n := derive(e.SrcRange, operand)
	if e.Op == hclsyntax.OpLogicalNot {
		return c.finish(n, func(f *frame) (Value, error) {
			holds, err := as(f, operand, Value.toBool)
			return Bool(!holds), err
		})
	}
	return c.finish(n, func(f *frame) (Value, error) {
		v, err := as(f, operand, Value.toNumber)
		if err == nil {
			v, err = negate(v)
		}
		return v, n.locate(err)
	})
}

func (c *compiler) binary(e *hclsyntax.BinaryOpExpr) *node {
	left, right := c.compile(e.LHS), c.compile(e.RHS)
	n := derive(e.SrcRange, left, right)
	n.sources = nil
	switch e.Op {
	case hclsyntax.OpLogicalAnd, hclsyntax.OpLogicalOr:
		return c.logical(n, left, right, e.Op == hclsyntax.OpLogicalOr)
	case hclsyntax.OpEqual, hclsyntax.OpNotEqual:
		want := e.Op == hclsyntax.OpEqual
		return c.finish(n, func(f *frame) (Value, error) {
			a, err := left.eval(f)
			if err != nil {
				return a, err
			}
			b, err := right.eval(f)
			if err != nil {
				return b, err
			}
			same := f.equal(a, b)
			return Bool(same == want), n.locate(f.spend(0))
		})
	}
	expect(n, left, Value.toNumber)
	expect(n, right, Value.toNumber)
	divides := e.Op == hclsyntax.OpDivide || e.Op == hclsyntax.OpModulo
	if divides && !n.known() && right.value.Kind() == KindNumber && isZero(right.value) {
		n.failures = append(n.failures, &fault{&n.at, errDivisionByZero})
	}
	apply := numericOperator(e.Op)
	return c.finish(n, func(f *frame) (Value, error) {
		a, err := as(f, left, Value.toNumber)
		if err != nil {
			return a, err
		}
		b, err := as(f, right, Value.toNumber)
		if err != nil {
			return b, err
		}
		result, err := apply(a, b)
		if err == nil && result.text != "" {
			err = f.spendOnNumber(result)
		}
		return result, n.locate(err)
	})
}

// logical evaluates right only if left is not the decisive value.
func (c *compiler) logical(n, left, right *node, decisive bool) *node {
	if holds, err := left.value.toBool(); err == nil && holds == decisive {
		return constant(n.at, Bool(decisive))
	}
	expect(n, left, Value.toBool)
	expect(n, right, Value.toBool)
	return c.finish(n, func(f *frame) (Value, error) {
		holds, err := as(f, left, Value.toBool)
		if err == nil && holds != decisive {
			holds, err = as(f, right, Value.toBool)
		}
		return Bool(holds), err
	})
}

func numericOperator(op *hclsyntax.Operation) func(a, b Value) (Value, error) {
	switch op {
	case hclsyntax.OpAdd:
		return add
	case hclsyntax.OpSubtract:
		return subtract
	case hclsyntax.OpMultiply:
		return multiply
	case hclsyntax.OpDivide:
		return divide
	case hclsyntax.OpModulo:
		return remainder
	}
	ifLess := op == hclsyntax.OpLessThan || op == hclsyntax.OpLessThanOrEqual
	ifSame := op == hclsyntax.OpLessThanOrEqual || op == hclsyntax.OpGreaterThanOrEqual
	return func(a, b Value) (Value, error) {
		order, err := compareNumbers(a, b)
		if order == 0 {
			return Bool(ifSame), err
		}
		return Bool(order < 0 == ifLess), err
	}
}
