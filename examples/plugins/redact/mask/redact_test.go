package mask

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/flowd/flowd/plugins/api"
)

func TestFields(t *testing.T) {
	config := api.Config{Fixed: []byte(`{"paths":["customer.email","card"],"mask":"***"}`)}
	handler, err := fields().New(t.Context(), api.Env{}, config)
	if err != nil {
		t.Fatal(err)
	}
	for in, want := range map[string]string{
		`{ "n": 1.10e2,"customer" : {"email" : "a\"@b" } }` + "\r\n": `{ "n": 1.10e2,"customer" : {"email" : "***" } }` + "\r\n",
		`[{"customer":[[{"email":1}],{"email":null},2]}]`:            `[{"customer":[[{"email":"***"}],{"email":"***"},2]}]`,
		`{"card":1,"card":{"a":["}"]},"\u0063ard":[]}`:               `{"card":"***","card":"***","\u0063ard":"***"}`,
		`{"customer.email":"a","email":"b","x":{"card":"c"}}`:        `{"customer.email":"***","email":"b","x":{"card":"c"}}`,
		`{"customer":"a","cards":1,"":2}`:                            `{"customer":"a","cards":1,"":2}`,
		"\uFEFF{\"card\":1}":                                         "\uFEFF{\"card\":\"***\"}",
		`7`:                                                          `7`,
		`{"card":"secret"`:                                           "rejected",
		`{} {"card":1}`:                                              "rejected",
		``:                                                           "rejected",
	} {
		call := &api.Call{Message: &api.Message{Body: []byte(in)}}
		handler.Handle(t.Context(), []*api.Call{call})
		got := string(call.Message.Body)
		if call.Err != nil {
			kind, _ := api.Classify(call.Err)
			got = kind.String()
		}
		if got != want {
			t.Errorf("%s became %s, want %s", in, got, want)
		}
	}
}

func TestPathsThatCouldNeverMatchAreRefused(t *testing.T) {
	for _, paths := range []string{`[]`, `[""]`, `["a..b"]`, `["items[].price"]`, `["items[0].price"]`, `["a.*"]`, `["$.a"]`} {
		if err := fields().Check(api.Config{Fixed: []byte(`{"paths":` + paths + `}`)}); err == nil || !strings.HasPrefix(err.Error(), "paths: ") {
			t.Errorf("%s gave %v", paths, err)
		}
	}
}

// FuzzRedact compares with masking the decoded document.
func FuzzRedact(f *testing.F) {
	f.Add([]byte(`{"a":[{"b":1,"c":"\\"},{"\u0062":{}}],"a.b":2}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		if !json.Valid(document) {
			return
		}
		masked := redact(document, []string{"a.b"}, []byte(`"*"`))
		if want := maskDecoded(decode(t, document), "a.b"); !reflect.DeepEqual(decode(t, masked), want) {
			t.Fatalf("%s became %s", document, masked)
		}
	})
}

func decode(t *testing.T, document []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func maskDecoded(value any, path string) any {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			maskDecoded(element, path)
		}
	case map[string]any:
		for key, member := range value {
			if key == path {
				value[key] = "*"
			} else if rest, ok := strings.CutPrefix(path, key+"."); ok {
				maskDecoded(member, rest)
			}
		}
	}
	return value
}
