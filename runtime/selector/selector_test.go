package selector_test

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/selector"
)

func sample() *api.Message {
	m := &api.Message{ID: "m-1", Priority: 7, Timestamp: time.UnixMilli(1_700_000_000_123)}
	for name, value := range map[string]string{
		"Region": "eu", "x-region": "eu", "n": "7", "padded": "007", "price": "19.50", "big": "9007199254740993",
		"huge": "99999999999999999999", "vast": "1e999", "sci": "-1.5E+2", "word": "inf", "empty": "", "on": "True", "off": "false",
		"quote": "it's", "größe": "5", "lines": "a\nb", "path": "100%_é", "JMSType": "order", "in": "x", "binary": "a\xffb",
	} {
		m.Headers = m.Headers.With(name, value)
	}
	return m
}

func mustParse(t testing.TB, text string) *selector.Selector {
	t.Helper()
	s, err := selector.Parse(text)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return s
}

func cases() map[string][]string {
	return map[string][]string{
		"true": {
			`region = 'eu'`, `REGION <> 'EU'`, `"x-region" = 'eu'`, `'eu' = "x-region"`, `region = ("x-region")`, `"in" = 'x'`,
			`quote = 'it''s'`, `empty = ''`, `empty IS NOT NULL`, `gone is null`, `größe = 5`, `"JMSType" = 'order'`,
			`n = 7`, `n = 7.`, `n = .7e1`, `n = 7L`, `n = 0x7`, `n = 7f`, `n + 1 = 010`, `padded = 7`, `padded <> '7'`, `padded <> n`,
			`price = 19.5`, `price > n`, `sci = -150`, `big > 9007199254740992`, `huge > 9223372036854775807`, `n > -9223372036854775808`,
			`1 + 2 * 3 = n`, `(1 + 2) * 3 = 9`, `n - 2 - 1 = 4`, `- -n = +7`, `n / 2 = 3`, `-n / 2 = -3`, `n / 2.0 = 3.5`, `n / 0.0 > 1e300`,
			`big * big > 8e31`, `-9223372036854775808 / -1 > 0`, `big + 1 - big = 1`, `0.0 / 0 <> 0.0 / 0`,
			`n BETWEEN 7 AND 7`, `n NOT BETWEEN 8 AND gone`, `n between 1 and 9 and on`, `region IN ('us', 'eu')`, `region NOT IN ('us')`,
			`lines LIKE 'a_b'`, `binary LIKE 'a_b'`, `path LIKE '100\%\__' ESCAPE '\'`, `path LIKE '%%%' ESCAPE '!'`, `region NOT LIKE 'E%'`,
			`on`, `on = TRUE`, `off <> true`, `NOT off`, `(n > 1) = on`, `TRUE`, `gone = 1 OR on`, `on OR off AND off`, `NOT n = 8`,
			`JMSPriority > 4`, `JMSPriority IS NOT NULL`, `JMSMessageID LIKE 'm-%'`, `JMSCorrelationID IS NULL`,
			`JMSTimestamp = 1700000000123`, "n\t=\r\n7",
		},
		"false": {
			`region = 'EU'`, `region = 1`, `region <> 1`, `region + 1 > 0`, `region BETWEEN 1 AND 2`, `region NOT BETWEEN 1 AND 2`,
			`word > 0`, `vast > 0`, `empty = 0`, `region = TRUE`, `region <> TRUE`, `region`, `n = TRUE`, `big = 9007199254740992`,
			`gone = 1 AND off`, `NOT on AND on`, `0.0 / 0 >= 0`, `region LIKE 'e'`, `region LIKE 'eu_'`,
		},
		"unknown": {
			`gone = 1`, `gone <> 'a'`, `gone = gone`, `gone`, `gone = TRUE`, `gone + 1 > 0`, `region + gone > 0`, `n / 0 = 1`,
			`gone IN ('a')`, `gone NOT IN ('a')`, `gone LIKE '%'`, `gone NOT LIKE '%'`, `gone BETWEEN 1 AND 2`,
			`gone = 1 AND on`, `gone = 1 OR off`, `(gone = 1) = FALSE`, `JMSCorrelationID = 'a'`,
		},
	}
}

func TestThreeValuedResults(t *testing.T) {
	m := sample()
	for want, texts := range cases() {
		for _, text := range texts {
			s, opposite := mustParse(t, text), mustParse(t, "NOT ("+text+")")
			if s.Matches(m) != (want == "true") || opposite.Matches(m) != (want == "false") {
				t.Errorf("%s should be %s, but matches: %t, and its NOT: %t", text, want, s.Matches(m), opposite.Matches(m))
			}
			if n := testing.AllocsPerRun(10, func() { s.Matches(m) }); n > 0 {
				t.Errorf("%s allocates %v times", text, n)
			}
			if s.String() != text {
				t.Errorf("%s prints as %s", text, s)
			}
		}
	}
}

func TestBlankSelectorMatchesEverything(t *testing.T) {
	for _, text := range []string{"", " \r\n"} {
		if s := mustParse(t, text); s != nil || !s.Matches(sample()) || s.String() != "" {
			t.Errorf("%q gives %v", text, s)
		}
	}
}

