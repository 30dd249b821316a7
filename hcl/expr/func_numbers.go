package expr

import (
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

func numberFunctions() []function {
	return []function{
		define("abs(number number) number", "Drops the sign.", func(_ *frame, args []Value) (Value, error) {
			if strings.HasPrefix(args[0].Text(), "-") {
				return negate(args[0])
			}
			return args[0], nil
		}),
		define("signum(number number) number", "Gives -1, 0 or 1, by the sign.", func(_ *frame, args []Value) (Value, error) {
			order, err := compareNumbers(args[0], Int(0))
			return Int(int64(order)), err
		}),
		define("ceil(number number) number", "Rounds up to a whole number.", rounding(apd.RoundCeiling)),
		define("floor(number number) number", "Rounds down to a whole number.", rounding(apd.RoundFloor)),
		define("round(number number, places? int) number", "Rounds to a number of decimal places, or none; halves go away from zero.", rounding(apd.RoundHalfUp)),
		define("min(number number, more ...number) number", "Gives the least number. For a list, write `min(list...)`.", extreme(-1)),
		define("max(number number, more ...number) number", "Gives the greatest number. For a list, write `max(list...)`.", extreme(1)),
		define("sum(numbers list) number", "Adds up a list, which must not be empty.", sum),
		define("pow(number number, power number) number", "Raises a number to a power.", pow),
		define("log(number number, base number) number", "Gives the logarithm.", logarithm),
		define("parseint(text string, base int) number", "Reads a whole number in a base from 2 to 62.", parseInt),
	}
}

// roundTo rounds d in place.
func roundTo(d *apd.Decimal, places int, mode apd.Rounder) error {
	// Quantize gives zero, in any mode, when all of the digits would go. A
	// digit just after the last place kept rounds the same way as they do.
	if !d.IsZero() && d.NumDigits()+int64(d.Exponent) < int64(-places) {
		d.SetFinite(int64(d.Sign()), int32(-places-1))
	}
	context := apd.BaseContext.WithPrecision(2*maxDigits + 1)
	context.Rounding = mode
	if _, err := context.Quantize(d, d, int32(-places)); err != nil {
		return errNumberRange
	}
	return nil
}

// round takes the modes of ceil, floor and round.
func (s small) round(places int, mode apd.Rounder) small {
	unit := int64(1)
	for ; int(s.scale) > places; s.scale-- {
		unit *= 10
	}
	rest := s.n % unit
	s.n /= unit
	away := mode == apd.RoundHalfUp && 2*magnitude(rest) >= uint64(unit)
	switch {
	case rest > 0 && (away || mode == apd.RoundCeiling):
		s.n++
	case rest < 0 && (away || mode == apd.RoundFloor):
		s.n--
	}
	return s
}

func rounding(mode apd.Rounder) implementation {
	return func(_ *frame, args []Value) (Value, error) {
		var places int64
		if len(args) > 1 {
			places = args[1].n
		}
		if s, ok := args[0].small(); ok && places >= 0 && places <= maxDigits {
			return s.round(int(places), mode).value(), nil
		}
		d, err := args[0].decimal()
		if err != nil || magnitude(places) > maxDigits {
			return Value{}, errNumberRange
		}
		if err := roundTo(d, int(places), mode); err != nil {
			return Value{}, err
		}
		return fromDecimal(d)
	}
}

func extreme(direction int) implementation {
	return func(_ *frame, args []Value) (Value, error) {
		best := args[0]
		for _, v := range args[1:] {
			order, err := compareNumbers(v, best)
			if err != nil {
				return Value{}, err
			}
			if order == direction {
				best = v
			}
		}
		return best, nil
	}
}

func sum(f *frame, args []Value) (Value, error) {
	items, total := args[0].Elements(), Int(0)
	if len(items) == 0 {
		return Value{}, errors.New("the list is empty; for 0 in that case, use sum(concat([0], list))")
	}
	for i, item := range items {
		number, err := item.toNumber()
		if err == nil {
			total, err = add(total, number)
		}
		if err == nil {
			err = f.spendOnNumber(total)
		}
		if err != nil {
			return Value{}, atElement(i, err)
		}
	}
	return total, nil
}

// approximately gives op operands of few enough digits that it ends quickly.
func approximately(op decimalOp) decimalOp {
	return func(c *apd.Context, result, x, y *apd.Decimal) (apd.Condition, error) {
		wide := c.WithPrecision(c.Precision + 10)
		for _, operand := range []*apd.Decimal{x, y} {
			if condition, err := wide.Round(operand, operand); err != nil {
				return condition, err
			}
		}
		if condition, err := op(wide, result, x, y); err != nil {
			return condition, err
		}
		return c.Round(result, result)
	}
}

func pow(f *frame, args []Value) (Value, error) {
	base, power := args[0], args[1]
	switch {
	case isZero(power):
		return Int(1), nil
	case isZero(base) && strings.HasPrefix(power.Text(), "-"):
		return Value{}, errDivisionByZero
	}
	// Like a product, a small whole power is exact if its digits fit.
	if whole, err := power.toInt(); err == nil && whole > 0 && whole <= 4*maxDigits {
		if exact, err := compute((*apd.Context).Pow, 2*maxDigits+1, base, power); err == nil {
			return exact, nil
		}
	}
	f.spent += seriesCost // The call checks the limit.
	return compute(approximately(realPower), divisionDigits, base, power)
}

func logarithm(f *frame, args []Value) (Value, error) {
	f.spent += seriesCost // The call checks the limit.
	return compute(approximately(logarithmTo), divisionDigits, args[0], args[1])
}

func parseInt(_ *frame, args []Value) (Value, error) {
	text, base := args[0].text, args[1].n
	if base < 2 || base > big.MaxBase {
		return Value{}, fmt.Errorf("the base is %d, but must be from 2 to %d", base, big.MaxBase)
	}
	if len(text) > maxDigits {
		return Value{}, errNumberRange
	}
	whole, ok := new(big.Int).SetString(text, int(base))
	if !ok {
		return Value{}, mismatch(fmt.Sprintf("a whole number in base %d", base), args[0])
	}
	return spelled(whole.String()), nil
}
