package expr

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apparentlymart/go-textseg/v15/textseg"
)

func stringFunctions() []function {
	return []function{
		define("upper(text string) string", "Converts letters to upper case.", ofText(keepingBytes(strings.ToUpper))),
		define("lower(text string) string", "Converts letters to lower case.", ofText(keepingBytes(strings.ToLower))),
		//nolint:staticcheck,nolintlint // Terraform's title() has strings.Title's idea of a word.
		define("title(text string) string", "Converts the first letter of each word to upper case.", ofText(keepingBytes(strings.Title))),
		define("trimspace(text string) string", "Removes white space from both ends.", ofText(strings.TrimSpace)),
		define("chomp(text string) string", "Removes line breaks from the end.",
			ofText(func(text string) string { return strings.TrimRight(text, "\r\n") })),
		define("basename(path string) string", "Gives the last part of a path.", ofText(filepath.Base)),
		define("dirname(path string) string", "Gives all but the last part of a path.", ofText(filepath.Dir)),
		define("trim(text string, characters string) string", "Removes any of the characters from both ends.", trim),
		define("trimprefix(text string, prefix string) string", "Removes the prefix, if the text starts with it.", ofTexts(strings.TrimPrefix, String)),
		define("trimsuffix(text string, suffix string) string", "Removes the suffix, if the text ends with it.", ofTexts(strings.TrimSuffix, String)),
		define("startswith(text string, prefix string) bool", "Tells whether the text starts with the prefix.", ofTexts(strings.HasPrefix, Bool)).with(selects),
		define("endswith(text string, suffix string) bool", "Tells whether the text ends with the suffix.", ofTexts(strings.HasSuffix, Bool)).with(selects),
		define("strcontains(text string, part string) bool", "Tells whether the text contains the part.", ofTexts(strings.Contains, Bool)),
		define("split(separator string, text string) list", "Cuts the text at each separator.", split),
		define("join(separator string, list list, more ...list) string", "Joins the lists' elements, with the separator between them.",
			func(_ *frame, args []Value) (Value, error) {
				items, err := concatenate(args[1:])
				if err != nil {
					return Value{}, err
				}
				return join(args[0].text, items)
			}),
		define("indent(spaces int, text string) string", "Indents every line but the first.", indent),
		define("strrev(text string) string", "Reverses the characters.", reverseText),
		define("substr(text string, offset int, length int) string",
			"Takes `length` characters, or all for -1, from `offset`; a negative offset counts from the end.", substr),
		define("format(spec format, values ...any) string", "Formats values as `printf` does: `%s`, `%d`, `%.2f`, `%q`, `%v` and more.",
			func(_ *frame, args []Value) (Value, error) { return prepared[format](args[0]).apply(args[1:]) }),
		define("formatlist(spec format, values ...any) list", "Calls `format` once for each element of the lists among the values.", formatList),
	}
}

func ofText(apply func(string) string) implementation {
	return func(_ *frame, args []Value) (Value, error) { return String(apply(args[0].text)), nil }
}

func ofTexts[T any](apply func(a, b string) T, wrap func(T) Value) implementation {
	return func(_ *frame, args []Value) (Value, error) { return wrap(apply(args[0].text, args[1].text)), nil }
}

func trim(f *frame, args []Value) (Value, error) {
	text, characters := args[0].text, args[1].text
	// Each character may be looked for among all of them.
	if err := f.spend(len(text) * (len(characters) / 64)); err != nil {
		return Value{}, err
	}
	return String(strings.Trim(text, characters)), nil
}

// keepingBytes makes apply pass over bytes that are not UTF-8, which the
// functions of package strings would replace.
func keepingBytes(apply func(string) string) func(string) string {
	return func(text string) string {
		if utf8.ValidString(text) {
			return apply(text)
		}
		var out []byte
		start := 0
		for i, r := range text {
			if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
				out, start = append(append(out, apply(text[start:i])...), text[i]), i+1
			}
		}
		return asString(append(out, apply(text[start:])...))
	}
}

