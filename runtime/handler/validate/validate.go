// Package validate is the validate handler, which rejects payloads that do not
// fit a JSON Schema.
package validate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/flowd/flowd/plugins/api"
)

type settings struct {
	Schema  json.RawMessage `json:"schema" flowd:"required,fixed" doc:"The JSON Schema: an object, or its text, as from file(\"order.schema.json\"). It is draft 2020-12 unless its $schema names draft 4, 6, 7 or 2019-09."`
	Formats bool            `json:"formats" default:"true" flowd:"fixed" doc:"Whether format, such as email or date-time, is enforced. Drafts before 2019-09 always enforce it."`
}

// Check compiles the schema.
func (s *settings) Check() error {
	_, err := s.compile()
	return err
}

// Type returns the validate handler.
func Type() api.HandlerType {
	spec := api.Spec{
		Name: "validate",
		Doc: "Rejects a payload that does not fit a JSON Schema, naming the paths that fail, and passes any other on unchanged. " +
			"Numbers are compared exactly. A `$ref` reaches only within the schema: nothing is fetched.",
		Pure: true,
	}
	return api.HandlerOf(spec, func(_ context.Context, _ api.Env, s *settings) (validator, error) {
		v := validator{newCopies(s)}
		first, err := v.take()
		v.free <- first
		return v, err
	})
}

// location stands for the schema's address, which the library needs.
const location = "flow:///schema"

func (s *settings) compile() (*jsonschema.Schema, error) {
	document, err := parse(s.Schema)
	if text, ok := document.(string); ok {
		if document, err = parse([]byte(text)); err != nil {
			return nil, api.Invalid("schema", "its text %w; to read a file, write file(\"name.json\")", err)
		}
	} else if err != nil {
		return nil, api.Invalid("schema", "it %w", err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // With no scheme it loads nothing.
	if s.Formats {
		compiler.AssertFormat()
	}
	if err := compiler.AddResource(location, document); err != nil {
		return nil, api.Invalid("schema", "%w", err)
	}
	schema, err := compiler.Compile(location)
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, api.Invalid("schema", "it refers to %q, and flowd fetches nothing; copy that schema under $defs", strings.TrimPrefix(outside.URL, "flow:///"))
	} else if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, api.Invalid("schema", "it is not a valid JSON Schema: %s", explain(invalid.Err))
	} else if err != nil {
		return nil, api.Invalid("schema", "%s", strings.ReplaceAll(err.Error(), location, ""))
	}
	return schema, nil
}

type validator struct{ *copies }

func (v validator) Process(_ context.Context, _ *settings, message *api.Message) error {
	schema, err := v.take()
	if err != nil {
		return err
	}
	defer func() { v.free <- schema }()
	var built builder
	document, err := built.parse(message.Body)
	if err == nil {
		err = schema.check(document, built.deepest)
	}
	if err != nil {
		return api.Reject(fmt.Errorf("the payload %w", err))
	}
	return nil
}

// maxFaults is how many faults an error spells out.
const maxFaults = 5

// explain puts the library's tree of faults on one bounded line.
func explain(err error) string {
	root, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err.Error()
	}
	faults := leaves(nil, root)
	var lines []string
	for _, fault := range earliest(faults) {
		line := strings.Replace(fault.Error(), "at '': ", "at the top: ", 1)
		if len(line) > 300 { // A long value is in the middle, and the rule that it broke at the end.
			line = strings.ToValidUTF8(line[:180]+"…"+line[len(line)-100:], "")
		}
		lines = append(lines, line)
	}
	if len(faults) > maxFaults {
		lines = append(lines, fmt.Sprintf("and %d more", len(faults)-maxFaults))
	}
	return strings.Join(lines, "; ")
}

// earliest returns the faults to spell out, by their paths: the library visits
// an object's keys in no fixed order. There may be millions to choose from.
func earliest(faults []*jsonschema.ValidationError) (first []*jsonschema.ValidationError) {
	for _, fault := range faults {
		first = append(first, fault)
		slices.SortStableFunc(first, func(a, b *jsonschema.ValidationError) int {
			return slices.CompareFunc(a.InstanceLocation, b.InstanceLocation, func(a, b string) int {
				return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) // So 9 comes before 10.
			})
		})
		first = first[:min(len(first), maxFaults)]
	}
	return first
}

func leaves(found []*jsonschema.ValidationError, fault *jsonschema.ValidationError) []*jsonschema.ValidationError {
	switch fault.ErrorKind.(type) {
	case *kind.Contains, *kind.MinContains, *kind.PropertyNames:
		fault.Causes = nil // Those would blame the wrong place.
	}
	if len(fault.Causes) == 0 {
		return append(found, fault)
	}
	for _, cause := range fault.Causes {
		found = leaves(found, cause)
	}
	return found
}
