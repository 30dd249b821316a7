package loader

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

func (l *loader) declareLocals(block *hclsyntax.Block) {
	for name, attribute := range block.Body.Attributes {
		l.declare(&declaration{kind: blockLocals, name: name, at: attribute.NameRange, source: attribute.Expr})
	}
	for _, inner := range block.Body.Blocks {
		l.partial = true
		l.fail(inner.TypeRange, "A local is a value, not a block", fmt.Sprintf("Write %s = { … }, with an equals sign.", inner.Type))
	}
}

// local computes the local d, and reports whether it has a value.
func (l *loader) local(d *declaration, from hcl.Range) bool {
	return l.once(d, from, func() (ok bool) {
		d.value, d.sensitive, ok = l.evaluate(d.source, scope{}, false)
		return ok
	})
}
