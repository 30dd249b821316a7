package selector

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

// numberKind is ordered so that two operands are promoted to the greater.
type numberKind uint8

const (
	exact       numberKind = iota // Java's long
	approximate                   // Java's double
	unlike                        // a header that is not of the type asked for
	null
)

type number struct {
	kind  numberKind
	whole int64   // if exact
	real  float64 // if exact or approximate
}

func integer(n int64) number  { return number{kind: exact, whole: n, real: float64(n)} }
func double(f float64) number { return number{kind: approximate, real: f} }

// parseLiteral reads a number in Java's syntax, with an optional sign.
func parseLiteral(text string) (number, error) {
	lower := strings.ToLower(text)
	whole, err := strconv.ParseInt(strings.TrimSuffix(lower, "l"), 0, 64)
	switch unsigned := strings.TrimLeft(lower, "+-"); {
	case err == nil:
		return integer(whole), nil
	case digits(unsigned) == len(unsigned) && unsigned[0] == '0':
		return number{}, errors.New("starts with 0, and so is read as octal: drop the 0, or write a string in single quotes")
	case digits(unsigned) == len(unsigned):
		return number{}, errors.New("does not fit in 64 bits: compare it as a string, in single quotes")
	}
	if strings.HasSuffix(lower, "f") || strings.HasSuffix(lower, "d") {
		lower = lower[:len(lower)-1]
	}
	real, err := strconv.ParseFloat(lower, 64)
	if err != nil {
		return number{}, errors.New("is not a number that a selector can hold; a string goes in single quotes")
	}
	return double(real), nil
}

// digits counts those that text starts with.
func digits(text string) int {
	n := 0
	for startsWithDigit(text[n:]) {
		n++
	}
	return n
}

func cutSign(text string) string {
	if text != "" && (text[0] == '+' || text[0] == '-') {
		return text[1:]
	}
	return text
}

// parseHeader reads a decimal number. strconv allocates its errors, and takes
// words such as "inf", so it is given only what is known to be in range.
func parseHeader(text string) number {
	rest := cutSign(text)
	count := digits(rest)
	significant := strings.TrimLeft(rest[:count], "0")
	if rest = rest[count:]; rest == "" && count > 0 && fitsInt64(significant, text[0] == '-') {
		whole, _ := strconv.ParseInt(text, 10, 64)
		return integer(whole)
	}
	if fraction, found := strings.CutPrefix(rest, "."); found {
		n := digits(fraction)
		count, rest = count+n, fraction[n:]
	}
	exponent := 0
	if rest != "" {
		power := cutSign(rest[1:])
		if rest[0] != 'e' && rest[0] != 'E' || power == "" || len(power) > 4 || digits(power) < len(power) {
			return number{kind: unlike}
		}
		exponent, _ = strconv.Atoi(rest[1:])
	}
	if count == 0 || len(significant)+exponent > 308 {
		return number{kind: unlike}
	}
	real, _ := strconv.ParseFloat(text, 64)
	return double(real)
}

func fitsInt64(significant string, negative bool) bool {
	limit := "9223372036854775807"
	if negative {
		limit = "9223372036854775808"
	}
	return len(significant) < len(limit) || len(significant) == len(limit) && significant <= limit
}

func readNumber(read textual) numeric {
	return func(m *api.Message) number {
		if text, present := read(m); present {
			return parseHeader(text)
		}
		return number{kind: null}
	}
}

// step is an operator with its right operand.
type step struct {
	operator byte
	operand  numeric
}

func calculate(first numeric, steps []step) numeric {
	return func(m *api.Message) number {
		result := first(m)
		for _, s := range steps {
			result = apply(result, s.operator, s.operand(m))
		}
		return result
	}
}

// apply computes as Java does, except where Java would throw or wrap around: a
// whole number divided by 0 is NULL, and one too large becomes approximate.
func apply(a number, operator byte, b number) number {
	kind := max(a.kind, b.kind)
	if kind > approximate {
		return number{kind: kind}
	}
	real := operate(a.real, operator, b.real)
	if kind == approximate {
		return double(real)
	}
	if operator == '/' && b.whole == 0 {
		return number{kind: null}
	}
	// A result that wrapped around is off by a multiple of 2^64.
	if whole := integer(operate(a.whole, operator, b.whole)); math.Abs(whole.real-real) < 1<<62 {
		return whole
	}
	return double(real)
}

func operate[N int64 | float64](a N, operator byte, b N) N {
	switch operator {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	default:
		return a / b
	}
}

func compareNumbers(left numeric, operator string, right numeric) condition {
	// An operator is spelled with the relations that satisfy it.
	less := truthOf(strings.Contains(operator, "<"))
	equal := truthOf(strings.Contains(operator, "="))
	greater := truthOf(strings.Contains(operator, ">"))
	unordered := truthOf(operator == "<>") // for NaN
	return func(m *api.Message) truth {
		a, b := left(m), right(m)
		switch kind := max(a.kind, b.kind); {
		case kind == null:
			return unknown
		case kind == unlike:
			return no
		case a.real < b.real, kind == exact && a.whole < b.whole:
			return less
		case a.real > b.real, kind == exact && a.whole > b.whole:
			return greater
		case a.real == b.real:
			return equal
		default:
			return unordered
		}
	}
}
