package expr_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

const order = `{"id":"ord-0000012345","customer":{"id":48213,"name":"Ada Lovelace","tier":"gold"},"region":"eu-west",` +
	`"items":[{"sku":"A-1001","qty":2,"price":19.90},{"sku":"B-2002","qty":1,"price":5.05}],` +
	`"total":44.85,"placed_at":"2030-01-31T09:00:00Z","note":"leave it at the door"}`

func field(kind api.Kind) api.Field { return api.Field{Name: "x", Type: api.Type{Kind: kind}} }

func resolve(root, name string, at hcl.Range) (expr.Value, hcl.Diagnostics) {
	ref := func(text string) expr.Value { return expr.Ref(model.Ref(text)) }
	switch root + "." + name {
	case "var.url":
		return expr.String("http://app"), nil
	case "queue.a", "queue.b", "topic.c", "chain.d":
		return ref(root + "." + name), nil
	case "queue.each":
		return expr.Object([]string{"x", "y"}, []expr.Value{ref("queue.each.x"), ref("queue.each.y")}), nil
	case "local.routes":
		return expr.Object([]string{"eu"}, []expr.Value{expr.List([]expr.Value{ref("queue.b")})}), nil
	}
	return expr.Value{}, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Unknown reference", Detail: "No " + name + ".", Subject: &at}}
}

func messageEnv() expr.Env {
	return expr.Env{Resolve: resolve, Dir: "/flows", PerMessage: true, InOnError: true}
}

func compileIn(t testing.TB, env expr.Env, source string) (*expr.Program, hcl.Diagnostics) {
	t.Helper()
	env.Source = []byte(source)
	parsed, diags := hclsyntax.ParseExpression(env.Source, "flow.hcl", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatalf("parsing %s: %v", source, diags)
	}
	return expr.Compile(parsed, &env)
}

func compile(t testing.TB, source string) *expr.Program {
	t.Helper()
	program, diags := compileIn(t, messageEnv(), source)
	if diags.HasErrors() {
		t.Fatalf("compiling %s: %v", source, diags)
	}
	return program
}

func withBody(body string) *model.Scope {
	return &model.Scope{Message: api.Message{Body: []byte(body)}}
}

// outcome returns an expression's JSON, or "error: " and its error, whether
// that came at load or for the message.
func outcome(t testing.TB, source string, scope *model.Scope) string {
	t.Helper()
	program, diags := compileIn(t, messageEnv(), source)
	if diags.HasErrors() {
		return "error: " + diags.Error()
	}
	return shown(program.For(field(api.KindAny)).Eval(scope))
}

func shown(value []byte, err error) string {
	switch {
	case err != nil:
		return "error: " + err.Error()
	case value == nil:
		return "nil"
	}
	return string(value)
}

// check compares got with want. A want of "error: x" matches any error that contains x.
func check(t testing.TB, what, got, want string) {
	t.Helper()
	part, fails := strings.CutPrefix(want, "error: ")
	if got != want && (!fails || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) {
		t.Errorf("%.200s\n got %.400s\nwant %.400s", what, got, want)
	}
}

// checkAll runs lines of the form "expression ⇒ outcome".
func checkAll(t *testing.T, scope *model.Scope, table string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(table)) {
		source, want, ok := strings.Cut(strings.TrimSpace(line), " ⇒ ")
		if !ok {
			t.Fatalf("no outcome in %q", line)
		}
		check(t, source, outcome(t, source, scope), want)
	}
}

func TestSyntax(t *testing.T) {
	checkAll(t, withBody(order), `
		{ id = body.id, who = upper(body.customer.name), total = body.total * 2, vip = body.customer.tier == "gold" } ⇒ {"id":"ord-0000012345","who":"ADA LOVELACE","total":89.7,"vip":true}
		body.items[*].sku ⇒ ["A-1001","B-2002"]
		body.items.*.qty[0] ⇒ 2
		body.items.1.price ⇒ 5.05
		body.customer[*].id ⇒ [48213]
		null[*] ⇒ []
		[for i, item in body.items : "${i}:${item.sku}" if item.qty > 1] ⇒ ["0:A-1001"]
		{ for item in body.items : "all" => item.qty... } ⇒ {"all":[2,1]}
		{ for item in body.items : "all" => item.qty } ⇒ error: two items give the key "all"
		[for a in [1, 2] : [for b in body.items : a * b.qty]] ⇒ [[2,1],[4,2]]
		[for body in [7] : body] ⇒ [7]
		[for k, v in toset(["b", "a"]) : k] ⇒ ["a","b"]
		"%{ for item in body.items }${item.sku}%{ if item.qty > 1 }+%{ else }.%{ endif }%{ endfor }" ⇒ "A-1001+B-2002."
		"${body.total}" ⇒ 44.85
		max(body.items[*].price...) ⇒ 19.90
		substr(["abc", 1]...) ⇒ error: substr() lacks its argument "length"
		{ (body.region) = 1, a = 2, a = 3 } ⇒ {"eu-west":1,"a":3}
		body.total > 0 ? 1 : "none" ⇒ 1
		body.total > 0 || body.absent ⇒ true
		body.total < 0 && body.absent ⇒ false
		body.total > 0 ? "yes" : body.absent ⇒ "yes"
		try(body.absent, body.customer.absent, null) ⇒ null
		[can(body.absent), can(body.id)] ⇒ [false,true]
		queue.a == "queue.a" ⇒ true
	`)
}

