package expr_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
)

func loadErrors(t *testing.T, env expr.Env, source string) string {
	t.Helper()
	program, diags := compileIn(t, env, source)
	if (program == nil) != diags.HasErrors() {
		t.Errorf("%s gave the program %v with the diagnostics %v", source, program, diags)
	}
	if len(diags) == 0 {
		return "ok"
	}
	var lines []string
	for _, diag := range diags {
		lines = append(lines, diag.Error())
	}
	return "error: " + strings.Join(lines, "\n")
}

func TestLoadErrors(t *testing.T) {
	env := messageEnv()
	env.InOnError, env.Results = false, []string{"crm"}
	for source, want := range map[string]string{
		`bdy.id`:                                `error: flow.hcl:1,1-4: Unknown name; There is nothing named "bdy". Did you mean "body"?`,
		`[for item in body : itme]`:             `error: Did you mean "item"?`,
		`gzip`:                                  `error: Text needs quotes`,
		`uper(text)`:                            `error: no function named "uper". Did you mean "upper"?`,
		`msg.timestmp`:                          `error: msg has no attribute "timestmp". Did you mean "timestamp"?`,
		`result.crn.body`:                       `error: No handler before this one has into = "crn". Did you mean "crm"?`,
		`result.crm.tier`:                       `error: It has body, text, headers, status.`,
		`error.message`:                         `error: only in an on_error block`,
		`var`:                                   `error: var needs a name`,
		`var.absent`:                            `error: flow.hcl:1,1-11: Unknown reference`,
		`queue.each.z`:                          `error: queue.each has no field "z"`,
		`upper()`:                               `error: upper() lacks its argument "text"; it is called as upper(text string) string`,
		`upper(text, 1)`:                        `error: too many arguments`,
		`try(body...)`:                          `error: cannot be expanded`,
		`can(regex("(", text))`:                 `error: not a regular expression: missing closing )`,
		`replace(text, "/[/", "")`:              `error: not a regular expression`,
		`format("%y", text)`:                    `error: no verb such as`,
		`unpack({ a = "u17" }, text)`:           `error: at the field "a"`,
		`{ body.id = 1 }`:                       `error: Ambiguous key`,
		`env(text)`:                             `error: env() works only when the flow is loaded`,
		`[for x in body : file(x)]`:             `error: file() works only when the flow is loaded`,
		`sensitive(text)`:                       `error: sensitive() works only when the flow is loaded`,
		`[text, 1 / 0]`:                         `error: flow.hcl:1,8-13: Invalid expression; Division by zero.`,
		`body.a / 0`:                            `error: Division by zero`,
		`body.a + "x"`:                          `error: Expected a number`,
		`"${text}${null}"`:                      `error: Expected a string, but got null`,
		`substr(text, "x", 1)`:                  `error: argument "offset"`,
		`"yes" ? text : 1`:                      `error: Expected true or false`,
		`[for x in 5 : text]`:                   `error: Expected a list or an object`,
		`body.a ? 1 / 0 : 1`:                    `error: Division by zero`,
		`try(1 / 0, [][0])`:                     `error: has no element 0`,
		`try(nothing, 1)`:                       `error: Unknown name`,
		`true ? 1 : nothing`:                    `error: Unknown name`,
		`true ? text : 1 / 0`:                   `ok`,
		`false && 1 / 0 > body.a`:               `ok`,
		`[try(1 / 0, text), can([][0])]`:        `ok`,
		`[for x in [] : 1 / 0]`:                 `ok`,
		`[for x in [0] : x > 0 ? 1/0 : x]`:      `ok`,
		`[text, [for x in ["A"] : env(x, "")]]`: `ok`,
		strings.Repeat("1 + ", 1001) + "1":      `error: Expression too deep`,
	} {
		check(t, source, loadErrors(t, env, source), want)
	}
}

func TestAllLoadErrorsComeAtOnce(t *testing.T) {
	_, diags := compileIn(t, messageEnv(), `[bdy, uper(msg.idd), 1 / 0, 2 % 0, error.mesage]`)
	if len(diags) != 6 {
		t.Errorf("got %d diagnostics, want 6: %v", len(diags), diags.Errs())
	}
}

