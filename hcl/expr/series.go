package expr

import (
	"math"
	"math/big"
	"sync"

	"github.com/cockroachdb/apd/v3"
)

// Logarithms and real powers are summed here as series of whole numbers, each a
// multiple of 2^-seriesBits. apd's own take about a millisecond each.

// seriesBits is enough for a result of 44 digits from an operand of 44 digits
// that differs from 1 only in the last.
const seriesBits = 384

var (
	fixedOne = new(big.Int).Lsh(big.NewInt(1), seriesBits)
	lnTwo    = sync.OnceValue(func() *big.Int { return lnNear(new(big.Int).Lsh(fixedOne, 1)) })
	lnTen    = sync.OnceValue(func() *big.Int { return lnWhole(big.NewInt(10)) })
)

// lnNear returns the logarithm of an x near 1, as 2·atanh((x-1)/(x+1)).
func lnNear(x *big.Int) *big.Int {
	var power, square, product, term, rest big.Int
	power.Sub(x, fixedOne)
	negative := power.Sign() < 0
	power.Abs(&power).Lsh(&power, seriesBits).Quo(&power, term.Add(x, fixedOne))
	square.Rsh(product.Mul(&power, &power), seriesBits)
	sum := new(big.Int)
	for odd := big.NewInt(1); power.Sign() > 0; odd.SetInt64(odd.Int64() + 2) {
		term.QuoRem(&power, odd, &rest)
		sum.Add(sum, &term)
		power.Rsh(product.Mul(&power, &square), seriesBits)
	}
	if negative {
		sum.Neg(sum)
	}
	return sum.Lsh(sum, 1)
}

// lnWhole returns the logarithm of a positive whole number of at most seriesBits bits.
func lnWhole(n *big.Int) *big.Int {
	twos := n.BitLen() - 1
	if twos > 0 && n.Bit(twos-1) == 1 {
		twos++ // Three quarters is nearer to 1 than one and a half is.
	}
	sum := lnNear(new(big.Int).Lsh(n, uint(seriesBits-twos)))
	return sum.Add(sum, new(big.Int).Mul(lnTwo(), big.NewInt(int64(twos))))
}

// ln returns the logarithm of a positive number of at most 44 digits.
func ln(d *apd.Decimal) *big.Int {
	var reduced apd.Decimal // So that the logarithm of 1.0 is exactly 0.
	reduced.Reduce(d)
	sum := new(big.Int).Mul(lnTen(), big.NewInt(int64(reduced.Exponent)))
	return sum.Add(sum, lnWhole(reduced.Coeff.MathBigInt()))
}

func wholeDecimal(n *big.Int, exponent int32) *apd.Decimal {
	return apd.NewWithBigInt(new(apd.BigInt).SetMathBigInt(n), exponent)
}

// logarithmTo is a decimalOp.
func logarithmTo(c *apd.Context, result, number, base *apd.Decimal) (apd.Condition, error) {
	if number.Sign() <= 0 || base.Sign() <= 0 || base.Cmp(apd.New(1, 0)) == 0 {
		return apd.InvalidOperation, errNotReal
	}
	return c.Quo(result, wholeDecimal(ln(number), 0), wholeDecimal(ln(base), 0))
}

// realPower is a decimalOp. It leaves to apd what needs no series.
func realPower(c *apd.Context, result, base, power *apd.Decimal) (apd.Condition, error) {
	var reduced apd.Decimal
	if reduced.Reduce(power); base.Sign() <= 0 || reduced.Exponent >= 0 {
		return c.Pow(result, base, power)
	}
	exponent := new(big.Int).Mul(ln(base), reduced.Coeff.MathBigInt())
	exponent.Quo(exponent, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(-reduced.Exponent)), nil))
	if reduced.Negative {
		exponent.Neg(exponent)
	}
	// The result is 10^tens · e^rest.
	tens, rest := new(big.Int).DivMod(exponent, lnTen(), new(big.Int))
	if tens.CmpAbs(big.NewInt(math.MaxInt16)) > 0 {
		return apd.Overflow, errNumberRange
	}
	return c.Quo(result, wholeDecimal(exp(rest), int32(tens.Int64())), wholeDecimal(fixedOne, 0))
}

// exp returns e^x for a small x that is not negative, as (e^(x/2^halvings))^(2^halvings).
func exp(x *big.Int) *big.Int {
	const halvings = 10
	var product, rest big.Int
	sum, term := new(big.Int), new(big.Int).Set(fixedOne)
	for n := big.NewInt(1); term.Sign() > 0; n.SetInt64(n.Int64() + 1) {
		sum.Add(sum, term)
		term.QuoRem(product.Rsh(product.Mul(term, x), seriesBits+halvings), n, &rest)
	}
	for range halvings {
		sum.Rsh(product.Mul(sum, sum), seriesBits)
	}
	return sum
}
