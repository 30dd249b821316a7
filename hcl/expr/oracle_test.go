package expr_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// The grammar keeps clear of the places where flowd differs from HCL on
// purpose: its numbers are exact in binary too and never -0 (hence "+ 0"),
// its text is in NFC, it loops
// only over objects whose keys are sorted, a part that may go unused cannot
// fail, and both arms of a conditional have one type.
const oracleBody = `{"b":true,"m":{"a":1,"b":2.5,"c":-3},"n":6,"none":null,"ns":[3,-1.5,0,3,12],` +
	`"rows":[{"k":"x","t":["p"],"v":1},{"k":"y","t":["q","r"],"v":2},{"k":"x","t":["s"],"v":4}],"s":" Héllo wörld\n","ss":["b","","a","10"]}`

// grammar maps a type to its forms; ‹x› stands for an expression of type x.
// The forms before the first that has a ‹ end the recursion.
var grammar = map[string][]string{
	"num": {"0", "1", "2", "7", "0.5", "2.25", "body.n", "body.m.b", "body.ns[1]", `body["rows"].1.v`,
		"(‹num› + ‹num›)", "(‹num› - ‹num›)", "(‹num› * ‹num› + 0)", "(‹num› / 4)", "(‹num› % 3)", "‹num› + ‹num› * ‹num›", "(-‹num› + 0)", `("12" + ‹num›)`,
		"(‹bool› ? try(‹num›, 1) : try(‹num›, 2))", "abs(‹num›)", "ceil(‹num›)", "floor(‹num›)", "min(‹num›, ‹num›)", "max(‹nums›...)",
		"length(‹nums›)", "length(‹obj›)", "‹nums›[‹int›]", "‹obj›[‹key›]", "‹obj›.a", "element(‹nums›, ‹int›)", "lookup(‹obj›, ‹key›, ‹num›)",
		"signum(‹int›)", "pow(‹int›, 2)", `parseint(‹key›, 16)`, `tonumber("${‹num›}")`, "coalesce(null, ‹num›)", "(‹wrong› * 1)"},
	"int": {"0", "1", "2", "3", "-1", "body.m.a", "body.n"},
	"key": {`"a"`, `"b"`, `"c"`, `"z"`, "body.ss[2]"},
	"str": {`""`, `"a"`, `"a,b"`, `"Ünï 👍🏽"`, `"q\"\\\t$${"`, "body.s", "body.ss[0]", "body.rows[0].k",
		`"<${‹str›}|${‹num›}|${‹bool›}>"`, `"${‹str›}"`, `" a ${~ ‹str› ~} b "`, `"%{ if ‹bool› }y %{~ else ~} n%{ endif }"`,
		`"%{ for i, x in ‹strs› }${i}=${x};%{ endfor }"`, "(<<-E\n   a ${‹num›}\n     b\n  E\n)", "(‹bool› ? try(‹str›, \"\") : body.s)",
		"upper(‹str›)", "lower(‹str›)", "title(‹str›)", "trimspace(‹str›)", "chomp(‹str›)", "strrev(‹str›)", `trim(‹str›, " a")`,
		"trimprefix(‹str›, ‹key›)", "trimsuffix(‹str›, ‹key›)", "substr(‹str›, ‹int›, ‹size›)", "join(‹str›, ‹strs›)", "indent(2, ‹str›)",
		"replace(‹str›, ‹key›, ‹str›)", `regex("[a-z]+", ‹str›)`, "tostring(‹num›)", "jsonencode(‹nums›)", "‹strs›[‹int›]", "upper(‹wrong›)",
		`format("%s|%5s|%-4.2s|%q|%t", ‹str›, ‹str›, ‹str›, ‹key›, ‹bool›)`, `format("%03d %x %+.1f %8.3f %[1]v%%", ‹int›, ‹int›, ‹int›, ‹num› + 1000)`,
		`formatdate("EEE DD MMM YYYY hh:mm ZZZ", timeadd("2030-01-31T09:00:00+01:00", "${‹num›}h"))`},
	"size": {"1", "2", "5", "-1"},
	"bool": {"true", "false", "body.b", "(body.none == null)",
		"!‹bool›", "(try(‹bool›, false) && try(‹bool›, true))", "(try(‹bool›, true) || try(‹bool›, false))", "(‹num› < ‹num›)", "(‹num› <= ‹num›)", "(‹num› > ‹num›)", "(‹num› >= ‹num›)",
		"(‹num› == ‹num›)", "(‹str› != ‹str›)", "(‹num› == ‹str›)", "([‹num›, ‹key›] == [‹num›, ‹key›])", "can(‹any›)", "contains(‹strs›, ‹key›)",
		`tobool("${‹bool›}")`, "!‹wrong›"},
	"nums": {"[1, 2, 3]", "body.ns", "body.rows[*].v", "body.rows.*.v", "body.n[*]",
		"[‹num›, ‹num›]", "[for x in ‹nums› : 0 + x * try(‹num›, 2)]", "[for i, x in ‹nums› : i + x if x > try(‹num›, 2)]", "[for k, v in ‹obj› : v]", "range(‹int›)", "range(‹int›, ‹int›, 0.5)",
		"concat(‹nums›, ‹nums›)", "reverse(‹nums›)", "distinct(‹nums›)", "slice(‹nums›, ‹int›, ‹int›)", "flatten([‹nums›, [[‹num›]]])", "values(‹obj›)",
		"coalescelist([], ‹nums›)", "[‹obj›, ‹obj›][*].a", "jsondecode(jsonencode(‹nums›))"},
	"strs": {`["a", "b"]`, "body.ss", "body.rows[*].k", "body.rows[*].t[0]", "body.rows.*.t[1]",
		"[‹str›, ‹str›]", `split(",", ‹str›)`, "sort(‹strs›)", "compact(‹strs›)", "keys(‹obj›)", `regexall("[a-l]", ‹str›)`, `formatlist("%s-%s", ‹strs›, ‹str›)`,
		"[for x in ‹strs› : upper(x) if x != ‹key›]", `[for k, v in ‹obj› : "${k}${v}"]`},
	"obj": {"body.m", "{ a = 1, b = 2 }",
		`{ a = ‹num›, "b" = ‹num› }`, "{ a = 1, (‹key›) = ‹num› }", "{ for k, v in ‹obj› : k => v + try(‹num›, 2) if v != try(‹num›, 1) }", "merge(body.m, ‹obj›)", `zipmap(["a", "c"], [‹num›, ‹num›])`},
	"wrong": {"null", "[]", "body.m", "body.absent", `"x"`, `"1"`, "true", "3", "body.ns[9]", "body.n.x"},
	"any": {"body", "body.none[*]",
		"‹num›", "‹str›", "‹bool›", "‹nums›", "‹strs›", "‹obj›", "‹num›", "‹str›", "[‹any›, ‹any›]", "{ x = ‹any› }", "try(‹any›, ‹any›)",
		"{ for r in body.rows : r.k => r.v + ‹num›... }", "{ for i, x in ‹strs› : x => i }", "chunklist(‹nums›, ‹int›)", `regexall("(.)(l)?", ‹str›)`,
		"setunion(‹strs›, ‹strs›)", "setintersection(‹strs›, ‹strs›)", "setsubtract(‹strs›, ‹strs›)", "setproduct([‹str›, ‹key›], [‹num›])", `csvdecode("a,b\n${‹num›},${‹key›}")`},
}

