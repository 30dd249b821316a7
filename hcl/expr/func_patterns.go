package expr

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// maxPattern bounds the bytes of a regular expression.
const maxPattern = 64 << 10

func patternFunctions() []function {
	return []function{
		define("regex(pattern pattern, text string) any",
			"Gives the first match of an RE2 pattern: a string, a list of its groups, or an object of its named groups. No match is an error.", firstMatch),
		define("regexall(pattern pattern, text string) list", "Gives every match, each as `regex` would.", allMatches),
		define("replace(text string, search search, replacement string) string",
			"Replaces each occurrence. A search between slashes is a pattern, whose groups the replacement names as `$1`.", replace),
	}
}

func compileRegexp(text string) (*regexp.Regexp, error) {
	if len(text) > maxPattern {
		return nil, &limitError{fmt.Sprintf("the pattern is longer than %d KiB", maxPattern>>10)}
	}
	pattern, err := regexp.Compile(text)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("not a regular expression: %s in %s", bad.Code, quote(bad.Expr))
	}
	return pattern, err
}

func compilePattern(text string) (*regexp.Regexp, error) {
	pattern, err := compileRegexp(text)
	if err != nil {
		return nil, err
	}
	if names := pattern.SubexpNames()[1:]; slices.Contains(names, "") && strings.Join(names, "") != "" {
		return nil, errors.New("the pattern mixes named and unnamed groups; write (?:…) for a group that is not wanted")
	}
	return pattern, nil
}

// compileSearch gives nil for a search that is plain text.
func compileSearch(text string) (*regexp.Regexp, error) {
	if len(text) < 2 || text[0] != '/' || text[len(text)-1] != '/' {
		return nil, nil
	}
	return compileRegexp(text[1 : len(text)-1])
}

var errNoMatch = errors.New("the pattern does not match; to test for a match, use can(regex(…))")

func firstMatch(_ *frame, args []Value) (Value, error) {
	pattern, text := prepared[*regexp.Regexp](args[0]), args[1].text
	bounds := pattern.FindStringSubmatchIndex(text)
	if bounds == nil {
		return Value{}, errNoMatch
	}
	return matchValue(pattern, text, bounds), nil
}

// findAll refuses to hold more matches than an evaluation may build.
func findAll(f *frame, pattern *regexp.Regexp, text string) ([][]int, error) {
	cost := 2 * elementCost * (1 + pattern.NumSubexp())
	matches := pattern.FindAllStringSubmatchIndex(text, maxWork/cost+1)
	return matches, f.spend(len(matches) * cost)
}

func allMatches(f *frame, args []Value) (Value, error) {
	pattern, text := prepared[*regexp.Regexp](args[0]), args[1].text
	matches, err := findAll(f, pattern, text)
	if err != nil {
		return Value{}, err
	}
	items := make([]Value, len(matches))
	for i, bounds := range matches {
		items[i] = matchValue(pattern, text, bounds)
	}
	return List(items), nil
}

func matchValue(pattern *regexp.Regexp, text string, bounds []int) Value {
	names := pattern.SubexpNames()[1:]
	if len(names) == 0 {
		return String(text[bounds[0]:bounds[1]])
	}
	captured := make([]Value, len(names))
	for i := range captured {
		if start, end := bounds[2*i+2], bounds[2*i+3]; start >= 0 {
			captured[i] = String(text[start:end])
		}
	}
	if names[0] == "" {
		return List(captured)
	}
	return Object(names, captured)
}

func replace(f *frame, args []Value) (Value, error) {
	text, pattern, replacement := args[0].text, prepared[*regexp.Regexp](args[1]), args[2].text
	if pattern == nil {
		return replaceText(text, args[1].text, replacement)
	}
	matches, err := findAll(f, pattern, text)
	if err != nil {
		return Value{}, err
	}
	var out []byte
	copied, references := 0, strings.Count(replacement, "$")
	for _, bounds := range matches {
		if len(out)+references*(bounds[1]-bounds[0]) > maxResult {
			return Value{}, errTooLarge
		}
		out = pattern.ExpandString(append(out, text[copied:bounds[0]]...), replacement, text, bounds)
		copied = bounds[1]
	}
	return String(asString(append(out, text[copied:]...))), nil
}
