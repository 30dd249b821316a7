package model

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// FoldCase returns a text that two names share exactly if strings.EqualFold
// holds for them, so that a map can find a header.
func FoldCase(name string) string {
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return unicode.ToUpper(r)
		}
		least := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		return least
	}, name)
}
