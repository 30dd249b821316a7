package expr

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// maxPattern bounds the bytes of a format spec, and of a regular expression
// with its repeats written out.
const maxPattern = 64 << 10

var errLargePattern = &limitError{fmt.Sprintf("the pattern is longer than %d KiB, with its repeats written out", maxPattern>>10)}

// pattern is a regular expression, and about how many steps it may take for
// each byte of a text.
type pattern struct {
	*regexp.Regexp
	steps int
}

func patternFunctions() []function {
	return []function{
		define("regex(pattern pattern, text string) any",
			"Gives the first match of an RE2 pattern: a string, a list of its groups, or an object of its named groups. No match is an error.", firstMatch),
		define("regexall(pattern pattern, text string) list", "Gives every match, each as `regex` would.", allMatches),
		define("replace(text string, search search, replacement string) string",
			"Replaces each occurrence. A search between slashes is a pattern, whose groups the replacement names as `$1`.", replace),
	}
}

func compileRegexp(text string) (*pattern, error) {
	if len(text) > maxPattern {
		return nil, errLargePattern
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("not a regular expression: %s in %s", bad.Code, quote(bad.Expr))
	} else if err != nil {
		return nil, err
	}
	// Each step copies the bounds of all the groups.
	steps := countSteps(tree) * (1 + tree.MaxCap()/32)
	if steps > maxPattern {
		return nil, errLargePattern
	}
	compiled, err := regexp.Compile(text)
	return &pattern{compiled, steps}, err
}

func countSteps(tree *syntax.Regexp) (steps int) {
	for _, part := range tree.Sub {
		steps += countSteps(part)
	}
	if tree.Op == syntax.OpLiteral {
		return len(tree.Rune)
	}
	return max(steps, 1) * max(tree.Min, tree.Max, 1)
}

// spendMatching counts a search before it starts, since none can be stopped.
func (f *frame) spendMatching(p *pattern, text string) error {
	return f.spend(p.steps * len(text) / 8)
}

func compilePattern(text string) (*pattern, error) {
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
func compileSearch(text string) (*pattern, error) {
	if len(text) < 2 || text[0] != '/' || text[len(text)-1] != '/' {
		return nil, nil
	}
	return compileRegexp(text[1 : len(text)-1])
}

var errNoMatch = errors.New("the pattern does not match; to test for a match, use can(regex(…))")

func firstMatch(f *frame, args []Value) (Value, error) {
	pattern, text := prepared[*pattern](args[0]), args[1].text
	if err := f.spendMatching(pattern, text); err != nil {
		return Value{}, err
	}
	bounds := pattern.FindStringSubmatchIndex(text)
	if bounds == nil {
		return Value{}, errNoMatch
	}
	return matchValue(pattern, text, bounds), nil
}

// findAll refuses to hold more matches than an evaluation may build.
func findAll(f *frame, pattern *pattern, text string) ([][]int, error) {
	if err := f.spendMatching(pattern, text); err != nil {
		return nil, err
	}
	cost := collectionCost + elementCost*pattern.NumSubexp()
	matches := pattern.FindAllStringSubmatchIndex(text, maxWork/cost+1)
	return matches, f.spend(len(matches) * cost)
}

func allMatches(f *frame, args []Value) (Value, error) {
	pattern, text := prepared[*pattern](args[0]), args[1].text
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

func matchValue(pattern *pattern, text string, bounds []int) Value {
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
	text, pattern, replacement := args[0].text, prepared[*pattern](args[1]), args[2].text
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
