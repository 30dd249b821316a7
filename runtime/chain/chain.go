// Package chain runs an owner's handlers.
//
// As in Netty, a message travels from head to tail, and a reply travels back
// through the handlers that it has passed and that have an outbound side. A
// chain moves a whole batch through one handler at a time, and each message
// has its own outcome. What a message sends is held in its Exchange: it is for
// the chain's caller to store that, once the chain has succeeded.
package chain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/destination"
	"github.com/flowd/flowd/runtime/model"
)

// Type is a kind of handler, as a chain runs it.
type Type struct {
	api.Component
	New func(ctx context.Context, env Env, handler *model.Handler) (Step, error)
}

// Step is a running handler that sees whole exchanges. Most handlers need only
// the message, and are written against package api: see Adapt.
type Step interface {
	// Run sets Call.Err in each exchange. It runs on several goroutines at
	// once, and must not keep or reorder the batch.
	Run(ctx context.Context, batch []*Exchange)
}

// StepFunc is a Step that is a function.
type StepFunc func(ctx context.Context, batch []*Exchange)

// Run calls f.
func (f StepFunc) Run(ctx context.Context, batch []*Exchange) { f(ctx, batch) }

// Env is what a chain is built in.
type Env struct {
	api.Env
	Types        map[string]Type
	Destinations *destination.Set
	Poster       *destination.Poster
}

// Chain is a list of running handlers. It is safe for concurrent use.
type Chain struct {
	nodes []*node
	// all has the nodes of branches and called chains too.
	all []*node
}

// New starts the handlers.
func New(ctx context.Context, env Env, handlers []*model.Handler) (*Chain, error) {
	b := builder{env: env, chain: &Chain{}, called: map[*model.Chain][]*node{}}
	var err error
	if b.chain.nodes, err = b.build(ctx, handlers); err != nil {
		return nil, errors.Join(err, b.chain.Close())
	}
	return b.chain, nil
}

type builder struct {
	env    Env
	chain  *Chain
	called map[*model.Chain][]*node
}

func (b *builder) build(ctx context.Context, handlers []*model.Handler) ([]*node, error) {
	nodes := make([]*node, len(handlers))
	for i, handler := range handlers {
		n := &node{Handler: handler, Site: &Site{Name: handler.Name, Position: handler.Pos.String()}}
		if n.Site.Name == "" {
			n.Site.Name = handler.Type
		}
		if err := b.start(ctx, n); err != nil {
			return nil, err
		}
		nodes[i], b.chain.all = n, append(b.chain.all, n)
	}
	return nodes, nil
}

func (b *builder) start(ctx context.Context, n *node) (err error) {
	switch n.Type {
	case model.HandlerSwitch:
		branches := make([]branch, len(n.Cases))
		for i, c := range n.Cases {
			branches[i].condition = c.Condition
			if branches[i].nodes, err = b.build(ctx, c.Chain); err != nil {
				return err
			}
		}
		n.step, n.spec = switchStep(branches), api.Spec{Pure: true}
	case model.HandlerCall:
		nodes, built := b.called[n.Called]
		if !built {
			if nodes, err = b.build(ctx, n.Called.Handlers); err != nil {
				return err
			}
			b.called[n.Called] = nodes
		}
		n.step, n.spec = switchStep{{nodes: nodes}}, api.Spec{Pure: true}
	default:
		kind, known := b.env.Types[n.Type]
		if !known {
			return fmt.Errorf("%s: there is no handler %q", n.Pos, n.Type)
		}
		env := b.env
		env.Log = env.Log.With("handler", n.Site.Name)
		if n.step, err = kind.New(ctx, env, n.Handler); err != nil {
			return fmt.Errorf("%s: handler %q: %w", n.Pos, n.Site.Name, err)
		}
		n.spec = kind.Spec
	}
	return nil
}

// Run takes the batch through the chain, and leaves each outcome in its exchange.
func (c *Chain) Run(ctx context.Context, batch []*Exchange) { run(ctx, c.nodes, batch) }

func run(ctx context.Context, nodes []*node, batch []*Exchange) {
	for _, n := range nodes {
		if batch = without(batch, (*Exchange).over); len(batch) == 0 {
			return
		}
		n.run(ctx, batch)
	}
}

// without returns the batch less the exchanges that skip picks, and leaves
// the batch as it was. It calls skip once for each, in order.
func without(batch []*Exchange, skip func(*Exchange) bool) []*Exchange {
	i := slices.IndexFunc(batch, skip)
	if i < 0 {
		return batch
	}
	kept := append(make([]*Exchange, 0, len(batch)-1), batch[:i]...)
	for _, x := range batch[i+1:] {
		if !skip(x) {
			kept = append(kept, x)
		}
	}
	return kept
}

// Pure says that no handler of the chain waits, or has an effect outside.
func (c *Chain) Pure() bool {
	return !slices.ContainsFunc(c.all, func(n *node) bool { return !n.spec.Pure })
}

// Batches says whether the chain should be given many messages at a time: none
// of its handlers waits for each message in turn.
func (c *Chain) Batches() bool {
	return !slices.ContainsFunc(c.all, func(n *node) bool { return !n.spec.Pure && !n.spec.Batch })
}

// Busy returns the handlers that are waiting on something outside now.
func (c *Chain) Busy() []*Site {
	var sites []*Site
	for _, n := range c.all {
		if n.active.Load() > 0 {
			sites = append(sites, n.Site)
		}
	}
	return sites
}

// Close closes the handlers.
func (c *Chain) Close() (err error) {
	for _, n := range c.all {
		if closer, ok := n.step.(interface{ Close() error }); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	return err
}
