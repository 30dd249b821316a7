package expr

import (
	"errors"
	"fmt"
)

const (
	maxJSONDepth       = 1000
	maxExpressionDepth = 1000
	// maxDigits bounds the digits on each side of the point in arithmetic.
	// Numbers that are only carried have no bound.
	maxDigits = 1000
	// maxResult bounds the bytes of a result, and of each string on the way.
	maxResult = 128 << 20
	// maxRange bounds the lists that range() and setproduct() make.
	maxRange = 1 << 20
	// maxWork bounds one evaluation. It is counted in bytes built, with
	// elementCost for each element and stepCost for each turn of a loop.
	maxWork     = 512 << 20
	elementCost = 32
	stepCost    = 16
)

var (
	errTooLarge    = &limitError{fmt.Sprintf("the result would be larger than %d MiB", maxResult>>20)}
	errTooLong     = &limitError{fmt.Sprintf("the list would have more than %d elements", maxRange)}
	errTooMuchWork = &limitError{fmt.Sprintf("the expression does too much for one message: the limit is about %d MiB of values built, or %d million steps; split the message first", maxWork>>20, maxWork/stepCost/1_000_000)}
	errNumberRange = &limitError{fmt.Sprintf("arithmetic takes numbers of at most %d digits on each side of the point", maxDigits)}
)

// limitError says that flowd gave up, not that the data is wrong. try() and
// can() let it through: a fallback would be a wrong answer.
type limitError struct{ message string }

func (e *limitError) Error() string { return e.message }

func isLimit(err error) bool {
	_, ok := errors.AsType[*limitError](err)
	return ok
}

// spend counts work against the evaluation's limit.
func (f *frame) spend(cost int) error {
	if f.spent += cost; f.spent > maxWork {
		return errTooMuchWork
	}
	return nil
}

// spendReading counts a pass over each of the values.
func (f *frame) spendReading(values []Value) error {
	cost := 0
	for _, v := range values {
		cost += len(v.text)/4 + len(v.Elements())*stepCost/4
	}
	return f.spend(cost)
}

// spendOn counts a value that was just built.
func (f *frame) spendOn(v Value) error {
	if len(v.text) > maxResult {
		return errTooLarge
	}
	if v.isCollection() {
		return f.spend(len(v.parts.items) * elementCost)
	}
	return f.spend(len(v.text))
}
