package loader

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

const onlyTCP = `Only a source of type "tcp" has connections.`

func hasConnections(owner *hclsyntax.Block) bool {
	return owner.Type == model.KindSource && owner.Labels[0] == "tcp"
}

// eventFields returns the events' blocks for an owner that has connections. It
// does so too for any other that has such a block, which readEvents explains.
func (l *loader) eventFields(owner *hclsyntax.Block) []api.Field {
	isEvent := func(inner *hclsyntax.Block) bool { return find(inner.Type, l.schema.events) != nil }
	if hasConnections(owner) || slices.ContainsFunc(owner.Body.Blocks, isEvent) {
		return l.schema.events
	}
	return nil
}

// readEvents reads the chains for a connection's events. In an owner that has
// no connections it reports them, and every handler that needs one.
func (l *loader) readEvents(owner *model.Owner, b *body) {
	connected := hasConnections(b.block)
	if b.block.Type == model.KindSource && l.sources.byName[b.block.Labels[0]] == nil {
		connected = true // Its type may be "tcp", misspelled.
	}
	for _, event := range l.schema.events {
		for _, block := range b.blocks(event.Name, 0) {
			if !connected {
				l.fail(block.TypeRange, fmt.Sprintf("%s takes no %s", title(b.block), event.Name), onlyTCP)
				continue
			}
			if event.Name == model.OnIdle && b.block.Body.Attributes["idle_timeout"] == nil && !b.bad["idle_timeout"] {
				l.fail(block.TypeRange, "on_idle would never run", `Give the source an idle_timeout, such as "60s".`)
			}
			if owner.Events == nil {
				owner.Events = map[string][]*model.Handler{}
			}
			owner.Events[event.Name], _ = l.readHandlers(l.open(block, scope{each: b.scope.each}, l.schema.chain))
		}
	}
	if connected {
		return
	}
	model.Walk(owner.Handlers(), func(handler *model.Handler) {
		if handler.Type == "close" || remembersFor(handler, "connection") {
			what, advice := "close", `To end a message's chain, use "filter" or "fail".`
			if handler.Type != what {
				what, advice = `remember with scope = "connection"`, "Remove scope, to keep the values for the owner."
			}
			l.fail(l.places[handler], fmt.Sprintf("%s runs in %s, which has no connections", what, title(b.block)), onlyTCP+" "+advice)
		}
	})
}
