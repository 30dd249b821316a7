package codec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
)

const (
	// maxColumns is four times what a spreadsheet can have.
	maxColumns = 1 << 16
	titleHint  = "if a title stands above the header, set skip_rows"
)

// csvReader turns rows into JSON.
type csvReader struct {
	rowScanner
	table *table
	// skipped counts the rows that skip_rows took.
	skipped int
	// shaped says that the first row was read, which gives the delimiter and,
	// if it is a header, the names. proven says that a row has fitted them.
	shaped, proven bool
	names          []string
	// width is how many fields the header has, with the unnamed ones at its end.
	width int
	// keys are the names as they are written in an object.
	keys     [][]byte
	keysSize int
	// framing is the delimiter, and what ends a line.
	framing []byte
	// fault is why no row can be read.
	fault error
	// misquoted says that the last row was bad for its quotes.
	misquoted bool
}

func (t *table) newScanner() scanner { return t.newReader() }

func (t *table) newReader() *csvReader {
	return &csvReader{table: t, rowScanner: rowScanner{charset: &t.charset, cuts: cmp.Or(t.Delimiter, delimiters), previous: '\n'}}
}

func (r *csvReader) briefed() bool { return r.proven || r.fault != nil }

func (r *csvReader) salvage(raw []byte) (int, error) {
	if !r.shaped && r.fault == nil {
		r.fault = errors.New("the header could not be read, so no row can")
	}
	runaway := r.quoted || r.misquoted
	if r.misquoted = false; !runaway {
		return 0, nil
	}
	return r.firstLine(raw), fmt.Errorf("%w, or its field is larger than max_frame", errOpenQuote)
}

func (r *csvReader) open(raw []byte, done bool) (body, framing []byte, err error) {
	if done {
		if raw = raw[:len(raw)-r.charset.width]; r.secondHalf {
			return nil, nil, errNoMessage
		}
	}
	body, err = r.read(raw)
	r.misquoted = errors.Is(err, errOpenQuote) || errors.Is(err, errAfterQuote)
	return body, r.framing, err
}

func (r *csvReader) read(raw []byte) ([]byte, error) {
	row, err := r.charset.decode(raw)
	if !r.shaped && r.fault == nil {
		if r.isPreamble(row) {
			return nil, errNoMessage
		}
		if err == nil {
			err = r.shape(raw, row)
		}
		if err != nil {
			// Not wrapped, as the rows after it have no bad quotes of their own.
			r.fault = errors.New("the first row cannot be read: " + err.Error())
			return nil, err
		}
		if r.table.hasHeader {
			return nil, errNoMessage
		}
	}
	switch {
	case err == nil && isEmptyRow(row, r.cuts):
		return nil, errNoMessage
	case r.fault != nil:
		return nil, r.fault
	case err != nil:
		return nil, err
	}
	return r.toJSON(row)
}

// isPreamble says that a row comes before the table. row is nil if it is no text.
func (r *csvReader) isPreamble(row []byte) bool {
	if delimiter, ok := sepLine(row); ok {
		r.cuts = cmp.Or(r.table.Delimiter, delimiter)
		return true
	}
	if r.skipped < r.table.SkipRows && !r.quoted {
		r.skipped++
		return true
	}
	return row != nil && isEmptyRow(row, r.cuts)
}

// sepLine reads the line by which Excel is told the delimiter, as in "sep=;".
func sepLine(row []byte) (delimiter string, ok bool) {
	const prefix = "sep="
	row = bytes.TrimPrefix(row, []byte(`"`))
	if len(row) <= len(prefix) || !bytes.EqualFold(row[:len(prefix)], []byte(prefix)) {
		return "", false
	}
	delimiter = string(row[len(prefix)])
	return delimiter, isDelimiter(delimiter) && len(bytes.Trim(row[len(prefix):], delimiter+`"`)) == 0
}

// shape takes the delimiter and the names from the first row.
func (r *csvReader) shape(raw, row []byte) error {
	if bytes.ContainsAny(row, "\x00\ufffe") || r.charset.encoding != nil && bytes.HasPrefix(raw, []byte(utf8Mark)) {
		return r.charset.mismatch()
	}
	if len(r.cuts) > 1 {
		cuts, err := detectDelimiter(row, r.table.hasHeader)
		if err != nil {
			return err
		}
		r.cuts = cuts
	}
	if r.framing = []byte{r.cuts[0], '\n'}; r.previous == '\r' {
		r.framing = []byte{r.cuts[0], '\r', '\n'}
	}
	r.spaced = r.table.hasHeader && isSpaced(row, r.cuts)
	r.names, r.width = r.table.Columns, len(r.table.Columns)
	if r.table.hasHeader && len(r.names) == 0 {
		if err := r.readNames(row); err != nil {
			return err
		}
	}
	for _, name := range r.names {
		key := append(appendJSONString(nil, []byte(name)), ':')
		r.keys, r.keysSize = append(r.keys, key), r.keysSize+len(key)+len(`""`)
	}
	r.shaped = true
	return nil
}

