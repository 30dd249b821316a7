package loader

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// scope is what an expression can name, beside the declarations.
type scope struct {
	// each is set in a block with for_each.
	each *element
	// closed hides the declarations, as from a variable's value.
	closed    bool
	inOnError bool
	// chain is set in a chain block.
	chain *chain
	// results are those of the handlers so far. anyResult says that a mistake
	// has made the list unreliable.
	results   []string
	anyResult bool
}

func (s *scope) keep(results ...string) {
	for _, name := range results {
		if !slices.Contains(s.results, name) {
			s.results = append(slices.Clip(s.results), name)
		}
	}
}

// provides reports whether the result can be read. A chain block leaves that
// to its callers.
func (s *scope) provides(name string, at hcl.Range) bool {
	if s.anyResult || slices.Contains(s.results, name) {
		return true
	}
	if s.chain == nil {
		return false
	}
	if _, noted := s.chain.needs[name]; !noted {
		s.chain.needs[name] = at
	}
	return true
}

// resultsFor returns the result names that e may read, or nil for any.
func (s *scope) resultsFor(e hcl.Expression) []string {
	if s.chain == nil && !s.anyResult {
		return append([]string{}, s.results...)
	}
	for _, path := range e.Variables() {
		if root, name := referent(path); root == "result" && name != "" {
			s.provides(name, hcl.RangeOver(path[0].SourceRange(), path[1].SourceRange()))
		}
	}
	return nil
}

// referent returns the first two names of a traversal such as var.x.y.
func referent(path hcl.Traversal) (root, name string) {
	if len(path) > 1 {
		switch step := path[1].(type) {
		case hcl.TraverseAttr:
			name = step.Name
		case hcl.TraverseIndex:
			if step.Key.Type() == cty.String {
				name = step.Key.AsString()
			}
		}
	}
	return path.RootName(), name
}

// compiled is an expression that has no mistakes.
type compiled struct {
	*expr.Program
	// sensitive says that it reads a secret.
	sensitive bool
}

// alreadyReported is the summary of a diagnostic that only stops the compiler.
const alreadyReported = "already reported"

// compile reports e's mistakes, and whether it has none. secret says that its
// value is one.
func (l *loader) compile(e hcl.Expression, in scope, perMessage, secret bool) (compiled, bool) {
	if l.totals.exceeded {
		return compiled{}, false
	}
	f := l.files[e.Range().Filename]
	result := compiled{sensitive: bytes.Contains(e.Range().SliceBytes(f.source), []byte("sensitive("))}
	env := &expr.Env{Source: f.source, Dir: f.dir, PerMessage: perMessage, InOnError: in.inOnError, OnRead: l.onRead, OnCall: l.noteCall}
	env.OnWork = func(spent int) { l.countWork(spent, e.Range()) }
	env.OnSecret = func(text string) {
		result.sensitive = true
		l.secrets.add(text)
	}
	if perMessage {
		env.Results = in.resultsFor(e)
	}
	if !in.closed {
		env.Resolve = func(root, name string, at hcl.Range) (expr.Value, hcl.Diagnostics) {
			value, sensitive, ok := l.resolve(in, root, name, at)
			if !ok {
				return value, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: alreadyReported}}
			}
			result.sensitive = result.sensitive || sensitive
			return value, nil
		}
	}
	l.classify(e, secret)
	var diags hcl.Diagnostics
	result.Program, diags = expr.Compile(e, env)
	for _, diag := range diags {
		if diag.Summary == alreadyReported {
			continue
		}
		if secret || result.sensitive || f.private {
			diag.Detail = withoutValues(diag.Detail, e)
		}
		l.diags = append(l.diags, diag)
	}
	if result.Program == nil {
		return result, false
	}
	if value, constant := result.Constant(); constant {
		l.secrets.note(value, secret, result.sensitive)
	}
	return result, true
}

// evaluate returns the value of an expression that must be known at load.
func (l *loader) evaluate(e hcl.Expression, in scope, secret bool) (value expr.Value, sensitive, ok bool) {
	program, ok := l.compile(e, in, false, secret)
	if ok {
		value, ok = program.Constant()
	}
	return value, program.sensitive, ok
}

// kindOf returns the kind of declaration that the root of a reference names.
func kindOf(root string) string {
	switch root {
	case "var":
		return blockVariable
	case "local":
		return blockLocals
	}
	return root
}

func (l *loader) resolve(in scope, root, name string, at hcl.Range) (value expr.Value, sensitive, ok bool) {
	if root == "each" {
		return l.resolveEach(in.each, name, at)
	}
	d := l.declared[kindOf(root)][name]
	switch {
	case d == nil:
		l.unknownReference(root, name, at)
		return value, false, false
	case d.kind == model.KindChain:
		return expr.Ref(model.NewRef(d.kind, d.name)), false, true
	case d.kind == blockVariable:
		ok = d.ok
	case d.kind == blockLocals:
		ok = l.local(d, at)
	default:
		ok = l.expand(d, at)
	}
	return d.value, d.sensitive, ok
}

