package httpapi

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/fakedaemon"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

type specParameter struct {
	Ref      string `yaml:"$ref"`
	Name, In string
}

type specOperation struct {
	Parameters  []specParameter
	RequestBody any `yaml:"requestBody"`
	Security    *[]any
}

type specSchema struct {
	Properties map[string]any
	AllOf      []specSchema `yaml:"allOf"`
}

type spec struct {
	Paths      map[string]struct{ Get, Post, Put, Delete *specOperation }
	Components struct {
		Parameters map[string]specParameter
		Schemas    map[string]specSchema
	}
}

func servedSpec(t *testing.T) (file spec) {
	server, _ := serve(t, &fakedaemon.Daemon{}, Options{})
	text, _ := strings.CutPrefix(ask(t, server, "GET /v1/openapi.yaml", ""), "200 ")
	if err := yaml.Unmarshal([]byte(text), &file); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestOpenAPIAgreesWithTheRoutes(t *testing.T) {
	type shape struct {
		query      string
		body, open bool
	}
	file, described := servedSpec(t), map[string]shape{}
	for url, item := range file.Paths {
		for method, operation := range map[string]*specOperation{"GET": item.Get, "POST": item.Post, "PUT": item.Put, "DELETE": item.Delete} {
			if operation == nil {
				continue
			}
			var query []string
			for _, parameter := range operation.Parameters {
				if parameter.Ref != "" {
					parameter = file.Components.Parameters[path.Base(parameter.Ref)]
				}
				if parameter.In == "query" {
					query = append(query, parameter.Name)
				}
			}
			described[method+" "+url] = shape{strings.Join(query, " "), operation.RequestBody != nil, operation.Security != nil}
		}
	}
	for _, route := range routes() {
		pattern := strings.ReplaceAll(route.pattern, "...", "")
		want := shape{strings.Join(route.query, " "), route.body, route.open}
		if got, ok := described[pattern]; !ok || got != want {
			t.Errorf("%s: the file has %+v (listed: %t), the route %+v", pattern, got, ok, want)
		}
		delete(described, pattern)
	}
	if len(described) > 0 {
		t.Errorf("described but not served: %v", described)
	}
}

func TestOpenAPIAgreesWithTheTypes(t *testing.T) {
	schemas := servedSpec(t).Components.Schemas
	for _, value := range []any{
		wire.Failure{}, wire.Published{}, wire.Counted{}, wire.Receipts{}, wire.Received{}, wire.Message{}, wire.Delivery{},
		wire.Stored{}, wire.DeadLetter{}, control.Status{}, control.DestinationStatus{}, control.SubscriptionStatus{},
		control.OwnerStatus{}, control.Orphan{}, api.PluginStatus{}, wire.TapEvent{}, wire.Excerpt{}, wire.Step{},
		control.Reload{}, control.Changes{}, control.History{}, control.Series{}, control.Flows{}, control.DestinationOutline{}, control.OwnerOutline{}, control.HandlerOutline{},
	} {
		var want []string
		of := reflect.TypeOf(value)
		for field := range of.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous {
				want = append(want, name)
			}
		}
		slices.Sort(want)
		schema := schemas[of.Name()]
		if len(schema.AllOf) > 0 {
			schema = schema.AllOf[1]
		}
		if got := slices.Sorted(maps.Keys(schema.Properties)); !slices.Equal(got, want) {
			t.Errorf("%s: the file has %v, the type %v", of.Name(), got, want)
		}
	}
}
