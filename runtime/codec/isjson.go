package codec

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// maxNesting is encoding/json's limit.
const maxNesting = 10_000

// IsJSON is json.Valid, several times as fast.
func IsJSON(text []byte) bool { return !tooDeep(text) && gjson.ValidBytes(text) }

// tooDeep guards gjson, which would recurse until the stack overflows.
func tooDeep(text []byte) bool {
	if len(text) <= maxNesting || bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= maxNesting {
		return false
	}
	depth := 0
	for i := 0; i < len(text) && depth <= maxNesting; i++ {
		switch text[i] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		}
	}
	return depth > maxNesting
}
