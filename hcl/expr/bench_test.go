package expr_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

func benchmark(b *testing.B, kind api.Kind, source, body string) {
	program, payload := compile(b, source).For(field(kind)), []byte(body)
	b.SetBytes(int64(len(payload)))
	b.ReportAllocs()
	scope := new(model.Scope)
	for b.Loop() {
		*scope = model.Scope{Message: api.Message{Body: payload}}
		if _, err := program.Eval(scope); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkOrder(b *testing.B) {
	for _, bench := range []struct {
		name   string
		kind   api.Kind
		source string
	}{
		{"mapping", api.KindAny, `{ id = body.id, who = upper(body.customer.name), region = body.region, total = body.total * 2, vip = body.customer.tier == "gold" }`},
		{"filter", api.KindBool, `body.total > 0`},
		{"merge", api.KindAny, `merge(body, { seen = true })`},
		{"fallback", api.KindString, `try(body.coupon, "none")`},
		{"url", api.KindTemplate, `"${var.url}/customers/${body.customer.id}"`},
		{"sum", api.KindAny, `sum([for item in body.items : item.qty * item.price])`},
	} {
		b.Run(bench.name, func(b *testing.B) { benchmark(b, bench.kind, bench.source, order) })
	}
}

const indexedLoop = `sum([for i, row in body.rows : body.rows[i].n + body.byKey[row.key] + length(body.rows)])`

func largeBody(count int) string {
	var rows, keys []string
	for i := range count {
		rows, keys = append(rows, fmt.Sprintf(`{"n":%d,"key":"k%[1]d"}`, i)), append(keys, fmt.Sprintf(`"k%d":%[1]d`, i))
	}
	return `{"rows":[` + strings.Join(rows, ",") + `],"byKey":{"k1":"hidden",` + strings.Join(keys, ",") + `}}`
}

func BenchmarkIndexedLoop(b *testing.B) {
	for _, count := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) { benchmark(b, api.KindAny, indexedLoop, largeBody(count)) })
	}
}

// A large payload is indexed once for all of a scope's expressions, and its
// collections are opened once they are read often. Neither may change a result.
func TestLargePayloads(t *testing.T) {
	scope := withBody(largeBody(5000))
	checkAll(t, scope, indexedLoop+` ⇒ 49995000
		body.byKey.k1 ⇒ 1
		[for ns in [concat(body.rows[*].n, [7])] : sum([for i in range(6000) : index(ns, i) if contains(ns, i)])] ⇒ [12497500]`)
	scope.Message.Body = []byte(strings.Replace(largeBody(5000), `"n":0`, `"n":7`, 1))
	checkAll(t, scope, `body.rows[0].n ⇒ 7`)
}
