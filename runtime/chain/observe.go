package chain

import (
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// Observer measures or traces chains. It is asked as a chain is built, and
// returns what is to run in place of run: run itself, or a function that calls
// it once with the same batch. So what nobody observes costs nothing.
type Observer interface {
	// Chain wraps each run of one of the owner's chains. Afterwards
	// Exchange.Outcome says how it ended.
	Chain(owner model.Ref, run StepFunc) StepFunc
	// Handler wraps each run of a handler, with its when and its settings.
	// Afterwards Exchange.OutcomeAt says how it ended.
	Handler(owner model.Ref, handler *model.Handler, site *Site, run StepFunc) StepFunc
}

func (c *Chain) observe(env Env) {
	owner := model.Ref(env.Owner)
	c.whole = c.runWhole
	for _, n := range c.all {
		n.observed = n.run
	}
	if len(c.all) == 0 {
		return // It is an on_error that was not given.
	}
	for _, observer := range env.Observers {
		c.whole = observer.Chain(owner, c.whole)
		for _, n := range c.all {
			n.observed = observer.Handler(owner, n.Handler, n.Site, n.observed)
		}
	}
}

// Outcome says how the chain ended for x, as control.Step does.
func (x *Exchange) Outcome() (string, error) {
	if x.Recovered && x.Err == nil {
		return control.OutcomeRecovered, nil
	}
	return x.outcome(x.Err, false), x.Err
}

// OutcomeAt says the same of the handler that x has just been through.
func (x *Exchange) OutcomeAt(site *Site) (string, error) {
	switch {
	case x.failedAt == site:
		err := x.Whole().Err
		return x.outcome(err, false), err
	case !x.ran:
		return control.OutcomeSkipped, nil
	}
	return x.outcome(nil, false), nil
}

// Passed is a quick test that OutcomeAt is control.OutcomeOK.
func (x *Exchange) Passed(site *Site) bool { return x.ran && !x.dropped && x.failedAt != site }
