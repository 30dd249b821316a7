package loader

import (
	"fmt"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/runtime/model"
)

// readHandlers reads the handler blocks of b, and returns the scope of what
// follows them.
func (l *loader) readHandlers(b *body) ([]*model.Handler, scope) {
	in := b.scope
	in.anyResult = in.anyResult || b.bad[blockHandler]
	var handlers []*model.Handler
	for _, block := range b.blocks(blockHandler, 1) {
		if l.countHandlers(1, block.DefRange()); l.totals.exceeded {
			in.anyResult = true
			break
		}
		handlers = append(handlers, l.readHandler(block, &in))
	}
	return handlers, in
}

// readHandler reads one handler, and adds the results that it keeps to in.
func (l *loader) readHandler(block *hclsyntax.Block, in *scope) *model.Handler {
	handler := &model.Handler{Type: block.Labels[0], Pos: position(block.TypeRange)}
	if l.places[handler] = block.DefRange(); in.chain != nil {
		in.chain.length++
	}
	component := l.typeOf(block, l.handlers)
	var b *body
	if component == nil { // What every handler takes can be checked all the same.
		b = newBody(block, *in)
		in.anyResult = in.anyResult || len(block.Body.Blocks) > 0 || block.Body.Attributes["chain"] != nil
	} else {
		b = l.open(block, *in, component.Spec.Fields, l.schema.handler)
	}

	switch {
	case component == nil:
	case handler.Type == model.HandlerSwitch:
		handler.Cases = l.readSwitch(b, in)
	case handler.Type == model.HandlerCall:
		l.readCall(b, handler, in)
	default:
		var s *settings
		handler.Config, s = l.configure(b, component, true)
		handler.Args, handler.Names = s.args, s.names
		l.checkHandler(b, handler)
		l.checkFrameLength(handler.Type, handler.Config, b)
	}

	s := l.decodeInto(handler, b, l.schema.handler, true)
	if !handler.When || len(s.args) > 0 {
		handler.Condition = s.expression(b, l.schema.handler, "when")
	}
	if handler.Name == "" {
		handler.Name = handler.Type
	}
	if b.has("into") && !hclsyntax.ValidIdentifier(handler.Into) {
		l.reject(b, "into", b.at("into"), "Invalid into", `It is read as result.NAME, so it must be a name such as "crm", which starts with a letter.`)
	}
	in.anyResult = in.anyResult || b.bad["into"]
	if b.has("into") {
		l.results[handler.Into] = true
		in.keep(handler.Into)
	}
	if aggregates(handler) && handler.Condition == nil {
		in.results = nil // A group is a new message.
	}
	return handler
}

// checkHandler checks what a built-in handler needs of its surroundings.
func (l *loader) checkHandler(b *body, handler *model.Handler) {
	switch {
	case handler.Type == "recover" && !b.scope.inOnError:
		l.fail(b.block.LabelRanges[0], "recover stands outside on_error", "There is no error to recover from here. Move it into an on_error block.")
	case handler.Type == "send" && b.has("priority"):
		for _, ref := range handler.Names["to"] {
			if to := l.destinationFor(ref, "priorities"); to != nil && !to.Priorities {
				l.fail(b.given["priority"].name, fmt.Sprintf("%s has no priorities", ref),
					fmt.Sprintf("priority would have no effect. Set priorities = true at %s, or remove priority.", to.Pos))
				return
			}
		}
	}
}

// readSwitch reads a switch's branches. A result that any of them keeps can be
// read after the switch, but not in another branch.
func (l *loader) readSwitch(b *body, after *scope) []model.Case {
	var cases []model.Case
	var fallback *hclsyntax.Block
	after.anyResult = after.anyResult || len(b.bad) > 0
	for _, block := range b.block.Body.Blocks {
		var branch model.Case
		var inner *body
		switch {
		case len(block.Labels) > 0:
			continue
		case block.Type == "default":
			inner, fallback = l.open(block, b.scope, l.schema.chain), block
		case block.Type == "case":
			if fallback != nil {
				l.fail(fallback.TypeRange, "default stands before a case", "Move it to the end of the switch.")
			}
			when := l.schema.condition
			inner = l.open(block, b.scope, when, l.schema.chain)
			branch.Condition = l.decode(inner, when, true).expression(inner, when, "when")
		default:
			continue
		}
		var end scope
		branch.Chain, end = l.readHandlers(inner)
		after.keep(end.results...)
		after.anyResult = after.anyResult || end.anyResult
		cases = append(cases, branch)
	}
	return cases
}
