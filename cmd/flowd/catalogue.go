package main

import (
	"io"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/aggregate"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/deadline"
	"github.com/flowd/flowd/runtime/handler/basic"
	"github.com/flowd/flowd/runtime/handler/execcall"
	"github.com/flowd/flowd/runtime/handler/httpcall"
	"github.com/flowd/flowd/runtime/handler/mapping"
	"github.com/flowd/flowd/runtime/handler/messaging"
	"github.com/flowd/flowd/runtime/handler/output"
	"github.com/flowd/flowd/runtime/handler/stateful"
	"github.com/flowd/flowd/runtime/handler/throttle"
	"github.com/flowd/flowd/runtime/handler/transcode"
	"github.com/flowd/flowd/runtime/handler/validate"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/source/filesource"
	"github.com/flowd/flowd/runtime/source/httpsource"
	"github.com/flowd/flowd/runtime/source/netsource"
	"github.com/flowd/flowd/runtime/source/stdinsource"
	"github.com/flowd/flowd/runtime/trigger"
	"github.com/flowd/flowd/runtime/wheel"
)

// catalogue holds the components that flows can name.
type catalogue struct {
	handlers          []chain.Type
	sources, triggers []source.Type
}

// plainHandlers are the built-in handlers that a plugin could have provided.
func plainHandlers(stdout io.Writer) []api.HandlerType {
	return []api.HandlerType{
		basic.Fail(),
		basic.Log(),
		execcall.Type(),
		httpcall.Type(),
		mapping.Filter(),
		mapping.Set(),
		output.File(),
		output.Socket(),
		output.Stdout(stdout),
		throttle.Type(),
		transcode.Decode(),
		transcode.Encode(),
		validate.Type(),
	}
}

func builtIns(w *wheel.Wheel, stdin io.Reader, stdout io.Writer) catalogue {
	deadlines := new(deadline.Deadlines)
	c := catalogue{
		handlers: []chain.Type{
			aggregate.Type(),
			deadlines.Arm(),
			deadlines.Disarm(),
			messaging.Recover(),
			messaging.Reply(),
			messaging.Request(),
			messaging.Send(),
			stateful.Again(),
			stateful.Close(),
			stateful.Dedupe(),
			stateful.Remember(),
			stateful.Split(),
		},
		sources: []source.Type{
			filesource.Type(),
			httpsource.Type(),
			netsource.TCP(),
			netsource.UDP(),
			stdinsource.Type(stdin),
		},
		triggers: []source.Type{
			deadlines.Trigger(w),
			trigger.Cron(w),
			trigger.Timer(w),
		},
	}
	for _, handler := range plainHandlers(stdout) {
		c.handlers = append(c.handlers, chain.Adapt(handler))
	}
	return c
}

// add takes in a plugin's components, under its alias.
func (c *catalogue) add(alias string, offer *api.Offer) {
	for _, handler := range offer.Handlers {
		handler.Spec.Name = alias + "." + handler.Spec.Name
		c.handlers = append(c.handlers, chain.Adapt(handler))
	}
	for _, offered := range offer.Sources {
		offered.Spec.Name = alias + "." + offered.Spec.Name
		c.sources = append(c.sources, source.Adapt(offered))
	}
}

func (c *catalogue) components() (handlers, sources, triggers []api.Component) {
	for _, handler := range c.handlers {
		handlers = append(handlers, handler.Component)
	}
	for _, kind := range c.sources {
		sources = append(sources, kind.Component)
	}
	for _, kind := range c.triggers {
		triggers = append(triggers, kind.Component)
	}
	return handlers, sources, triggers
}
