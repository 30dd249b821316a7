package validate

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxChecks bounds how often one payload's values are held against subschemas.
// Alternatives that refer back to their schema double that with each level of a
// payload, and the library keeps every fault that it meets on the way.
const maxChecks = 4_000_000

var errTooManyChecks = fmt.Errorf("takes more than the limit of %d checks against the schema; split it first", maxChecks)

// metered is a schema that counts its checks, so it takes one payload at a time.
type metered struct {
	schema *jsonschema.Schema
	left   int
	// each is what a check counts for: a fault holds the path to its value.
	each int
}

func newMetered(schema *jsonschema.Schema) *metered {
	m := &metered{schema: schema}
	seen := map[*jsonschema.Schema]bool{}
	for todo := []*jsonschema.Schema{schema}; len(todo) > 0; todo = todo[1:] {
		if s := todo[0]; !seen[s] {
			seen[s] = true
			todo = append(todo, m.attach(s)...)
		}
	}
	return m
}

// attach makes s count the checks that it starts, and returns its subschemas.
// A format is the only code of ours that the library calls before it descends.
func (m *metered) attach(s *jsonschema.Schema) []*jsonschema.Schema {
	own := subschemas(s.Ref, s.RecursiveRef, s.DynamicRef, s.Not, s.If, s.Then, s.Else, s.AllOf, s.AnyOf, s.OneOf,
		slices.Collect(maps.Values(s.DependentSchemas)), s.Dependencies)
	inner := subschemas(s.PropertyNames, s.AdditionalProperties, s.UnevaluatedProperties, s.Contains, s.Items, s.AdditionalItems,
		s.PrefixItems, s.Items2020, s.UnevaluatedItems, slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)))
	if len(own)+len(inner) == 0 {
		return nil
	}
	format := s.Format
	s.Format = &jsonschema.Format{Validate: func(value any) error {
		checks := len(own)
		if list, ok := value.([]any); ok && len(inner) > 0 {
			checks += len(list)
		} else if object, ok := value.(map[string]any); ok && len(inner) > 0 {
			checks += len(object)
		}
		if m.left -= checks * m.each; m.left < 0 {
			return errTooManyChecks
		} else if format == nil {
			return nil
		}
		return format.Validate(value)
	}}
	if format != nil {
		s.Format.Name = format.Name
	}
	return append(own, inner...)
}

// subschemas gathers those among the values of keywords.
func subschemas(keywords ...any) (all []*jsonschema.Schema) {
	for _, keyword := range keywords {
		switch value := keyword.(type) {
		case *jsonschema.Schema:
			if value != nil {
				all = append(all, value)
			}
		case *jsonschema.DynamicRef:
			if value != nil {
				all = append(all, value.Ref)
			}
		case []*jsonschema.Schema:
			all = append(all, value...)
		case map[string]any:
			all = append(all, subschemas(slices.Collect(maps.Values(value))...)...)
		}
	}
	return all
}

// check returns an error that reads on from "the payload".
func (m *metered) check(document any, depth int) error {
	m.left, m.each = maxChecks, 1+depth/16
	err := m.schema.Validate(document)
	switch {
	case m.left < 0:
		return errTooManyChecks
	case err != nil:
		return errors.New("does not fit the schema: " + explain(err))
	}
	return nil
}

// copies lends copies of one schema: as many as can run at once, made when needed.
type copies struct {
	settings *settings
	free     chan *metered
	made     atomic.Int64
}

func newCopies(s *settings) *copies {
	return &copies{settings: s, free: make(chan *metered, runtime.GOMAXPROCS(0))}
}

// take returns a copy, which must go back to free.
func (c *copies) take() (*metered, error) {
	select {
	case m := <-c.free:
		return m, nil
	default:
	}
	if c.made.Add(1) > int64(cap(c.free)) {
		return <-c.free, nil
	}
	schema, err := c.settings.compile()
	if err != nil {
		return nil, err
	}
	return newMetered(schema), nil
}