func TestErrorsGiveColumnAndAdvice(t *testing.T) {
	for _, c := range []struct {
		text   string
		column int
		says   string
	}{
		{`größe == 1`, 7, "use = instead of =="},
		{`a != 1`, 3, "use <>"},
		{`a = 1 && b = 2`, 7, "use AND"},
		{`a || b`, 3, "use OR"},
		{`region = "eu"`, 10, "single quotes"},
		{`"x-region" <> "eu-west"`, 15, `("eu-west")`},
		{`a = ""`, 5, "''"},
		{`total > "100"`, 9, "without quotes"},
		{`a IN ("eu")`, 7, "single quotes"},
		{`a LIKE "e%"`, 8, "single quotes"},
		{`a = ‘eu’`, 5, "plain single quotes"},
		{`x-region = 'eu'`, 1, "hyphen"},
		{`x-region IN ('eu')`, 1, "hyphen"},
		{`x-region IS NULL`, 1, "hyphen"},
		{`body.total > 1`, 5, "not the body"},
		{`a = 'eu`, 5, "never closed"},
		{`a = NULL`, 5, "IS NULL"},
		{`a IS 1`, 6, "expected NULL"},
		{`a =`, 4, "the end of the selector"},
		{`(a = 1`, 7, "expected )"},
		{`a = 1 b = 2`, 7, "AND or OR"},
		{`1 < a < 3`, 7, "AND or OR"},
		{`a NOT NULL`, 7, "BETWEEN, IN or LIKE"},
		{`a BETWEEN 1, 2`, 12, "expected AND"},
		{`a IN ()`, 7, "single quotes"},
		{`a IN (1)`, 7, "single quotes"},
		{`a > 'b'`, 5, "only by = and <>"},
		{`a + 1`, 1, "expected a condition"},
		{`a = 'x' OR 'y'`, 12, "expected a condition"},
		{`upper(a) = 'A'`, 1, "no functions"},
		{`JMSType = 'a'`, 1, "JMSPriority"},
		{`JMSPriority = 'high'`, 1, "cannot be compared"},
		{`JMSPriority LIKE '1'`, 1, "header's name"},
		{`a LIKE 'x' ESCAPE 'ab'`, 19, "one character"},
		{`a LIKE 'x!' ESCAPE '!'`, 8, "must be followed"},
		{`a LIKE '!x' ESCAPE '!'`, 8, "must be followed"},
		{`a = 09`, 5, "octal"},
		{`a = 9223372036854775808`, 5, "64 bits"},
		{`a = 1e999`, 5, "not a number"},
		{`a = 1.2.3`, 5, "not a number"},
		{"a = '\xff'", 6, "UTF-8"},
		{strings.Repeat("(", 100_000), 202, "200 deep"},
		{strings.Repeat("NOT ", 100_000), 805, "200 deep"},
		{strings.Repeat("-", 100_000), 202, "200 deep"},
		{strings.Repeat("a", 1<<20+1), 1<<20 + 1, "at most"},
	} {
		_, err := selector.Parse(c.text)
		var found *selector.Error
		if !errors.As(err, &found) || found.Column() != c.column || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.40s: got %v, want column %d and %q", c.text, err, c.column, c.says)
		}
	}
}

func TestLongFlatSelectorsAreAccepted(t *testing.T) {
	for _, text := range []string{
		strings.Repeat("n = 1 OR ", 20_000) + "n = 7",
		strings.Repeat("1 + ", 20_000) + "n = 20007",
		"region IN (" + strings.Repeat("'us', ", 20_000) + "'eu')",
	} {
		if !mustParse(t, text).Matches(sample()) {
			t.Errorf("%.40s… does not match", text)
		}
	}
}

func withValue(value string) *api.Message {
	return &api.Message{Headers: api.Headers{{Name: "v", Value: value}}}
}

func TestLikeAgreesWithRegularExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	word := func(letters []rune) string {
		picked := make([]rune, random.IntN(8))
		for i := range picked {
			picked[i] = letters[random.IntN(len(letters))]
		}
		return string(picked)
	}
	matched := 0
	for range 3000 {
		pattern := word([]rune("aaé%%_"))
		s := mustParse(t, "v LIKE '"+pattern+"'")
		oracle := regexp.MustCompile("(?s)^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$")
		for range 20 {
			value := word([]rune("aaaéé\n"))
			want := oracle.MatchString(value)
			if s.Matches(withValue(value)) != want {
				t.Fatalf("%q LIKE %q should be %t", value, pattern, want)
			}
			if want {
				matched++
			}
		}
	}
	if matched < 5000 {
		t.Errorf("only %d cases matched", matched)
	}
}

// With backtracking over every %, this would never end.
func TestLikeWithManyWildcardsEnds(t *testing.T) {
	s := mustParse(t, "v LIKE '"+strings.Repeat("%a_", 500)+"b'")
	if text := strings.Repeat("a", 50_000); s.Matches(withValue(text)) || !s.Matches(withValue(text+"b")) {
		t.Error("wrong result")
	}
}

func FuzzParse(f *testing.F) {
	for _, texts := range cases() {
		for _, text := range texts {
			f.Add(text, "1.5e3")
		}
	}
	base := sample()
	f.Fuzz(func(t *testing.T, text, value string) {
		s, err := selector.Parse(text)
		if err != nil {
			var found *selector.Error
			if !errors.As(err, &found) || found.Column() < 1 || found.Column() > utf8.RuneCountInString(text)+1 {
				t.Fatalf("error with no column in the text: %v", err)
			}
			return
		}
		m := *base
		m.Headers = m.Headers.With("n", value).With("region", value)
		matches := s.Matches(&m)
		if s == nil || len(text) > 190 { // A longer one may be too deep to wrap.
			return
		}
		if matches && mustParse(t, "NOT ("+text+")").Matches(&m) {
			t.Fatal("both the selector and its NOT match")
		}
	})
}

func BenchmarkMatches(b *testing.B) {
	s := mustParse(b, `region IN ('eu', 'us') AND total > 100 AND kind LIKE 'order.%'`)
	m := &api.Message{Headers: api.Headers{{Name: "kind", Value: "order.new"}, {Name: "region", Value: "eu"}, {Name: "total", Value: "250"}}}
	for b.Loop() {
		s.Matches(m)
	}
}
