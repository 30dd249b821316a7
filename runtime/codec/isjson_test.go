package codec

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzIsJSON(f *testing.F) {
	nest := func(depth int, level string) string {
		return strings.Repeat(level, depth) + "0" + strings.Repeat("]", depth)
	}
	for _, text := range []string{
		"", " ", "-", "-0", "01", "1.", "1e+", `"\u12"`, "\"\x01\"", "\"\xff\"", `{"a":1,}`, `[1 2]`, "nul", "{} x", "\ufeff{}", "[\f]", `{"a":[true,null,"\""]}`,
		nest(maxNesting, "["), nest(maxNesting+1, "["), nest(maxNesting+1, `["]\"]",`), `["` + strings.Repeat("[", 2*maxNesting) + `"]`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if got := IsJSON(text); got != json.Valid(text) {
			t.Errorf("%.100q: got %t", text, got)
		}
	})
}
