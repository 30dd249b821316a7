package flowtest

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// notJSON is a payload that is not JSON.
type notJSON string

// parseJSON keeps every digit of a number.
func parseJSON(data []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if decoder.UseNumber(); !json.Valid(data) || decoder.Decode(&value) != nil {
		return notJSON(data)
	}
	return value
}

// align returns got in the terms of want: with want's spelling of each number
// that is equal and, if partly, without the keys that want lacks.
func align(got, want any, partly bool) any {
	switch got := got.(type) {
	case json.Number:
		if want, ok := want.(json.Number); ok && sameNumber(got, want) {
			return want
		}
	case []any:
		want, _ := want.([]any)
		aligned := append([]any{}, got...)
		for i := range min(len(got), len(want)) {
			aligned[i] = align(got[i], want[i], partly)
		}
		return aligned
	case map[string]any:
		want, isObject := want.(map[string]any)
		aligned := map[string]any{}
		for key, value := range got {
			if wanted, ok := want[key]; ok || !partly || !isObject {
				aligned[key] = align(value, wanted, partly)
			}
		}
		return aligned
	}
	return got
}

func sameNumber(a, b json.Number) bool {
	if a == b {
		return true
	}
	x, _, errX := apd.NewFromString(string(a))
	y, _, errY := apd.NewFromString(string(b))
	return errX == nil && errY == nil && x.Cmp(y) == 0
}

// show writes a value with sorted keys, a line for each part.
func show(value any) string {
	if text, ok := value.(notJSON); ok {
		return "(not JSON) " + strconv.Quote(string(text))
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // It came from JSON.
	return strings.TrimSuffix(out.String(), "\n")
}
