// Package expr compiles HCL expressions into closures over lazily read JSON.
//
// One evaluator serves load time and run time: whatever does not depend on a
// message is evaluated while compiling, and the rest once per message. Values
// that are only carried stay exact, and arithmetic is decimal.
package expr

import (
	"encoding/json"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// Env is what an expression may refer to. Only Compile reads it.
type Env struct {
	// Resolve gives var.x, local.x, each.x, queue.x, topic.x, chain.x and
	// trigger.x. A destination with for_each is an Object of Refs. If Resolve
	// is nil, those names are errors.
	Resolve func(root, name string, at hcl.Range) (Value, hcl.Diagnostics)
	// Source is the file that was parsed. HCL's parser normalises strings and
	// rounds numbers, so literals are exact only if it is set.
	Source []byte
	// Dir is where relative paths start.
	Dir string
	// PerMessage allows body, text, headers, msg, result, state, uuid() and
	// timestamp(); InOnError allows error too.
	PerMessage bool
	InOnError  bool
	// Results are the result names in scope. If nil, any name is allowed.
	Results []string
	// OnSecret, if set, is given each string in the argument of sensitive().
	OnSecret func(string)
	// OnCall, if set, is told of each call that makes a new value while
	// compiling. It must not keep the slice.
	OnCall func(args []Value, result Value)
	// OnRead, if set, is told of each file before file() reads it.
	OnRead func(path string)
	// OnWork, if set, is told how much work the constants took, in about bytes built.
	OnWork func(spent int)
}

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	root *node
	dir  string
	// source and constants are all that its meaning depends on, beside dir.
	source    []byte
	constants []Value
}

// Compile checks and compiles e. It reports every error that it can find, and
// returns a nil Program if there is one.
func Compile(e hcl.Expression, env *Env) (*Program, hcl.Diagnostics) {
	c := &compiler{env: env, folder: &frame{load: env}}
	root := c.compile(e)
	if env.OnWork != nil {
		env.OnWork(c.folder.spent)
	}
	for _, failure := range root.failures {
		c.report(*failure.at, "Invalid expression", "%s", Sentence(failure.err))
	}
	if call := root.loadOnly; call != nil && !c.diags.HasErrors() {
		c.report(call.NameRange, "Not available per message",
			"%s() works only when the flow is loaded, so it cannot depend on a message. Call it in a locals block, and use the local here.", call.Name)
	}
	if c.diags.HasErrors() {
		return nil, c.diags
	}
	return &Program{root: root, dir: env.Dir, source: e.Range().SliceBytes(env.Source), constants: c.constants}, c.diags
}

// Constant returns the program's value, if it is the same for every message.
func (p *Program) Constant() (Value, bool) { return p.root.value, p.root.constant }

// Refs returns every reference that the program can give, sorted.
func (p *Program) Refs() []model.Ref {
	return slices.Compact(slices.Sorted(slices.Values(p.root.references())))
}

// For returns the program as the per-message value of field. Null gives a nil
// Arg, but is an error if the field is required and a value for api.KindAny.
func (p *Program) For(field api.Field) model.Expr {
	return &bound{root: p.root, program: p, setting: setting{Field: field, dir: p.dir, perMessage: true}}
}

// Outline returns a template's fixed parts, with its per-message parts empty.
// It reports false if field is no template or list of them, or the fixed parts can differ
// between messages.
func (p *Program) Outline(field api.Field) (json.RawMessage, bool) {
	s, same := setting{Field: field, dir: p.dir}, true
	cut := func(n *node) (api.Template, error) {
		parts, ok := outline(n, api.Template{""})
		if same = same && ok; !ok {
			parts = api.Template{""}
		}
		return parts, nil
	}
	if s.listsTemplates(p.root) {
		encoded, err := s.appendTemplates(nil, p.root, cut)
		return encoded, same && err == nil
	}
	if field.Type.Kind != api.KindTemplate {
		return nil, false
	}
	parts, _ := cut(p.root)
	encoded, err := s.appendTemplate(nil, parts)
	return encoded, same && err == nil
}

// Convert returns v in the JSON form of field, with relative paths starting at
// dir. Null gives nil, but is an error if the field is required and a value
// for api.KindAny. An error does not name the field.
func Convert(v Value, field api.Field, dir string) (json.RawMessage, error) {
	s := setting{Field: field, dir: dir}
	if v.Kind() == KindNull && field.Type.Kind != api.KindAny {
		return nil, s.checkAbsent()
	}
	return s.append(nil, v)
}
