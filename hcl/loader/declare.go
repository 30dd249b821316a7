package loader

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/runtime/model"
)

// The types of block that model has no kind for.
const (
	blockVariable = "variable"
	blockLocals   = "locals"
	blockDaemon   = "flowd"
	blockBroker   = "broker"
	blockPlugin   = "plugin"
	blockHandler  = "handler"
)

// maxDependencies bounds how deep locals and chains depend on one another.
const maxDependencies = 1000

// topLevel gives the labels of each top-level block.
var topLevel = map[string][]string{
	blockVariable: {"NAME"}, blockLocals: nil, blockDaemon: nil, blockBroker: nil, blockPlugin: {"NAME"},
	model.KindQueue: {"NAME"}, model.KindTopic: {"NAME"}, model.KindChain: {"NAME"}, model.KindListener: {"NAME"},
	model.KindSource: {"TYPE", "NAME"}, model.KindTrigger: {"TYPE", "NAME"},
}

// declaration is a top-level block, or one local.
type declaration struct {
	kind, name string
	// at is where the name stands.
	at    hcl.Range
	block *hclsyntax.Block
	// source is what a local's or variable's value is written as, if anything.
	source hcl.Expression

	begun, done bool
	// ok says that what follows could be read. The kind decides which is set.
	ok        bool
	value     expr.Value
	sensitive bool
	instances []instance
	chain     *chain
}

// String spells the declaration as an expression names it.
func (d *declaration) String() string {
	switch d.kind {
	case blockVariable:
		return "var." + d.name
	case blockLocals:
		return "local." + d.name
	}
	return d.kind + "." + d.name
}

func (l *loader) declareAll(body *hclsyntax.Body) {
	for _, attribute := range body.Attributes {
		detail := "Settings belong inside a block. For a value to reuse, write it in locals { }; pass a var-file with --var-file."
		if labels, isBlock := topLevel[attribute.Name]; isBlock {
			detail, l.partial = "Write "+blockForm(attribute.Name, labels)+".", true
		}
		l.fail(attribute.NameRange, fmt.Sprintf("Unexpected setting %q at the top level", attribute.Name), detail)
	}
	for _, block := range body.Blocks {
		kind := block.Type
		if _, known := topLevel[kind]; !known {
			if kind = l.unknownBlock(block); kind == "" {
				continue
			}
		}
		if labels := topLevel[kind]; kind == block.Type && !l.hasLabels(block, labels...) || len(block.Labels) != len(labels) {
			l.partial = true
			continue
		}
		switch last := len(block.Labels) - 1; {
		case kind == blockLocals:
			l.declareLocals(block)
		case last < 0:
			l.declare(&declaration{kind: kind, at: block.TypeRange, block: block})
		default:
			if !l.checkName(block.Labels[last], block.LabelRanges[last]) {
				l.partial = true // References may spell the name as it should be.
			}
			l.declare(&declaration{kind: kind, name: block.Labels[last], at: block.LabelRanges[last], block: block})
		}
	}
}

// unknownBlock reports a block's type, and returns the one that was meant.
func (l *loader) unknownBlock(block *hclsyntax.Block) string {
	kinds := slices.Sorted(maps.Keys(topLevel))
	meant, detail := expr.Suggest(block.Type, kinds), hint(block.Type, kinds, "top-level blocks")
	if block.Type == blockHandler {
		meant, detail = "", "A handler belongs inside a listener, source, trigger or chain."
	}
	if block.Type == blockTest {
		meant, detail = "", "A test belongs in a file whose name ends in _test.hcl."
	}
	l.fail(block.TypeRange, fmt.Sprintf("Unknown top-level block %q", block.Type), detail)
	return meant
}

func (l *loader) declare(d *declaration) {
	names := l.declared[d.kind]
	if names == nil {
		names = map[string]*declaration{}
		l.declared[d.kind] = names
	}
	switch first := names[d.name]; {
	case first == nil:
		names[d.name] = d
	case len(topLevel[d.kind]) == 0 && d.kind != blockLocals:
		l.fail(d.at, fmt.Sprintf("A second %s block", d.kind), fmt.Sprintf("The first is at %s. Join them.", position(first.at)))
	default:
		l.fail(d.at, fmt.Sprintf("%s is declared twice", d), fmt.Sprintf("The first is at %s. Rename or remove one.", position(first.at)))
	}
}

// each visits the declarations of a kind, by name.
func (l *loader) each(kind string, visit func(*declaration)) {
	for _, name := range slices.Sorted(maps.Keys(l.declared[kind])) {
		visit(l.declared[kind][name])
	}
}

// once sets d.ok to what read returns, the first time that d is needed, and
// returns it. from is the place that needs d.
func (l *loader) once(d *declaration, from hcl.Range, read func() bool) bool {
	switch {
	case d.done:
		return d.ok
	case d.begun:
		var cycle []string
		for _, member := range l.reading[slices.Index(l.reading, d):] {
			cycle = append(cycle, member.String())
		}
		l.fail(from, fmt.Sprintf("%s depends on itself", d), fmt.Sprintf("The cycle is %s → %s.", strings.Join(cycle, " → "), d))
		return false
	case len(l.reading) >= maxDependencies:
		l.fail(from, fmt.Sprintf("Locals or chains depend on one another more than %d deep", maxDependencies), "Join some of them.")
		return false
	}
	d.begun, l.reading = true, append(l.reading, d)
	d.ok = read()
	d.done, l.reading = true, l.reading[:len(l.reading)-1]
	return d.ok
}

const nameRule = "A name is made of ASCII letters, digits, '_' and '-'."

func isName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
}

func (l *loader) checkName(name string, at hcl.Range) bool {
	if len(name) > model.MaxNameLength {
		l.fail(at, fmt.Sprintf("The name is longer than %d characters", model.MaxNameLength), "Shorten it.")
		return false
	}
	if !isName(name) {
		l.fail(at, fmt.Sprintf("Invalid name %q", name), nameRule)
		return false
	}
	return true
}

// hasLabels checks that a block has as many labels as it is given names for.
func (l *loader) hasLabels(block *hclsyntax.Block, names ...string) bool {
	if len(block.Labels) == len(names) {
		return true
	}
	at := block.TypeRange
	if len(block.Labels) > len(names) {
		at = block.LabelRanges[len(names)]
	}
	detail := "Write " + blockForm(block.Type, names) + "."
	if block.Type == blockHandler && len(block.Labels) > 1 {
		detail += " To name it, set name inside it."
	}
	l.fail(at, fmt.Sprintf("%s takes %s", block.Type, [...]string{"no label", "one label", "two labels"}[len(names)]), detail)
	return false
}

func blockForm(kind string, labels []string) string {
	for _, label := range labels {
		kind += fmt.Sprintf(" %q", label)
	}
	return kind + " { … }"
}