var hole = regexp.MustCompile(`‹(\w+)›`)

func generate(random *rand.Rand, kind string, depth int) string {
	forms := grammar[kind]
	if depth == 0 {
		for i, form := range forms {
			if hole.MatchString(form) {
				forms = forms[:i]
				break
			}
		}
	}
	return hole.ReplaceAllStringFunc(forms[random.IntN(len(forms))], func(match string) string {
		return generate(random, strings.Trim(match, "‹›"), max(depth-1, 0))
	})
}

func oracle(t *testing.T) *hcl.EvalContext {
	var body ctyjson.SimpleJSONValue
	if err := body.UnmarshalJSON([]byte(oracleBody)); err != nil {
		t.Fatal(err)
	}
	// As Terraform's does, this length also takes objects.
	length := function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.DynamicPseudoType}},
		Type:   function.StaticReturnType(cty.Number),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			return cty.NumberIntVal(int64(args[0].LengthInt())), nil
		},
	})
	return &hcl.EvalContext{Variables: map[string]cty.Value{"body": body.Value}, Functions: map[string]function.Function{
		"abs": stdlib.AbsoluteFunc, "can": tryfunc.CanFunc, "ceil": stdlib.CeilFunc, "chomp": stdlib.ChompFunc, "chunklist": stdlib.ChunklistFunc,
		"coalesce": stdlib.CoalesceFunc, "coalescelist": stdlib.CoalesceListFunc, "compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc,
		"contains": stdlib.ContainsFunc, "csvdecode": stdlib.CSVDecodeFunc, "distinct": stdlib.DistinctFunc, "element": stdlib.ElementFunc,
		"flatten": stdlib.FlattenFunc, "floor": stdlib.FloorFunc, "format": stdlib.FormatFunc, "formatdate": stdlib.FormatDateFunc,
		"formatlist": stdlib.FormatListFunc, "indent": stdlib.IndentFunc, "join": stdlib.JoinFunc, "jsondecode": stdlib.JSONDecodeFunc,
		"jsonencode": stdlib.JSONEncodeFunc, "keys": stdlib.KeysFunc, "length": length, "lookup": stdlib.LookupFunc, "lower": stdlib.LowerFunc,
		"max": stdlib.MaxFunc, "merge": stdlib.MergeFunc, "min": stdlib.MinFunc, "parseint": stdlib.ParseIntFunc, "pow": stdlib.PowFunc,
		"range": stdlib.RangeFunc, "regex": stdlib.RegexFunc, "regexall": stdlib.RegexAllFunc, "replace": stdlib.ReplaceFunc,
		"reverse": stdlib.ReverseListFunc, "setintersection": stdlib.SetIntersectionFunc, "setproduct": stdlib.SetProductFunc,
		"setsubtract": stdlib.SetSubtractFunc, "setunion": stdlib.SetUnionFunc, "signum": stdlib.SignumFunc, "slice": stdlib.SliceFunc,
		"sort": stdlib.SortFunc, "split": stdlib.SplitFunc, "strrev": stdlib.ReverseFunc, "substr": stdlib.SubstrFunc, "timeadd": stdlib.TimeAddFunc,
		"title": stdlib.TitleFunc, "tobool": stdlib.MakeToFunc(cty.Bool), "tonumber": stdlib.MakeToFunc(cty.Number), "tostring": stdlib.MakeToFunc(cty.String),
		"trim": stdlib.TrimFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimspace": stdlib.TrimSpaceFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"try": tryfunc.TryFunc, "upper": stdlib.UpperFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc,
	}}
}

