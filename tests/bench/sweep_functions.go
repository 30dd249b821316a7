package main

import (
	"cmp"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
)

// evaluating makes an expression's value the payload. An input or a result that
// is a string is the payload itself, and any other is written as JSON.
func evaluating[In, Out any](expression string, input func(size int) In, want func(In) Out) trip {
	setting := "body"
	if _, isText := any(*new(Out)).(string); isText {
		setting = "text"
	}
	return trip{chain: fmt.Sprintf(`handler "set" { %s = %s }`, setting, expression), payloads: func(s *stage) (string, string) {
		in := input(s.size)
		return asPayload(in), asPayload(want(in))
	}}
}

func asPayload(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return asJSON(value)
}

// calling is the case of the function with which an expression starts.
func calling[In, Out any](expression string, input func(size int) In, want func(In) Out) scene {
	return evaluating(expression, input, want).scene(functionOf(expression))
}

// callingEach is the case of a function of small values: it is called on each x of a list.
func callingEach[In, Out any](expression string, input func(size int) []In, want func(In) Out) scene {
	return evaluating("[for x in body : "+expression+"]", input, func(in []In) []Out { return convert(in, want) }).scene(functionOf(expression) + ", on each element")
}

func functionOf(expression string) string {
	name, _, _ := strings.Cut(expression, "(")
	return "function " + name
}

func identity[T any](value T) T { return value }

func always[In, Out any](out Out) func(In) Out { return func(In) Out { return out } }

func functionScenes() []scene {
	return slices.Concat(stringFunctions(), numberFunctions(), listFunctions(), objectFunctions(), encodingFunctions(), hashFunctions(), timeFunctions(), loadFunctions())
}

func stringFunctions() []scene {
	long := func(size int) string { return strings.Join(words(size), "/") }
	digits := regexp.MustCompile(`[0-9]+`)
	return []scene{
		evaluating("text", prose, identity).scene("no function, text"),
		evaluating("[for x in body : x]", numbers, identity).scene("no function, on each element"),
		calling("basename(text)", long, path.Base),
		calling("dirname(text)", long, path.Dir),
		calling("chomp(text)", prose, func(s string) string { return strings.TrimRight(s, "\n") }),
		calling(`endswith(text, "door\n")`, prose, always[string](true)),
		calling(`startswith(text, "Björn")`, prose, always[string](true)),
		calling(`strcontains(text, "the back door")`, prose, always[string](false)),
		callingEach(`format("%09d %.2f", x, x)`, numbers, func(n int) string { return fmt.Sprintf("%09d %[1]d.00", n) }),
		calling(`formatlist("<%s>", body)`, words, func(w []string) []string { return convert(w, func(s string) string { return "<" + s + ">" }) }),
		calling("indent(2, text)", prose, strings.NewReplacer("\n", "\n  ").Replace),
		calling(`join("-", body)`, words, func(w []string) string { return strings.Join(w, "-") }),
		calling("lower(text)", prose, strings.ToLower),
		calling("upper(text)", prose, strings.ToUpper),
		calling("title(text)", long, strings.ToUpper),
		calling(`split("\n", text)`, prose, func(s string) []string { return strings.Split(s, "\n") }),
		calling("strrev(text)", prose, func(s string) string { return string(reversed([]rune(s))) }),
		calling("substr(text, -5, 4)", prose, always[string]("door")),
		calling(`trim(text, "B\n")`, prose, func(s string) string { return strings.Trim(s, "B\n") }),
		calling(`trimprefix(text, "B")`, prose, func(s string) string { return s[1:] }),
		calling(`trimsuffix(text, "\n")`, prose, strings.TrimSpace),
		calling("trimspace(text)", prose, strings.TrimSpace),
		calling(`regex("#([0-9]+)", text)`, func(size int) string { return prose(size) + "#17" }, always[string]([]string{"17"})),
		calling(`regexall("[0-9]+", text)`, prose, func(s string) []string { return digits.FindAllString(s, -1) }),
		calling(`replace(text, "front", "back")`, prose, strings.NewReplacer("front", "back").Replace),
		evaluating(`replace(text, "/[0-9]+/", "#")`, prose, func(s string) string { return digits.ReplaceAllString(s, "#") }).scene("function replace, a pattern"),
		evaluating("length(text)", prose, func(s string) int { return len([]rune(s)) }).scene("function length, of text"),
	}
}

