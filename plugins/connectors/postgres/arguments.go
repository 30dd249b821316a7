package postgres

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/tidwall/gjson"
)

// listOf returns the elements of a JSON list, and none for null.
func listOf(list []byte) ([]gjson.Result, error) {
	parsed := gjson.ParseBytes(list)
	if parsed.Type != gjson.Null && !parsed.IsArray() {
		return nil, errors.New("it must be a list, as [body.id, body.total]")
	}
	return parsed.Array(), nil
}

// binder turns lists of JSON values into a statement's parameters.
type binder struct {
	types   []uint32
	formats []int16
	values  [][]byte
}

func newBinder(types []uint32) *binder {
	b := &binder{types: types, formats: make([]int16, len(types)), values: make([][]byte, len(types))}
	for i, oid := range types {
		if oid == pgtype.ByteaOID { // In text, its backslashes would be escapes.
			b.formats[i] = pgtype.BinaryFormatCode
		}
	}
	return b
}

// bind returns values that are good until its next call.
func (b *binder) bind(list []byte) ([][]byte, error) {
	args, err := listOf(list)
	if err != nil {
		return nil, err
	}
	if len(args) != len(b.types) {
		return nil, fmt.Errorf("the statement has %d parameters, and the list has %d values", len(b.types), len(args))
	}
	for i, arg := range args {
		if b.values[i] == nil {
			b.values[i] = []byte{} // Only NULL is nil.
		}
		switch buffer := b.values[i][:0]; {
		case arg.Type == gjson.Null:
			b.values[i] = nil
		case arg.IsArray() && !slices.Contains(takeJSON, b.types[i]):
			b.values[i] = appendArray(buffer, arg, b.types[i])
		default:
			b.values[i] = append(buffer, literalOf(arg, b.types[i])...)
		}
	}
	return b.values, nil
}

// takeJSON are the types for which a list is JSON, and not an array.
var takeJSON = []uint32{pgtype.JSONOID, pgtype.JSONBOID, pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.ByteaOID}

func textOf(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}

// integers are the types, and their arrays, that read neither 5.0 nor 1e3.
var integers = []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Int2ArrayOID, pgtype.Int4ArrayOID, pgtype.Int8ArrayOID}

// literalOf is textOf, except that for an integer a whole number is its digits.
func literalOf(value gjson.Result, oid uint32) string {
	// The bounds keep a number such as 1e-999999 from being worked out.
	const longest = 100
	if value.Type != gjson.Number || !slices.Contains(integers, oid) || !strings.ContainsAny(value.Raw, ".eE") || len(value.Raw) > longest {
		return textOf(value)
	}
	if size := math.Abs(value.Num); size >= 1 && size < 1e20 || !strings.ContainsAny(value.Raw, "123456789") {
		if exact, ok := new(big.Rat).SetString(value.Raw); ok && exact.IsInt() {
			return exact.Num().String()
		}
	}
	return value.Raw
}

// appendArray writes a list as the literal of an array of the type oid.
func appendArray(out []byte, list gjson.Result, oid uint32) []byte {
	out = append(out, '{')
	for i, element := range list.Array() {
		if i > 0 {
			out = append(out, ',')
		}
		switch {
		case element.Type == gjson.Null:
			out = append(out, "NULL"...)
		case element.IsArray() && oid != pgtype.JSONArrayOID && oid != pgtype.JSONBArrayOID:
			out = appendArray(out, element, oid)
		case oid == pgtype.ByteaArrayOID:
			out = appendElement(out, fmt.Sprintf(`\x%x`, textOf(element)))
		default:
			out = appendElement(out, literalOf(element, oid))
		}
	}
	return append(out, '}')
}

func appendElement(out []byte, text string) []byte {
	out = append(out, '"')
	for i := range len(text) {
		if text[i] == '"' || text[i] == '\\' {
			out = append(out, '\\')
		}
		out = append(out, text[i])
	}
	return append(out, '"')
}

// arrayOf returns the literal of an array of texts.
func arrayOf(texts []string) []byte {
	out := []byte{'{'}
	for i, text := range texts {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendElement(out, text)
	}
	return append(out, '}')
}
