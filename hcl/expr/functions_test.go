package expr_test

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// The functions that cty also has are compared with it in oracle_test.go.
func TestFunctions(t *testing.T) {
	checkAll(t, withBody(`{"a":{"x":1,"y":[2]},"b":{"y":[2.0],"x":1.0}}`), `
		[startswith("ab", "a"), endswith("ab", "a"), strcontains("abc", "b")] ⇒ [true,false,true]
		[length("e\u0301👍🏽"), bytelength("é"), byteslice("abc", 1, 3)] ⇒ [2,2,"bc"]
		byteslice("abc", 1, 4) ⇒ error: 1 to 4 is not a range within the length, 3
		[replace("a.b", ".", "-"), replace("a1b22", "/([0-9]+)/", "<$1>"), replace("a/b", "/", "")] ⇒ ["a-b","a<1>b<22>","ab"]
		regex("(?P<n>[0-9]+)(?P<unit>s)?", "12") ⇒ {"n":"12","unit":null}
		regex("x", "y") ⇒ error: does not match
		regex("(a)(?P<b>b)", "ab") ⇒ error: mixes named and unnamed
		format("%.2f %.2f %d%% %v %v", 2.675, 0.0001, 12345678901234567890123, 1.10, [null]) ⇒ "2.68 0.00 12345678901234567890123% 1.10 [null]"
		format("%d", 1.5) ⇒ error: expected a whole number
		format("%s", 1, 2) ⇒ error: the number of values is 2, but the spec uses 1
		[round(2.5), round(-2.5), round(1.005, 2), round(1250, -2), round(0.0004, 2), ceil(0.001), floor(-0.001)] ⇒ [3,-3,1.01,1300,0,1,-1]
		[pow(2, 200) == pow(2, 100) * pow(2, 100), pow(9, 0.5), pow(2, -2), pow(0, 0), log(8, 2), log(1000, 10)] ⇒ [true,3,0.25,1,3,3]
		pow(-1, 0.5) ⇒ error: not a real number
		pow(10, 1e900) ⇒ error: at most 1000 digits
		log(0, 10) ⇒ error: not a real number
		[sum([0.1, "0.2"]), abs(-1.10), tonumber("1.10"), tostring(null)] ⇒ [0.3,1.10,1.10,null]
		sum([]) ⇒ error: the list is empty
		[index(["a", "b"], "b"), one([]), one([1]), coalesce("", null, 0)] ⇒ [1,null,1,0]
		one([1, 2]) ⇒ error: has 2 elements
		[alltrue([]), alltrue([true, null]), anytrue(["false", "true"])] ⇒ [true,false,true]
		matchkeys(["a", "b", "c"], [1, 2, 1], [1.0]) ⇒ ["a","c"]
		transpose({ a = ["1", "2"], b = ["2"] }) ⇒ {"1":["a"],"2":["a","b"]}
		[body.a == body.b, length(distinct([body.a, body.b, 1, "1"]))] ⇒ [true,3]
		[toset([10, 9, 10.0]), [for i, v in tolist(toset(["a"])) : i], tomap({ a = 1, b = "x" })] ⇒ [[9,10],[0],{"a":1,"b":"x"}]
		lookup({ name = 1 }, "nme") ⇒ error: did you mean "name"?
		[jsonencode({ b = "<", a = 1.0 }), jsondecode("[1.10]")] ⇒ ["{\"b\":\"<\",\"a\":1.0}",[1.10]]
		yamldecode("z: &d {a: 1.10, b: 0x1f}\nc: {<<: *d, b: [~, no, true, '1', 2030-01-31, 12345678901234567890123]}") ⇒ {"z":{"a":1.10,"b":31},"c":{"a":1.10,"b":[null,"no",true,"1","2030-01-31",12345678901234567890123]}}
		yamldecode("&a [*a]") ⇒ error: nested more than 1000 deep
		yamldecode("a\n---\nb") ⇒ error: after its first document
		yamlencode({ b = [1.10, "x", null], a = {} }) ⇒ "\"b\":\n- 1.10\n- \"x\"\n- null\n\"a\": {}\n"
		[basename("in/a.csv"), dirname("in/a.csv")] ⇒ ["a.csv","in"]
		jsondecode("{") ⇒ error: the text is not JSON
		csvdecode("\uFEFFb,a\r\n1,\"x,y\"\r\n\r\n") ⇒ [{"b":"1","a":"x,y"}]
		csvdecode("a;b\n1;2") ⇒ error: semicolons
		csvdecode("a,a\n1,2") ⇒ error: two columns are named "a"
		[base64decode("aGk="), hexdecode("6869"), urlencode("a b&c"), substr(base64gzip("hi"), 0, 4)] ⇒ ["hi","hi","a+b%26c","H4sI"]
		base64decode("*") ⇒ error: illegal base64
		[textencodebase64("é", "UTF-16LE"), textdecodebase64("6Q==", "ISO-8859-1")] ⇒ ["6QA=","é"]
		textdecodebase64("6Q==", "UTF-8") ⇒ error: not text in "UTF-8"
		[for h in [md5("abc"), sha1("abc"), sha256("abc"), sha512("abc")] : substr(h, 0, 8)] ⇒ ["90015098","a9993e36","ba7816bf","ddaf35a1"]
		[base64sha256("a") == base64encode(hexdecode(sha256("a"))), base64sha512("a") == base64encode(hexdecode(sha512("a")))] ⇒ [true,true]
		[for m in ["what do ya want for nothing?"] : [for h in [hmacsha1("Jefe", m), hmacsha256("Jefe", m), hmacsha512("Jefe", m)] : substr(h, 0, 8)]] ⇒ [["effcdf6a","5bdcc146","164b7a7b"]]
		base64hmacsha256("k", "m") == base64encode(hexdecode(hmacsha256("k", "m"))) ⇒ true
		[length(uuid()), uuid() == uuid(), uuidv5("dns", "python.org")] ⇒ [36,false,"886313e1-3b8a-5372-9b90-0c9aee199e5d"]
		[timeadd("2030-01-31T09:00:00.5+01:00", "-1d"), timecmp("2030-01-31T09:00:00Z", "2030-01-31T10:00:00+01:00")] ⇒ ["2030-01-30T09:00:00.5+01:00",0]
		timecmp(timestamp(), "1999-01-01T00:00:00Z") ⇒ 1
		[unixtime("1970-01-01T00:01:00.25Z"), fromunixtime(60.25), fromunixtime(-0.5)] ⇒ [60.25,"1970-01-01T00:01:00.25Z","1969-12-31T23:59:59.5Z"]
		fromunixtime(1900000000000) ⇒ error: outside the years
		formatdate("YYYY", "yesterday") ⇒ error: expected a time such as
	`)
}

