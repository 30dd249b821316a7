package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// FieldsOf describes the config struct C. Each field with a json tag is a
// setting, those of embedded structs included. Other tags fill in its Field:
//
//	Topic string `json:"topic" doc:"Where to write." flowd:"required"`
//	Acks  string `json:"acks" default:"all" enum:"all,leader" flowd:"fixed"`
//	Tries int    `json:"tries" default:"3" min:"1" max:"10"`
//
// The flowd tag lists any of required, secret, fixed, path and choice. The
// tags refs and excludes are lists too. A pointer is nil when its setting is
// not given. FieldsOf panics on a struct that it cannot describe.
func FieldsOf[C any]() []Field { return fieldsOf(reflect.TypeFor[C]()) }

// Defaults returns a C that holds its settings' defaults.
func Defaults[C any]() *C {
	settings, err := Decode[C](Config{Fixed: defaultsOf(FieldsOf[C]())})
	if err != nil {
		panic(fmt.Sprintf("the defaults of %T: %v", settings, err))
	}
	return settings
}

// DefaultJSON returns the value that f has when it is not given, or nil.
// A block has none: it is absent.
func (f Field) DefaultJSON() (json.RawMessage, error) {
	if f.Default == "" {
		return nil, nil
	}
	if f.Type.Kind != KindChoice {
		return f.Parse(f.Default)
	}
	for _, option := range f.Type.Fields {
		if option.Name == f.Default {
			return json.Marshal(map[string]json.RawMessage{option.Name: defaultsOf(option.Type.Fields)})
		}
	}
	return nil, fmt.Errorf("there is no %s %q", f.Name, f.Default)
}

func defaultsOf(fields []Field) json.RawMessage {
	values := map[string]json.RawMessage{}
	for _, field := range fields {
		if value, _ := field.DefaultJSON(); value != nil {
			values[field.Name] = value
		}
	}
	object, _ := json.Marshal(values) // The values came from Parse, so are JSON.
	return object
}

func settingName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "-" || !field.IsExported() {
		return ""
	}
	return name
}

func fieldsOf(config reflect.Type) []Field {
	var fields []Field
	for _, member := range reflect.VisibleFields(config) {
		name := settingName(member)
		if name == "" {
			continue
		}
		flags := tagList(member, "flowd")
		field := Field{
			Name:     name,
			Doc:      member.Tag.Get("doc"),
			Type:     typeOf(member.Type),
			Default:  member.Tag.Get("default"),
			Required: slices.Contains(flags, "required"),
			Secret:   slices.Contains(flags, "secret"),
			Fixed:    slices.Contains(flags, "fixed"),
			Instead:  member.Tag.Get("instead"),
			Path:     slices.Contains(flags, "path"),
			Enum:     tagList(member, "enum"),
			Min:      member.Tag.Get("min"),
			Max:      member.Tag.Get("max"),
			Refs:     tagList(member, "refs"),
			Excludes: tagList(member, "excludes"),
		}
		if slices.Contains(flags, "choice") {
			field.Type.Kind = KindChoice
		}
		least, most := rangeOf(member.Type)
		field.Min, field.Max = cmp.Or(field.Min, least), cmp.Or(field.Max, most)
		if err := checkTags(field, flags); err != nil {
			panic(fmt.Sprintf("the tags of %s.%s: %v", config, member.Name, err))
		}
		fields = append(fields, field)
	}
	return fields
}

// checkTags finds the slips that would otherwise pass in silence, as a misspelt
// "secret" would.
func checkTags(field Field, flags []string) error {
	_, err := field.DefaultJSON()
	problems := []error{err}
	flag := Field{Type: Type{Kind: KindString}, Enum: []string{"required", "secret", "fixed", "path", "choice"}}
	for _, text := range flags {
		_, err := flag.Parse(text)
		problems = append(problems, err)
	}
	bounded := Field{Type: field.Type}
	for bounded.Type.Elem != nil {
		bounded.Type = *bounded.Type.Elem
	}
	for _, bound := range []string{field.Min, field.Max} {
		if _, err := bounded.Parse(bound); bound != "" {
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}

// rangeOf returns the bounds of an integer type that cannot hold every int64.
func rangeOf(t reflect.Type) (least, most string) {
	switch t.Kind() {
	case reflect.Pointer:
		return rangeOf(t.Elem())
	case reflect.Int8, reflect.Int16, reflect.Int32:
		limit := int64(1) << (t.Bits() - 1)
		return fmt.Sprint(-limit), fmt.Sprint(limit - 1)
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		return "0", fmt.Sprint(int64(1)<<t.Bits() - 1)
	case reflect.Uint, reflect.Uint64:
		return "0", ""
	}
	return "", ""
}

func tagList(field reflect.StructField, tag string) []string {
	if list := field.Tag.Get(tag); list != "" {
		return strings.Split(list, ",")
	}
	return nil
}

var namedKinds = map[reflect.Type]Kind{
	reflect.TypeFor[time.Duration]():   KindDuration,
	reflect.TypeFor[time.Time]():       KindTime,
	reflect.TypeFor[Size]():            KindSize,
	reflect.TypeFor[json.RawMessage](): KindAny,
	reflect.TypeFor[json.Number]():     KindNumber,
	reflect.TypeFor[Template]():        KindTemplate,
}

func typeOf(t reflect.Type) Type {
	if kind, ok := namedKinds[t]; ok {
		return Type{Kind: kind}
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return typeOf(t.Elem())
	case kind == reflect.String:
		return Type{Kind: KindString}
	case kind == reflect.Bool:
		return Type{Kind: KindBool}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return Type{Kind: KindInt}
	case kind == reflect.Float64:
		return Type{Kind: KindNumber}
	case kind == reflect.Struct:
		return Type{Kind: KindBlock, Fields: fieldsOf(t)}
	case kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		return collectionOf(KindList, t.Elem())
	case kind == reflect.Map && t.Key().Kind() == reflect.String:
		return collectionOf(KindMap, t.Elem())
	}
	panic(fmt.Sprintf("a setting cannot have the type %s", t))
}

func collectionOf(kind Kind, element reflect.Type) Type {
	elem := typeOf(element)
	elem.Nullable = element.Kind() == reflect.Pointer
	return Type{Kind: kind, Elem: &elem}
}
