// Package settings makes a component's config from plain Go values, with the
// defaults and checks that a flow's loader applies. It serves the places that
// have no flow: tests and the conformance suite.
package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/flowd/flowd/plugins/api"
)

// Config returns the checked config of component. Values are spelled as in a
// flow ("5s"), and a block is a map. perMessage names settings that come later.
func Config(component api.Component, given map[string]any, perMessage ...string) (api.Config, error) {
	// Through JSON, so that there is one kind of list, map and number.
	encoded, err := json.Marshal(given)
	if err != nil {
		return api.Config{}, err
	}
	var plain map[string]any
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if err := decoder.Decode(&plain); err != nil {
		return api.Config{}, err
	}
	values, err := block(component.Spec.Fields, plain, perMessage)
	if err != nil {
		return api.Config{}, err
	}
	config := api.Config{PerMessage: perMessage}
	if config.Fixed, err = json.Marshal(values); err == nil && component.Check != nil {
		err = component.Check(config)
	}
	return config, err
}

func block(fields []api.Field, given map[string]any, later []string) (map[string]any, error) {
	for name := range given {
		if !slices.ContainsFunc(fields, func(field api.Field) bool { return field.Name == name }) {
			return nil, api.Invalid(name, "there is no such setting")
		}
	}
	values := map[string]any{}
	for _, field := range fields {
		var err error
		fallback, _ := field.DefaultJSON()
		switch value := given[field.Name]; {
		case value != nil:
			values[field.Name], err = convert(field, value)
			if i := slices.IndexFunc(field.Excludes, func(other string) bool { return given[other] != nil }); i >= 0 {
				err = fmt.Errorf("it cannot be given with %s", field.Excludes[i])
			}
		case fallback != nil:
			values[field.Name] = fallback
		case field.Required && !slices.Contains(later, field.Name):
			err = errors.New("it is required")
		}
		if err != nil {
			return nil, &api.SettingError{Name: field.Name, Err: err}
		}
	}
	return values, nil
}

// convert returns what marshals to the JSON form of a setting's value.
func convert(field api.Field, value any) (converted any, err error) {
	kind, element := field.Type.Kind, field
	if field.Type.Elem != nil {
		element.Type = *field.Type.Elem
	}
	if kind == api.KindAny || value == nil && field.Type.Nullable {
		return value, nil
	}
	switch value := value.(type) {
	case []any:
		if kind == api.KindList {
			for i := 0; i < len(value) && err == nil; i++ {
				value[i], err = convert(element, value[i])
			}
			return value, err
		}
	case map[string]any:
		if kind == api.KindBlock || kind == api.KindChoice && len(value) == 1 {
			return block(field.Type.Fields, value, nil)
		}
		if kind == api.KindMap {
			for key := range value {
				if value[key], err = convert(element, value[key]); err != nil {
					return nil, err
				}
			}
			return value, nil
		}
	case string:
		return field.Parse(value)
	case bool:
		return field.Parse(strconv.FormatBool(value))
	case json.Number:
		if kind == api.KindDuration { // A time.Duration became its nanoseconds.
			value += "ns"
		}
		return field.Parse(value.String())
	}
	return nil, fmt.Errorf("the value is not a %s", kind)
}

// Arg returns the form that value has as the named per-message setting.
func Arg(spec api.Spec, name string, value any) (api.Arg, error) {
	i := slices.IndexFunc(spec.Fields, func(field api.Field) bool { return field.Name == name && !field.Fixed })
	if i < 0 {
		return nil, api.Invalid(name, "there is no such setting that may be per message")
	}
	config, err := Config(api.Component{Spec: api.Spec{Fields: spec.Fields[i : i+1]}}, map[string]any{name: value})
	if err != nil || value == nil {
		return nil, err
	}
	if spec.Fields[i].Type.Kind == api.KindString {
		return fmt.Append(api.Arg{}, value), nil
	}
	var values map[string]json.RawMessage
	err = json.Unmarshal(config.Fixed, &values)
	return api.Arg(values[name]), err
}
