package selectors

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// ActiveMQ 5.17 departs from JMS in these ways, and flowd follows JMS.
//
// Cases are left out, by testCase.defined, where:
//   - the right side of = or <> is NULL: JMS says unknown, ActiveMQ true or false;
//   - <> is between unlike types: JMS says false, ActiveMQ true;
//   - a string is calculated with or stands as a condition, or two strings are
//     put in order, for which JMS defines no result.
//
// These are never generated:
//   - NOT before a comparison without parentheses: ActiveMQ binds it to the name;
//   - a whole number divided by another: Java truncates, ActiveMQ does not;
//   - products of literals past 32 bits, which ActiveMQ wraps around;
//   - NaN and -0.0, which ActiveMQ does not compare as Java's operators do;
//   - the suffixes f and d, and names outside ASCII, which ActiveMQ refuses.

// property is a header, or a JMS field, with the type that it has for ActiveMQ.
type property struct{ kind, name, value string }

type message []property

func (m message) kindOf(name string) string {
	if i := slices.IndexFunc(m, func(p property) bool { return p.name == name }); i >= 0 {
		return m[i].kind
	}
	return ""
}

type testCase struct {
	text string
	// present names must not be NULL, and typed ones must not hold a string.
	present, typed []string
	// ordered lists the pairs of operands of <, BETWEEN and the like.
	ordered [][2]string
}

func (c testCase) defined(m message) bool {
	isString := func(name string) bool { return m.kindOf(name) == "string" }
	return !slices.ContainsFunc(c.present, func(name string) bool { return m.kindOf(name) == "" }) &&
		!slices.ContainsFunc(c.typed, isString) &&
		!slices.ContainsFunc(c.ordered, func(pair [2]string) bool { return isString(pair[0]) && isString(pair[1]) })
}

type generator struct {
	*rand.Rand
	current testCase
	// names lists those that the current selector has used, in order.
	names []string
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }
func (g *generator) oneIn(n int) bool              { return g.IntN(n) == 0 }

func (g *generator) word(longest int, letters ...string) string {
	var word strings.Builder
	for range g.IntN(longest + 1) {
		word.WriteString(g.pick(letters...))
	}
	return word.String()
}

func (g *generator) text() string {
	if g.oneIn(2) {
		return g.pick("eu", "EU", "us", "", "it's")
	}
	return g.word(3, "a", "a", "b", "%", "_", ".", "\\", "!", "\n", "é", "😀", " ")
}

func (g *generator) message() message {
	m := message{
		{"field", "JMSPriority", fmt.Sprint(g.IntN(10))},
		{"field", "JMSTimestamp", fmt.Sprint(1_700_000_000_000 + g.Int64N(3))},
		{"field", "JMSMessageID", "ID:host-1:1:1:1:" + g.pick("1", "2")},
	}
	for _, p := range []property{
		{"field", "JMSCorrelationID", g.pick("eu", "a", "ab")},
		{"string", "region", g.text()},
		{"string", "$kind_2", g.text()},
		{"long", "count", g.pick("-3", "-1", "1", "2", "7", "8", "007", "+2")},
		{"long", "size", g.pick("1", "2", "3", "12", "-7", "5000")},
		{"long", "serial", g.pick("9007199254740992", "9007199254740993", "9223372036854775807", "-9223372036854775808", "0")},
		{"double", "price", g.pick("2.5", "-0.5", "7.0", "2.", ".25", "1.25e1", "-3E0")},
		{"boolean", "urgent", g.pick("true", "false", "TRUE", "False")},
		{"boolean", "paid", g.pick("true", "false")},
	} {
		if p.kind != "field" && p.kind != "string" && g.oneIn(12) {
			p.kind, p.value = "string", g.pick("n/a", "", "1,5", "NaN", "yes")
		}
		if !g.oneIn(4) {
			m = append(m, p)
		}
	}
	return m
}

func (g *generator) selector() testCase {
	g.current, g.names = testCase{}, nil
	g.current.text = g.condition(g.IntN(4))
	return g.current
}

func (g *generator) keyword(word string) string {
	return g.pick(" ", " ", "\t", "\n") + g.pick(word, word, strings.ToLower(word)) + " "
}

func (g *generator) maybeNot(word string) string {
	return g.pick("", g.keyword("NOT")) + g.keyword(word)
}

func (g *generator) name(choices ...string) string {
	g.names = append(g.names, g.pick(choices...))
	return g.names[len(g.names)-1]
}

// noting adds the names that part uses to a list.
func (g *generator) noting(list *[]string, part func() string) string {
	before := len(g.names)
	text := part()
	*list = append(*list, g.names[before:]...)
	return text
}