func numberFunctions() []scene {
	texts := func(size int) []string { return convert(numbers(size*8/10), strconv.Itoa) }
	// A series costs as much as reading kilobytes does, so these lists are a tenth as long.
	sparse := func(size int) []int { return numbers(size / 10) }
	number := func(text string) json.Number { return json.Number(text) }
	return []scene{
		callingEach("abs(-x)", numbers, identity),
		callingEach("ceil(x + 0.5)", numbers, func(n int) int { return n + 1 }),
		callingEach("floor(x + 0.5)", numbers, identity),
		callingEach("round(x / 7)", numbers, func(n int) int { return (2*n + 7) / 14 }),
		callingEach("log(x, 10) < 7", sparse, always[int](true)),
		callingEach("pow(x, 2)", numbers, func(n int) int { return n * n }),
		evaluating("[for x in body : pow(x, 0.5) > 999]", sparse, func(n []int) []bool { return convert(n, always[int](true)) }).scene("function pow, a root of each element"),
		callingEach("signum(x)", numbers, always[int](1)),
		callingEach("parseint(x, 10)", texts, number),
		callingEach("tonumber(x)", texts, number),
		callingEach("tostring(x)", numbers, strconv.Itoa),
		callingEach("tobool(x)", func(size int) []string { return listOf(size/7, always[int]("true")) }, always[string](true)),
		callingEach("can(x.absent)", numbers, always[int](false)),
		callingEach("try(x.absent, x)", numbers, identity),
		calling("max(body...)", numbers, slices.Max),
		calling("min(body...)", numbers, slices.Min),
		calling("sum(body)", numbers, func(all []int) (sum int) {
			for _, n := range all {
				sum += n
			}
			return sum
		}),
	}
}

func sorted[T cmp.Ordered](items []T) []T { return slices.Sorted(slices.Values(items)) }

func reversed[T any](items []T) []T {
	items = slices.Clone(items)
	slices.Reverse(items)
	return items
}

func listFunctions() []scene {
	all := func(value bool) func(int) []bool {
		return func(size int) []bool { return listOf(size/5, always[int](value)) }
	}
	pairs := func(size int) [][]string { return slices.Collect(slices.Chunk(words(size), 2)) }
	return []scene{
		calling("alltrue(body)", all(true), always[[]bool](true)),
		calling("anytrue(body)", all(false), always[[]bool](false)),
		calling("chunklist(body, 3)", words, func(w []string) [][]string { return slices.Collect(slices.Chunk(w, 3)) }),
		calling("coalesce(body...)", numbers, func(n []int) int { return n[0] }),
		calling("coalescelist([], body)", words, identity),
		calling("compact(body)", words, identity),
		calling("concat(body...)", pairs, func(p [][]string) []string { return slices.Concat(p...) }),
		calling("flatten(body)", pairs, func(p [][]string) []string { return slices.Concat(p...) }),
		callingEach("contains(body, x)", words, always[string](true)),
		callingEach("element(body, x * 0)", numbers, always[int](scattered(0))),
		callingEach("length(body) > 0", words, always[string](true)),
		callingEach("one([x])", words, identity),
		calling("distinct(body)", words, identity),
		calling("index(body, element(body, -1))", words, func(w []string) int { return len(w) - 1 }),
		calling("matchkeys(body, body, body)", words, identity),
		calling("range(length(body))", numbers, func(n []int) []int { return listOf(len(n), identity) }),
		calling("reverse(body)", words, reversed),
		calling("slice(body, 1, length(body))", words, func(w []string) []string { return w[1:] }),
		calling("sort(body)", words, sorted),
		calling("tolist(body)", words, identity),
		calling("toset(body)", numbers, sorted),
		calling("setintersection(body, body)", words, sorted),
		calling("setunion(body, body)", words, sorted),
		calling("setsubtract(body, [body[0]])", words, func(w []string) []string { return sorted(w[1:]) }),
		calling(`setproduct(body, ["a"])`, words, func(w []string) [][]string { return convert(w, func(s string) []string { return []string{s, "a"} }) }),
	}
}

