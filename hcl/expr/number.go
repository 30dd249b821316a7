package expr

import (
	"cmp"
	"errors"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

const (
	// smallDigits is how many digits always fit in an int64.
	smallDigits = 18
	// divisionDigits is the precision of results that cannot be exact.
	divisionDigits = 34
)

var (
	errDivisionByZero = errors.New("division by zero")
	errNotReal        = errors.New("the result is not a real number")
	// looseNumber also matches what JSON does not allow: "+1", "007", ".5".
	looseNumber = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
)

// small is the number n / 10^scale. Most arithmetic needs nothing larger.
type small struct {
	n     int64
	scale uint8
}

// small returns a number as a small, if it is one.
func (v Value) small() (small, bool) {
	if v.text == "" {
		return small{v.n, v.parts.scale}, v.n != math.MinInt64
	}
	digits := strings.TrimPrefix(v.text, "-")
	if len(digits) > smallDigits {
		return small{}, false
	}
	var s small
	for i := range len(digits) {
		switch c := digits[i]; {
		case isDigit(c):
			s.n = s.n*10 + int64(c-'0')
		case c == '.':
			s.scale = uint8(len(digits) - i - 1)
		default:
			return small{}, false
		}
	}
	if len(digits) < len(v.text) {
		s.n = -s.n
	}
	return s, true
}

// value drops trailing zeros, as every computed number does.
func (s small) value() Value {
	for s.scale > 0 && s.n%10 == 0 {
		s.n, s.scale = s.n/10, s.scale-1
	}
	return Value{n: s.n, parts: &numberParts[s.scale]}
}

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

func multiply64(a, b int64) (int64, bool) {
	high, low := bits.Mul64(magnitude(a), magnitude(b))
	return a * b, high == 0 && low <= math.MaxInt64
}

// align gives two numbers as smalls of the same scale, if they fit.
func align(a, b Value) (x, y small, ok bool) {
	if x, ok = a.small(); ok {
		y, ok = b.small()
	}
	for ; ok && x.scale < y.scale; x.scale++ {
		x.n, ok = multiply64(x.n, 10)
	}
	for ; ok && y.scale < x.scale; y.scale++ {
		y.n, ok = multiply64(y.n, 10)
	}
	return x, y, ok
}

func appendNumber(out []byte, v Value) []byte {
	if v.text != "" {
		return append(out, v.text...)
	}
	if v.n < 0 {
		out = append(out, '-')
	}
	var buffer [20]byte
	digits := strconv.AppendUint(buffer[:0], magnitude(v.n), 10)
	if v.parts.scale == 0 {
		return append(out, digits...)
	}
	whole := len(digits) - int(v.parts.scale)
	if whole > 0 {
		return append(append(append(out, digits[:whole]...), '.'), digits[whole:]...)
	}
	return append(append(append(out, "0."...), strings.Repeat("0", -whole)...), digits...)
}

// parseDecimal reads the text of a number, if it is within the limits.
func parseDecimal(text string) (*apd.Decimal, error) {
	if len(text) > 2*maxDigits+2 {
		return nil, errNumberRange
	}
	d, _, err := apd.NewFromString(text)
	if err != nil || !inRange(d) {
		return nil, errNumberRange
	}
	return d, nil
}

func inRange(d *apd.Decimal) bool {
	return d.Form == apd.Finite && d.Exponent >= -maxDigits && d.NumDigits()+int64(d.Exponent) <= maxDigits
}

func (v Value) decimal() (*apd.Decimal, error) {
	if s, ok := v.small(); ok {
		return apd.New(s.n, -int32(s.scale)), nil
	}
	return parseDecimal(v.Text())
}

func fromDecimal(d *apd.Decimal) (Value, error) {
	if d.IsZero() {
		return Int(0), nil
	}
	if d.Reduce(d); !inRange(d) {
		return Value{}, errNumberRange
	}
	return spelled(d.Text('f')), nil
}

// toNumber takes a number, or a string that spells one. The spelling is kept
// if JSON allows it.
func (v Value) toNumber() (Value, error) {
	switch {
	case v.Kind() == KindNumber:
		return v, nil
	case v.Kind() != KindString:
		return Value{}, mismatch("a number", v)
	case scanNumber(v.text, 0) == len(v.text):
		return spelled(v.text), nil
	case !looseNumber.MatchString(v.text):
		return Value{}, mismatch("a number", v)
	}
	return computedNumber(v.text)
}

// computedNumber reads a number, and spells it as arithmetic would.
func computedNumber(text string) (Value, error) {
	d, err := parseDecimal(text)
	if err != nil {
		return Value{}, err
	}
	return fromDecimal(d)
}

func (v Value) toInt() (int64, error) {
	number, err := v.toNumber()
	if err != nil {
		return 0, err
	}
	if s, ok := number.small(); ok && s.scale == 0 {
		return s.n, nil
	}
	if d, err := number.decimal(); err == nil {
		if n, err := d.Int64(); err == nil {
			return n, nil
		}
	}
	return 0, mismatch("a whole number of at most 64 bits", v)
}

func decimals(a, b Value) (x, y *apd.Decimal, err error) {
	if x, err = a.decimal(); err == nil {
		y, err = b.decimal()
	}
	return x, y, err
}

func compareNumbers(a, b Value) (int, error) {
	if x, y, ok := align(a, b); ok {
		return cmp.Compare(x.n, y.n), nil
	}
	x, y, err := decimals(a, b)
	if err != nil {
		return 0, err
	}
	return x.Cmp(y), nil
}

// decimalOp is a method of apd.Context that has two operands.
type decimalOp func(c *apd.Context, result, x, y *apd.Decimal) (apd.Condition, error)

// compute applies op, keeping this many digits; 0 keeps all.
func compute(op decimalOp, digits uint32, a, b Value) (Value, error) {
	x, y, err := decimals(a, b)
	if err != nil {
		return Value{}, err
	}
	context := apd.BaseContext.WithPrecision(digits)
	context.Rounding = apd.RoundHalfEven
	var result apd.Decimal
	condition, err := op(context, &result, x, y)
	switch {
	case condition.InvalidOperation():
		return Value{}, errNotReal
	case err != nil:
		return Value{}, errNumberRange
	}
	return fromDecimal(&result)
}

func add(a, b Value) (Value, error) {
	if x, y, ok := align(a, b); ok && magnitude(x.n)+magnitude(y.n) <= math.MaxInt64 {
		return small{x.n + y.n, x.scale}.value(), nil
	}
	return compute((*apd.Context).Add, 0, a, b)
}

func subtract(a, b Value) (Value, error) {
	if x, y, ok := align(a, b); ok && magnitude(x.n)+magnitude(y.n) <= math.MaxInt64 {
		return small{x.n - y.n, x.scale}.value(), nil
	}
	return compute((*apd.Context).Sub, 0, a, b)
}

func multiply(a, b Value) (Value, error) {
	x, xSmall := a.small()
	y, ySmall := b.small()
	if n, fits := multiply64(x.n, y.n); xSmall && ySmall && fits && x.scale+y.scale <= smallDigits {
		return small{n, x.scale + y.scale}.value(), nil
	}
	return compute((*apd.Context).Mul, 0, a, b)
}

func isZero(v Value) bool {
	order, err := compareNumbers(v, Int(0))
	return err == nil && order == 0
}

func divide(a, b Value) (Value, error) {
	if isZero(b) {
		return Value{}, errDivisionByZero
	}
	// Dividing by 2, 100 and the like ends after a few places.
	x, y, ok := align(a, b)
	for scale := uint8(0); ok && scale <= 6; scale++ {
		if x.n%y.n == 0 {
			return small{x.n / y.n, scale}.value(), nil
		}
		x.n, ok = multiply64(x.n, 10)
	}
	return compute((*apd.Context).Quo, divisionDigits, a, b)
}

// remainder has the sign of a.
func remainder(a, b Value) (Value, error) {
	if isZero(b) {
		return Value{}, errDivisionByZero
	}
	if x, y, ok := align(a, b); ok {
		return small{x.n % y.n, x.scale}.value(), nil
	}
	return compute((*apd.Context).Rem, 2*maxDigits, a, b)
}

// negate keeps the digits of a carried number, so that -1.10 is as written.
func negate(v Value) (Value, error) {
	if v.text == "" || isZero(v) {
		return subtract(Int(0), v)
	}
	if digits, negative := strings.CutPrefix(v.text, "-"); negative {
		return spelled(digits), nil
	}
	return spelled("-" + v.text), nil
}