func (r *csvReader) readNames(row []byte) error {
	r.names = nil
	for row != nil {
		field, rest, err := r.cut(row)
		if err != nil {
			return err
		}
		if len(r.names) == maxColumns {
			return fmt.Errorf("the header has more than %d columns", maxColumns)
		}
		r.names, row = append(r.names, strings.TrimSpace(string(field))), rest
	}
	// A spreadsheet pads every row to the width of the widest.
	r.width = len(r.names)
	for len(r.names) > 1 && r.names[len(r.names)-1] == "" {
		r.names = r.names[:len(r.names)-1]
	}
	if err := checkNames(r.names); err != nil {
		return fmt.Errorf("in the header, %w; set columns to name them yourself or, %s", err, titleHint)
	}
	return nil
}

// detectDelimiter returns the delimiter that the first row shows. For a single
// column it returns all that are common, so that a row with any of them is
// noticed.
func detectDelimiter(row []byte, isHeader bool) (string, error) {
	var counts [256]int
	for {
		_, rest, err := cutField(row, delimiters)
		if err != nil {
			return "", err
		}
		if rest == nil {
			break
		}
		counts[row[len(row)-len(rest)-1]]++
		row = rest
	}
	const common = ",;\t"
	var best, second byte
	for _, c := range []byte(common) {
		if counts[c] > counts[best] {
			best, second = c, best
		} else if counts[c] > counts[second] {
			second = c
		}
	}
	switch {
	case best == 0 && counts['|'] > 0:
		return "|", nil
	case best == 0:
		return common, nil
	case second != 0 && (!isHeader || counts[second] == counts[best]):
		return "", fmt.Errorf("either %q or %q could be what parts its fields; set delimiter", best, second)
	}
	return string(best), nil
}

func (r *csvReader) toJSON(row []byte) ([]byte, error) {
	brackets, named := "[]", len(r.keys) > 0
	if named {
		brackets = "{}"
	}
	body := append(make([]byte, 0, len(row)+r.keysSize+len(brackets)), brackets[0])
	fields, stray := 0, 0
	for ; row != nil; fields++ {
		field, rest, err := r.cut(row)
		if err != nil {
			return nil, err
		}
		if row = rest; named && fields >= len(r.keys) {
			if stray == 0 && !isBlank(field) {
				stray = fields + 1
			}
			continue
		}
		if fields > 0 {
			body = append(body, ',')
		}
		if named {
			body = append(body, r.keys[fields]...)
		}
		body = appendJSONString(body, field)
	}
	if stray > 0 || fields < len(r.keys) {
		return nil, r.misfit(fields, stray)
	}
	r.proven = true
	return append(body, brackets[1]), nil
}

// misfit explains a row whose fields are not the columns. stray is its first
// field with a value and no name, or 0.
func (r *csvReader) misfit(fields, stray int) error {
	switch {
	case len(r.table.Columns) > 0:
		return fmt.Errorf("the row has %d fields, but columns names %d", fields, len(r.names))
	case len(r.names) == 1 && !r.proven:
		r.fault = fmt.Errorf("the header names one column, %.100q, but the row after it has %d fields; %s, and otherwise set delimiter", r.names[0], fields, titleHint)
		return r.fault
	case stray > 0 && stray <= r.width:
		return fmt.Errorf("column %d has a value, but no name in the header; set columns to name them yourself or, %s", stray, titleHint)
	case !r.proven || len(r.names) == 1:
		return fmt.Errorf("the row has %d fields, but the header has %d; %s, and check delimiter", fields, len(r.names), titleHint)
	}
	return fmt.Errorf("the row has %d fields, but the header has %d; a field that holds the delimiter must be in quotes", fields, len(r.names))
}

// appendJSONString quotes text, which is UTF-8, and escapes no more than it must.
func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	start := 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, start = append(dst, text[start:i]...), i+1
		if short := strings.IndexByte("\"\\\n\r\t", c); short >= 0 {
			dst = append(dst, '\\', `"\nrt`[short])
		} else {
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(append(dst, text[start:]...), '"')
}