func oracleOutcome(t *testing.T, context *hcl.EvalContext, source string) string {
	parsed, diags := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatalf("parsing %s: %v", source, diags)
	}
	v, diags := parsed.Value(context)
	if diags.HasErrors() {
		return "error: " + diags.Error()
	}
	return shown(ctyjson.SimpleJSONValue{Value: v}.MarshalJSON())
}

// sameJSON compares documents without regard to key order or escapes.
// Numbers must be spelled alike.
func sameJSON(a, b string) bool {
	var values [2]any
	for i, text := range []string{a, b} {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if !json.Valid([]byte(text)) || decoder.Decode(&values[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(values[0], values[1])
}

func TestAgreesWithHCL(t *testing.T) {
	const cases = 4000
	random, context := rand.New(rand.NewPCG(1, 2)), oracle(t)
	evaluated, disagreed := 0, 0
	for i := 0; i < cases && disagreed < 10; i++ {
		source := generate(random, "any", 2+i%4)
		got, want := outcome(t, source, withBody(oracleBody)), oracleOutcome(t, context, source)
		switch {
		case sameJSON(got, want):
			evaluated++
		case !strings.HasPrefix(got, "error: ") || !strings.HasPrefix(want, "error: "):
			disagreed++
			t.Errorf("%s\nflowd: %s\n  HCL: %s", source, got, want)
		}
	}
	share := fmt.Sprintf("%d of %d expressions gave a value; the others failed in both", evaluated, cases)
	if t.Log(share); evaluated < cases*2/3 || evaluated == cases {
		t.Error("the generator must give mostly values, and some errors")
	}
}