func TestLayouts(t *testing.T) {
	const layout = `{ id = "u16", t = "i24le", f = "f32", on = "bool", _ = "pad(1)", name = "string(4)", mac = "hex(2)", xs = "u8[u8]", note = "string(u8)", rest = "u64[]" }`
	const data = `"0102feffff3dcccccd010061620000beef020708026869ffffffffffffffff"`
	const values = `{"id":258,"t":-2,"f":0.1,"on":true,"name":"ab","mac":"beef","xs":[7,8],"note":"hi","rest":[18446744073709551615]}`
	checkAll(t, withBody(values), `
		unpack(`+layout+`, hexdecode(`+data+`)) ⇒ `+values+`
		hexencode(pack(`+layout+`, body)) ⇒ `+data+`
		unpack({ a = "u32" }, "ab") ⇒ error: at the field "a": the data is too short: it has 2 of the 4 bytes needed
		unpack({ a = "u8" }, "ab") ⇒ error: the layout ends at byte 1 of 2
		unpack({ a = "u8", _ = "pad" }, "abc") ⇒ {"a":97}
		unpack({ a = "u8[u64]" }, "zzzzzzzzz") ⇒ error: too short
		unpack({ a = "bytes", b = "u8" }, "") ⇒ error: only the last field can run to the end
		unpack({ a = "f32" }, hexdecode("7fc00000")) ⇒ error: NaN is not a number that JSON can hold
		pack({ a = "u8" }, { a = 256 }) ⇒ error: the number 256 does not fit the type u8
		pack({ a = "i8" }, { a = 1.5 }) ⇒ error: does not fit the type i8
		pack({ a = "u8" }, {}) ⇒ error: the values lack the field "a"
		pack({ a = "string(2)" }, { a = "abc" }) ⇒ error: the length is 3, but the layout has room for exactly 2
		pack({ a = "u8[u8]" }, { a = [for i in range(256) : i] }) ⇒ error: the length, 256, is too large for its prefix
	`)
}

