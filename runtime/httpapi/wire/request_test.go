package wire

import (
	"errors"
	"net/http"
	"reflect"
	"testing"

	"github.com/flowd/flowd/runtime/control"
)

// What the parser accepts must survive being written and read again.
func FuzzRequestHeader(f *testing.F) {
	f.Add(headerExact, "orderId=a%0Ab&x=%ff+")
	f.Add(headerExact, "a=%")
	f.Add(headerPrefix+"Region", "eu")
	f.Add(headerDelay, "1d2h")
	f.Add(headerPriority, "9")
	f.Fuzz(func(t *testing.T, name, value string) {
		first, err := ParseRequestHeader(http.Header{name: {value}})
		if err != nil {
			if !errors.Is(err, control.ErrInvalid) {
				t.Fatalf("%v is not ErrInvalid", err)
			}
			return
		}
		if second, err := ParseRequestHeader(RequestHeader(first)); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
