package logging

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	hidden = "(sensitive)"
	// shortestStump is how much of a secret that is cut short is recognised.
	shortestStump = 12
	// shortestWithin is the least of a secret that is hidden within a word, or
	// little else would be left to read.
	shortestWithin = 4
)

// Redactor returns a function that hides the secrets in a text: as they are,
// quoted, escaped for JSON or a URL, cleaned as a path, cut short, and within Base64.
func Redactor(secrets []string) func(string) string {
	var forms []string
	for _, secret := range secrets {
		forms = append(forms, spellings(secret)...)
		forms = append(forms, spellings(strings.TrimSpace(secret))...)
		if asPath := path.Clean(secret); len(asPath) >= shortestStump {
			forms = append(forms, asPath)
		}
	}
	// Of two secrets that start alike, the longer must match first.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	forms = slices.DeleteFunc(slices.Compact(forms), func(form string) bool { return form == "" })
	var pairs []string
	for _, form := range forms {
		if len(form) >= shortestWithin {
			pairs = append(pairs, form, hidden)
		}
	}
	for _, secret := range secrets {
		for _, form := range withinBase64(secret) {
			pairs = append(pairs, form, hidden)
		}
	}
	whole := strings.NewReplacer(pairs...)
	return func(text string) string {
		text = whole.Replace(text)
		for _, form := range forms {
			if len(form) > shortestStump {
				text = hideStumps(hideStumps(text, form, 0), form, len(form)-shortestStump)
			} else if len(form) < shortestWithin {
				text = hideWords(text, form)
			}
		}
		return text
	}
}

// wordBefore and wordAfter match where a word goes on. An escape such as \n or %20 ends one.
var (
	wordBefore = regexp.MustCompile(`\w$`)
	escape     = regexp.MustCompile(`(\\\w|%[[:xdigit:]]{2})$`)
	wordAfter  = regexp.MustCompile(`^\w`)
)

// hideWords hides the secret where it is not a part of a longer word.
func hideWords(text, secret string) string {
	var done strings.Builder
	for from := 0; ; {
		at := strings.Index(text[from:], secret)
		if at < 0 {
			return done.String() + text[from:]
		}
		start, end := from+at, from+at+len(secret)
		if before := text[max(0, start-3):start]; wordAfter.MatchString(text[end:]) || wordBefore.MatchString(before) && !escape.MatchString(before) {
			done.WriteString(text[from : start+1])
			from = start + 1
		} else {
			done.WriteString(text[from:start] + hidden)
			from = end
		}
	}
}

func spellings(secret string) []string {
	inner := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	encoded, _ := json.Marshal(secret) // A string always marshals.
	quoted, asJSON := inner(strconv.Quote(secret)), inner(string(encoded))
	// An error may quote an answer in which the secret is quoted already.
	return []string{
		secret, quoted, asJSON, inner(strconv.Quote(quoted)), inner(strconv.Quote(asJSON)),
		url.QueryEscape(secret), url.PathEscape(secret),
	}
}

// withinBase64 returns what the secret alone decides of the Base64 of a text
// that holds it, for each of the three places in a group at which it can start.
func withinBase64(secret string) (forms []string) {
	const shortest, byteBits, digitBits = 8, 8, 6
	if len(secret) < shortest {
		return nil
	}
	for before := range 3 {
		data := append(make([]byte, before), secret...)
		first, end := (before*byteBits+digitBits-1)/digitBits, len(data)*byteBits/digitBits
		forms = append(forms, base64.StdEncoding.EncodeToString(data)[first:end])
	}
	return forms
}

// cutMarks are what stands at either end of an excerpt.
var cutMarks = []string{`"`, "`", "…", "..."}

// hideStumps hides what an excerpt has of a secret that it starts or ends
// within. It looks for the piece of the secret that begins at from.
func hideStumps(text, secret string, from int) string {
	var done strings.Builder
	for {
		at := strings.Index(text, secret[from:from+shortestStump])
		if at < 0 {
			return done.String() + text
		}
		origin, start, end := at-from, at, at
		for start > max(origin, 0) && text[start-1] == secret[start-1-origin] {
			start--
		}
		for end < min(len(text), origin+len(secret)) && text[end] == secret[end-origin] {
			end++
		}
		before, after := text[:start], text[end:]
		cut := after == "" || slices.ContainsFunc(cutMarks, func(mark string) bool { return strings.HasPrefix(after, mark) })
		if from > 0 {
			cut = before == "" || slices.ContainsFunc(cutMarks, func(mark string) bool { return strings.HasSuffix(before, mark) })
		}
		if done.WriteString(before); cut {
			done.WriteString(hidden)
		} else {
			done.WriteString(text[start:end])
		}
		text = after
	}
}
