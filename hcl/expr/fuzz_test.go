package expr_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
)

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		order, ` [ 1 , -0.0e+1, "a\\\" b\u00e9\ud83d\ude00\udc00", {"": {}, "a":1, "\u0061":[ ]} ] `, "\uFEFFnull",
		`"12345678#]12345678\/é"`, `{"a"}`, `[1,]`, `01`, `1.`, `"\u12g4"`, "\"1234567\x1f\"", "\"\xed\xa0\x80\"", `tru`, `[}`,
	} {
		f.Add([]byte(seed))
	}
	whole, nested := compile(f, "body").For(field(api.KindAny)), compile(f, "[body]").For(field(api.KindAny))
	f.Fuzz(func(t *testing.T, data []byte) {
		text := bytes.TrimPrefix(data, []byte("\uFEFF"))
		v, err := expr.FromJSON(data)
		if err != nil && strings.Contains(err.Error(), "nested more than") {
			return
		}
		if valid := json.Valid(text) && utf8.Valid(text); valid != (err == nil) {
			t.Fatalf("encoding/json finds it valid: %v; but the error is %v", valid, err)
		}
		if err != nil {
			return
		}
		if rebuilt := shown(v.JSON()); !sameJSON(rebuilt, string(text)) {
			t.Errorf("rebuilt as %s", rebuilt)
		}
		var compact bytes.Buffer
		if err := json.Compact(&compact, text); err != nil {
			t.Fatal(err)
		}
		check(t, "body", shown(whole.Eval(withBody(string(data)))), string(text))
		if v.Kind() != expr.KindString { // A string's escapes may be spelled anew.
			check(t, "[body]", shown(nested.Eval(withBody(string(data)))), "["+compact.String()+"]")
		}
	})
}

func FuzzCompile(f *testing.F) {
	for _, forms := range grammar {
		for _, form := range forms {
			f.Add(hole.ReplaceAllStringFunc(form, func(match string) string { return grammar[strings.Trim(match, "‹›")][1] }))
		}
	}
	// These read the machine, or make HCL's parser slow.
	skipped := regexp.MustCompile(`file|env|\d[eE][+-]?\d{4}`)
	f.Fuzz(func(t *testing.T, source string) {
		if len(source) > 500 || skipped.MatchString(source) {
			return
		}
		if _, diags := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos); diags.HasErrors() {
			return
		}
		program, diags := compileIn(t, messageEnv(), source)
		if diags.HasErrors() {
			return
		}
		for _, kind := range []api.Kind{api.KindAny, api.KindTemplate, api.KindInt, api.KindList} {
			arg, err := program.For(field(kind)).Eval(withBody(oracleBody))
			if err != nil && !strings.HasPrefix(err.Error(), "flow.hcl:") || arg != nil && !json.Valid(arg) {
				t.Errorf("as %s: %s", kind, shown(arg, err))
			}
		}
	})
}

// Whatever a layout can unpack, it packs into bytes that unpack the same.
func FuzzLayout(f *testing.F) {
	f.Add("u16le", "string(u8)", []byte("ab\x02cd"))
	f.Add("f32[2]", "bytes", []byte("12345678rest"))
	f.Add("pad(1)", "hex(u8)[]", []byte("x\x00\x01z"))
	f.Add("i24[u8]", "bool", []byte("\x01\xff\xfe\xfd\x07"))
	const layout = "{ a = headers.a, b = headers.b }"
	const unpacked = "unpack(" + layout + ", text)"
	readable := compile(f, "length("+unpacked+")").For(field(api.KindAny))
	stable := compile(f, "unpack("+layout+", pack("+layout+", "+unpacked+")) == "+unpacked).For(field(api.KindAny))
	f.Fuzz(func(t *testing.T, a, b string, data []byte) {
		scope := withBody(string(data))
		scope.Message.Headers = api.Headers{{Name: "a", Value: a}, {Name: "b", Value: b}}
		if _, err := readable.Eval(scope); err == nil {
			check(t, "round trip", shown(stable.Eval(scope)), "true")
		}
	})
}

// The int64 paths and the decimal ones must both agree with exact fractions.
func FuzzArithmetic(f *testing.F) {
	f.Add(int64(110), uint8(2), int64(-3), uint8(0))
	f.Add(int64(999999999999999999), uint8(0), int64(1), uint8(17))
	f.Add(int64(-1<<63), uint8(0), int64(-1), uint8(0))
	f.Add(int64(3037000500), uint8(9), int64(3037000500), uint8(10))
	results := compile(f, `[for x in [body[0] * 1] : [x + body[1], x - body[1], x * body[1], try(x / body[1], 0), x < body[1] ? 1 : 0, floor(x)]][0]`).For(field(api.KindAny))
	f.Fuzz(func(t *testing.T, a int64, aScale uint8, b int64, bScale uint8) {
		rat := func(text string) *big.Rat {
			r, _ := new(big.Rat).SetString(text)
			return r
		}
		xScale, yScale := int(aScale%24), int(bScale%24)
		x, y := rat(fmt.Sprintf("%de-%d", a, xScale)), rat(fmt.Sprintf("%de-%d", b, yScale))
		output := shown(results.Eval(withBody("[" + x.FloatString(xScale) + "," + y.FloatString(yScale) + "]")))
		var got []json.Number
		if err := json.Unmarshal([]byte(output), &got); err != nil {
			t.Fatal(output)
		}
		quotient, less := new(big.Rat), new(big.Rat)
		if b != 0 {
			quotient = rat(new(big.Float).SetPrec(512).SetRat(new(big.Rat).Quo(x, y)).Text('e', 60))
		}
		if x.Cmp(y) < 0 {
			less.SetInt64(1)
		}
		floor := new(big.Rat).SetInt(new(big.Int).Div(x.Num(), x.Denom()))
		for i, want := range []*big.Rat{new(big.Rat).Add(x, y), new(big.Rat).Sub(x, y), new(big.Rat).Mul(x, y), quotient, less, floor} {
			tolerance := new(big.Rat)
			if want == quotient {
				tolerance.Mul(tolerance.Abs(want), rat("1e-33"))
			}
			if miss := new(big.Rat).Sub(rat(got[i].String()), want); miss.Abs(miss).Cmp(tolerance) > 0 {
				t.Errorf("result %d is %s, want %s", i, got[i], want.FloatString(50))
			}
		}
	})
}
