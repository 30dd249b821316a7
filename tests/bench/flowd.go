package main

import (
	"io"
	"strconv"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/tests/servers"
)

// pollInterval is how often flowd and its peers are asked how far they are.
const pollInterval = 10 * time.Millisecond

// daemon is a running flowd.
type daemon struct {
	*process
	trial   *trial
	api     *client.Client
	address string
	// readyAfter is the time from its launch until it was ready.
	readyAfter time.Duration
}

// startFlowd runs a flow on the trial's data, and returns once it is ready.
func (t *trial) startFlowd(flow string, stdout io.Writer) (*daemon, error) {
	address, err := servers.FreeAddress()
	if err != nil {
		return nil, err
	}
	if err := t.write("flow.hcl", flow); err != nil {
		return nil, err
	}
	d := &daemon{trial: t, api: client.New(address, ""), address: address}
	began := time.Now()
	if d.process, err = t.start("flowd", stdout, t.settings.flowd, "run", "flow.hcl", "--api", address); err != nil {
		return nil, err
	}
	err = d.awaitSuccess(func() error { return d.api.Ready(t.ctx) })
	d.readyAfter = time.Since(began)
	return d, err
}

// laneRun is how many orders in a row share a lane, and so their headers.
const laneRun = 100

// lane spreads the orders over 0 to 9.
func lane(id int) int { return id / laneRun % 10 }

func laneHeader(id int) control.Outgoing {
	return control.Outgoing{Headers: api.Headers{{Name: "lane", Value: strconv.Itoa(lane(id))}}}
}

// fill sends the trial's orders. Unless envelope is nil, it gives each lane's headers.
func (d *daemon) fill(to model.Ref, envelope func(id int) control.Outgoing) error {
	size := laneRun
	if envelope == nil {
		size, envelope = 4000, func(int) control.Outgoing { return control.Outgoing{} }
	}
	for first := 0; first < d.trial.count; first += size {
		lines := make([][]byte, min(size, d.trial.count-first))
		for i := range lines {
			lines[i] = newOrder(first + i).json()
		}
		if err := d.api.PublishLines(d.trial.ctx, to, envelope(first), lines, first); err != nil {
			return d.explain(err)
		}
	}
	return nil
}

// restarted fills a destination, and returns a fresh daemon on that data, and
// the peak memory of the one that filled it.
func (t *trial) restarted(flow string, to model.Ref, envelope func(id int) control.Outgoing) (fresh *daemon, fillMemory float64, err error) {
	d, err := t.startFlowd(flow, nil)
	if err != nil {
		return nil, 0, err
	}
	if err := d.fill(to, envelope); err != nil {
		return nil, 0, err
	}
	if fillMemory, err = memory(residentPeak, d.process); err != nil {
		return nil, 0, err
	}
	if err := d.stop(); err != nil {
		return nil, 0, err
	}
	fresh, err = t.startFlowd(flow, nil)
	return fresh, fillMemory, err
}

// work starts owners, and times count messages: until left finds nothing left to do.
func (d *daemon) work(count int, left func(control.Status) int64, owners ...model.Ref) (figures, error) {
	finish := d.meter()
	for _, owner := range owners {
		if err := d.api.Start(d.trial.ctx, owner); err != nil {
			return nil, d.explain(err)
		}
	}
	err := d.await(pollInterval, func() (int64, error) {
		status, err := d.api.Status(d.trial.ctx)
		return left(status), err
	})
	if err != nil {
		return nil, err
	}
	return finish(count)
}

// outputFlow is the queue that a run fills, and what empties it afterwards.
const outputFlow = `queue "out" {}
listener "check" {
  from       = queue.out
  auto_start = false
  handler "file" { path = "out.jsonl" }
}
`

// check checks all that is in the queue of outputFlow.
func (d *daemon) check(c *checker) error {
	if _, err := d.work(c.missing, func(status control.Status) int64 { return status.Queues["out"].Depth }, "listener.check"); err != nil {
		return err
	}
	return d.explain(c.file(d.trial.path("out.jsonl")))
}