func TestArithmeticIsDecimal(t *testing.T) {
	checkAll(t, withBody(`{"big":12345678901234567890123,"max":9223372036854775807,"huge":1e600000000,"zero":0}`), `
		0.1 + 0.2 == 0.3 ⇒ true
		1.10 * 2 ⇒ 2.2
		1 / 3 ⇒ 0.3333333333333333333333333333333333
		2 / 3 ⇒ 0.6666666666666666666666666666666667
		-5 / 1000 ⇒ -0.005
		[-7 % 3, 7.5 % 2] ⇒ [-1,1.5]
		body.big + 1 ⇒ 12345678901234567890124
		body.big % 1000 ⇒ 123
		body.max + 1 ⇒ 9223372036854775808
		999999999999999999 * 999999999999999999 ⇒ 999999999999999998000000000000000001
		0.0000000001 * 0.0000000001 ⇒ 0.00000000000000000001
		["007" + 1, "+.5" * 2, 1e3, 007] ⇒ [8,1,1000,7]
		"NaN" + 1 ⇒ error: the string "NaN"
		1 / body.zero ⇒ error: division by zero
		1 % body.zero ⇒ error: division by zero
		body.huge ⇒ 1e600000000
		body.huge + 1 ⇒ error: at most 1000 digits
		try(body.huge > 1, false) ⇒ error: at most 1000 digits
		1e600000000 ⇒ error: at most 1000 digits
		1e999 * 10 ⇒ error: at most 1000 digits
	`)
}

func TestDataStaysExact(t *testing.T) {
	checkAll(t, withBody(`{"z":1.10,"a":[-0, 1E400, 18446744073709551617],"d":1,"s":"e\u0301\ud800 \ud83d\ude00\n","d":2,"e\u0301":"NFD","\u00e9":"NFC"}`), `
		[body.z, body.a, "${body.z}!", 1.50, -1.50] ⇒ [1.10,[-0,1E400,18446744073709551617],"1.10!",1.50,-1.50]
		123456789012345678901234567890.123456789 ⇒ 123456789012345678901234567890.123456789
		body.d ⇒ 2
		[for k, v in body : v if length(k) == 1 && k != "s" && k != "a"] ⇒ [1.10,2,"NFD","NFC"]
		merge({ z = 1, b = 2 }, { a = 3, z = 4 }) ⇒ {"z":4,"b":2,"a":3}
		substr(body.s, 1, -1) ⇒ "\ud800 😀\n"
		upper(substr(body.s, 1, -1)) ⇒ "\ud800 😀\n"
		[body["e\u0301"], body["\u00e9"]] ⇒ ["NFD","NFC"]
		hexencode("e\u0301") ⇒ "65cc81"
		[for k, v in { "e\u0301" = 1, "\u00e9" = 2 } : hexencode(k)] ⇒ ["65cc81","c3a9"]
	`)
	const decomposed = "e\u0301"
	for source, want := range map[string]string{
		`"E $${x}"`:                          `"E ${x}"`,
		`"  E ${~ 1 ~} E  "`:                 `"  E1E  "`,
		"<<-X\n    E \\n\n      E${1}\n X\n": `"E \\n\n  E1\n"`,
		"<<X\n \"E\" \\u0041\nX\n":           `" \"E\" \\u0041\n"`,
		`{ E = 1 }`:                          `{"E":1}`,
	} {
		source, want = strings.ReplaceAll(source, "E", decomposed), strings.ReplaceAll(want, "E", decomposed)
		check(t, source, outcome(t, source, withBody("")), want)
	}
}

func TestBinaryText(t *testing.T) {
	scope := withBody("a\xff\x00b")
	checkAll(t, scope, `
		{ data = text } ⇒ error: text: text that is not UTF-8 (the byte 0xff at offset 1) cannot be written as JSON; wrap it in base64encode()
		{ (text) = 1 } ⇒ error: base64encode()
		hexdecode("eda0bdedb880") ⇒ error: base64encode()
		base64encode(text) ⇒ "Yf8AYg=="
		hexencode(upper(text)) ⇒ "41ff0042"
	`)
	check(t, "as a string", shown(compile(t, `"<${text}>"`).For(field(api.KindString)).Eval(scope)), "<a\xff\x00b>")
}