// wide is an object of many fields, each of whose values is its key.
type wide []string

func (w wide) MarshalJSON() ([]byte, error) { return object(w, itself), nil }

func fields(size int) wide { return words(size / 2) }

func objectFunctions() []scene {
	inOrder := func(w wide) []string { return sorted(w) }
	lists := func(size int) map[string][]string {
		made := map[string][]string{}
		for _, key := range fields(size) {
			made[key] = []string{key}
		}
		return made
	}
	return []scene{
		calling("keys(body)", fields, inOrder),
		calling("values(body)", fields, inOrder),
		evaluating("[for key, _ in body : lookup(body, key)]", fields, func(w wide) []string { return w }).scene("function lookup, of each key"),
		calling(`merge(body, { more = "more" })`, fields, func(w wide) wide { return append(slices.Clip(w), "more") }),
		calling("tomap(body)", fields, identity),
		calling("transpose(body)", lists, identity),
		calling("zipmap(body, body)", words, func(w []string) wide { return w }),
	}
}

// onDocument is a trip whose reply is the document that was sent.
func onDocument(chain string) trip {
	return trip{chain: chain, payloads: func(s *stage) (string, string) { return s.document(), s.document() }}
}

// sortedJSON reads YAML, of which JSON is a part, and writes it with its keys sorted.
func sortedJSON(text string) (string, error) {
	var value any
	err := yaml.Unmarshal([]byte(text), &value)
	return asJSON(value), err
}

func encodingFunctions() []scene {
	toBase64 := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	toHex := func(s string) string { return hex.EncodeToString([]byte(s)) }
	toUTF16 := func(s string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(s) // It takes any text.
		return toBase64(encoded)
	}
	// decoding gives an expression what encode makes of a text.
	decoding := func(expression string, growth int, encode func(string) string) scene {
		return trip{chain: `handler "set" { text = ` + expression + ` }`, payloads: func(s *stage) (string, string) {
			text := prose(s.size * 3 / growth)
			return encode(text), text
		}}.scene(functionOf(expression))
	}
	zipped := evaluating("base64gzip(text)", prose, identity)
	zipped.undo = func(text string) (string, error) {
		packed, err := base64.StdEncoding.DecodeString(text)
		plain, unzipErr := gunzip(string(packed))
		return plain, cmp.Or(err, unzipErr)
	}
	toYAML := trip{chain: `handler "set" { text = yamlencode(body) }`, undo: sortedJSON, payloads: func(s *stage) (string, string) {
		want, _ := sortedJSON(s.document()) // If that fails, so does the comparison.
		return s.document(), want
	}}
	samples := func(size int) map[string][]int {
		return map[string][]int{"samples": listOf(size/6, always[int](0x4142))}
	}
	packed := func(size int) string { return strings.Repeat("AB", size/2) }
	return []scene{
		calling("base64encode(text)", prose, toBase64),
		calling("hexencode(text)", prose, toHex),
		calling("urlencode(text)", prose, url.QueryEscape),
		calling(`textencodebase64(text, "UTF-16LE")`, prose, toUTF16),
		decoding("base64decode(text)", 4, toBase64),
		decoding("hexdecode(text)", 6, toHex),
		decoding(`textdecodebase64(text, "UTF-16LE")`, 8, toUTF16),
		zipped.scene("function base64gzip"),
		tableTrip(`handler "set" { body = csvdecode(text) }`).scene("function csvdecode"),
		onDocument(`handler "set" { body = jsondecode(text) }`).scene("function jsondecode"),
		onDocument(`handler "set" { text = jsonencode(body) }`).scene("function jsonencode"),
		onDocument(`handler "set" { body = yamldecode(text) }`).scene("function yamldecode"),
		toYAML.scene("function yamlencode"),
		calling("bytelength(text)", prose, func(s string) int { return len(s) }),
		calling("byteslice(text, 1, bytelength(text))", prose, func(s string) string { return s[1:] }),
		calling(`pack({ samples = "u16[]" }, body)`, samples, func(m map[string][]int) string { return packed(2 * len(m["samples"])) }),
		calling(`unpack({ samples = "u16[]" }, text)`, packed, func(s string) map[string][]int { return samples(3 * len(s)) }),
	}
}