func (g *generator) condition(depth int) string {
	if depth == 0 {
		return g.predicate()
	}
	switch g.IntN(7) {
	case 0:
		return g.keyword("NOT") + "(" + g.condition(depth-1) + ")"
	case 1:
		return "(" + g.condition(depth-1) + ")"
	case 2:
		return "(" + g.condition(depth-1) + ") " + g.pick("=", "<>") + " " + g.pick("TRUE", "false")
	default:
		return g.condition(depth-1) + g.keyword(g.pick("AND", "OR")) + g.condition(g.IntN(depth))
	}
}

func (g *generator) predicate() string {
	switch g.IntN(12) {
	case 0:
		return g.name("region", "count", "urgent", "JMSCorrelationID", "JMSPriority") + g.keyword("IS") + g.maybeNot("NULL")
	case 1:
		list := quote(g.text())
		for range g.IntN(5) {
			list += ", " + quote(g.text())
		}
		return g.textName() + g.maybeNot("IN") + "(" + list + ")"
	case 2, 3:
		return g.textName() + g.maybeNot("LIKE") + g.pattern()
	case 4:
		return g.equality(false, g.textName, func() string { return quote(g.text()) })
	case 5:
		return g.flag()
	case 6:
		left := g.number()
		return left + g.maybeNot("BETWEEN") + g.bound(left) + g.keyword("AND") + g.bound(left)
	case 7:
		return g.equality(true, g.number, g.number)
	case 8:
		return g.pick("JMSTimestamp", "JMSPriority") + g.pick("<", "=", ">=") + g.pick("1700000000001", "4", "0")
	case 9:
		serial := func() string { return g.name("serial") }
		return g.equality(true, serial, func() string {
			return g.pick("9007199254740993", "9007199254740992L", "9007199254740992.0", "9223372036854775807", "-9223372036854775808", "0")
		})
	default:
		left := g.number()
		return left + g.pick("<", " <= ", " > ", ">=") + g.bound(left)
	}
}

// bound is a number that left is put in order with.
func (g *generator) bound(left string) string {
	right := g.number()
	g.current.ordered = append(g.current.ordered, [2]string{left, right})
	return right
}

// equality compares a with itself or with b, in either order. typed says that
// they are not strings.
func (g *generator) equality(typed bool, a, b func() string) string {
	if g.oneIn(5) {
		b = a
	} else if g.oneIn(5) {
		a, b = b, a
	}
	operator := g.pick("=", "<>")
	before := len(g.names)
	text := a() + " " + operator + " " + g.noting(&g.current.present, b)
	names := g.names[before:]
	if typed && len(names) == 2 && text == names[0]+" "+operator+" "+names[1] {
		// Nothing tells flowd that two bare headers are more than strings.
		g.names = g.names[:before]
		return g.predicate()
	}
	if typed && operator == "<>" {
		g.current.typed = append(g.current.typed, names...)
	}
	return text
}

func (g *generator) flag() string {
	name := func() string { return g.name("urgent", "paid") }
	if g.oneIn(2) {
		return g.pick("", g.keyword("NOT")) + g.noting(&g.current.typed, name)
	}
	return g.equality(true, name, func() string { return g.pick("TRUE", "FALSE", "true") })
}

func (g *generator) textName() string {
	return g.name("region", "region", "$kind_2", "$kind_2", "JMSCorrelationID", "JMSMessageID")
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (g *generator) pattern() string {
	if g.oneIn(3) {
		escape := g.pick("!", "\\")
		return quote(g.word(3, "%", "%", "_", "a", escape+"%", escape+"_", escape+escape)) + g.keyword("ESCAPE") + quote(escape)
	}
	return quote(g.word(4, "%", "%", "%", "_", "_", "a", "e", "u", ".", "\\", "é", "'", "ID:"))
}

// number is a plain value or a calculation.
func (g *generator) number() string {
	if !g.oneIn(3) {
		return g.value()
	}
	return g.noting(&g.current.typed, func() string { return g.sum(g.factor) })
}

// value is never zero, so that no product is -0.0.
func (g *generator) value() string {
	if g.oneIn(2) {
		return g.name("count", "size", "price")
	}
	return g.pick("1", "2", "3", "7", "-1", "-3", "12L", "0x7", "010", "2.5", "7.", ".25", "-0.5", "125E-1")
}

func (g *generator) factor() string {
	switch g.IntN(6) {
	case 0:
		return g.pick("- ", "+ ") + g.value()
	case 1:
		// Sums of values are binary fractions, so this is not zero either.
		return "(" + g.sum(g.value) + " + 0.1)"
	default:
		return g.value()
	}
}

func (g *generator) sum(factor func() string) string {
	var text strings.Builder
	for i := range 1 + g.IntN(3) {
		if i > 0 {
			text.WriteString(g.pick(" + ", " - "))
		}
		text.WriteString(factor() + g.pick("", "", " / 4.0", " / -.5"))
		if g.oneIn(3) {
			text.WriteString(" * " + factor())
		}
	}
	return text.String()
}
