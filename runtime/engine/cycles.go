package engine

import (
	"github.com/flowd/flowd/runtime/model"
)

// cyclesOf returns, for each destination that a listener takes from, those from
// which messages can come back to it, itself included. These are the strongly
// connected components of the graph of sends, found by Tarjan's algorithm.
func cyclesOf(definition *model.Definition) map[model.Ref]map[model.Ref]bool {
	next := sendsOf(definition)
	cycles := map[model.Ref]map[model.Ref]bool{}
	order := map[model.Ref]int{}
	var stack []model.Ref
	var visit func(model.Ref) int
	visit = func(ref model.Ref) (lowest int) {
		depth := len(stack)
		lowest = len(order) + 1
		order[ref], stack = lowest, append(stack, ref)
		for _, to := range next[ref] {
			if order[to] == 0 {
				lowest = min(lowest, visit(to))
			} else if cycles[to] == nil {
				lowest = min(lowest, order[to])
			}
		}
		if lowest == order[ref] {
			component := map[model.Ref]bool{}
			for _, member := range stack[depth:] {
				component[member], cycles[member] = true, component
			}
			stack = stack[:depth]
		}
		return lowest
	}
	for ref := range next {
		if order[ref] == 0 {
			visit(ref)
		}
	}
	return cycles
}

// sendsOf returns where the listeners of each destination can send. A reply can
// go wherever a reply_to leads, and one that comes from outside is not known:
// so replies count as going to every destination that a flow names for them.
func sendsOf(definition *model.Definition) map[model.Ref][]model.Ref {
	var replyTargets []model.Ref
	next, repliers := map[model.Ref][]model.Ref{}, map[model.Ref]bool{}
	for _, owner := range definition.Owners {
		model.Walk(owner.Handlers(), func(handler *model.Handler) {
			replyTargets = append(replyTargets, handler.Names["reply_to"]...)
			if owner.Listener != nil {
				from := owner.Listener.From
				next[from] = append(next[from], handler.Names["to"]...)
				repliers[from] = repliers[from] || handler.Type == "reply"
			}
		})
	}
	for from, replies := range repliers {
		if replies {
			next[from] = append(next[from], replyTargets...)
		}
	}
	return next
}