func hashFunctions() []scene {
	hashing := func(expression string, h hash.Hash, spell func([]byte) string) scene {
		return calling(expression, prose, func(text string) string {
			h.Reset()
			h.Write([]byte(text))
			return spell(h.Sum(nil))
		})
	}
	key, inHex, inBase64 := []byte("key"), hex.EncodeToString, base64.StdEncoding.EncodeToString
	return []scene{
		hashing("md5(text)", md5.New(), inHex),
		hashing("sha1(text)", sha1.New(), inHex),
		hashing("sha256(text)", sha256.New(), inHex),
		hashing("sha512(text)", sha512.New(), inHex),
		hashing("base64sha256(text)", sha256.New(), inBase64),
		hashing("base64sha512(text)", sha512.New(), inBase64),
		hashing(`hmacsha1("key", text)`, hmac.New(sha1.New, key), inHex),
		hashing(`hmacsha256("key", text)`, hmac.New(sha256.New, key), inHex),
		hashing(`hmacsha512("key", text)`, hmac.New(sha512.New, key), inHex),
		hashing(`base64hmacsha256("key", text)`, hmac.New(sha256.New, key), inBase64),
		calling(`uuidv5("url", text)`, prose, func(s string) string { return uuid.NewSHA1(uuid.NameSpaceURL, []byte(s)).String() }),
		callingEach("uuid() != uuid()", words, always[string](true)),
	}
}

func timeFunctions() []scene {
	return []scene{
		callingEach(`formatdate("YYYY-MM-DD hh:mm:ss", x)`, moments, func(t time.Time) string { return t.Format(time.DateTime) }),
		callingEach("fromunixtime(x)", numbers, func(n int) time.Time { return time.Unix(int64(n), 0).UTC() }),
		callingEach(`timeadd(x, "90m")`, moments, func(t time.Time) time.Time { return t.Add(90 * time.Minute) }),
		callingEach(`timecmp(x, "2020-01-01T00:00:00Z")`, moments, always[time.Time](1)),
		callingEach("timestamp() != x", words, always[string](true)),
		callingEach("unixtime(x)", moments, time.Time.Unix),
	}
}

// loadFunctions times the functions of load time, by validating a flow that
// is valid only if they give the right text.
func loadFunctions() []scene {
	const variable = "SWEEP_TEXT"
	loading := func(expression string, a axis) scene {
		return scene{axis: a, steps: []step{{name: functionOf(expression) + ", in validate", run: func(s *stage) error {
			text := prose(s.size)
			flow := fmt.Sprintf(`queue "q" { max_messages = sha256(%s) == "%x" ? 1 : -1 }`, expression, sha256.Sum256([]byte(text)))
			if strings.Contains(expression, variable) {
				defer os.Unsetenv(variable)
				if err := os.Setenv(variable, text); err != nil {
					return err
				}
			}
			return cmp.Or(s.trial.write("text", text), s.trial.write("flow.hcl", flow), s.timed(1, func() error {
				return s.prints(`"valid":true`, "validate", "flow.hcl", "--json")
			}))
		}}}}
	}
	return []scene{
		loading(`file("text")`, payloads),
		loading(`sensitive(file("text"))`, payloads),
		// Linux takes no variable of more than 128 KiB.
		loading(`env("`+variable+`")`, axis{inBytes, []int{100, 10_000, 100_000}}),
	}
}
