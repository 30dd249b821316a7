package loader

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/flowd/flowd/hcl/expr"
)

const (
	variablePrefix = "FLOWD_VAR_"
	variableTypes  = "string, number, bool, any, list(string), set(string), map(string), tuple([string, bool]), object({ name = string })"
)

// input is a value given to a variable from outside the flow files.
type input struct {
	// source is a var-file's expression. Without one there is text, from origin.
	source       hcl.Expression
	text, origin string
}

// inputs are the values that win, by variable.
type inputs struct {
	byName map[string]input
	// unreliable says that a mistake may have kept a value from its variable.
	unreliable bool
}

func (l *loader) readVariables(vars, varFiles []string) {
	given := &inputs{byName: map[string]input{}}
	for name := range l.declared[blockVariable] {
		if text, set := l.environ[variablePrefix+name]; set {
			given.byName[name] = input{text: text, origin: variablePrefix + name}
		}
	}
	for _, path := range varFiles {
		l.readVarFile(path, given)
	}
	for _, assignment := range vars {
		if name, text, ok := strings.Cut(assignment, "="); ok {
			l.give(given, name, hcl.Range{}, input{text: text, origin: "--var " + name})
		} else {
			given.unreliable = true
			l.fail(hcl.Range{}, "A --var has no equals sign", "Write --var NAME=VALUE.")
		}
	}
	if l.tests != nil {
		l.files[l.tests.path] = l.tests.file
		for name, attribute := range l.tests.variables {
			l.give(given, name, attribute.NameRange, input{source: attribute.Expr})
		}
	}
	l.each(blockVariable, func(d *declaration) { d.ok = l.readVariable(d, given) })
}

func (l *loader) readVarFile(path string, given *inputs) {
	l.onRead(path)
	f := l.parse(path, true)
	if f == nil {
		given.unreliable = true
		return
	}
	for name, attribute := range f.body.Attributes {
		l.give(given, name, attribute.NameRange, input{source: attribute.Expr})
	}
	for _, block := range f.body.Blocks {
		given.unreliable = true
		l.fail(block.TypeRange, "A var-file cannot hold blocks", "Write NAME = VALUE for each variable.")
	}
}

func (l *loader) give(given *inputs, name string, at hcl.Range, value input) {
	if l.declared[blockVariable][name] != nil {
		given.byName[name] = value
		return
	}
	names := slices.Sorted(maps.Keys(l.declared[blockVariable]))
	given.unreliable = given.unreliable || expr.Suggest(name, names) != ""
	summary := fmt.Sprintf("Unknown variable %q", name)
	if value.source == nil {
		summary += " in --var"
	}
	if !l.partial {
		l.fail(at, summary, hint(name, names, "variables"))
	}
}

func (l *loader) readVariable(d *declaration, given *inputs) bool {
	b := l.open(d.block, scope{closed: true}, l.schema.variable)
	var own variableNotes
	l.decodeInto(&own, b, l.schema.variableNotes, false)
	d.sensitive = own.Sensitive || b.bad["sensitive"]

	want := cty.DynamicPseudoType
	if attribute := d.block.Body.Attributes["type"]; attribute != nil {
		l.classify(attribute.Expr, false)
		var diags hcl.Diagnostics
		if want, diags = typeexpr.TypeConstraint(attribute.Expr); diags.HasErrors() {
			l.fail(*diags[0].Subject, "Invalid type", "Write one of these, without quotes: "+variableTypes+".")
			return false
		}
	}
	if attribute := d.block.Body.Attributes["default"]; attribute != nil && !l.assign(d, input{source: attribute.Expr}, want) {
		return false
	}
	if value, isGiven := given.byName[d.name]; isGiven {
		return l.assign(d, value, want) && !b.bad["type"]
	}
	if d.source == nil && !given.unreliable && !b.bad["default"] {
		advice := fmt.Sprintf("Give it with --var %s=VALUE, a --var-file or %s%[1]s, or set a default.", d.name, variablePrefix)
		if l.tests != nil {
			advice = fmt.Sprintf("Write variables { %s = VALUE } in %s.", d.name, l.tests.path)
		}
		l.fail(d.at, d.String()+" has no value", strings.TrimSpace(advice+" "+own.Description))
	}
	return d.source != nil
}

// assign gives the variable d a value of the type want.
func (l *loader) assign(d *declaration, from input, want cty.Type) bool {
	var value expr.Value
	var at hcl.Range
	var ok bool
	summary := "Invalid value for " + d.String()
	if from.source != nil {
		var sensitive bool
		d.source, at = from.source, from.source.Range()
		if value, sensitive, ok = l.evaluate(from.source, scope{closed: true}, d.sensitive); !ok {
			return false
		}
		d.sensitive = d.sensitive || sensitive
	} else {
		summary += " in " + from.origin
		if value, ok = l.interpret(from, want, d.value); !ok {
			l.fail(at, summary, `Write it in HCL, as in ["a", "b"] or { a = "b" }.`)
			return false
		}
	}
	l.secrets.note(value, d.sensitive && from.source == nil, d.sensitive)
	converted, err := conform(value, want)
	if err != nil {
		l.fail(at, summary, fmt.Sprintf("Its type is %s, but %v.", typeexpr.TypeString(want), err))
		return false
	}
	d.value = converted
	return true
}

// interpret reads text from the command line or the environment. It is a
// string, unless the variable's type, or else its default, says otherwise.
func (l *loader) interpret(from input, want cty.Type, fallback expr.Value) (expr.Value, bool) {
	text, like := expr.String(from.text), fallback.Kind()
	switch untyped := want == cty.DynamicPseudoType; {
	case want.IsPrimitiveType():
		return text, true
	case untyped && like != expr.KindList && like != expr.KindObject:
		if value, err := expr.FromJSON([]byte(from.text)); err == nil && value.Kind() == like && (like == expr.KindNumber || like == expr.KindBool) {
			return value, true
		}
		return text, true
	}
	// The caller says in one error what the parser and compiler say in theirs.
	defer func(before int) { l.diags = l.diags[:before] }(len(l.diags))
	f := l.addFile(from.origin, "", []byte(from.text), true)
	if !l.withinLimits(from.origin, []byte("("+from.text+")")) {
		return text, false
	}
	e, diags := hclsyntax.ParseExpression(f.source, from.origin, hcl.InitialPos)
	if diags.HasErrors() {
		return text, false
	}
	value, _, ok := l.evaluate(e, scope{closed: true}, false)
	return value, ok
}
