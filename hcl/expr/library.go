package expr

import (
	"slices"
	"strings"
	"sync"
)

// FunctionDoc describes a function for the reference.
type FunctionDoc struct {
	Name string
	// Group is a heading, such as "Strings".
	Group string
	// Signature is as "join(separator string, lists ...list) string". A
	// parameter whose name ends in ? is optional.
	Signature string
	// Doc is Markdown, on one line.
	Doc string
}

// Functions returns every function, by group and then by name.
func Functions() []FunctionDoc {
	var docs []FunctionDoc
	for _, group := range groups() {
		start := len(docs)
		for _, fn := range group.functions {
			docs = append(docs, FunctionDoc{fn.name, group.name, fn.signature, fn.doc})
		}
		slices.SortFunc(docs[start:], func(a, b FunctionDoc) int { return strings.Compare(a.Name, b.Name) })
	}
	return docs
}

// Varies says whether the named function's result differs from call to call.
func Varies(name string) bool {
	fn := library()[name]
	return fn != nil && fn.traits&varies != 0
}

type group struct {
	name      string
	functions []function
}

func groups() []group {
	return []group{
		{"Strings", stringFunctions()},
		{"Patterns", patternFunctions()},
		{"Numbers", numberFunctions()},
		{"Lists", listFunctions()},
		{"Objects", objectFunctions()},
		{"Sets", setFunctions()},
		{"Types and errors", typeFunctions()},
		{"Encodings", encodingFunctions()},
		{"Binary layouts", layoutFunctions()},
		{"Hashes and ids", hashFunctions()},
		{"Time", timeFunctions()},
		{"Load time", loadFunctions()},
	}
}

var library = sync.OnceValue(func() map[string]*function {
	byName := map[string]*function{}
	for _, group := range groups() {
		for _, fn := range group.functions {
			byName[fn.name] = &fn
		}
	}
	return byName
})

// implementation computes a function. Its arguments have the types that the
// signature gives: a string is in text, an int in n. It must not keep args.
type implementation func(f *frame, args []Value) (Value, error)

type function struct {
	name, signature, doc string
	params               []param
	required             int
	variadic             bool
	run                  implementation
	traits               trait
}

type trait uint8

const (
	// selects marks a function that neither builds a value nor reads all of an
	// argument, or else counts that work itself.
	selects trait = 1 << iota
	// varies marks a function whose result differs from call to call.
	varies
	// atLoad marks a function that needs the frame's load environment.
	atLoad
)

func (fn function) with(traits trait) function {
	fn.traits = traits
	return fn
}

type param struct {
	name    string
	convert func(Value) (Value, error)
	// compiled is set if the argument is a notation, such as a pattern.
	compiled bool
}

// define declares a function. The signature is both its documentation and the
// rule by which arguments are counted and converted.
func define(signature, doc string, run implementation) function {
	name, rest, _ := strings.Cut(signature, "(")
	list, _, _ := strings.Cut(rest, ")")
	fn := function{name: name, signature: signature, doc: doc, run: run}
	for declared := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		name, kind, _ := strings.Cut(strings.TrimSpace(declared), " ")
		name, optional := strings.CutSuffix(name, "?")
		kind, fn.variadic = strings.CutPrefix(kind, "...")
		if !optional && !fn.variadic {
			fn.required++
		}
		fn.params = append(fn.params, newParam(name, kind))
	}
	return fn
}

func newParam(name, kind string) param {
	p := param{name: name}
	switch kind {
	case "any":
		p.convert = func(v Value) (Value, error) { return v, nil }
	case "string":
		p.convert = toString
	case "number":
		p.convert = Value.toNumber
	case "int":
		p.convert = func(v Value) (Value, error) {
			n, err := v.toInt()
			return Int(n), err
		}
	case "list":
		p.convert = only(KindList)
	case "object":
		p.convert = only(KindObject)
	case "pattern":
		p.convert, p.compiled = preparing(compilePattern), true
	case "search":
		p.convert, p.compiled = preparing(compileSearch), true
	case "format":
		p.convert, p.compiled = preparing(parseFormat), true
	case "layout":
		p.convert, p.compiled = prepareLayout, true
	default:
		panic("no parameter has the type " + kind)
	}
	return p
}

func toString(v Value) (Value, error) {
	if v.Kind() == KindString {
		return v, nil
	}
	text, err := v.toText()
	return String(text), err
}

func only(kind Kind) func(Value) (Value, error) {
	return func(v Value) (Value, error) {
		if v.Kind() != kind {
			return v, mismatch(kind.String(), v)
		}
		return v, nil
	}
}

// preparing converts a string argument by attaching its compiled form, which
// prepared returns.
func preparing[T any](compile func(string) (T, error)) func(Value) (Value, error) {
	return func(v Value) (Value, error) {
		text, err := v.toText()
		if err != nil {
			return v, err
		}
		compiled, err := compile(text)
		return Value{text: text, parts: &collection{kind: KindString, prepared: compiled}}, err
	}
}

func prepared[T any](v Value) T { return v.parts.prepared.(T) }

// mapValues converts each element of a list.
func mapValues[T any](items []Value, convert func(Value) (T, error)) ([]T, error) {
	converted := make([]T, len(items))
	for i, item := range items {
		var err error
		if converted[i], err = convert(item); err != nil {
			return nil, atElement(i, err)
		}
	}
	return converted, nil
}
