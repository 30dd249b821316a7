package expr

import (
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/runtime/model"
)

// Digest implements model.Expr. Layout and comments do not count.
func (b *bound) Digest() model.Digest {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", b.dir)
	// A heredoc ends only with its line.
	tokens, _ := hclsyntax.LexExpression(fmt.Appendln(nil, string(b.program.source)), "", hcl.InitialPos)
	for _, token := range tokens {
		if token.Type != hclsyntax.TokenComment && token.Type != hclsyntax.TokenNewline {
			fmt.Fprintf(hash, "%q", token.Bytes)
		}
	}
	for _, value := range b.program.constants {
		value.spell(hash)
	}
	return model.Digest(hash.Sum(nil))
}

// spell writes the value so that no other gives the same bytes. JSON would not
// do, as it cannot hold every string.
func (v Value) spell(to io.Writer) {
	if !v.isCollection() {
		fmt.Fprintf(to, "%d%q", v.Kind(), v.Text())
		return
	}
	fmt.Fprintf(to, "%d%q(", v.Kind(), v.Keys())
	for _, element := range v.Elements() {
		element.spell(to)
	}
	fmt.Fprint(to, ")")
}