func TestFixedValuesCannotDependOnAMessage(t *testing.T) {
	for _, source := range []string{"body.a", "text", "headers", "msg.id", "state", "result.x", "uuid()", "timestamp()"} {
		check(t, source, loadErrors(t, expr.Env{}, source), "error: differs from message to message")
	}
	check(t, "no resolver", loadErrors(t, expr.Env{}, "var.x"), "error: var.x cannot be used here")
}

func TestFolding(t *testing.T) {
	for source, want := range map[string]bool{
		`"${var.url}/${upper("a")}"`: true, `[for x in range(3) : [for y in [x] : y]]`: true, `true ? 1 : body`: true,
		`try([][0], 1, body)`: true, `false && body`: true,
		`uuid()`: false, `[for x in [1] : body]`: false, `try(body, 1)`: false,
	} {
		if _, got := compile(t, source).Constant(); got != want {
			t.Errorf("%s is constant: %v, want %v", source, got, want)
		}
	}
}

func TestLiteralsWithoutSource(t *testing.T) {
	parsed, _ := hclsyntax.ParseExpression([]byte(`[1.5, "a", [7][0]]`), "", hcl.InitialPos)
	program, diags := expr.Compile(parsed, &expr.Env{})
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	v, _ := program.Constant()
	check(t, "literals", shown(v.JSON()), `[1.5,"a",7]`)
}

func TestRefs(t *testing.T) {
	for source, want := range map[string]string{
		`queue.a`:                    "[queue.a]",
		`body.x ? queue.b : queue.a`: "[queue.a queue.b]",
		`msg.destination == queue.a ? queue.b : topic.c`: "[queue.b topic.c]",
		`true ? queue.a : queue.b`:                       "[queue.a]",
		`queue.each["x"]`:                                "[queue.each.x]",
		`try(queue.each[body.x], queue.a)`:               "[queue.a queue.each.x queue.each.y]",
		`lookup(local.routes, body.x, [topic.c])[0]`:     "[queue.b topic.c]",
		`[for q in [queue.a] : q if body.x][0]`:          "[queue.a]",
		`msg.reply_to`:                                   "[]",
	} {
		check(t, source, fmt.Sprint(compile(t, source).Refs()), want)
	}
}

func TestLoadTimeFunctions(t *testing.T) {
	var secrets []string
	env := expr.Env{Dir: t.TempDir(), OnSecret: func(secret string) { secrets = append(secrets, secret) }}
	t.Setenv("FLOWD_TEST_TOKEN", "t0ken")
	if err := os.WriteFile(filepath.Join(env.Dir, "key"), []byte("\uFEFFk3y"), 0o600); err != nil {
		t.Fatal(err)
	}
	program, diags := compileIn(t, env, `sensitive({ a = env("FLOWD_TEST_TOKEN"), b = [file("key"), 1], c = env("FLOWD_TEST_UNSET", "d") })`)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	v, _ := program.Constant()
	check(t, "value", shown(v.JSON()), `{"a":"t0ken","b":["k3y",1],"c":"d"}`)
	if want := []string{"t0ken", "k3y", "d"}; !slices.Equal(secrets, want) {
		t.Errorf("the secrets are %q, want %q", secrets, want)
	}
	check(t, "unset", loadErrors(t, env, `env("FLOWD_TEST_UNSET")`), `error: "FLOWD_TEST_UNSET" is not set`)
	check(t, "no file", loadErrors(t, env, `file("absent")`), "error: "+filepath.Join(env.Dir, "absent"))
}

func TestSuggest(t *testing.T) {
	names := []string{"id", "to", "name", "concurrency", "customerId"}
	for name, want := range map[string]string{
		"anme": "name", "NAME": "name", "concurency": "concurrency", "customer_id": "customerId", "x": "", "total": "",
	} {
		check(t, name, expr.Suggest(name, names), want)
	}
}

func TestProgramsAreSafeForConcurrentUse(t *testing.T) {
	const table = `jsondecode(jsonencode({ for i in range(100) : i => [i] }))`
	mapping := compile(t, `[for k in body : `+table+`[k][0] + length(regexall("1", k))]`).For(field(api.KindAny))
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for range 200 {
				check(t, "mapping", shown(mapping.Eval(withBody(fmt.Sprintf(`["2%d"]`, worker+2)))), fmt.Sprintf("[2%d]", worker+2))
			}
		})
	}
	workers.Wait()
}
