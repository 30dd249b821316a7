package api_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/flowd/flowd/plugins/api"
)

func field(kind api.Kind, least, most string) api.Field {
	return api.Field{Type: api.Type{Kind: kind}, Min: least, Max: most}
}

// A want that starts with ! is part of an error.
var spellings = []struct {
	field      api.Field
	text, want string
}{
	{field(api.KindString, "", ""), `a"b`, `"a\"b"`},
	{api.Field{Type: api.Type{Kind: api.KindString}, Enum: []string{"a", "b"}}, "c", "!not one of a, b"},
	{field(api.KindTemplate, "", ""), "x", `["x"]`},
	{field(api.KindBool, "", ""), "true", "true"},
	{field(api.KindBool, "", ""), "1", "!neither true nor false"},
	{field(api.KindInt, "", ""), "-9223372036854775808", "-9223372036854775808"},
	{field(api.KindInt, "", ""), "9223372036854775808", "!at most 64 bits"},
	{field(api.KindInt, "1", "10"), "10", "10"},
	{field(api.KindInt, "1", "10"), "0", "!less than the least allowed, 1"},
	{field(api.KindInt, "1", "10"), "11", "!more than the most allowed, 10"},
	{field(api.KindNumber, "", "1"), "0.10", "0.10"},
	{field(api.KindNumber, "", "1"), "1.5", "!more than"},
	{field(api.KindNumber, "", ""), "NaN", "!is not a number"},
	{field(api.KindNumber, "", ""), "-Inf", "!is not a number"},
	{field(api.KindNumber, "", ""), "0x1p2", "!is not a number"},
	{field(api.KindDuration, "", ""), "1d12h", "129600000000000"},
	{field(api.KindDuration, "", ""), "0.5d", "43200000000000"},
	{field(api.KindDuration, "1ms", ""), "1us", "!less than"},
	{field(api.KindDuration, "", ""), "-1s", "!is not a duration"},
	{field(api.KindDuration, "", ""), "5", "!is not a duration"},
	{field(api.KindDuration, "", ""), "1h1d", "!is not a duration"},
	{field(api.KindDuration, "", ""), "106752d", "!is not a duration"},
	{field(api.KindDuration, "", ""), "106751d24h", "!is not a duration"},
	{field(api.KindSize, "", ""), "1.5 GB", "1500000000"},
	{field(api.KindSize, "", ""), "64kib", "65536"},
	{field(api.KindSize, "", ""), "1.001kB", "1001"},
	{field(api.KindSize, "", ""), "9007199254740993", "9007199254740993"},
	{field(api.KindSize, "", ""), "8388608TiB", "!is not a size"},
	{field(api.KindSize, "", ""), "1M", "!is not a size"},
	{field(api.KindTime, "", ""), "2030-01-31T09:00:00+01:00", `"2030-01-31T09:00:00+01:00"`},
	{field(api.KindTime, "", ""), "2030-01-31", "!is not a time"},
	{field(api.KindList, "", ""), `["a"]`, `["a"]`},
	{field(api.KindList, "", ""), `{}`, "!is not a list"},
	{field(api.KindMap, "", ""), `5`, "!is not a map"},
	{field(api.KindAny, "", ""), `null`, `null`},
	{field(api.KindAny, "", ""), `{`, "!is not"},
}

func TestParse(t *testing.T) {
	for _, test := range spellings {
		got, err := test.field.Parse(test.text)
		if part, fails := strings.CutPrefix(test.want, "!"); fails && (err == nil || !strings.Contains(err.Error(), part)) || !fails && string(got) != test.want {
			t.Errorf("the %s %q gave %s, %v; want %s", test.field.Type.Kind, test.text, got, err, test.want)
		}
	}
}

// What Parse accepts, a config struct can hold.
func FuzzParse(f *testing.F) {
	for _, test := range spellings {
		f.Add(test.text)
	}
	fields := api.FieldsOf[everything]()
	f.Fuzz(func(t *testing.T, text string) {
		for _, field := range fields {
			value, err := field.Parse(text)
			if err != nil || field.Type.Elem != nil || field.Type.Fields != nil {
				continue
			}
			fixed, _ := json.Marshal(map[string]json.RawMessage{field.Name: value})
			settings, err := api.Decode[everything](api.Config{Fixed: fixed})
			if fixed == nil || err != nil || settings.Wait < 0 || settings.Size < 0 {
				t.Fatalf("the %s %q became %s: %v", field.Type.Kind, text, value, err)
			}
		}
		if size, err := api.ParseSize(text); err == nil {
			if again, err := api.ParseSize(size.String()); again != size {
				t.Fatalf("%q is %d, but %q is %d: %v", text, size, size.String(), again, err)
			}
		}
	})
}
