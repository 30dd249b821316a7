package codec

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/flowd/flowd/plugins/api"
)

// maxTable bounds what one message becomes. Rows with few keys each, and many
// between them, make a table that is far larger than they are.
const maxTable = 256 << 20

// csvWriter turns JSON into rows.
type csvWriter struct {
	table *table
	limit int
	sheet
	// begun says that the stream is not empty, and headed that it needs no header.
	begun, headed bool
}

// sheet is the form of a stream's rows.
type sheet struct {
	delimiter, lineEnd string
	names              []string
	columns            map[string]int
	// width is the number of fields, which an existing header may have padded.
	width int
}

func (s *sheet) add(name string) {
	if s.columns == nil {
		s.columns = map[string]int{}
	}
	if _, ok := s.columns[name]; !ok {
		s.columns[name], s.names, s.width = len(s.names), append(s.names, name), s.width+1
	}
}

func (t *table) newFramer() framer { return t.newWriter() }

func (t *table) newWriter() *csvWriter {
	w := &csvWriter{table: t, limit: maxTable, headed: !t.hasHeader, sheet: sheet{delimiter: cmp.Or(t.Delimiter, ","), lineEnd: "\n"}}
	for _, name := range t.Columns {
		w.add(name)
	}
	return w
}

// frame changes the writer only if it succeeds.
func (w *csvWriter) frame(dst, body, framing []byte) ([]byte, error) {
	rows, err := rowsOf(unmarked(body))
	if err != nil {
		return nil, err
	}
	next := *w
	if len(framing) > 0 {
		next.delimiter, next.lineEnd = string(framing[:1]), string(framing[1:])
	}
	if len(next.names) == 0 {
		for _, row := range rows {
			if row.IsObject() {
				for key := range row.ForEach {
					next.add(key.Str)
				}
			}
		}
		if err := checkNames(next.names); err != nil && !next.headed {
			return nil, fmt.Errorf("the message's keys cannot be a header: %w", err)
		}
	}
	start := len(dst)
	if !next.headed && len(next.names) > 0 {
		dst, next.headed = next.appendRow(dst, next.names, true), true
	}
	for _, row := range rows {
		cells, err := next.cellsOf(row)
		if err != nil {
			return nil, err
		}
		if dst = next.appendRow(dst, cells, len(cells) == 1); len(dst)-start > w.limit {
			return nil, fmt.Errorf("as CSV the message has more than %s", api.Size(w.limit))
		}
	}
	if charset := &w.table.charset; charset.encoding != nil && len(dst) > start {
		raw, err := charset.encode(dst[start:])
		if err != nil {
			return nil, err
		}
		if dst = dst[:start]; !next.begun {
			dst = append(dst, charset.mark...)
		}
		dst, next.begun = append(dst, raw...), true
	}
	*w = next
	return dst, nil
}

// rowsOf returns the rows of a message, which is one row or an array of them.
// A row is an object, or an array of fields.
func rowsOf(body []byte) ([]gjson.Result, error) {
	if err := checkJSON(body); err != nil {
		return nil, fmt.Errorf("the message cannot be written as CSV: %w", err)
	}
	value := gjson.ParseBytes(body)
	if value.IsArray() {
		rows := value.Array()
		if !slices.ContainsFunc(rows, func(row gjson.Result) bool { return row.Type != gjson.JSON }) {
			return rows, nil
		}
		if len(rows) > 0 && rows[0].IsObject() {
			return nil, errors.New("the message cannot be written as CSV: some of its elements are objects, and some are not rows")
		}
	} else if !value.IsObject() {
		return nil, errors.New("the message cannot be written as CSV: it must be an object, an array of fields, or an array of those")
	}
	return []gjson.Result{value}, nil
}

