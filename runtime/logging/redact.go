package logging

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	hidden = "(sensitive)"
	// shortestStump is how much of a secret that is cut short is recognised.
	shortestStump = 12
)

// Redactor returns a function that hides the secrets in a text: as they are,
// quoted, escaped for JSON or a URL, and cut short.
func Redactor(secrets []string) func(string) string {
	var forms []string
	for _, secret := range secrets {
		forms = append(forms, spellings(secret)...)
		forms = append(forms, spellings(strings.TrimSpace(secret))...)
	}
	// Of two secrets that start alike, the longer must match first.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	forms = slices.DeleteFunc(slices.Compact(forms), func(form string) bool { return form == "" })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, hidden)
	}
	whole := strings.NewReplacer(pairs...)
	return func(text string) string {
		text = whole.Replace(text)
		for _, form := range forms {
			if len(form) > shortestStump {
				text = hideStumps(text, form)
			}
		}
		return text
	}
}

func spellings(secret string) []string {
	inner := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	asJSON, _ := json.Marshal(secret) // A string always marshals.
	return []string{secret, inner(strconv.Quote(secret)), inner(string(asJSON)), url.QueryEscape(secret), url.PathEscape(secret)}
}

// hideStumps hides the start of a secret where an excerpt ends within it: at a
// quote, an ellipsis, or the end of the text.
func hideStumps(text, secret string) string {
	var done strings.Builder
	for {
		at := strings.Index(text, secret[:shortestStump])
		if at < 0 && done.Len() == 0 {
			return text
		} else if at < 0 {
			return done.String() + text
		}
		end := at
		for end < len(text) && end-at < len(secret) && text[end] == secret[end-at] {
			end++
		}
		done.WriteString(text[:at])
		if rest := text[end:]; rest == "" || rest[0] == '"' || rest[0] == '`' || strings.HasPrefix(rest, "…") {
			done.WriteString(hidden)
		} else {
			done.WriteString(text[at:end])
		}
		text = text[end:]
	}
}
