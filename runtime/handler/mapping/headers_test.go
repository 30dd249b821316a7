package mapping

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/flowd/flowd/plugins/api"
)

func TestManyHeadersChangeAsOneAtATimeDoes(t *testing.T) {
	name := rapid.StringMatching(`[abAB]{1,3}`)
	rapid.Check(t, func(t *rapid.T) {
		var before api.Headers
		for _, name := range rapid.SliceOf(name).Draw(t, "headers") {
			before = before.With(name, "old")
		}
		changes, untouched := rapid.MapOfN(name, rapid.Ptr(name, true), 5, 30).Draw(t, "changes"), slices.Clone(before)
		want := before
		for _, name := range slices.Sorted(maps.Keys(changes)) {
			want = changed(want, map[string]*string{name: changes[name]})
		}
		if got := changed(before, changes); !slices.Equal(got, want) || !slices.Equal(before, untouched) {
			t.Fatalf("got %v, want %v; the input is now %v", got, want, before)
		}
	})
}
