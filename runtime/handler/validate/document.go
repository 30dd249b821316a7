package validate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// These bound what a small payload can make the validator spend.
const (
	maxDepth  = 200
	maxValues = 1_000_000
	// maxDigits bounds a number's length and its exponent: 1e999999999 would
	// be written out in full.
	maxDigits = 1000
)

// parse reads JSON into the values that the validator takes, with exact
// numbers. Its error reads on from a subject such as "the payload".
func parse(text []byte) (any, error) { return new(builder).parse(text) }

func (b *builder) parse(text []byte) (any, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if !utf8.Valid(text) {
		return nil, errors.New("is not UTF-8")
	}
	if !json.Valid(text) {
		return nil, fmt.Errorf("is not JSON: %w", json.Unmarshal(text, new(struct{})))
	}
	return b.value(gjson.ParseBytes(bytes.TrimSpace(text)), 0)
}

type builder struct{ values, deepest int }

func (b *builder) value(v gjson.Result, depth int) (any, error) {
	b.deepest = max(b.deepest, depth)
	switch b.values++; {
	case b.values > maxValues:
		return nil, fmt.Errorf("has more than %d values; split it first", maxValues)
	case depth > maxDepth:
		return nil, fmt.Errorf("is nested more than %d deep", maxDepth)
	case v.Type == gjson.Number:
		return number(v.Raw)
	case v.IsObject():
		return b.object(v, depth)
	case !v.IsArray():
		return v.Value(), nil
	}
	list := []any{}
	for _, element := range v.ForEach {
		item, err := b.value(element, depth+1)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}

func (b *builder) object(v gjson.Result, depth int) (_ any, err error) {
	object := map[string]any{}
	for key, member := range v.ForEach {
		// Readers differ on which repeat counts, so the unchecked one could be used.
		if _, repeated := object[key.Str]; repeated {
			return nil, fmt.Errorf("has the key %.60q twice in one object", key.Str)
		}
		if object[key.Str], err = b.value(member, depth+1); err != nil {
			return nil, err
		}
	}
	return object, nil
}

func number(text string) (any, error) {
	exponent := 0
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(text[i+1:]) // Out of range, it is the nearest int.
	}
	if len(text) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		return nil, fmt.Errorf("has a number of more than %d digits, starting %.20s", maxDigits, text)
	}
	return json.Number(text), nil
}
