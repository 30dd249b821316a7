package expr

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/csv"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
)

func encodingFunctions() []function {
	return []function{
		define("jsonencode(value any) string", "Writes a value as compact JSON, with its keys in their order.", func(_ *frame, args []Value) (Value, error) {
			encoded, err := args[0].JSON()
			return String(asString(encoded)), err
		}),
		define("jsondecode(text string) any", "Reads JSON.", decodeJSON),
		define("yamlencode(value any) string", "Writes a value as YAML in block style, with its strings quoted.", encodeYAML),
		define("yamldecode(text string) any", "Reads one YAML document. Times stay strings.", decodeYAML),
		define("csvdecode(text string) list", "Reads CSV with a header row as a list of objects of strings.", decodeCSV),
		define("base64encode(data string) string", "Encodes any bytes in Base64.", encoder(base64.StdEncoding.EncodeToString)),
		define("base64decode(text string) string", "Decodes Base64; the result may hold any bytes.", decoder(base64.StdEncoding.DecodeString)),
		define("base64gzip(data string) string", "Compresses with gzip, then encodes in Base64.", base64Gzip),
		define("hexencode(data string) string", "Encodes any bytes as hexadecimal digits.", encoder(hex.EncodeToString)),
		define("hexdecode(text string) string", "Decodes hexadecimal digits to bytes.", decoder(hex.DecodeString)),
		define("urlencode(text string) string", "Escapes text for a URL's query.", ofText(url.QueryEscape)),
		define("textencodebase64(text string, charset string) string", "Converts text to a character set such as `UTF-16LE`, then encodes it in Base64.", encodeCharset),
		define("textdecodebase64(text string, charset string) string", "Decodes Base64, then reads the bytes in a character set.", decodeCharset),
	}
}

func encoder(encode func([]byte) string) implementation {
	return ofText(func(data string) string { return encode(asBytes(data)) })
}

func decoder(decode func(string) ([]byte, error)) implementation {
	return func(_ *frame, args []Value) (Value, error) {
		data, err := decode(args[0].text)
		return String(asString(data)), err
	}
}

func decodeJSON(f *frame, args []Value) (Value, error) {
	doc := new(document)
	if err := doc.read(args[0].text); err != nil {
		return Value{}, fmt.Errorf("the text %w", err)
	}
	if f.load != nil {
		return detach(doc.value(0)), nil
	}
	return doc.value(0), f.spend(len(args[0].text))
}

func decodeCSV(f *frame, args []Value) (Value, error) {
	reader := csv.NewReader(strings.NewReader(strings.TrimPrefix(args[0].text, byteOrderMark)))
	header, err := reader.Read()
	if errors.Is(err, io.EOF) {
		return Value{}, errors.New("the text has no header row")
	} else if err != nil {
		return Value{}, err
	}
	if len(header) == 1 && strings.ContainsAny(header[0], ";\t") {
		return Value{}, errors.New("the header is separated by semicolons or tabs, not commas; the decode handler takes a delimiter")
	}
	shape := newObject(len(header))
	for _, name := range header {
		if shape.find(name) >= 0 {
			return Value{}, fmt.Errorf("two columns are named %s", quote(name))
		}
		shape.put(name, Value{})
	}
	var rows []Value
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return List(rows), nil
		} else if err == nil {
			err = f.spendOnCollection(len(cells))
		}
		if err != nil {
			return Value{}, err
		}
		rows = append(rows, shape.withItems(stringList(cells).Elements()))
	}
}

// gzipWriters are kept, as their tables cost far more than a small text does.
var gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func base64Gzip(_ *frame, args []Value) (Value, error) {
	var packed bytes.Buffer
	writer := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(writer)
	writer.Reset(&packed)
	_, err := io.WriteString(writer, args[0].text)
	err = errors.Join(err, writer.Close())
	return String(base64.StdEncoding.EncodeToString(packed.Bytes())), err
}

func charset(name string) (encoding.Encoding, error) {
	found, err := ianaindex.IANA.Encoding(name)
	if err != nil || found == nil {
		return nil, fmt.Errorf("%s is not a known character set", quote(name))
	}
	return found, nil
}

func encodeCharset(_ *frame, args []Value) (Value, error) {
	set, err := charset(args[1].text)
	if err != nil {
		return Value{}, err
	}
	data, err := set.NewEncoder().String(args[0].text)
	return String(base64.StdEncoding.EncodeToString(asBytes(data))), err
}

func decodeCharset(_ *frame, args []Value) (Value, error) {
	set, err := charset(args[1].text)
	if err != nil {
		return Value{}, err
	}
	data, err := base64.StdEncoding.DecodeString(args[0].text)
	if err != nil {
		return Value{}, err
	}
	text, err := set.NewDecoder().String(asString(data))
	if err != nil || strings.Contains(text, "\uFFFD") {
		return Value{}, fmt.Errorf("the bytes are not text in %s", quote(args[1].text))
	}
	return String(text), nil
}