func (l *loader) unknownReference(root, name string, at hcl.Range) {
	if l.partial {
		return
	}
	noun := root
	if root == "var" {
		noun = blockVariable
	}
	// Each hint looks at every name, so their number is bounded.
	const maxHints = 200
	detail, cached := l.hints[root+"."+name]
	if !cached && len(l.hints) < maxHints {
		detail = hint(name, slices.Sorted(maps.Keys(l.declared[kindOf(root)])), noun+"s")
		l.hints[root+"."+name] = detail
	}
	for _, pair := range [][2]string{{"var", "local"}, {model.KindQueue, model.KindTopic}} {
		if i := slices.Index(pair[:], root); i >= 0 && l.declared[kindOf(pair[1-i])][name] != nil {
			detail = fmt.Sprintf("Did you mean %s.%s?", pair[1-i], name)
		}
	}
	l.fail(at, fmt.Sprintf("Unknown %s %q", noun, name), detail)
}

func (l *loader) decodeAttribute(b *body, attribute *hclsyntax.Attribute, field api.Field, perMessage bool, s *settings) {
	name, at := field.Name, attribute.Expr.Range()
	mixed := hasSecretPart(field.Type)
	if mixed {
		l.classify(attribute.Expr, true)
	}
	known := len(l.diags)
	program, ok := l.compile(attribute.Expr, b.scope, perMessage, field.Secret)
	if !ok {
		for _, diag := range l.diags[known:] {
			if field.Instead != "" && diag.Summary == "Not available here" {
				diag.Detail += fmt.Sprintf(" Put what differs in %s.", field.Instead)
			}
		}
		b.bad[name] = true
		return
	}
	s.programs[name] = program.Program
	value, constant := program.Constant()
	// Fixed settings are JSON, which cannot hold every byte; an Arg can.
	binary := constant && field.Type.Kind == api.KindString && value.Kind() == expr.KindString && !utf8.ValidString(value.Text())
	if constant && (!binary || !perMessage) {
		if mixed {
			l.secrets.noteParts(value, field.Type)
		}
		field.Secret = field.Secret || program.sensitive || mixed
		encoded, err := expr.Convert(value, field, l.files[at.Filename].dir)
		if err != nil {
			l.reject(b, name, at, "Invalid "+name, conversionDetail(err, value, field, attribute.Expr))
		}
		if err != nil || encoded == nil {
			return
		}
		if s.fixed[name] = encoded; field.Path && name == "ca_file" {
			l.noteAuthority(encoded)
		}
	} else {
		s.perMessage, s.args = append(s.perMessage, name), append(s.args, program.For(field))
		if outline, same := program.Outline(field); same {
			s.fixed[name] = outline
		}
	}
	b.given[name] = place{attribute.NameRange, at}
	if len(field.Refs) > 0 {
		l.decodeRefs(b, field, program.Refs(), s)
	}
}

func conversionDetail(err error, value expr.Value, field api.Field, e hcl.Expression) string {
	detail := expr.Sentence(err)
	if field.Secret {
		detail = withoutValues(detail, e)
	} else if len(field.Enum) > 0 && value.Kind() == expr.KindString {
		if near := expr.Suggest(value.Text(), field.Enum); near != "" {
			detail += " " + didYouMean(near)
		}
	}
	return detail
}

// decodeRefs notes the blocks that a setting can name.
func (l *loader) decodeRefs(b *body, field api.Field, refs []model.Ref, s *settings) {
	wanted := strings.Join(field.Refs, " or ")
	if i := slices.IndexFunc(refs, func(ref model.Ref) bool { return !slices.Contains(field.Refs, ref.Kind()) }); i >= 0 {
		l.reject(b, field.Name, b.at(field.Name), "Invalid "+field.Name, fmt.Sprintf("It can give %s, which is not a %s.", refs[i], wanted))
		return
	}
	// A reply_to may come from the message alone; a destination to send to may not.
	if len(refs) == 0 && slices.Contains(s.perMessage, field.Name) && (field.Required || field.Name == "to") {
		l.reject(b, field.Name, b.at(field.Name), fmt.Sprintf("%s names no %s", field.Name, wanted),
			fmt.Sprintf("A message can only choose among those that the expression names, as in body.urgent ? %[1]s.fast : %[1]s.slow.", field.Refs[0]))
		return
	}
	if s.names == nil {
		s.names = map[string][]model.Ref{}
	}
	s.names[field.Name] = refs
}

// expression returns a decoded setting as a per-message expression, even if it
// is constant. It returns nil if the setting is not given.
func (s *settings) expression(b *body, fields []api.Field, name string) model.Expr {
	if !b.has(name) {
		return nil
	}
	return s.programs[name].For(*find(name, fields))
}
