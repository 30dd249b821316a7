package codec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/flowd/flowd/plugins/api"
)

// CSV is the codec of tables. Its zero value has the defaults.
type CSV struct {
	Delimiter      string   `json:"delimiter,omitempty" doc:"The character between fields. Without it, reading takes the comma, semicolon, tab or bar that the header shows, and writing a comma."`
	Header         *bool    `json:"header,omitempty" default:"true" doc:"Whether the first row names the columns. If it does not, and columns is not set, a row is an array of strings."`
	Columns        []string `json:"columns,omitempty" doc:"The columns' names, in order. In reading they replace the header's. In writing, the default is the first message's keys."`
	SkipRows       int      `json:"skip_rows,omitempty" min:"0" doc:"How many rows stand above the header, empty ones included."`
	Charset        string   `json:"charset,omitempty" default:"utf-8" doc:"The text's encoding, such as \"windows-1252\", \"shift_jis\" or \"utf-16le\". In reading, a byte order mark overrules it."`
	EscapeFormulas *bool    `json:"escape_formulas,omitempty" default:"true" doc:"Whether writing puts an apostrophe before text that a spreadsheet would run as a formula."`
	Limit
}

// Check finds what is wrong with the settings, and names them as in CSV.
func (c *CSV) Check() error {
	_, err := c.compile("")
	return err
}

// table is a checked CSV.
type table struct {
	*CSV
	hasHeader bool
	charset   charset
}

func (c *CSV) compile(prefix string) (*table, error) {
	var errs []error
	if d := c.Delimiter; d != "" && !isDelimiter(d) {
		errs = append(errs, api.Invalid(prefix+"delimiter", `%q is not one ASCII character, such as ";" or "\t", other than a quote or a line break`, d))
	}
	if err := checkNames(c.Columns); err != nil {
		errs = append(errs, &api.SettingError{Name: prefix + "columns", Err: err})
	}
	charset, ok := charsetNamed(cmp.Or(c.Charset, "utf-8"))
	if !ok {
		errs = append(errs, api.Invalid(prefix+"charset", `%q is not an encoding that CSV can have, such as "utf-8", "windows-1252" or "utf-16le"`, c.Charset))
	}
	return &table{CSV: c, hasHeader: c.Header == nil || *c.Header, charset: charset}, errors.Join(errs...)
}

func isDelimiter(text string) bool {
	return len(text) == 1 && text[0] < utf8.RuneSelf && !strings.ContainsAny(text, "\"\r\n")
}

func checkNames(names []string) error {
	columns := make(map[string]int, len(names))
	for i, name := range names {
		if name == "" {
			return fmt.Errorf("column %d has no name", i+1)
		}
		if first, taken := columns[name]; taken {
			return fmt.Errorf("columns %d and %d are both named %.100q", first+1, i+1, name)
		}
		columns[name] = i
	}
	return nil
}

func (t *table) layout() layout {
	return layout{maxFrame: t.MaxFrame, overhead: t.charset.width, mark: t.charset.mark}
}

// codec returns one that lets a byte order mark overrule the charset.
func (t *table) codec(maxMessageSize api.Size) *Codec {
	c := codecOf(t, maxMessageSize)
	for _, name := range []string{"utf-8", "utf-16le", "utf-16be"} {
		if marked := *t; name != t.charset.name {
			marked.charset, _ = charsetNamed(name)
			c.variants = append(c.variants, codecOf(&marked, maxMessageSize))
		}
	}
	return c
}

// charset is a text encoding in which quotes and line breaks can be found
// without decoding, a unit of width bytes at a time.
type charset struct {
	name, mark string
	// encoding is nil for UTF-8.
	encoding  encoding.Encoding
	width     int
	bigEndian bool
}

func charsetNamed(label string) (charset, bool) {
	found, err := htmlindex.Get(label)
	if err != nil {
		return charset{}, false
	}
	switch name, _ := htmlindex.Name(found); name {
	case "utf-8":
		return charset{name: name, mark: utf8Mark, width: 1}, true
	case "utf-16le":
		return charset{name: name, mark: "\xff\xfe", encoding: found, width: 2}, true
	case "utf-16be":
		return charset{name: name, mark: "\xfe\xff", encoding: found, width: 2, bigEndian: true}, true
	default:
		return charset{name: name, encoding: found, width: 1}, name != "iso-2022-jp" && name != "replacement"
	}
}

// unit joins the two bytes of a wide unit.
func (c *charset) unit(first, second byte) rune {
	if c.bigEndian {
		return rune(first)<<8 | rune(second)
	}
	return rune(second)<<8 | rune(first)
}

// unitAt returns the unit that text starts with.
func (c *charset) unitAt(text []byte) rune {
	if c.width == 1 {
		return rune(text[0])
	}
	return c.unit(text[0], text[1])
}

func (c *charset) decode(raw []byte) ([]byte, error) {
	if c.encoding == nil {
		if !utf8.Valid(raw) {
			return nil, c.mismatch()
		}
		return raw, nil
	}
	text, err := c.encoding.NewDecoder().Bytes(raw)
	if err != nil || len(raw)%c.width != 0 || c.width == 1 && bytes.ContainsRune(text, utf8.RuneError) {
		return nil, c.mismatch()
	}
	return text, nil
}

func (c *charset) mismatch() error {
	return fmt.Errorf(`the text is not %s; set charset to what it was saved as, such as "utf-8", "windows-1252" or "utf-16le"`, strings.ToUpper(c.name))
}

func (c *charset) encode(text []byte) ([]byte, error) {
	if c.encoding == nil {
		return text, nil
	}
	raw, err := c.encoding.NewEncoder().Bytes(text)
	if err != nil {
		return nil, fmt.Errorf("the message has a character that the charset %s lacks", c.name)
	}
	return raw, nil
}

// DecodeCSV returns all the rows of payload as a JSON array of at most limit
// bytes. Its error is Rejected, and names the first bad line.
func DecodeCSV(config CSV, payload []byte, limit api.Size) ([]byte, error) {
	table, err := config.compile("")
	if err != nil {
		return nil, api.Reject(err)
	}
	limit = cmp.Or(limit, defaultLimit)
	decoder := table.codec(limit).NewDecoder()
	decoder.Feed(payload)
	decoder.End()
	rows := []byte{'['}
	for frame, ok := decoder.Next(); ok; frame, ok = decoder.Next() {
		if frame.Err != nil {
			return nil, fmt.Errorf("line %d: %w", frame.Start.Lines+1, frame.Err)
		}
		if len(rows) > 1 {
			rows = append(rows, ',')
		}
		if rows = append(rows, frame.Body...); len(rows) >= int(limit) {
			return nil, api.Reject(fmt.Errorf("as JSON the rows have more than %s; raise max_message_size, or read them one by one with the csv codec", limit))
		}
	}
	return append(rows, ']'), nil
}

// EncodeCSV returns the table of a JSON array of rows, or of one row. Its
// columns are all the rows' keys. Its error is Rejected.
func EncodeCSV(config CSV, rows []byte, limit api.Size) ([]byte, error) {
	table, err := config.compile("")
	if err != nil {
		return nil, api.Reject(err)
	}
	writer := table.newWriter()
	writer.limit = int(cmp.Or(limit, defaultLimit))
	return (&Encoder{writer}).Append(nil, rows)
}
