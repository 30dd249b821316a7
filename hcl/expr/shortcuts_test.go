package expr

import (
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/apparentlymart/go-textseg/v15/textseg"
	"github.com/cockroachdb/apd/v3"
	"pgregory.net/rapid"
)

// Each test here holds a quick way against the general one.

func TestSmallNumbersRoundAsLargeOnesDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := small{rapid.Int64Range(-1e18, 1e18).Draw(t, "n") / 5 * 5, rapid.Uint8Range(0, smallDigits).Draw(t, "scale")}
		places := rapid.IntRange(0, 20).Draw(t, "places")
		for _, mode := range []apd.Rounder{apd.RoundCeiling, apd.RoundFloor, apd.RoundHalfUp} {
			d := apd.New(s.n, -int32(s.scale))
			err := roundTo(d, places, mode)
			if want, _ := fromDecimal(d); err != nil || s.round(places, mode).value().Text() != want.Text() {
				t.Fatalf("%s: got %s, want %s, %v", mode, s.round(places, mode).value().Text(), want.Text(), err)
			}
		}
	})
}

func TestNumbersAreFormattedAsMathBigDoes(t *testing.T) {
	for _, flags := range []string{"", "+", " ", "+ ", "0", "-", "-0", "+0", "#"} {
		for _, n := range []int64{0, 7, -7, 123456789} {
			for spec, value := range map[string]any{"8d": big.NewInt(n), "8.2f": new(big.Float).SetInt64(n), ".0f": new(big.Float).SetInt64(n), "f": new(big.Float).SetInt64(n)} {
				parsed, _ := parseFormat("%" + flags + spec)
				if got, err := parsed.apply([]Value{Int(n)}); got.text != fmt.Sprintf("%"+flags+spec, value) {
					t.Errorf("%%%s%s of %d is %q, %v", flags, spec, n, got.text, err)
				}
			}
		}
	}
}

func TestCharactersAreThoseOfTextseg(t *testing.T) {
	pieces := []string{"a", "plain text", "\r", "\n", "\"", "ö", "©", "\u00ad", "\u0301", "\u200d", "👍", "🏽", "\u0600", "🇩"}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
		characters, _ := textseg.AllTokens([]byte(text), textseg.ScanGraphemeClusters)
		count, size := rapid.IntRange(0, len(characters)).Draw(t, "count"), 0
		for _, character := range characters[:count] {
			size += len(character)
		}
		if before, _ := cutCharacters(text, int64(count)); before != text[:size] || countCharacters(text) != int64(len(characters)) {
			t.Fatalf("cut %q, and counted %d of %d", before, countCharacters(text), len(characters))
		}
	})
}
