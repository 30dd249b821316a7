package host

import (
	"encoding/json"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

// The settings of a spec that is taken can be parsed, whatever a flow gives them.
func FuzzOffer(f *testing.F) {
	f.Add(`{"name":"a","fields":[{"name":"n","type":{"kind":"int"},"default":"3","min":"1","max":"9"}]}`, "4")
	f.Add(`{"name":"a","fields":[{"name":"l","type":{"kind":"list","elem":{"kind":"size"}},"default":"[]"}]}`, "[1]")
	f.Add(`{"name":"a","fields":[{"name":"c","type":{"kind":"choice","fields":[{"name":"x","type":{"kind":"block"}}]},"default":"x"}]}`, "x")
	var parse func(t *testing.T, fields []api.Field, text string)
	parse = func(t *testing.T, fields []api.Field, text string) {
		for _, field := range fields {
			if value, err := field.DefaultJSON(); err != nil || value != nil && !json.Valid(value) {
				t.Fatalf("the default of %+v is %s: %v", field, value, err)
			}
			if value, err := field.Parse(text); err == nil && !json.Valid(value) {
				t.Fatalf("%+v makes %s of %q", field, value, text)
			}
			if field.Type.Kind == api.KindBlock || field.Type.Kind == api.KindChoice {
				parse(t, field.Type.Fields, text)
			}
		}
	}
	f.Fuzz(func(t *testing.T, spec, text string) {
		if offer, err := new(Plugin).readOffer(&protocol.DescribeResponse{HandlerSpecs: [][]byte{[]byte(spec)}}); err == nil {
			parse(t, offer.Handlers[0].Spec.Fields, text)
		}
	})
}
