package httpsource

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// The kinds of segment, from the most specific.
const (
	literal = iota
	oneSegment
	allTheRest
)

type segment struct {
	kind int
	text string // A literal's text, or a part's name.
}

// pattern is a parsed path setting.
type pattern []segment

var partSyntax = regexp.MustCompile(`^\{([\pL_][\pL\pN_-]*)(\.\.\.)?\}$`)

func parsePattern(path string) (pattern, error) {
	if !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "?#") {
		return nil, fmt.Errorf("%q is not a path such as \"/orders/{id}\": it starts with a slash, and has no query", path)
	}
	var parsed pattern
	names := map[string]bool{}
	texts := strings.Split(path[1:], "/")
	for i, text := range texts {
		part := partSyntax.FindStringSubmatch(text)
		switch {
		case part == nil:
			plain, err := url.PathUnescape(text)
			if err != nil || strings.ContainsAny(text, "{}*") || strings.HasPrefix(text, ":") {
				return nil, fmt.Errorf("%q is neither plain text nor a whole part such as {id} or {rest...}", text)
			}
			parsed = append(parsed, segment{literal, plain})
			continue
		case names[part[1]]:
			return nil, fmt.Errorf("two parts are named %q", part[1])
		case part[2] == "":
			parsed = append(parsed, segment{oneSegment, part[1]})
		case i < len(texts)-1:
			return nil, fmt.Errorf("%s must be the last part", text)
		default:
			parsed = append(parsed, segment{allTheRest, part[1]})
		}
		names[part[1]] = true
	}
	return parsed, nil
}

// match reports whether an escaped path fits, and gives the values of the parts.
func (p pattern) match(path string) (map[string]string, bool) {
	var params map[string]string
	rest, more := strings.CutPrefix(path, "/")
	for _, want := range p {
		if !more {
			return nil, false
		}
		text := rest
		if more = false; want.kind != allTheRest {
			text, rest, more = strings.Cut(rest, "/")
		}
		text, err := url.PathUnescape(text)
		if err != nil || want.kind == literal && text != want.text || want.kind == oneSegment && text == "" {
			return nil, false
		}
		if want.kind != literal {
			if params == nil {
				params = map[string]string{}
			}
			params[want.text] = text
		}
	}
	return params, !more
}

// compare puts first the pattern that is more specific where they first differ.
func (p pattern) compare(other pattern) int {
	return slices.CompareFunc(p, other, func(a, b segment) int { return cmp.Compare(a.kind, b.kind) })
}

// shape is the same for patterns that match the same paths.
func (p pattern) shape() (text string) {
	for _, part := range p {
		text += "/" + [...]string{literal: url.PathEscape(part.text), oneSegment: "{}", allTheRest: "{...}"}[part.kind]
	}
	return text
}
