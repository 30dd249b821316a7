package transcode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/flowd/flowd/runtime/codec"
)

// maxFields bounds the table that gathers a form's repeated names.
const maxFields = 100_000

// form is application/x-www-form-urlencoded. Fields keep their order, which
// url.Values would lose.
type form struct{}

func (form) decode(body []byte, _ int) ([]byte, error) {
	body = trimText(body)
	if bytes.HasPrefix(body, []byte("{")) || bytes.HasPrefix(body, []byte("--")) && bytes.Contains(body, []byte("\n")) {
		return nil, errors.New("the payload is JSON or multipart, not name=value pairs")
	}
	count := bytes.Count(body, []byte("&")) + 1
	if count > maxFields {
		return nil, fmt.Errorf("it has more than %d fields", maxFields)
	}
	names, values := make([]string, 0, count), make(map[string][]string, count)
	for pair := range strings.SplitSeq(string(body), "&") {
		if pair == "" {
			continue
		}
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, badName := url.QueryUnescape(rawName)
		value, badValue := url.QueryUnescape(rawValue)
		if badName != nil || badValue != nil || !utf8.ValidString(name) || !utf8.ValidString(value) {
			return nil, fmt.Errorf("the field %.60q is not percent-encoded UTF-8", rawName)
		}
		if values[name] == nil {
			names = append(names, name)
		}
		values[name] = append(values[name], value)
	}
	object := bytes.NewBuffer(append(make([]byte, 0, len(body)+4*count+2), '{'))
	writer := json.NewEncoder(object)
	writer.SetEscapeHTML(false)
	write := func(value any, then byte) {
		_ = writer.Encode(value) // Strings always encode.
		object.Bytes()[object.Len()-1] = then
	}
	for _, name := range names {
		write(name, ':')
		if repeats := values[name]; len(repeats) == 1 {
			write(repeats[0], ',')
		} else {
			write(repeats, ',')
		}
	}
	return append(bytes.TrimSuffix(object.Bytes(), []byte(",")), '}'), nil
}

func (form) encode(body []byte, limit int) (pairs []byte, err error) {
	body = trimText(body)
	if !bytes.HasPrefix(body, []byte("{")) || !codec.IsJSON(body) {
		return nil, errors.New("the payload is not a JSON object")
	}
	for name, values := range gjson.ParseBytes(body).ForEach {
		if values.IsObject() {
			return nil, nested(name)
		}
		escaped := url.QueryEscape(name.Str)
		for _, value := range values.ForEach { // A plain value yields itself.
			text := value.Raw // So a number keeps every digit.
			switch {
			case value.Type == gjson.JSON:
				return nil, nested(name)
			case len(pairs) > limit:
				return nil, errTooLarge
			case value.Type == gjson.String || value.Type == gjson.Null:
				text = value.Str
			}
			pairs = fmt.Appendf(pairs, "&%s=%s", escaped, url.QueryEscape(text))
		}
	}
	return bytes.TrimPrefix(pairs, []byte("&")), nil
}

func nested(name gjson.Result) error {
	return fmt.Errorf("the field %.60q is nested, which a form cannot carry; flatten it, or use jsonencode()", name.Str)
}
