package expr

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/apd/v3"
)

// apd's own series are the oracle.
func TestSeriesAgreeWithApd(t *testing.T) {
	slowLogarithm := func(c *apd.Context, result, number, base *apd.Decimal) (apd.Condition, error) {
		steps := apd.MakeErrDecimal(c)
		steps.Quo(result, steps.Ln(new(apd.Decimal), number), steps.Ln(new(apd.Decimal), base))
		return steps.Flags, steps.Err()
	}
	random := rand.New(rand.NewPCG(1, 2))
	pairs := [][2]string{{"1.0", "0.5"}, {"1.000000000000000000000000000001", "2.5"}, {"0.99999999999999999999", "0.5"}, {"1e900", "1.01"}, {"1e-900", "0.25"}, {"16", "0.25"}}
	for range 30 {
		pairs = append(pairs, [2]string{fmt.Sprintf("%de%d", 1+random.Int64N(1e17), random.IntN(40)-30), fmt.Sprintf("%d.%d5", random.IntN(9), random.IntN(1000))})
	}
	for _, pair := range pairs {
		for _, test := range []struct {
			name       string
			fast, slow decimalOp
			second     string
		}{
			{"log", logarithmTo, slowLogarithm, pair[1]},
			{"pow", realPower, (*apd.Context).Pow, pair[1]},
			{"pow", realPower, (*apd.Context).Pow, "-" + pair[1]},
		} {
			got, err := compute(approximately(test.fast), divisionDigits, spelled(pair[0]), spelled(test.second))
			want, wantErr := compute(approximately(test.slow), divisionDigits, spelled(pair[0]), spelled(test.second))
			if got.Text() != want.Text() || err != nil || wantErr != nil {
				t.Errorf("%s(%s, %s) = %s, %v; want %s, %v", test.name, pair[0], test.second, got.Text(), err, want.Text(), wantErr)
			}
		}
	}
}
