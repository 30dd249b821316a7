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
	// collectionCost for each list or object, elementCost for each element and
	// stepCost for each turn of a loop.
	maxWork        = 512 << 20
	collectionCost = 112
	elementCost    = 32
	stepCost       = 16
	// seriesCost is for a logarithm or a power that is approximated.
	seriesCost = 4096
)

var (
	errTooLarge    = &limitError{fmt.Sprintf("the result would be larger than %d MiB", maxResult>>20)}
	errTooLong     = &limitError{fmt.Sprintf("the list would have more than %d elements", maxRange)}
	errTooMuchWork = &limitError{fmt.Sprintf("the expression does too much for one message: the limit is about %d MiB of values built, or %d million steps; split the message first", maxWork>>20, maxWork/stepCost/1_000_000)}
	errLargeValue  = &limitError{fmt.Sprintf("written out, the value would be larger than %d MiB", maxResult>>20)}
	errDeepValue   = &limitError{fmt.Sprintf("the value is nested more than %d deep", maxJSONDepth)}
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
		return f.spendOnCollection(len(v.parts.items))
	}
	if v.Kind() == KindNumber {
		return f.spendOnNumber(v)
	}
	return f.spend(len(v.text))
}

func (f *frame) spendOnCollection(elements int) error {
	return f.spend(collectionCost + elements*elementCost)
}

// spendOnNumber counts a computed number, whose time grows with the square of
// its digits. A small one has no text, and costs nothing.
func (f *frame) spendOnNumber(v Value) error {
	digits := min(len(v.text), 2*maxDigits)
	return f.spend(len(v.text) + digits*digits/128)
}

// measure refuses a constant that is too large or deep when it is written out.
// Locals that each hold the one before twice take no memory, but no walk through
// the last would end. Each collection keeps its measures, so is read only once.
func measure(v Value) (size, depth int, err error) {
	if !v.isCollection() {
		return stepCost + len(v.text), 0, nil
	}
	parts := v.parts
	if parts.depth > 0 {
		return int(parts.size), int(parts.depth), nil
	}
	for _, key := range parts.keys {
		size += len(key)
	}
	for _, item := range parts.items {
		itemSize, itemDepth, err := measure(item)
		if size, depth = size+itemSize, max(depth, itemDepth); err != nil {
			return 0, 0, err
		} else if size > maxResult {
			return 0, 0, errLargeValue
		}
	}
	if size, depth = size+stepCost, depth+1; depth > maxJSONDepth {
		return 0, 0, errDeepValue
	}
	parts.size, parts.depth = uint32(size), uint16(depth)
	return size, depth, nil
}

// textsOf converts values that are to be sorted or hashed, and counts a pass over them.
func (f *frame) textsOf(values []Value) ([]string, error) {
	texts, err := mapValues(values, Value.toText)
	if err == nil {
		err = f.spendReading(values)
	}
	if err != nil {
		return nil, err
	}
	return texts, nil
}
