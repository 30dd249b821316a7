package selector

import (
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

// operand is a compiled part of a selector. Unless the parser has failed, just
// one of condition, number and text is set, and gives its type.
type operand struct {
	condition condition
	number    numeric
	text      textual

	at int
	// named marks a header or JMS field. Its text may be read as another type.
	named bool
	// quoted is the name, if it stands in double quotes and not in parentheses.
	quoted string
	// hyphenated marks a subtraction from a name, which may be meant as a name.
	hyphenated bool
}

// field returns what a name reads, and whether it is one of JMS's own.
func field(name string) (operand, bool) {
	switch strings.ToLower(name) {
	case "jmspriority":
		return operand{number: func(m *api.Message) number { return integer(int64(m.Priority)) }}, true
	case "jmstimestamp":
		return operand{number: func(m *api.Message) number { return integer(m.Timestamp.UnixMilli()) }}, true
	case "jmsmessageid":
		return operand{text: func(m *api.Message) (string, bool) { return m.ID, m.ID != "" }}, true
	case "jmscorrelationid":
		return operand{text: func(m *api.Message) (string, bool) { return m.CorrelationID, m.CorrelationID != "" }}, true
	}
	return operand{text: func(m *api.Message) (string, bool) { return m.Headers.Get(name) }}, false
}

func (o operand) isHeader() bool { return o.named && o.text != nil }

func (o operand) typeName() string {
	switch {
	case o.condition != nil:
		return "a condition"
	case o.number != nil:
		return "a number"
	default:
		return "a string"
	}
}

func (o operand) advice() string {
	if o.hyphenated {
		return `; a name with a hyphen goes in double quotes, as "x-region"`
	}
	return ""
}

func (p *parser) asCondition(o operand) condition {
	if o.isHeader() {
		return compareNumbers(o.asBit(), "=", constant(integer(1)))
	}
	if o.condition == nil {
		p.fail(o.at, "expected a condition, such as region = 'eu', but found %s%s", o.typeName(), o.advice())
	}
	return o.condition
}

func (p *parser) asNumber(o operand) numeric {
	switch {
	case startsWithDigit(o.quoted):
		p.fail(o.at, "double quotes name a header: write a number without quotes, or (%.40q) if the header is meant", o.quoted)
	case o.isHeader():
		return readNumber(o.text)
	case o.number == nil:
		p.fail(o.at, "expected a number but found %s, which can be compared only by = and <>", o.typeName())
	}
	return o.number
}

func (p *parser) asHeader(o operand, operator string) textual {
	if !o.isHeader() {
		p.fail(o.at, "%s must follow a header's name, not %s%s", operator, o.typeName(), o.advice())
	}
	return o.text
}

// equality compiles = and <>, in the type that the operands settle on.
func (p *parser) equality(left operand, operator string, right operand) condition {
	switch {
	case left.named && right.quoted != "":
		// Read as a header, a value in the wrong quotes would silently match nothing.
		p.fail(right.at, "double quotes name a header: write a string in single quotes, as 'text', "+
			"or (%.40q) to compare with that header", right.quoted)
		return nil
	case !left.isHeader() && !right.isHeader() && left.typeName() != right.typeName():
		p.fail(left.at, "%s cannot be compared with %s%s", left.typeName(), right.typeName(), left.advice())
		return nil
	case left.number != nil || right.number != nil:
		return compareNumbers(p.asNumber(left), operator, p.asNumber(right))
	case left.condition != nil || right.condition != nil:
		return compareNumbers(left.asBit(), operator, right.asBit())
	default:
		return compareTexts(left.text, operator, right.text)
	}
}

// asBit reads a header or a condition as 0 or 1, for booleans to be compared.
func (o operand) asBit() numeric {
	if o.isHeader() {
		return readBit(o.text)
	}
	return bitOf(o.condition)
}
