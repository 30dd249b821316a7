package loader

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// settings are the values of some of a block's fields.
type settings struct {
	// fixed holds those known at load, with defaults filled in.
	fixed map[string]json.RawMessage
	// perMessage names the others, and args has their expressions.
	perMessage []string
	args       []model.Expr
	names      map[string][]model.Ref
	programs   map[string]*expr.Program
}

// decode reads fields from b. Only if perMessage is set can those that are not
// Fixed depend on the message. A setting with a mistake gets its default.
func (l *loader) decode(b *body, fields []api.Field, perMessage bool) *settings {
	s := &settings{fixed: make(map[string]json.RawMessage, len(fields)), programs: map[string]*expr.Program{}}
	for _, field := range fields {
		if isBlock(field.Type) {
			l.decodeBlocks(b, field, s)
		} else if attribute := b.block.Body.Attributes[field.Name]; attribute != nil {
			l.decodeAttribute(b, attribute, field, perMessage && !field.Fixed, s)
		}
	}
	for _, field := range fields {
		l.checkExcludes(b, field)
		if s.fixed[field.Name] != nil {
			continue
		}
		if value, err := field.DefaultJSON(); err != nil {
			l.reject(b, field.Name, b.block.DefRange(), fmt.Sprintf("The default of %s is invalid", field.Name), expr.Sentence(err)+" This is a fault in the plugin.")
		} else if value != nil {
			s.fixed[field.Name] = value
		}
	}
	return s
}

func (l *loader) checkExcludes(b *body, field api.Field) {
	for _, other := range field.Excludes {
		if b.has(field.Name) && b.has(other) {
			first, second := field.Name, other
			if b.at(first).Start.Byte > b.at(second).Start.Byte {
				first, second = second, first
			}
			l.reject(b, second, b.given[second].name, fmt.Sprintf("%s cannot be given beside %s", second, first), "Remove one of them.")
		}
	}
}

func (l *loader) decodeBlocks(b *body, field api.Field, s *settings) {
	blocks := b.blocks(field.Name, len(labelsOf(&field)))
	if len(blocks) == 0 {
		return
	}
	b.given[field.Name] = place{blocks[0].TypeRange, blocks[0].DefRange()}
	if field.Type.Kind != api.KindList {
		s.fixed[field.Name] = l.decodeBlock(b, blocks[0], field, field.Name)
		return
	}
	values := make([]json.RawMessage, len(blocks))
	for i, block := range blocks {
		index := strconv.Itoa(i)
		values[i] = l.decodeBlock(b, block, field, field.Name+"."+index, field.Name+"["+index+"]")
	}
	s.fixed[field.Name] = marshal(values)
}

// decodeBlock reads a block nested in outer, where its settings are then known
// under each of paths.
func (l *loader) decodeBlock(outer *body, block *hclsyntax.Block, field api.Field, paths ...string) json.RawMessage {
	inner := single(field.Type)
	fields := inner.Fields
	if inner.Kind == api.KindChoice {
		label := block.Labels[0]
		l.files[block.TypeRange.Filename].plain[block.LabelRanges[0]] = true
		option := find(label, fields)
		if option == nil {
			var labels []string
			for _, option := range fields {
				labels = append(labels, option.Name)
			}
			l.reject(outer, field.Name, block.LabelRanges[0], fmt.Sprintf("Unknown %s type %q", field.Name, label), hint(label, labels, "types"))
			return nil
		}
		fields, paths = option.Type.Fields, append(paths, paths[0]+"."+label)
	}
	if field.Secret {
		fields = slices.Clone(fields)
		for i := range fields {
			fields[i].Secret = true
		}
	}
	b := l.open(block, outer.scope, fields)
	value := marshal(l.decode(b, fields, false).fixed)
	if len(b.bad) > 0 {
		outer.bad[field.Name] = true
	}
	for _, path := range paths {
		outer.given[path] = place{block.TypeRange, block.DefRange()}
		for name, place := range b.given {
			outer.given[path+"."+name] = place
		}
	}
	if inner.Kind == api.KindChoice {
		return marshal(map[string]json.RawMessage{block.Labels[0]: value})
	}
	return value
}

// marshal joins values that are JSON already.
func marshal[T []json.RawMessage | map[string]json.RawMessage](values T) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // A fixed body keeps its '<' and '&'.
	_ = encoder.Encode(values)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// decodeInto reads fields from b into target, the struct that declares them.
func (l *loader) decodeInto(target any, b *body, fields []api.Field, perMessage bool) *settings {
	s := l.decode(b, fields, perMessage)
	if err := json.Unmarshal(marshal(s.fixed), target); err != nil {
		l.reject(b, "", b.block.DefRange(), "Invalid "+title(b.block), expr.Sentence(err))
	}
	return s
}

// configure reads a component's settings from b, and runs its check on them.
func (l *loader) configure(b *body, component *api.Component, perMessage bool) (api.Config, *settings) {
	s := l.decode(b, component.Spec.Fields, perMessage)
	config := api.Config{Fixed: marshal(s.fixed), PerMessage: s.perMessage}
	if component.Check != nil && len(b.bad) == 0 {
		l.pin(b, component.Check(config))
	}
	return config, s
}

// pin reports each error of a component's check at the setting that it names.
func (l *loader) pin(b *body, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			l.pin(b, part)
		}
	} else if setting, ok := errors.AsType[*api.SettingError](err); ok {
		l.reject(b, setting.Name, b.at(setting.Name), "Invalid "+setting.Name, expr.Sentence(setting.Err))
	} else if err != nil {
		l.reject(b, "", b.block.DefRange(), "Invalid "+title(b.block), expr.Sentence(err))
	}
}
