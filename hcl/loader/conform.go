package loader

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
)

// conform converts a variable's value to its type. cty's own conversion would
// round numbers, normalise strings and sort keys. An error quotes no value.
func conform(value expr.Value, want cty.Type) (expr.Value, error) {
	return conformAt("the value", value, want)
}

func conformAt(path string, value expr.Value, want cty.Type) (expr.Value, error) {
	kind := value.Kind()
	switch {
	case want == cty.DynamicPseudoType || kind == expr.KindNull:
		return value, nil
	case want == cty.String && kind != expr.KindList && kind != expr.KindObject:
		return expr.String(value.Text()), nil
	case want == cty.Number:
		return conformScalar(path, value, api.KindNumber)
	case want == cty.Bool:
		return conformScalar(path, value, api.KindBool)
	case kind == expr.KindList && (want.IsListType() || want.IsSetType() || want.IsTupleType()):
		return conformList(path, value.Elements(), want)
	case kind == expr.KindObject && (want.IsMapType() || want.IsObjectType()):
		return conformObject(path, value, want)
	}
	return value, fmt.Errorf("%s is %s", path, kind)
}

func conformScalar(path string, value expr.Value, kind api.Kind) (expr.Value, error) {
	encoded, err := expr.Convert(value, api.Field{Type: api.Type{Kind: kind}}, "")
	if err != nil {
		return value, fmt.Errorf("%s is not a %s", path, kind)
	}
	return expr.FromJSON(encoded)
}

func conformList(path string, elements []expr.Value, want cty.Type) (expr.Value, error) {
	if want.IsTupleType() && want.Length() != len(elements) {
		return expr.Value{}, fmt.Errorf("%s has a length of %d", path, len(elements))
	}
	var list []expr.Value
	seen := map[string]bool{}
	for i, element := range elements {
		var elementType cty.Type
		if want.IsTupleType() {
			elementType = want.TupleElementType(i)
		} else {
			elementType = want.ElementType()
		}
		element, err := conformAt(fmt.Sprintf("element %d of %s", i, path), element, elementType)
		if err != nil {
			return element, err
		}
		if want.IsSetType() {
			encoded, err := element.JSON()
			if err == nil && seen[string(encoded)] {
				continue
			}
			seen[string(encoded)] = true
		}
		list = append(list, element)
	}
	return expr.List(list), nil
}

func conformObject(path string, object expr.Value, want cty.Type) (expr.Value, error) {
	keys, values := slices.Clone(object.Keys()), slices.Clone(object.Elements())
	for i, key := range keys {
		var valueType cty.Type
		switch {
		case want.IsMapType():
			valueType = want.ElementType()
		case want.HasAttribute(key):
			valueType = want.AttributeType(key)
		default:
			return object, fmt.Errorf("%s has the key %q", path, key)
		}
		var err error
		if values[i], err = conformAt(fmt.Sprintf("%q in %s", key, path), values[i], valueType); err != nil {
			return object, err
		}
	}
	if want.IsObjectType() {
		for _, key := range slices.Sorted(maps.Keys(want.AttributeTypes())) {
			if _, given := object.Get(key); given {
				continue
			}
			if !want.AttributeOptional(key) {
				return object, fmt.Errorf("%s lacks the key %q", path, key)
			}
			keys, values = append(keys, key), append(values, expr.Value{})
		}
	}
	return expr.Object(keys, values), nil
}
