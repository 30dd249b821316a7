package engine

import (
	"maps"
	"slices"

	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

// cyclesOf returns, for each destination that a listener takes from, the cycle
// that its listeners' sends are in.
func cyclesOf(definition *model.Definition) map[model.Ref]destination.Cycle {
	next, repliers := sendsOf(definition)
	replies, cycles := upstreamOf(repliers, next), map[model.Ref]destination.Cycle{}
	for ref, component := range componentsOf(next) {
		cycles[ref] = destination.Cycle{Sends: component, Replies: replies}
	}
	return cycles
}

// upstreamOf returns refs, and the destinations whose messages can reach one.
func upstreamOf(refs []model.Ref, next map[model.Ref][]model.Ref) map[model.Ref]bool {
	before, found := map[model.Ref][]model.Ref{}, map[model.Ref]bool{}
	for from, targets := range next {
		for _, to := range targets {
			before[to] = append(before[to], from)
		}
	}
	for ; len(refs) > 0; refs = refs[1:] {
		if ref := refs[0]; !found[ref] {
			found[ref], refs = true, append(refs, before[ref]...)
		}
	}
	return found
}

// componentsOf returns, for each destination, those from which messages can
// come back to it, itself included. These are the strongly connected components
// of the graph of sends, found by Tarjan's algorithm.
func componentsOf(next map[model.Ref][]model.Ref) map[model.Ref]map[model.Ref]bool {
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

// sendsOf returns where the listeners of each destination can send, and the
// destinations whose listeners reply. Replies count as going to every
// destination that a flow names for them.
func sendsOf(definition *model.Definition) (map[model.Ref][]model.Ref, []model.Ref) {
	var replyTargets []model.Ref
	next, repliers := map[model.Ref][]model.Ref{}, map[model.Ref]bool{}
	for _, owner := range definition.Owners {
		model.Walk(owner.Handlers(), func(handler *model.Handler) {
			replyTargets = append(replyTargets, handler.Names["reply_to"]...)
			if owner.Listener != nil {
				from := owner.Listener.From
				next[from] = append(next[from], handler.Names["to"]...)
				if handler.Type == "reply" {
					repliers[from] = true
				}
			}
		})
	}
	for from := range repliers {
		next[from] = append(next[from], replyTargets...)
	}
	return next, slices.Collect(maps.Keys(repliers))
}
