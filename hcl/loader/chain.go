package loader

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// maxChainLength bounds a chain block's handlers with its calls written out,
// which can double with each chain that calls another twice.
const maxChainLength = 10_000

// chain is a chain block. It is read once, apart from its callers, so it notes
// the results that it needs of them.
type chain struct {
	model.Chain
	// needs are the results that it reads and has not kept, with a place of each.
	needs map[string]hcl.Range
	// end is the scope after its last handler.
	end    scope
	length int
	// broken says that one of its calls has a mistake.
	called, broken bool
}

// chain returns the chain d, or nil if it cannot be called.
func (l *loader) chain(d *declaration, from hcl.Range) *chain {
	read := func() bool {
		c := &chain{Chain: model.Chain{Name: d.name}, needs: map[string]hcl.Range{}}
		d.chain = c
		c.Handlers, c.end = l.readHandlers(l.open(d.block, scope{chain: c, inOnError: true}, l.schema.chain))
		if c.length > maxChainLength {
			l.fail(d.at, fmt.Sprintf("%s runs more than %d handlers", d, maxChainLength), "That counts the chains that it calls, each time. Shorten it.")
		}
		return c.length <= maxChainLength && !c.broken
	}
	if !l.once(d, from, read) {
		return nil
	}
	return d.chain
}

func (l *loader) readCall(b *body, handler *model.Handler, in *scope) {
	var call callSettings
	s := l.decodeInto(&call, b, l.schema.call, false)
	handler.Config, handler.Names = api.Config{Fixed: marshal(s.fixed)}, s.names
	var called *chain
	if b.has("chain") {
		called = l.chain(l.declared[model.KindChain][call.Chain.Name()], b.at("chain"))
	}
	if called == nil {
		in.anyResult = true
		if in.chain != nil {
			in.chain.broken = true
		}
		return
	}
	called.called, handler.Called = true, &called.Chain
	for name, at := range called.needs {
		if !in.provides(name, at) {
			l.fail(at, fmt.Sprintf("No handler keeps result.%s before the call at %s", name, handler.Pos), resultHint(name, in.results))
		}
	}
	if in.chain != nil {
		in.chain.length += called.length
	} else {
		l.countHandlers(called.length, b.at("chain"))
	}
	in.keep(called.end.results...)
	in.anyResult = in.anyResult || called.end.anyResult
}

// checkUnusedChain reports the results that a chain could get from no caller.
func (l *loader) checkUnusedChain(d *declaration) {
	if !d.ok || d.chain.called || l.failed() { // A mistake elsewhere may hide its caller.
		return
	}
	for name, at := range d.chain.needs {
		if !l.results[name] {
			l.fail(at, "No handler keeps result."+name, resultHint(name, slices.Sorted(maps.Keys(l.results))))
		}
	}
}

func resultHint(name string, kept []string) string {
	if near := expr.Suggest(name, kept); near != "" {
		return didYouMean(near)
	}
	return fmt.Sprintf("Set into = %q on an earlier handler.", name)
}
