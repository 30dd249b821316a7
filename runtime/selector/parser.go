package selector

import (
	"slices"
	"strings"
)

// parser compiles as it descends. From the loosest binding to the tightest:
// OR, AND, NOT, comparisons, + and -, * and /, signs.
type parser struct {
	lexer
	depth int
}

// selector returns nil for a blank text.
func (p *parser) selector() condition {
	if p.start(); p.token.kind == endToken {
		return nil
	}
	whole := p.or()
	if p.token.kind != endToken {
		p.fail(p.token.at, "unexpected %s: conditions are joined by AND or OR", p.token)
	}
	return p.asCondition(whole)
}

func (p *parser) sees(symbols ...string) bool {
	return p.token.kind == symbolToken && slices.Contains(symbols, p.token.text)
}

func (p *parser) accept(symbol string) bool {
	seen := p.sees(symbol)
	if seen {
		p.advance()
	}
	return seen
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		p.fail(p.token.at, "expected %s but found %s", symbol, p.token)
	}
}

// nested parses one level deeper.
func (p *parser) nested(parse func() operand) operand {
	if p.depth++; p.depth > maxDepth {
		p.fail(p.token.at, "a selector may be nested at most %d deep", maxDepth)
	}
	defer func() { p.depth-- }()
	return parse()
}

func (p *parser) or() operand  { return p.joined("OR", p.and, anyOf) }
func (p *parser) and() operand { return p.joined("AND", p.not, allOf) }

func (p *parser) joined(word string, part func() operand, join func(...condition) condition) operand {
	first := part()
	if !p.sees(word) {
		return first
	}
	parts := []condition{p.asCondition(first)}
	for p.accept(word) {
		parts = append(parts, p.asCondition(part()))
	}
	return operand{at: first.at, condition: join(parts...)}
}

func (p *parser) not() operand {
	at := p.token.at
	if !p.accept("NOT") {
		return p.predicate()
	}
	return operand{at: at, condition: negate(p.asCondition(p.nested(p.not)))}
}

func (p *parser) predicate() operand {
	left := p.sum()
	var test condition
	switch {
	case p.sees("=", "<>"):
		operator := p.advance().text
		test = p.equality(left, operator, p.sum())
	case p.sees("<", "<=", ">", ">="):
		operator := p.advance().text
		test = compareNumbers(p.asNumber(left), operator, p.asNumber(p.sum()))
	case p.accept("IS"):
		test = p.isNull(left)
	case p.sees("NOT", "BETWEEN", "IN", "LIKE"):
		test = p.negatable(left, p.accept("NOT"))
	default:
		return left
	}
	return operand{at: left.at, condition: test}
}

func (p *parser) isNull(left operand) condition {
	negated := p.accept("NOT")
	p.expect("NULL")
	if !left.named {
		p.fail(left.at, "IS NULL must follow a header's name%s", left.advice())
	}
	return negateIf(negated, isNull(left.text))
}

func (p *parser) negatable(left operand, negated bool) condition {
	switch {
	case p.accept("BETWEEN"):
		value, low := p.asNumber(left), p.asNumber(p.sum())
		p.expect("AND")
		high := p.asNumber(p.sum())
		if negated {
			return anyOf(compareNumbers(value, "<", low), compareNumbers(value, ">", high))
		}
		return allOf(compareNumbers(value, ">=", low), compareNumbers(value, "<=", high))
	case p.accept("IN"):
		return negateIf(negated, testText(p.asHeader(left, "IN"), p.list()))
	case p.accept("LIKE"):
		return negateIf(negated, testText(p.asHeader(left, "LIKE"), p.pattern().matches))
	}
	p.fail(p.token.at, "expected BETWEEN, IN or LIKE after NOT but found %s", p.token)
	return nil
}

func (p *parser) list() func(string) bool {
	members := map[string]bool{}
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		members[p.stringLiteral("IN").text] = true
	}
	p.expect(")")
	return func(text string) bool { return members[text] }
}

func (p *parser) pattern() pattern {
	written := p.stringLiteral("LIKE")
	escape := noEscape
	if p.accept("ESCAPE") {
		given := p.stringLiteral("ESCAPE")
		if characters := []rune(given.text); len(characters) == 1 {
			escape = characters[0]
		} else {
			p.fail(given.at, "ESCAPE takes exactly one character")
		}
	}
	compiled, ok := compilePattern(written.text, escape)
	if !ok {
		p.fail(written.at, "in this pattern the escape character %q must be followed by %%, _ or itself", escape)
	}
	return compiled
}

func (p *parser) stringLiteral(after string) token {
	if p.token.kind != stringToken {
		p.fail(p.token.at, "%s takes text in single quotes, but found %s", after, p.token)
	}
	return p.advance()
}

func (p *parser) sum() operand     { return p.arithmetic(p.product, "+", "-") }
func (p *parser) product() operand { return p.arithmetic(p.signed, "*", "/") }

func (p *parser) arithmetic(part func() operand, operators ...string) operand {
	first := part()
	if !p.sees(operators...) {
		return first
	}
	start, hyphenated := p.asNumber(first), first.named && p.sees("-")
	var steps []step
	for p.sees(operators...) {
		operator := p.advance().text[0]
		steps = append(steps, step{operator, p.asNumber(part())})
	}
	return operand{at: first.at, number: calculate(start, steps), hyphenated: hyphenated}
}

func (p *parser) signed() operand {
	if !p.sees("+", "-") {
		return p.primary()
	}
	sign := p.advance()
	if p.token.kind == numberToken {
		// Read with its sign, as the least integer has no positive twin.
		return p.numberLiteral(sign.at, sign.text+p.advance().text)
	}
	steps := []step{{sign.text[0], p.asNumber(p.nested(p.signed))}}
	return operand{at: sign.at, number: calculate(constant(integer(0)), steps)}
}

func (p *parser) numberLiteral(at int, text string) operand {
	value, err := parseLiteral(text)
	if err != nil {
		p.fail(at, "%.40s %v", text, err)
	}
	return operand{at: at, number: constant(value)}
}

func (p *parser) primary() operand {
	at := p.token.at
	switch {
	case p.token.kind == numberToken:
		return p.numberLiteral(at, p.advance().text)
	case p.token.kind == stringToken:
		return operand{at: at, text: constantText(p.advance().text)}
	case p.token.kind == nameToken, p.token.kind == quotedToken:
		return p.name()
	case p.sees("TRUE", "FALSE"):
		return operand{at: at, condition: constant(truthOf(p.advance().text == "TRUE"))}
	case p.accept("("):
		inner := p.nested(p.or)
		p.expect(")")
		inner.quoted = ""
		return inner
	case p.sees("NULL"):
		p.fail(at, "nothing equals NULL: test for a missing header with IS NULL or IS NOT NULL")
	default:
		p.fail(at, "expected a header's name or a value but found %s", p.token)
	}
	return operand{at: at}
}

func (p *parser) name() operand {
	name := p.advance()
	named, builtIn := field(name.text)
	switch {
	case name.text == "":
		p.fail(name.at, "double quotes name a header; the empty string is written ''")
	case p.sees("("):
		p.fail(name.at, "%s is followed by (, but selectors have no functions", name)
	case !builtIn && name.kind == nameToken && strings.HasPrefix(name.text, "JMS"):
		p.fail(name.at, "%s is not one of JMSPriority, JMSMessageID, JMSCorrelationID and JMSTimestamp; "+
			"put it in double quotes if a header has that name", name)
	}
	named.at, named.named = name.at, true
	if name.kind == quotedToken {
		named.quoted = name.text
	}
	return named
}