func TestLimitsRefuse(t *testing.T) {
	checkAll(t, withBody(`"`+strings.Repeat("a", 20_000)+`"`), `
		range(1e15) ⇒ error: more than 1048576 elements
		range(-1e-999, 0, 1e18) ⇒ error: at most 1000 digits
		range(0, 1, 0) ⇒ error: does not lead to the limit
		setproduct(range(2000), range(2000)) ⇒ error: more than 1048576 elements
		replace(body, "a", body) ⇒ error: larger than 128 MiB
		try(join(body, split("", body)), "") ⇒ error: larger than 128 MiB
		[for i in range(200000) : trimspace(body)] ⇒ error: does too much for one message
		indent(1e12, "\n") ⇒ error: too large
		format("%999999999d", 1) ⇒ error: no verb
	`)
}

// Each of these would take minutes or gigabytes, from a small payload.
func TestWorkIsCountedWhereItIsDone(t *testing.T) {
	const tooMuch = "error: does too much for one message"
	// This leaves little of the limit, so that each case soon meets it.
	const nearlyAll = `can(regex("^b{1000}", headers.filler))`
	scope := withBody(`{"n": 1e990, "list": [` + strings.Repeat("1,", 999) + `1], "text": "` + strings.Repeat("é", 10_000) + `"}`)
	scope.Message.Headers = api.Headers{{Name: "filler", Value: strings.Repeat("a", 4_280_000)}}
	check(t, "what is left", outcome(t, "["+nearlyAll+", length([for x in body.list : x + 1])]", scope), "[false,1000]")
	for _, source := range []string{
		`[for x in body.list : body.n + x]`,
		`sum([for x in body.list : body.n])`,
		`distinct([for x in body.list : body.n])`,
		`[for x in body.list : log(x + 1, 3)]`,
		`[for x in body.list : pow(x + 1, 0.5)]`,
		`[for x in body.list : body.list == body.list]`,
		`[for x in body.list : contains([body.list], body.list)]`,
		`{ for x in body.list : body.text => x... }`,
		`sort([for x in body.list : body.text])`,
		`zipmap([for x in body.list : body.text], body.list)`,
		`trim(body.text, body.text)`,
		`regexall("é{1000}x", body.text)`,
		`yamlencode([for i in range(9) : body.list])`,
		`yamldecode(jsonencode([for i in range(9) : body.list]))`,
		`[for i in range(15) : chunklist(body.list, 1)]`,
		`merge([for x in body.list : headers]...)`,
	} {
		check(t, source, outcome(t, "["+nearlyAll+", "+source+"]", scope), tooMuch)
	}
	checkAll(t, withBody(strings.Repeat("[a-z]{1000}", 66)), `regex(text, "") ⇒ error: longer than 64 KiB, with its repeats written out`)
	checkAll(t, withBody(strings.Repeat("%[1]d", 14_000)), `format(text, 1) ⇒ error: the spec is longer than 64 KiB`)
	checkAll(t, withBody(strings.Repeat(`{"a":`, 900)+"["+strings.Repeat("1,", 5000)+"1]"+strings.Repeat("}", 900)),
		`yamlencode(body) ⇒ error: YAML is limited to 8 MiB`)
}

