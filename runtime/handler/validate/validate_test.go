package validate

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/handlertest"
)

const order = `{
	"type": "object", "required": ["id"],
	"properties": {
		"id": {"type": "integer", "maximum": 9007199254740992},
		"mail": {"format": "email"},
		"items": {"items": {"$ref": "#/$defs/item"}}
	},
	"$defs": {"item": {"properties": {"price": {"type": "number", "multipleOf": 0.01}}}}
}`

func TestPayloads(t *testing.T) {
	for _, schema := range []any{json.RawMessage(order), "\ufeff" + strings.ReplaceAll(order, "\n", "\r\n")} {
		handler := handlertest.Start(t, Type(), handlertest.Settings{"schema": schema})
		for _, good := range []string{`{"id": 9007199254740992}`, "\ufeff{\"id\":1.0,\"items\":[{\"price\":19.99},{\"price\":0.07}]}\r\n"} {
			if got, err := handler.Run(t.Context(), good); err != nil || string(got.Body) != good {
				t.Errorf("%s gave %s and %v", good, got.Body, err)
			}
		}
		for bad, want := range map[string]string{
			`{}`:                      "at the top: missing property 'id'",
			`{"id":9007199254740993}`: "at '/id': maximum",
			`{"id":1,"mail":"` + strings.Repeat("x", 9999) + `"}`:                      "is not valid email",
			`{"id":"1","items":[{},{"price":0.001}]}`:                                  "at '/id': got string, want integer; at '/items/1/price': multipleOf",
			`{"id":1,"items":[` + strings.Repeat(`{"price":""},`, 20) + `{}]}`:         "'/items/4/price': got string, want number; and 15 more",
			`{"id":1,"x":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + `}`: "nested",
			`{"id":"x","\u0069d":1}`:                                                   `"id" twice`,
			`{"id":1e999999999999999999999}`:                                           "digits",
			`{"id":1} x`:                                                               "is not JSON",
			"\"\xff\"":                                                                 "UTF-8",
			``:                                                                         "is not JSON",
		} {
			_, err := handler.Run(t.Context(), bad)
			handlertest.WantFailure(t, err, api.Rejected, want)
			if err != nil && (len(err.Error()) > 500 || strings.Contains(err.Error(), "\n")) {
				t.Errorf("not one short line: %.600v", err)
			}
		}
	}
}

func TestFormatsCanBeOff(t *testing.T) {
	handler := handlertest.Start(t, Type(), handlertest.Settings{"schema": order, "formats": false})
	if _, err := handler.Run(t.Context(), `{"id":1,"mail":"x"}`); err != nil {
		t.Error(err)
	}
}

func TestBadSchemas(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema was fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for schema, want := range map[string]string{
		`{"type":"strng"}`:                 "not a valid JSON Schema: at '/type'",
		`{"pattern":"("}`:                  "at '/pattern'",
		`{"$ref":"#/$defs/gone"}`:          `"#/$defs/gone" not found`,
		`{"$ref":"` + server.URL + `"}`:    "fetches nothing",
		`{"$schema":"` + server.URL + `"}`: "fetches nothing",
		`{"$ref":"file://` + file + `"}`:   "fetches nothing",
		`{"$ref":"item.json"}`:             `refers to "item.json"`,
		`order.json`:                       `write file(`,
		`null`:                             "not a valid JSON Schema",
	} {
		handlertest.WantError(t, Type().Check(handlertest.Config(Type().Component, handlertest.Settings{"schema": schema})), want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(order)
	f.Add(` [null, true, -0.0E+2, "\u00e9\n", [], {}] `)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parse([]byte(text))
		if err != nil || strings.Contains(strings.ToLower(text), `\ud`) { // Readers differ on half a surrogate pair.
			return
		}
		if want, _ := jsonschema.UnmarshalJSON(strings.NewReader(strings.TrimPrefix(text, "\ufeff"))); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %#v, want %#v", text, got, want)
		}
	})
}
