// Package reference renders specs for people: as Markdown for the manual, and
// as plain text for a terminal. A spec may come from a plugin, so the control
// characters in it are dropped.
package reference

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// Role is what a spec describes. It decides the title, and whether settings
// can be per-message expressions.
type Role string

// The roles of a spec.
const (
	Handler Role = "handler"
	Source  Role = "source"
	Trigger Role = "trigger"
	// Plugin is a plugin's own config block.
	Plugin Role = "plugin"
	// Block is a part of the flow language, titled by its spec's name alone.
	Block Role = "block"
	// Function is a function of expressions, which has a signature and no settings.
	Function Role = "function"
)

// section is a block of the flow language, in words that both renderers use.
type section struct {
	title    string
	doc      string
	settings []setting
}

type setting struct {
	name, kind string
	// fallback is the default as a flow would spell it, or empty.
	fallback             string
	required, perMessage bool
	// isBlock settings are neither fixed nor per message: their own settings are.
	isBlock bool
	doc     string
}

// sections returns the spec's own section, then one for each block inside it.
func sections(role Role, spec api.Spec) []section {
	title := spec.Name
	if role != Block {
		title = fmt.Sprintf("%s %q", role, spec.Name)
	}
	// Only in a switch does a nested block have a per-message setting.
	isSwitch := role == Handler && spec.Name == model.HandlerSwitch
	return flatten(section{title: printable(title), doc: spec.Doc}, "", spec.Fields, role == Handler || role == Block, isSwitch)
}

func flatten(own section, path string, fields []api.Field, perMessage, nestedPerMessage bool) []section {
	own.doc = printable(strings.TrimSpace(own.doc))
	var nested []section
	for _, field := range fields {
		inner := field.Type
		if inner.Kind == api.KindList && inner.Elem != nil {
			inner = *inner.Elem
		}
		name := path + printable(field.Name)
		isBlock := inner.Kind == api.KindBlock || inner.Kind == api.KindChoice
		own.settings = append(own.settings, setting{
			name:       printable(field.Name),
			kind:       printable(kindOf(field.Type, field.Refs)),
			fallback:   printable(defaultOf(field)),
			required:   field.Required,
			perMessage: perMessage && !field.Fixed && !isBlock,
			isBlock:    isBlock,
			doc:        printable(strings.Join(strings.Fields(field.Doc+" "+rules(field)), " ")),
		})
		switch inner.Kind {
		case api.KindBlock:
			if len(inner.Fields) > 0 {
				nested = append(nested, flatten(section{title: name}, name+" > ", inner.Fields, nestedPerMessage, false)...)
			}
		case api.KindChoice:
			for _, option := range inner.Fields {
				title := fmt.Sprintf("%s %q", name, option.Name)
				nested = append(nested, flatten(section{title: title, doc: option.Doc}, title+" > ", option.Type.Fields, false, false)...)
			}
		}
	}
	return append([]section{own}, nested...)
}

func kindOf(t api.Type, refs []string) string {
	switch {
	case t.Elem != nil && t.Kind == api.KindList && (t.Elem.Kind == api.KindBlock || t.Elem.Kind == api.KindChoice):
		return kindOf(*t.Elem, nil) + ", repeatable"
	case t.Elem != nil:
		return string(t.Kind) + " of " + kindOf(*t.Elem, refs)
	case len(refs) > 0:
		return either(refs)
	case t.Kind == api.KindTemplate:
		return "string"
	case t.Kind == api.KindInt:
		return "whole number"
	case t.Kind == api.KindChoice:
		return "labelled block"
	}
	return string(t.Kind)
}

func defaultOf(field api.Field) string {
	quoted := []api.Kind{api.KindString, api.KindTemplate, api.KindDuration, api.KindSize, api.KindTime, api.KindChoice}
	if field.Default != "" && slices.Contains(quoted, field.Type.Kind) {
		return fmt.Sprintf("%q", field.Default)
	}
	return field.Default
}

// rules puts into sentences what a field's tags demand.
func rules(field api.Field) string {
	var sentences []string
	options := field.Enum
	if field.Type.Kind == api.KindChoice {
		for _, option := range field.Type.Fields {
			options = append(options, option.Name)
		}
	}
	if len(options) > 0 {
		sentences = append(sentences, "One of "+either(wrapEach("`\"%s\"`", options))+".")
	}
	switch {
	case field.Min != "" && field.Max != "":
		sentences = append(sentences, "From "+field.Min+" to "+field.Max+".")
	case field.Min != "":
		sentences = append(sentences, "At least "+field.Min+".")
	case field.Max != "":
		sentences = append(sentences, "At most "+field.Max+".")
	}
	if len(field.Excludes) > 0 {
		sentences = append(sentences, "Not with "+either(wrapEach("`%s`", field.Excludes))+".")
	}
	if field.Path {
		sentences = append(sentences, "A relative path starts at the flow file.")
	}
	if field.Secret {
		sentences = append(sentences, "Secret: it appears in no output.")
	}
	return strings.Join(sentences, " ")
}

func wrapEach(format string, words []string) []string {
	wrapped := make([]string, len(words))
	for i, word := range words {
		wrapped[i] = fmt.Sprintf(format, word)
	}
	return wrapped
}

// either lists words as "a, b or c".
func either(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return -1
	}, text)
}
