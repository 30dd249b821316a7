package selector

import (
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

// truth is a value of three-valued logic. Its negative is its NOT.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

type (
	condition = func(*api.Message) truth
	numeric   = func(*api.Message) number
	// textual returns false for NULL.
	textual = func(*api.Message) (string, bool)
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func constant[T any](value T) func(*api.Message) T {
	return func(*api.Message) T { return value }
}

func constantText(text string) textual {
	return func(*api.Message) (string, bool) { return text, true }
}

func allOf(parts ...condition) condition { return junction(no, parts) }
func anyOf(parts ...condition) condition { return junction(yes, parts) }

// junction is decisive if any part is; else unknown if any part is.
func junction(decisive truth, parts []condition) condition {
	return func(m *api.Message) truth {
		result := -decisive
		for _, part := range parts {
			switch part(m) {
			case decisive:
				return decisive
			case unknown:
				result = unknown
			}
		}
		return result
	}
}

func negate(test condition) condition {
	return func(m *api.Message) truth { return -test(m) }
}

func negateIf(negated bool, test condition) condition {
	if negated {
		return negate(test)
	}
	return test
}

// isNull takes nil for JMS's numeric fields, which are never NULL.
func isNull(read textual) condition {
	if read == nil {
		return constant(no)
	}
	return func(m *api.Message) truth {
		_, present := read(m)
		return truthOf(!present)
	}
}

func testText(read textual, test func(string) bool) condition {
	return func(m *api.Message) truth {
		if text, present := read(m); present {
			return truthOf(test(text))
		}
		return unknown
	}
}

func compareTexts(left textual, operator string, right textual) condition {
	wantEqual := operator == "="
	return func(m *api.Message) truth {
		a, haveA := left(m)
		b, haveB := right(m)
		if !haveA || !haveB {
			return unknown
		}
		return truthOf((a == b) == wantEqual)
	}
}

func readBit(read textual) numeric {
	return func(m *api.Message) number {
		switch text, present := read(m); {
		case !present:
			return number{kind: null}
		case strings.EqualFold(text, "true"):
			return integer(1)
		case strings.EqualFold(text, "false"):
			return integer(0)
		default:
			return number{kind: unlike}
		}
	}
}

func bitOf(test condition) numeric {
	return func(m *api.Message) number {
		switch test(m) {
		case yes:
			return integer(1)
		case no:
			return integer(0)
		default:
			return number{kind: null}
		}
	}
}