func TestErrorsSayWhereAndWhy(t *testing.T) {
	checkAll(t, withBody(order), `
		body.customer.nme ⇒ error: flow.hcl:1: body.customer has no field "nme"; did you mean "name"? Or, if it is optional, use try(…, default)
		body.items[2] ⇒ error: body.items is a list of length 2, so has no element 2
		body.items[*].cost ⇒ error: body.items[*] has no field "cost"
		[for item in body.items : item.skus] ⇒ error: item has no field "skus"; did you mean "sku"?
		body.id.x ⇒ error: body.id is a string, so has no field "x"
		body.region * 2 ⇒ error: body.region: expected a number, but got the string "eu-west"
		upper(body.items) ⇒ error: upper(), argument "text" (body.items): expected a string, but got a list
		"a${body.customer}" ⇒ error: body.customer: expected a string, but got an object
		text * 1 ⇒ error: the string (268 bytes of text)
	`)
	check(t, "line", outcome(t, "{\n a = 1\n b = [\n  body.absent]\n}", withBody(order)), "error: flow.hcl:4: body has no field")
	for body, want := range map[string]string{
		"":                        "error: flow.hcl:1: the payload is not JSON: it is empty",
		`{"a":1,}`:                "error: the payload is not JSON: unexpected '}' at offset 7",
		`{"a":1} x`:               "error: unexpected 'x' at offset 8",
		`{"a":[1`:                 "error: it ends too soon, at offset 7",
		"{\"a\":\"\xe9\"}":        "error: the byte 0xe9 at offset 6 is not UTF-8",
		"\uFEFF{\"a\":1}\r\n":     "1",
		strings.Repeat("[", 1001): "error: nested more than 1000 deep",
	} {
		check(t, body, outcome(t, "body.a", withBody(body)), want)
	}
}

func TestMessageNames(t *testing.T) {
	scope := &model.Scope{
		Message: api.Message{
			ID: "m1", Attempt: 2, Priority: 4, Headers: api.Headers{{Name: "X-Tenant", Value: "acme"}},
			Timestamp: time.Date(2030, 1, 31, 10, 0, 0, 5e8, time.FixedZone("", 3600)),
			Origin:    &api.Origin{Method: "GET", Params: map[string]string{"b": "2", "a": "1"}},
		},
		Results: []model.Result{
			{Name: "crm", Body: []byte(`{"tier":"old"}`)},
			{Name: "crm", Body: []byte(`{"tier":"gold"}`), Status: 200, Headers: api.Headers{{Name: "ETag", Value: "e"}}},
			{Name: "page", Body: []byte("<html>")},
		},
		Error: &model.Fault{Message: "boom", Handler: "http"},
	}
	checkAll(t, scope, `
		[msg.id, msg.attempt, msg.redelivered, msg.timestamp] ⇒ ["m1",2,false,"2030-01-31T09:00:00.5Z"]
		[msg.expires_at, msg.reply_to, msg.file, msg.line] ⇒ [null,null,null,null]
		[msg.params, msg.query, msg["method"], length(msg)] ⇒ [{"a":"1","b":"2"},{},"GET",16]
		[headers["x-tenant"], headers.X-TENANT, lookup(headers, "x-tenant", 0), headers["x-${"tenant"}"]] ⇒ ["acme","acme","acme","acme"]
		merge(headers, { "x-tenant" = "new" }) ⇒ {"x-tenant":"new"}
		merge({ "x-tenant" = "default" }, headers, { id = 1, ID = 2 }) ⇒ {"X-Tenant":"acme","id":1,"ID":2}
		headers["x-tenat"] ⇒ error: headers has no field "x-tenat"; did you mean "X-Tenant"?
		[result.crm.body.tier, result.crm.status, result.crm.headers.etag, result.page.text] ⇒ ["gold",200,"e","<html>"]
		result.page.body ⇒ error: result.page.body is not JSON: unexpected '<' at offset 0
		result.skipped.status ⇒ error: result.skipped is not set
		[can(result.page), can(result.skipped), keys(result)] ⇒ [true,false,["crm","page"]]
		error ⇒ {"message":"boom","handler":"http"}
		state ⇒ {}
	`)
	checkAll(t, &model.Scope{State: []byte(`{"page":3}`)}, `[state.page + 1, msg.query, headers] ⇒ [4,null,{}]`)
}