// characterSize returns the length of the first grapheme cluster of text,
// which is not empty.
func characterSize(text string) int {
	if text[0] < utf8.RuneSelf && text[0] != '\r' && (len(text) == 1 || text[1] < utf8.RuneSelf) {
		return 1
	}
	// No letter before the combining marks joins another.
	const firstMark = 0x300
	if first, size := utf8.DecodeRuneInString(text); first != '\r' && first < firstMark {
		if next, _ := utf8.DecodeRuneInString(text[size:]); next < firstMark {
			return size
		}
	}
	size, _, _ := textseg.ScanGraphemeClusters(asBytes(text), true)
	return max(size, 1)
}

func countCharacters(text string) int64 {
	_, count := skipCharacters(text, math.MaxInt64)
	return count
}

// cutCharacters splits text after count characters.
func cutCharacters(text string, count int64) (before, after string) {
	after, _ = skipCharacters(text, count)
	return text[:len(text)-len(after)], after
}

// skipCharacters passes over at most that many, and says how many.
func skipCharacters(text string, most int64) (rest string, count int64) {
	for text != "" && count < most {
		// In a run of plain ASCII, only the last byte can start something longer.
		plain := int64(skipPlain(text[:min(int64(len(text)), most-count)], 0))
		if plain > 1 {
			text, count = text[plain-1:], count+plain-1
		}
		text, count = text[characterSize(text):], count+1
	}
	return text, count
}

func substr(_ *frame, args []Value) (Value, error) {
	text, offset, length := args[0].text, args[1].n, args[2].n
	if offset < 0 {
		offset += countCharacters(text)
	}
	if _, text = cutCharacters(text, offset); length >= 0 {
		text, _ = cutCharacters(text, length)
	}
	return String(text), nil
}

func reverseText(_ *frame, args []Value) (Value, error) {
	text := args[0].text
	out := make([]byte, len(text))
	for text != "" {
		size := characterSize(text)
		copy(out[len(text)-size:], text[:size])
		text = text[size:]
	}
	return String(asString(out)), nil
}

func split(_ *frame, args []Value) (Value, error) {
	if strings.Count(args[1].text, args[0].text) > maxWork/elementCost {
		return Value{}, errTooMuchWork
	}
	return stringList(strings.Split(args[1].text, args[0].text)), nil
}

func join(separator string, items []Value) (Value, error) {
	texts, err := mapValues(items, Value.toText)
	if err != nil {
		return Value{}, err
	}
	size := len(separator) * len(texts)
	for _, text := range texts {
		size += len(text)
	}
	if size > maxResult {
		return Value{}, errTooLarge
	}
	return String(strings.Join(texts, separator)), nil
}

func indent(_ *frame, args []Value) (Value, error) {
	spaces := args[0].n
	if spaces < 0 || spaces > maxWidth {
		return Value{}, errors.New("the number of spaces is negative or too large")
	}
	return replaceText(args[1].text, "\n", "\n"+strings.Repeat(" ", int(spaces)))
}

func replaceText(text, old, replacement string) (Value, error) {
	if growth := len(replacement) - len(old); growth > 0 && len(text)+growth*strings.Count(text, old) > maxResult {
		return Value{}, errTooLarge
	}
	return String(strings.ReplaceAll(text, old, replacement)), nil
}

func formatList(f *frame, args []Value) (Value, error) {
	values, count := args[1:], -1
	for _, v := range values {
		if v.Kind() != KindList {
			continue
		}
		length := len(v.Elements())
		if count >= 0 && length != count {
			return Value{}, errors.New("the lists differ in length")
		}
		count = length
	}
	if count < 0 {
		count = 1
	}
	results, row := make([]Value, count), slices.Clone(values)
	for i := range results {
		for j, v := range values {
			if v.Kind() == KindList {
				row[j], _ = v.at(int64(i))
			}
		}
		var err error
		if results[i], err = prepared[format](args[0]).apply(row); err == nil {
			err = f.spendOn(results[i])
		}
		if err != nil {
			return Value{}, atElement(i, err)
		}
	}
	return List(results), nil
}
