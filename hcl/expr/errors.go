package expr

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
)

// maxQuoted is the most bytes of data that an error shows. Longer text is left
// out, not cut short: half a secret would get past the redaction of secrets.
const maxQuoted = 48

// fault is an error at a place in a flow.
type fault struct {
	at  *hcl.Range
	err error
}

func (e *fault) Error() string {
	return fmt.Sprintf("%s:%d: %v", e.at.Filename, e.at.Start.Line, e.err)
}

func (e *fault) Unwrap() error { return e.err }

// locate pins err to the node, unless it already has a place.
func (n *node) locate(err error) error {
	if _, located := err.(*fault); located || err == nil { //nolint:errorlint // Faults are never wrapped.
		return err
	}
	return &fault{&n.at, err}
}

// blame says that the node's value, which it names if it can, is at fault.
func (n *node) blame(err error) error {
	if n.path != "" {
		err = fmt.Errorf("%s: %w", n.path, err)
	}
	return n.locate(err)
}

func quote(text string) string {
	if len(text) > maxQuoted {
		return fmt.Sprintf("(%d bytes of text)", len(text))
	}
	return strconv.Quote(text)
}

func describe(v Value) string {
	switch {
	case v.Kind() == KindString:
		return "the string " + quote(v.text)
	case v.Kind() == KindNull || v.isCollection() || len(v.text) > maxQuoted:
		return v.Kind().String()
	case v.Kind() == KindNumber:
		return "the number " + v.Text()
	}
	return v.Text()
}

func mismatch(want string, got Value) error {
	return fmt.Errorf("expected %s, but got %s", want, describe(got))
}

// callError is a function's failure. Like its cause, it is worded only when read.
type callError struct {
	function string
	err      error
}

func (e *callError) Error() string { return e.function + "(): " + e.err.Error() }
func (e *callError) Unwrap() error { return e.err }

// missingError is a lookup that found nothing. It is worded only when read,
// as try() discards most.
type missingError struct {
	path    string
	in, key Value
}

func (e *missingError) Error() string {
	path := e.path
	if path == "" {
		path = "the value"
	}
	const advice = "if it is optional, use try(…, default)"
	wanted := "field " + quote(e.key.Text())
	if e.key.Kind() == KindNumber && e.in.Kind() != KindObject && len(e.key.text) <= maxQuoted {
		wanted = "element " + e.key.Text()
	}
	switch e.in.Kind() {
	case KindObject:
		if near := Suggest(e.key.Text(), e.in.Keys()); near != "" {
			return fmt.Sprintf("%s has no %s; did you mean %s? Or, %s", path, wanted, quote(near), advice)
		}
		return fmt.Sprintf("%s has no %s; %s", path, wanted, advice)
	case KindList:
		return fmt.Sprintf("%s is a list of length %d, so has no %s; %s", path, len(e.in.Elements()), wanted, advice)
	}
	return fmt.Sprintf("%s is %s, so has no %s; %s", path, e.in.Kind(), wanted, advice)
}

// Suggest returns the candidate that name is most likely a slip for, or "".
func Suggest(name string, candidates []string) string {
	if len(name) > 128 {
		return ""
	}
	name = strings.ToLower(name)
	best, limit := "", min(len(name)/2, 2+len(name)/12)
	for _, candidate := range candidates {
		if len(candidate) > len(name)+limit || len(candidate) < len(name)-limit {
			continue
		}
		if distance := levenshtein.Distance(name, strings.ToLower(candidate), nil); distance <= limit {
			best, limit = candidate, distance-1
		}
	}
	return best
}

// didYouMean returns a sentence to append to a diagnostic, or "".
func didYouMean(name string, candidates []string) string {
	if near := Suggest(name, candidates); near != "" {
		return fmt.Sprintf(" Did you mean %q?", near)
	}
	return ""
}

// Sentence makes a diagnostic's detail of an error's text.
func Sentence(err error) string {
	text := strings.TrimSpace(err.Error())
	// Any other first word may be a name, a path or a secret.
	for _, word := range []string{"a ", "an ", "at ", "the ", "it ", "its ", "must ", "expected ", "division ", "arithmetic ", "two ", "every "} {
		if strings.HasPrefix(text, word) {
			text = strings.ToUpper(text[:1]) + text[1:]
		}
	}
	if strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

func atElement(i int, err error) error { return fmt.Errorf("at element %d: %w", i, err) }
