package chain

import (
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/tap"
)

// tapPoint is where taps find a chain.
type tapPoint struct {
	hub   *tap.Hub
	owner model.Ref
	name  string
}

// tapping is an exchange's part in a run that a tap sees something of. Every
// exchange of that run has one, and its parts share it.
type tapping struct {
	// trace is nil for a message that was not picked.
	trace     *tap.Trace
	depth     int
	collected bool
}

// ShowTo lets the hub's taps on owner see the chain, under a name that is empty
// for the main one. Call it before the chain first runs.
func (c *Chain) ShowTo(hub *tap.Hub, owner model.Ref, name string) {
	if name == "" || len(c.all) > 0 {
		c.taps = tapPoint{hub, owner, name}
	}
}

// begin starts the traces of a run. Call its result when the run is over.
func (p tapPoint) begin(watchers tap.Watchers, batch []*Exchange) (end func()) {
	var picked []*Exchange
	for _, x := range batch {
		if trace := watchers.Pick(p.owner, &x.Message); trace != nil {
			x.tapping, picked = &tapping{trace: trace}, append(picked, x)
		}
	}
	if picked == nil {
		return func() {}
	}
	passed := new(tapping)
	for _, x := range batch {
		if x.tapping == nil {
			x.tapping = passed
		}
	}
	return func() {
		for _, x := range picked {
			outcome := x.outcome(x.Err, x.tapping.collected)
			if x.Recovered && x.Err == nil {
				outcome = control.OutcomeRecovered
			}
			x.tapping.trace.End(p.name, outcome, x.Err)
		}
		for _, x := range batch {
			x.tapping = nil
		}
	}
}

func (x *Exchange) outcome(err error, collected bool) string {
	switch {
	case err != nil:
		kind, _ := api.Classify(err)
		return kind.String()
	case collected:
		return control.OutcomeCollected
	case x.dropped:
		return control.OutcomeDropped
	}
	return control.OutcomeOK
}

// sighting is a picked exchange as a handler gets it.
type sighting struct {
	x              *Exchange
	before         api.Message
	sends, results int
	runs           bool
}

// show notes the handler in the traces of the offered exchanges, of which it is
// about to run some. Call its result when it has.
func (n *node) show(offered, running []*Exchange) (done func()) {
	var sightings []sighting
	for _, x := range offered {
		runs := len(running) > 0 && running[0] == x
		if runs {
			running = running[1:]
		}
		if x.tapping.trace != nil {
			sightings = append(sightings, sighting{x: x, before: x.Message, sends: len(x.Sends), results: len(x.Results), runs: runs})
		}
	}
	if _, branches := n.step.(*switchStep); branches {
		return n.showBranching(sightings)
	}
	started := time.Now()
	return func() {
		took := time.Since(started)
		for i := range sightings {
			n.note(&sightings[i], took)
		}
	}
}

// showBranching notes a switch or a call ahead of the handlers within it.
func (n *node) showBranching(sightings []sighting) (done func()) {
	depths := make([]int, len(sightings))
	for i := range sightings {
		depths[i] = sightings[i].x.tapping.depth
		n.note(&sightings[i], 0)
	}
	setDepths := func(more int) {
		for i, s := range sightings {
			s.x.tapping.depth = depths[i] + more
		}
	}
	setDepths(1)
	return func() { setDepths(0) }
}

func (n *node) note(s *sighting, took time.Duration) {
	x, tapping := s.x, s.x.tapping
	var err error
	if x.failedAt == n.Site {
		err = x.Whole().Err
	}
	collected := s.runs && err == nil && n.traits&Collects != 0
	step := control.Step{Handler: n.Site.Name, Position: n.Site.Position(), Depth: tapping.depth, Outcome: x.outcome(err, collected), Parts: len(x.parts)}
	if tapping.collected = tapping.collected || collected; s.runs {
		step.Took = took
	} else if err == nil {
		step.Outcome = control.OutcomeSkipped
	}
	for _, send := range x.Sends[s.sends:] {
		if send.To != nil && !slices.Contains(step.Sends, send.To.Ref) {
			step.Sends = append(step.Sends, send.To.Ref)
		}
	}
	var result *api.Message
	if len(x.Results) > s.results && err == nil {
		kept := x.Results[len(x.Results)-1]
		result = &api.Message{ID: x.Message.ID, Body: kept.Body, Headers: kept.Headers, Status: kept.Status, Priority: x.Message.Priority}
	}
	tapping.trace.Step(step, &s.before, &x.Message, result, err)
}
