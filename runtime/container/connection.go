package container

import (
	"context"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/source"
)

// connection is a source.Connection.
type connection struct {
	container *Container
	// memory has the connection's values, and the owner's as they last were.
	memory *chain.Memory
}

// Connect implements source.Inlet.
func (c *Container) Connect() source.Connection { return &connection{container: c} }

func (n *connection) Call(ctx context.Context, frames []*api.Message, spare []source.Outcome) []source.Outcome {
	return n.container.call(ctx, n.container.Chain, frames, n, spare)
}

func (n *connection) Has(event string) bool { return n.container.Events[event] != nil }

func (n *connection) Event(ctx context.Context, name string, message *api.Message) source.Outcome {
	handlers := n.container.Events[name]
	if handlers == nil {
		return source.Outcome{}
	}
	return n.container.call(ctx, handlers, []*api.Message{message}, n, nil)[0]
}

// recall returns the owner's memory joined with the connection's, if there is one.
func (n *connection) recall(owner *memory) *chain.Memory {
	if n == nil || n.memory == nil {
		return owner.current
	}
	if owner.shared() {
		values, _ := owner.current.Values()
		return chain.NewMemory(values, n.memory.Connection)
	}
	return n.memory
}
