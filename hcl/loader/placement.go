package loader

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/flowd/flowd/runtime/model"
)

const handlerAggregate = "aggregate"

func aggregates(handler *model.Handler) bool { return handler.Type == handlerAggregate }

// remembersFor says whether the handler is a remember with that scope.
func remembersFor(handler *model.Handler, scope string) bool {
	var settings struct{ Scope string }
	return handler.Type == "remember" && json.Unmarshal(handler.Config.Fixed, &settings) == nil && settings.Scope == scope
}

// checkPlacements checks what handlers need of the owner that runs them.
func (l *loader) checkPlacements() {
	triggers := map[model.Ref]string{}
	for _, owner := range l.definition.Owners {
		triggers[owner.Ref] = owner.Type
	}
	sound := !l.failed() // Else a reply's to may be what is wrong.
	reported := map[model.Position]bool{}
	report := func(handler *model.Handler, summary, detail string) {
		if summary != "" && !reported[handler.Pos] {
			reported[handler.Pos] = true
			l.fail(l.places[handler], summary, detail)
		}
	}
	for _, owner := range l.definition.Owners {
		model.Walk(owner.Handlers(), func(handler *model.Handler) {
			summary, detail := misplaced(handler, owner, triggers)
			report(handler, summary, detail)
		})
		if sound {
			checkAnswers(owner, report)
		}
	}
}

// checkAnswers reports the handlers that could only ever run for a message with
// nobody to answer: a group, or what a file or a clock gave.
func checkAnswers(owner *model.Owner, report func(handler *model.Handler, summary, detail string)) {
	why, advice, nobody := "in "+string(owner.Ref)+", whose messages have no caller", "Give it a to, or use send.", owner.Chain
	if i := slices.IndexFunc(owner.Chain, func(h *model.Handler) bool { return aggregates(h) && h.Condition == nil }); i >= 0 {
		why, advice, nobody = "after aggregate, on a group, which has no caller", "Move it before aggregate.", owner.Chain[i+1:]
	} else if !slices.Contains([]string{"file", "stdin", "cron", "timer"}, owner.Type) {
		return
	}
	addressed := false // A plugin may give the message a reply_to.
	model.Walk(nobody, func(handler *model.Handler) {
		addressed = addressed || strings.Contains(handler.Type, ".")
		if handler.Type == "reply" && len(handler.Names["to"]) == 0 && !addressed || handler.Type == "close" {
			report(handler, handler.Type+" stands "+why, advice)
		}
	})
}

func misplaced(handler *model.Handler, owner *model.Owner, triggers map[model.Ref]string) (summary, detail string) {
	switch {
	case aggregates(handler) && !slices.Contains(owner.Chain, handler):
		return "aggregate stands only at the top level of an owner's chain",
			"The handlers after it run later, on a group. Move it there and give it a when, or send to a queue whose listener aggregates."
	case aggregates(handler) && handler.Into != "":
		return "aggregate takes no into", "The group becomes a new message. Remove into."
	case handler.Type == "again" && owner.Ref.Kind() != model.KindTrigger:
		return fmt.Sprintf("again runs in %s, which is not a trigger", owner.Ref), "To handle a message once more, send it to its queue."
	case remembersFor(handler, "owner") && owner.Listener != nil && owner.Listener.MaxWorkers > 1:
		return fmt.Sprintf("remember runs in %s, which has several workers", owner.Ref),
			"Each message must see the state that the one before left, so they run one at a time. Remove the listener's concurrency."
	case handler.Type == "arm" || handler.Type == "disarm":
		for _, ref := range handler.Names["trigger"] {
			if kind, known := triggers[ref]; known && kind != "deadline" {
				return fmt.Sprintf("%s is a %s trigger", ref, kind), fmt.Sprintf(`%s needs a trigger of the type "deadline".`, handler.Type)
			}
		}
	}
	return "", ""
}