func TestFunctionsAreDocumented(t *testing.T) {
	signature, seen := regexp.MustCompile(`^[a-z0-9]+\(.*\) [a-z]+$`), map[string]bool{}
	for _, fn := range expr.Functions() {
		if seen[fn.Name] || fn.Group == "" || !signature.MatchString(fn.Signature) || !strings.HasSuffix(fn.Doc, ".") {
			t.Errorf("repeated or ill-formed: %+v", fn)
		}
		seen[fn.Name] = true
	}
	if !seen["try"] || !seen["pack"] {
		t.Errorf("the list lacks functions: %v", seen)
	}
}

// A message chooses a function's arguments, so none may cause a panic or
// give something that is not JSON.
func TestFunctionsTakeAwkwardArguments(t *testing.T) {
	awkward := []string{
		`null`, `true`, `0`, `-0.0`, `-1`, `2`, `0.5`, `1.0000000001`, `9223372036854775807`, `-9223372036854775808`, `1e999`, `-1e-999`, `1e99999`,
		`""`, `"a"`, `"%[2]s%e"`, `"/(a)|/"`, `"\ud800\r\n"`, `"2030-01-31T09:00:00Z"`, `"1h"`, `"? [a]\n: .inf"`, `"---"`, `"UTF-8"`,
		`[]`, `[null]`, `[1,"a",[2],{}]`, `["a","b"]`, `{}`, `{"a":"u8[]"}`, `{"a":["b"]}`,
	}
	random := rand.New(rand.NewPCG(3, 4))
	for _, fn := range expr.Functions() {
		if fn.Group == "Load time" || fn.Name == "try" || fn.Name == "can" {
			continue
		}
		program := compile(t, fn.Name+"(body...)").For(field(api.KindAny))
		for range 300 {
			args := make([]string, 1+strings.Count(fn.Signature, ",")-random.IntN(4)/3)
			for i := range args {
				args[i] = awkward[random.IntN(len(awkward))]
			}
			body := "[" + strings.Join(args, ",") + "]"
			if result, err := program.Eval(withBody(body)); err == nil && !json.Valid(result) {
				t.Errorf("%s(%s...) gave %s", fn.Name, body, result)
			}
		}
	}
}

// Format specs, patterns, YAML, CSV, times and numbers may all come from a message.
func FuzzNotations(f *testing.F) {
	notations := [][3]string{
		{`format(headers.a, text, 1.5)`, "%-5s %08.2f", "x"},
		{`formatlist(headers.a, split(",", text))`, "%[1]x", "1,2"},
		{`regexall(headers.a, text)`, `(?P<n>\d{1,3})`, "a12b3"},
		{`replace(text, headers.a, "$1")`, "/(a|b)+/", "cab"},
		{`yamlencode(yamldecode(text))`, "", "a: &x {b: [0x1f, 1_0.5, ~]}\nc: {<<: *x}"},
		{`csvdecode(text)`, "", "a,b\n1,\"2\""},
		{`formatdate(headers.a, text)`, "YYYY-MM-DD 'at' hh ZZZ", "2030-01-31T09:00:00Z"},
		{`fromunixtime(unixtime(timeadd(text, headers.a)))`, "-1d2h", "2030-01-31T09:00:00.5+01:00"},
		{`parseint(text, headers.a) + tonumber(text)`, "16", "+007"},
		{`textdecodebase64(text, headers.a)`, "UTF-16LE", "YQA="},
	}
	var programs []model.Expr
	for i, notation := range notations {
		programs = append(programs, compile(f, notation[0]).For(field(api.KindAny)))
		f.Add(uint(i), notation[1], notation[2])
	}
	f.Fuzz(func(t *testing.T, which uint, spec, text string) {
		scope := withBody(text)
		scope.Message.Headers = api.Headers{{Name: "a", Value: spec}}
		arg, err := programs[which%uint(len(programs))].Eval(scope)
		if err != nil && !strings.HasPrefix(err.Error(), "flow.hcl:") || err == nil && !json.Valid(arg) {
			t.Error(shown(arg, err))
		}
	})
}
