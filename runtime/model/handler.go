package model

import (
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

// The handlers that hold other handlers. A loader reads their structure.
const (
	HandlerSwitch = "switch"
	HandlerCall   = "call"
)

// Handler is a handler block.
type Handler struct {
	// Type is "set", or "ALIAS.NAME" for a plugin's handler.
	Type string   `json:"-"`
	Pos  Position `json:"-"`
	// moved is set by Follow.
	moved atomic.Pointer[Position]
	// Config holds the type's own settings, and Args has an expression for
	// each of Config.PerMessage.
	Config api.Config `json:"-"`
	Args   []Expr     `json:"-"`
	// Names lists, for each setting that takes a reference, every block that
	// its expression can give.
	Names map[string][]Ref `json:"-"`
	// Condition is when's compiled form, or nil if the handler always runs.
	Condition Expr `json:"-"`
	// Cases are a switch's case blocks and then its default.
	Cases []Case `json:"-"`
	// Called is the chain that a call runs. Calls of one chain share it, and
	// form no cycle.
	Called *Chain `json:"-"`

	Name    string        `json:"name" flowd:"fixed" doc:"What logs, status and dead letters call the handler. The default is its type."`
	When    bool          `json:"when" default:"true" doc:"The handler is skipped for a message if this is false."`
	Timeout time.Duration `json:"timeout" default:"20s" min:"1ms" flowd:"fixed" doc:"How long the handler may take."`
	Into    string        `json:"into" flowd:"fixed" doc:"Keeps the handler's output as result.NAME, and passes the message on as it was."`
}

// Case is one branch of a switch.
type Case struct {
	// Condition is nil for the default.
	Condition Expr
	Chain     []*Handler
}

// Chain is a chain block.
type Chain struct {
	Name     string
	Handlers []*Handler
}

// Walk visits each handler in chain, in its branches and in the chains that it
// calls, once.
func Walk(chain []*Handler, visit func(*Handler)) {
	seen := map[*Chain]bool{}
	var walk func([]*Handler)
	walk = func(handlers []*Handler) {
		for _, handler := range handlers {
			visit(handler)
			for _, branch := range handler.Cases {
				walk(branch.Chain)
			}
			if called := handler.Called; called != nil && !seen[called] {
				seen[called] = true
				walk(called.Handlers)
			}
		}
	}
	walk(chain)
}
