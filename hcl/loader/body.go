package loader

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
)

// body is a block whose settings' names have been checked against its fields.
type body struct {
	block *hclsyntax.Block
	scope scope
	// bad names the settings that have a mistake, which has been reported.
	bad map[string]bool
	// given holds the settings that have a value, with "auth.token" for one
	// inside a block.
	given map[string]place
}

// place is where a setting is given. A block's name stands for its value.
type place struct{ name, value hcl.Range }

func newBody(block *hclsyntax.Block, in scope) *body {
	return &body{block: block, scope: in, bad: map[string]bool{}, given: map[string]place{}}
}

// open reports the settings of block that are unknown, missing or in the wrong
// form. Together, groups are all the fields that the block takes.
func (l *loader) open(block *hclsyntax.Block, in scope, groups ...[]api.Field) *body {
	b := newBody(block, in)
	var strays []stray
	for name, attribute := range block.Body.Attributes {
		switch field := find(name, groups...); {
		case field == nil:
			strays = append(strays, stray{name: name, at: attribute.NameRange, value: attribute.Expr})
		case isBlock(field.Type):
			l.reject(b, name, attribute.NameRange, name+" is a block, not a value", "Write "+blockForm(name, labelsOf(field))+", with no equals sign.")
		}
	}
	seen := map[string]*hclsyntax.Block{}
	for _, inner := range block.Body.Blocks {
		name := inner.Type
		switch field, first := find(name, groups...), seen[name]; {
		case field == nil:
			strays = append(strays, stray{name: name, at: inner.TypeRange})
		case !isBlock(field.Type):
			l.reject(b, name, inner.TypeRange, name+" is a value, not a block", "Write "+valueForm(field)+", with an equals sign.")
		case first != nil && field.Type.Kind != api.KindList:
			l.reject(b, name, inner.TypeRange, fmt.Sprintf("A second %s block", name), fmt.Sprintf("The first is at %s. There can be only one.", position(first.TypeRange)))
		case !l.hasLabels(inner, labelsOf(field)...):
			b.bad[name] = true
		default:
			seen[name] = inner
		}
	}
	var missing []*api.Field
	for _, fields := range groups {
		for i, field := range fields {
			if field.Required && block.Body.Attributes[field.Name] == nil && seen[field.Name] == nil {
				missing = append(missing, &fields[i])
			}
		}
	}
	l.reportNames(b, strays, missing, groups)
	return b
}

// stray is a setting or block whose name is unknown.
type stray struct {
	name string
	at   hcl.Range
	// value is nil for a block.
	value hcl.Expression
}

// reportNames reports strays and missing settings. A stray may be a missing
// setting under a wrong name, so the two make one error.
func (l *loader) reportNames(b *body, strays []stray, missing []*api.Field, groups [][]api.Field) {
	if len(strays)+len(missing) == 0 {
		return
	}
	var names []string
	for _, field := range slices.Concat(groups...) {
		names = append(names, field.Name)
	}
	slices.SortFunc(strays, func(a, b stray) int { return a.at.Start.Byte - b.at.Start.Byte })
	for _, s := range strays {
		if meant := find(expr.Suggest(s.name, names), groups...); meant != nil {
			b.bad[meant.Name] = true
			if s.value != nil && !isBlock(meant.Type) && meant.Name != "default" { // A variable's may be secret.
				l.classify(s.value, meant.Secret)
			}
		}
	}
	missing = slices.DeleteFunc(missing, func(field *api.Field) bool { return b.bad[field.Name] })
	for _, s := range strays {
		noun, detail := "setting", hint(s.name, names, "settings")
		if s.value == nil {
			noun = "block"
		}
		if expr.Suggest(s.name, names) == "" {
			for _, field := range missing {
				b.bad[field.Name] = true
				detail = fmt.Sprintf("It needs %s, which is not set. %s", field.Name, detail)
			}
			missing = nil
		}
		l.reject(b, s.name, s.at, fmt.Sprintf("Unknown %s %q in %s", noun, s.name, title(b.block)), detail)
	}
	for _, field := range missing {
		l.reject(b, field.Name, b.block.DefRange(), fmt.Sprintf("%s needs %s", title(b.block), field.Name), field.Doc)
	}
}

// reject reports a mistake in the setting name.
func (l *loader) reject(b *body, name string, at hcl.Range, summary, detail string) {
	b.bad[name] = true
	l.fail(at, summary, detail)
}

// blocks returns the nested blocks of a type, but for those that open found
// to have the wrong labels.
func (b *body) blocks(name string, labels int) []*hclsyntax.Block {
	var blocks []*hclsyntax.Block
	for _, inner := range b.block.Body.Blocks {
		if inner.Type == name && len(inner.Labels) == labels {
			blocks = append(blocks, inner)
		}
	}
	return blocks
}

// has reports whether the flow gives the setting, with no mistake in it.
func (b *body) has(name string) bool {
	_, given := b.given[name]
	return given && !b.bad[name]
}

// at returns where a setting's value is, or else the nearest thing around it.
func (b *body) at(name string) hcl.Range {
	for {
		if place, given := b.given[name]; given {
			return place.value
		}
		last := strings.LastIndexAny(name, ".[")
		if last < 0 {
			return b.block.DefRange()
		}
		name = name[:last]
	}
}

func find(name string, groups ...[]api.Field) *api.Field {
	for _, fields := range groups {
		for i := range fields {
			if fields[i].Name == name {
				return &fields[i]
			}
		}
	}
	return nil
}

// single returns the type of a list's elements, or else t.
func single(t api.Type) api.Type {
	if t.Kind == api.KindList && t.Elem != nil {
		return *t.Elem
	}
	return t
}

func isBlock(t api.Type) bool {
	kind := single(t).Kind
	return kind == api.KindBlock || kind == api.KindChoice
}

func labelsOf(field *api.Field) []string {
	inner := single(field.Type)
	if isChain := field.Name == blockHandler && len(inner.Fields) == 0; isChain || inner.Kind == api.KindChoice {
		return []string{"TYPE"}
	}
	return nil
}

func valueForm(field *api.Field) string {
	switch field.Type.Kind {
	case api.KindMap, api.KindAny:
		return field.Name + " = { … }"
	case api.KindList:
		return field.Name + " = [ … ]"
	}
	return field.Name + " = …"
}

// title spells a block's header.
func title(block *hclsyntax.Block) string {
	return strings.TrimSuffix(blockForm(block.Type, block.Labels), " { … }")
}
