package expr_test

import (
	"fmt"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

func TestManyHeadersMatchInAnyCase(t *testing.T) {
	var scope model.Scope
	for i := range 40 {
		scope.Message.Headers = append(scope.Message.Headers, api.Header{Name: fmt.Sprint("X-", i), Value: fmt.Sprint(i)})
	}
	checkAll(t, &scope, `
		sum([for i in range(40) : headers["x-${i}"] + headers.x-1]) ⇒ 820
		[for i in range(20) : try(headers.x-40, "none")][19] ⇒ "none"
		length(merge({ for i in range(41) : "x-${i}" => 0 }, headers)) ⇒ 41
		merge(headers, { for i in range(39) : "x-${i}" => null })["X-39"] ⇒ "39"
		length(merge(headers, { for i in range(39) : "x-${i}" => null })) ⇒ 40
	`)
}