func (w *csvWriter) cellsOf(row gjson.Result) ([]string, error) {
	if row.IsArray() {
		var cells []string
		for _, value := range row.ForEach {
			cells = append(cells, cellOf(value))
		}
		if w.width > 0 && len(cells) != len(w.names) {
			return nil, fmt.Errorf("the row has %d fields, but the table has %d columns", len(cells), len(w.names))
		}
		return cells, nil
	}
	cells := make([]string, w.width)
	for key, value := range row.ForEach {
		column, ok := w.columns[key.Str]
		if !ok { // A header that was read back has its names trimmed and escaped.
			column, ok = w.columns[strings.TrimSpace(w.escape(key.Str))]
		}
		if !ok {
			return nil, fmt.Errorf("the table has no column %.100q, only %.500s; list them all in columns and start a new file, or leave the key out", key.Str, strings.Join(w.names, ", "))
		}
		cells[column] = cellOf(value)
	}
	return cells, nil
}

func cellOf(value gjson.Result) string {
	switch value.Type {
	case gjson.String, gjson.Null:
		return value.Str
	case gjson.JSON:
		return value.Get("@ugly").Raw
	}
	return value.Raw
}

// appendRow writes cells. wary quotes what a reader could take for the delimiter.
func (w *csvWriter) appendRow(dst []byte, cells []string, wary bool) []byte {
	for i, cell := range cells {
		if i > 0 {
			dst = append(dst, w.delimiter...)
		}
		cell = w.escape(cell)
		if strings.ContainsAny(cell, "\"\r\n") || strings.Contains(cell, w.delimiter) || wary && (cell == "" || strings.ContainsAny(cell, delimiters)) {
			dst = append(append(append(dst, '"'), strings.ReplaceAll(cell, `"`, `""`)...), '"')
		} else {
			dst = append(dst, cell...)
		}
	}
	return append(dst, w.lineEnd...)
}

// signedNumber also matches a telephone number, and a sign alone.
var signedNumber = regexp.MustCompile(`^[+-]([0-9 .,]+([eE][+-]?[0-9]+)?%?)?$`)

// escape makes text of what a spreadsheet would run.
func (w *csvWriter) escape(cell string) string {
	if on := w.table.EscapeFormulas; on != nil && !*on || cell == "" {
		return cell
	}
	trimmed := strings.TrimLeftFunc(cell, unicode.IsSpace)
	first, _ := utf8.DecodeRuneInString(trimmed)
	if cell[0] == '\t' || cell[0] == '\r' || strings.ContainsRune("=+-@＝＋－＠", first) && !signedNumber.MatchString(trimmed) {
		return "'" + cell
	}
	return cell
}

// resume takes the delimiter, the line end and the columns from the file.
func (w *csvWriter) resume(file io.ReaderAt, sound, size int64) (Repair, error) {
	if size == 0 {
		return Repair{}, nil
	}
	w.begun = true
	if w.table.hasHeader {
		if err := w.readHeader(io.NewSectionReader(file, 0, size)); err != nil {
			return Repair{}, err
		}
	}
	charset := &w.table.charset
	if head, err := lastBytes(file, min(size, int64(len(charset.mark))), len(charset.mark)); err == nil && string(head) == charset.mark {
		sound = max(sound, int64(len(head)))
	}
	rows := &rowScanner{charset: charset, cuts: w.delimiter, previous: '\n'}
	partial, err := unfinished(rows, file, sound, size)
	if partial == 0 {
		return Repair{}, err
	}
	seal, torn := w.lineEnd, partial%int64(charset.width)
	if rows.quoted {
		seal = `"` + seal
	}
	raw, err := charset.encode([]byte(seal))
	return Repair{Seal: raw, Torn: torn}, err
}

func (w *csvWriter) readHeader(file io.Reader) error {
	// The file's own names say where a key goes, whatever columns is now.
	config := *w.table.CSV
	config.Columns = nil
	decoder := codecOf(&table{CSV: &config, hasHeader: true, charset: w.table.charset}, 0).NewDecoder()
	reader := decoder.scanner.(*csvReader)
	if err := decoder.skim(file, reader.briefed); err != nil {
		return err
	}
	if reader.fault != nil {
		return fmt.Errorf("rows cannot be added to what it holds: %w", reader.fault)
	}
	if reader.shaped {
		w.headed, w.sheet = true, sheet{delimiter: string(reader.framing[:1]), lineEnd: string(reader.framing[1:])}
		for _, name := range reader.names {
			w.add(name)
		}
		w.width = reader.width
	}
	return nil
}
