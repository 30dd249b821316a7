package expr

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// maxWidth bounds padding.
const maxWidth = 9999

// verbSyntax captures flags, width, precision, argument number and letter.
var verbSyntax = regexp.MustCompile(`^%([-+# 0]*)([1-9]\d{0,3})?(\.\d{0,3})?(?:\[([1-9]\d{0,3})\])?([vtbdoxXeEfgGsq])`)

// format is a parsed spec of format().
type format struct {
	verbs []verb
	tail  string
	// uses is how many values the verbs need.
	uses int
}

type verb struct {
	before string
	flags  string
	width  int
	// precision is -1 if not given.
	precision int
	argument  int
	letter    byte
	// printf is the verb as package fmt spells it.
	printf string
}

func parseFormat(spec string) (format, error) {
	if len(spec) > maxPattern {
		return format{}, &limitError{fmt.Sprintf("the spec is longer than %d KiB", maxPattern>>10)}
	}
	var parsed format
	var text strings.Builder
	next := 0
	for rest := spec; rest != ""; {
		if after, escaped := strings.CutPrefix(rest, "%%"); escaped {
			text.WriteByte('%')
			rest = after
			continue
		}
		if rest[0] != '%' {
			text.WriteByte(rest[0])
			rest = rest[1:]
			continue
		}
		match := verbSyntax.FindStringSubmatch(rest)
		if match == nil {
			return format{}, fmt.Errorf("no verb such as %%s, %%d or %%.2f starts at offset %d; write %%%% for a percent sign", len(spec)-len(rest))
		}
		v := verb{before: text.String(), flags: match[1], precision: -1, argument: next, letter: match[5][0]}
		v.printf = "%" + match[1] + match[2] + match[3] + match[5]
		v.width, _ = strconv.Atoi(match[2]) // What is left out counts as 0.
		if match[3] != "" {
			v.precision, _ = strconv.Atoi(match[3][1:])
		}
		if number, err := strconv.Atoi(match[4]); err == nil {
			v.argument = number - 1
		}
		next = v.argument + 1
		parsed.verbs, parsed.uses = append(parsed.verbs, v), max(parsed.uses, next)
		text.Reset()
		rest = rest[len(match[0]):]
	}
	parsed.tail = text.String()
	return parsed, nil
}

func (f format) apply(values []Value) (Value, error) {
	if len(values) != f.uses {
		return Value{}, fmt.Errorf("the number of values is %d, but the spec uses %d", len(values), f.uses)
	}
	var out []byte
	for _, verb := range f.verbs {
		text, err := verb.apply(values[verb.argument])
		if err != nil {
			return Value{}, fmt.Errorf("for %s: %w", verb.printf, err)
		}
		if out = append(append(out, verb.before...), text...); len(out) > maxResult {
			return Value{}, errTooLarge
		}
	}
	return String(asString(append(out, f.tail...))), nil
}

func (v verb) apply(value Value) (string, error) {
	switch v.letter {
	case 'v':
		if value.isText() && !strings.Contains(v.flags, "#") {
			return v.pad(value.text), nil
		}
		encoded, err := value.JSON()
		return v.pad(asString(encoded)), err
	case 't':
		holds, err := value.toBool()
		return v.pad(strconv.FormatBool(holds)), err
	case 's', 'q':
		text, err := value.toText()
		if v.precision >= 0 {
			text, _ = cutCharacters(text, int64(v.precision))
		}
		if v.letter == 'q' && err == nil {
			quoted, err := appendQuoted(nil, text)
			return v.pad(asString(quoted)), err
		}
		return v.pad(text), err
	}
	number, err := value.toNumber()
	if err != nil {
		return "", err
	}
	return v.number(number)
}

func (v verb) number(number Value) (string, error) {
	if s, ok := number.small(); ok && s.scale == 0 && v.letter == 'd' && v.precision < 0 {
		return fmt.Sprintf(v.printf, s.n), nil
	}
	d, err := number.decimal()
	if err != nil {
		return "", err
	}
	d.Reduce(d)
	if strings.IndexByte("bdoxX", v.letter) >= 0 {
		whole, ok := new(big.Int).SetString(d.Text('f'), 10)
		if !ok {
			return "", mismatch("a whole number", number)
		}
		return fmt.Sprintf(v.printf, whole), nil
	}
	places := v.precision
	if places < 0 {
		places = 6
	}
	if v.letter == 'f' { // Ties are settled in decimal, not by their nearest binary fraction.
		if err := roundTo(d, places, apd.RoundHalfEven); err != nil {
			return "", err
		}
		return v.signed(d.Text('f')), nil
	}
	digits := d.Text('f')
	float, ok := new(big.Float).SetPrec(uint(64 + 4*(len(digits)+places))).SetString(digits)
	if !ok {
		return "", errors.New("the number cannot be formatted")
	}
	return fmt.Sprintf(v.printf, float), nil
}

// signed gives a number's digits the sign and the padding that the flags ask for.
func (v verb) signed(text string) string {
	digits, negative := strings.CutPrefix(text, "-")
	var sign string
	switch {
	case negative:
		sign = "-"
	case strings.Contains(v.flags, "+"):
		sign = "+"
	case strings.Contains(v.flags, " "):
		sign = " "
	}
	if strings.Contains(v.flags, "0") {
		digits = strings.Repeat("0", max(0, v.width-len(sign)-len(digits))) + digits
	}
	return v.pad(sign + digits)
}

func (v verb) pad(text string) string {
	if v.width == 0 {
		return text
	}
	missing := max(0, v.width-int(countCharacters(text)))
	switch {
	case strings.Contains(v.flags, "-"):
		return text + strings.Repeat(" ", missing)
	case strings.Contains(v.flags, "0"):
		return strings.Repeat("0", missing) + text
	}
	return strings.Repeat(" ", missing) + text
}
