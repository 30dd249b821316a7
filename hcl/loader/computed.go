package loader

import (
	"cmp"
	"index/suffixarray"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/flowd/flowd/hcl/expr"
)

// Shorter texts turn up by chance.
const (
	// shortestWord is the least of a secret that is looked for within a word.
	shortestWord = 4
	// shortestPiece is the least of a secret's lines that is a secret itself.
	shortestPiece = 8
)

// computation is a call of a function at load.
type computation struct {
	args   expr.Value
	result []string
}

// noteCall keeps a call for the end, when it is known what is secret: a plain
// variable becomes so only once a setting that takes secrets is given it.
func (l *loader) noteCall(args []expr.Value, result expr.Value) {
	if made := result.Strings(); len(made) > 0 {
		l.calls = append(l.calls, computation{expr.List(slices.Clone(args)), made})
	}
}

// complete returns the secrets, with the credentials inside them and what the
// calls made of them, sorted.
func (s secrets) complete(calls []computation) []string {
	for known := 0; known < len(s.values); {
		known = len(s.values)
		longestFirst := slices.SortedFunc(maps.Keys(s.values), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
		var pairs, short []string
		for _, secret := range longestFirst {
			s.addCredentials(secret)
			if len(secret) >= shortestWord {
				pairs = append(pairs, secret, "\x00")
			} else {
				short = append(short, secret)
			}
		}
		long := strings.NewReplacer(pairs...)
		cut := func(text string) string {
			text = long.Replace(text)
			rest := []byte(text)
			for start, end := range occurrences(text, short) {
				clear(rest[start:end])
			}
			return string(rest)
		}
		for _, call := range calls {
			s.addComputed(call, cut)
		}
	}
	return slices.Sorted(maps.Keys(s.values))
}

// addComputed adds what a call that was given a secret has made. It leaves out
// text that still holds a secret as it is, since that will be found there, and
// text that was only passed on from beside one. cut takes the secrets out of a text.
func (s secrets) addComputed(call computation, cut func(string) string) {
	given := string(appendTexts(nil, call.args))
	rest := cut(given)
	if rest == given {
		return
	}
	public := suffixarray.New([]byte(rest))
	for _, made := range call.result {
		if made == "" || cut(made) != made {
			continue
		}
		passedOn := len(made) >= shortestWord && public.Lookup([]byte(made), 1) != nil
		if len(made) < shortestWord {
			for range occurrences(rest, []string{made}) {
				passedOn = true
				break
			}
		}
		if !passedOn {
			s.add(made)
		}
	}
}

// appendTexts appends each key, string and number in v, with a NUL after it.
func appendTexts(out []byte, v expr.Value) []byte {
	for _, key := range v.Keys() {
		out = append(append(out, key...), 0)
	}
	for _, element := range v.Elements() {
		out = appendTexts(out, element)
	}
	if v.Kind() == expr.KindString || v.Kind() == expr.KindNumber {
		out = append(append(out, v.Text()...), 0)
	}
	return out
}

// credential finds the password of a URL, even one that lacks its escapes, and
// the like among the parameters of a URL or a connection string.
var credential = regexp.MustCompile(`(?i)://[^:/\s]*:(\S+)@|(?:password|pwd|secret|token|api_?key) *= *(?:'([^']+)'|([^\s&;]+))`)

// addCredentials adds those in a secret, which a program may name on their own.
func (s secrets) addCredentials(secret string) {
	for _, match := range credential.FindAllStringSubmatch(secret, -1) {
		written := cmp.Or(match[1:]...)
		inURL, _ := url.PathUnescape(written) // What is not escaped properly gives "".
		inQuery, _ := url.QueryUnescape(written)
		for _, text := range []string{written, inURL, inQuery} {
			s.add(text)
		}
	}
}
