package model

import (
	"strings"
	"testing"
)

func TestFoldCaseAgreesWithEqualFold(t *testing.T) {
	names := []string{"", "k", "K", "\u212a", "s", "ſ", "ß", "ẞ", "ss", "i", "I", "İ", "ı", "σ", "ς", "Σ", "\xff", "\xfe", "\ufffd", "X-Id", "x-id", "x_id"}
	for _, a := range names {
		for _, b := range names {
			if same := FoldCase(a) == FoldCase(b); same != strings.EqualFold(a, b) {
				t.Errorf("%q and %q: got %t", a, b, same)
			}
		}
	}
}
