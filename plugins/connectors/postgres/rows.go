package postgres

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/tidwall/gjson"

	"github.com/flowd/flowd/plugins/api"
)

// resultForm says how a statement's rows become a payload.
type resultForm struct {
	first bool
	limit api.Size
}

// read leaves the statement's own error to the batch.
func (f *resultForm) read(rows *pgconn.ResultReader, types *pgtype.Map) ([]byte, error) {
	defer rows.Close()
	if f.first {
		if !rows.NextRow() {
			return []byte("null"), nil
		}
		return appendRow(nil, types, rows.FieldDescriptions(), rows.Values()), nil
	}
	out := []byte{'['}
	for rows.NextRow() {
		if len(out) > 1 {
			out = append(out, ',')
		}
		if out = appendRow(out, types, rows.FieldDescriptions(), rows.Values()); api.Size(len(out)) >= f.limit {
			return nil, api.Reject(fmt.Errorf("the rows take more than max_message_size (%s)", f.limit))
		}
	}
	return append(out, ']'), nil
}

// appendRow writes a row, whose values are in text form, as a JSON object.
func appendRow(out []byte, types *pgtype.Map, columns []pgconn.FieldDescription, values [][]byte) []byte {
	out = append(out, '{')
	for i, column := range columns {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendValue(append(gjson.AppendJSONString(out, column.Name), ':'), types, column.DataTypeOID, values[i])
	}
	return append(out, '}')
}

// appendValue leaves as a string what its type's form does not fit, such as
// the time "infinity".
func appendValue(out []byte, types *pgtype.Map, oid uint32, text []byte) []byte {
	if text == nil {
		return append(out, "null"...)
	}
	switch oid {
	case pgtype.TextOID, pgtype.VarcharOID:
	case pgtype.JSONOID, pgtype.JSONBOID:
		return append(out, text...)
	case pgtype.BoolOID:
		return strconv.AppendBool(out, string(text) == "t")
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID:
		if gjson.ValidBytes(text) {
			return append(out, text...)
		}
	case pgtype.TimestamptzOID:
		var moment pgtype.Timestamptz
		if moment.Scan(string(text)) == nil && moment.InfinityModifier == pgtype.Finite {
			return gjson.AppendJSONString(out, moment.Time.UTC().Format(time.RFC3339Nano))
		}
	case pgtype.TimestampOID:
		text = bytes.Replace(text, []byte(" "), []byte("T"), 1)
	case pgtype.ByteaOID:
		var raw []byte
		if types.Scan(oid, pgtype.TextFormatCode, text, &raw) == nil {
			return gjson.AppendJSONString(out, base64.StdEncoding.EncodeToString(raw))
		}
	default:
		var array pgtype.Array[pgtype.Text]
		// The elements of an array of boxes alone are not parted by commas.
		if element, ok := elementOf(types, oid); ok && element != pgtype.BoxOID && types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, text, &array) == nil {
			return appendList(out, types, element, array.Dims, array.Elements)
		}
	}
	return gjson.AppendJSONString(out, string(text))
}

func elementOf(types *pgtype.Map, oid uint32) (uint32, bool) {
	if known, ok := types.TypeForOID(oid); ok {
		if array, ok := known.Codec.(*pgtype.ArrayCodec); ok {
			return array.ElementType.OID, true
		}
	}
	return 0, false
}

func appendList(out []byte, types *pgtype.Map, oid uint32, dimensions []pgtype.ArrayDimension, elements []pgtype.Text) []byte {
	if len(elements) == 0 {
		return append(out, "[]"...)
	}
	separator := byte('[')
	for part := range slices.Chunk(elements, len(elements)/int(dimensions[0].Length)) {
		switch out, separator = append(out, separator), ','; {
		case len(dimensions) > 1:
			out = appendList(out, types, oid, dimensions[1:], part)
		case part[0].Valid:
			out = appendValue(out, types, oid, []byte(part[0].String))
		default:
			out = append(out, "null"...)
		}
	}
	return append(out, ']')
}
