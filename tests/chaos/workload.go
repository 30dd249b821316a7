// Package chaos is the fault campaign. A seeded Workload drives real daemons
// through every stateful feature (workload.hcl, lanes.go), writes down what was
// accepted and what came out (ledger.go, watchers.go), and holds that against
// the promises of docs/delivery.md (feeds.go, check.go). The tests do the harm.
//
// A seed fixes the messages and the faults, but not how processes interleave.
package chaos

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

//go:embed workload.hcl
var flow string

const settings = `variable "listen" { default = %q }
locals {
  app    = %q
  window = %q
  after  = %q
  every  = %q
  odd    = "%d"
  even   = "%d"
}
%s`

const (
	// deadlineAfter and timerEvery are the settings of the flow's triggers.
	deadlineAfter = 1500 * time.Millisecond
	timerEvery    = 250 * time.Millisecond
	// callTimeout gives up on a daemon that is paused or cut off.
	callTimeout = 5 * time.Second
)

// Options shape a workload.
type Options struct {
	Seed uint64
	// Pace is the mean pause between two sends of each lane. The default, 100 ms,
	// makes about 200 messages a second.
	Pace time.Duration
	// Padding is the most bytes that a message is padded with, but for one in a
	// hundred, which gets up to 40,000. The default is 200.
	Padding int
	// Window is how long ids and dedupe keys are remembered. The default is an hour.
	Window time.Duration
	// Patience is how long Finish waits for what is missing while nothing else
	// arrives. The default is rig.Patience.
	Patience time.Duration
	// Blocks is more HCL, such as a broker block.
	Blocks string
}

// Workload sends to and receives from whichever of its daemons run, from New
// until Finish. Its methods are for the test's own goroutine.
type Workload struct {
	// Site holds its flows, and its daemons' data folder.
	Site *rig.Site

	options Options
	ledger  *ledger
	app     *httptest.Server
	web     *http.Client
	random  *rand.Rand
	// listen is for the http sources, unless a daemon is given another.
	listen string
	// odd and even count the reloads that have changed each half of the owners.
	odd, even int

	// stopSending lets each lane finish the send that it is at, and cancel does not.
	stopSending, cancel context.CancelFunc
	senders, watchers   sync.WaitGroup

	mu      sync.Mutex
	targets []target
}

// target is a daemon, and the address of its http sources.
type target struct {
	*rig.Daemon
	door string
}

// New returns a workload, which has no daemon yet.
func New(t testing.TB, options Options) *Workload {
	options.Pace = cmp.Or(options.Pace, 100*time.Millisecond)
	options.Window = cmp.Or(options.Window, time.Hour)
	options.Patience = cmp.Or(options.Patience, rig.Patience)
	options.Padding = cmp.Or(options.Padding, 200)
	listen, err := servers.FreeAddress()
	rig.Must(t, err)
	w := &Workload{
		listen: listen, Site: rig.NewSite(t, flow), options: options, ledger: newLedger(), random: rand.New(rand.NewPCG(options.Seed, 0)),
		web: &http.Client{Transport: &http.Transport{}},
	}
	w.app = httptest.NewServer(http.HandlerFunc(w.serveApp))
	w.Site.Write("lines.jsonl", "")
	w.writeSettings()

	ctx, cancel := context.WithCancel(context.Background())
	sending, stopSending := context.WithCancel(ctx)
	w.cancel, w.stopSending = cancel, stopSending
	for i, lane := range lanes {
		s := &sender{w: w, lane: lane.name, ctx: ctx, random: rand.New(rand.NewPCG(options.Seed, uint64(i+1)))}
		w.senders.Go(func() {
			for sleep(sending, time.Duration(s.random.Int64N(int64(2*options.Pace)))) {
				if _, found := w.pick(); found {
					lane.send(s)
				}
			}
		})
	}
	for _, watch := range []func(context.Context, target){w.collect, w.pull, w.tendDeadLetters} {
		w.watchers.Go(func() {
			for sleep(ctx, options.Pace/2) {
				if d, found := w.pick(); found {
					call, cancel := context.WithTimeout(ctx, callTimeout)
					watch(call, d)
					cancel()
				}
			}
		})
	}
	t.Cleanup(func() {
		w.halt()
		w.app.Close()
	})
	return w
}

func (w *Workload) halt() {
	w.cancel()
	w.senders.Wait()
	w.watchers.Wait()
	w.web.CloseIdleConnections()
}

func (w *Workload) writeSettings() {
	w.Site.Write("settings.hcl", fmt.Sprintf(settings, w.listen, w.app.URL, w.options.Window, deadlineAfter, timerEvery, w.odd, w.even, w.options.Blocks))
}

// Edit changes the flow's files so that the next reload or start replaces half
// of the owners, or all.
func (w *Workload) Edit() {
	halves := 1 + w.random.IntN(3)
	w.odd, w.even = w.odd+halves%2, w.even+halves/2
	w.writeSettings()
}

// Start starts a daemon on the site, and attaches it.
func (w *Workload) Start(args ...string) *rig.Daemon {
	w.Site.T.Helper()
	d := w.Site.Start(args...)
	w.Attach(d)
	return d
}

// Attach has the workload use a daemon that is ready, until that exits.
func (w *Workload) Attach(d *rig.Daemon) {
	w.Site.T.Helper()
	attached := target{Daemon: d, door: d.Address("source.door")}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.targets = append(w.targets, attached)
}

// pick returns one of the daemons that have not exited.
func (w *Workload) pick() (target, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.targets = slices.DeleteFunc(w.targets, target.Exited); len(w.targets) == 0 {
		return target{}, false
	}
	return w.targets[rand.IntN(len(w.targets))], true
}

// Kill kills a daemon, as a Fault.
func (w *Workload) Kill(d *rig.Daemon) {
	w.Site.T.Helper()
	defer w.Fault()()
	d.Kill()
}

// Fault notes that something worse than a clean stop begins, and lasts until
// over is called. A message that is under way then may repeat, unless it is
// transacted, or be lost if it is at_most_once. No other may.
func (w *Workload) Fault() (over func()) { return w.ledger.fault() }

// Counts returns what has happened so far.
func (w *Workload) Counts() Counts { return w.ledger.counts() }

// AwaitProgress waits until that many more messages have been accepted, and as
// many more effects have come out.
func (w *Workload) AwaitProgress(messages int) {
	w.Site.T.Helper()
	from := w.Counts()
	rig.Eventually(w.Site.T, "the workload to move on", func() bool {
		now := w.Counts()
		return now.Accepted >= from.Accepted+messages && now.Effects >= from.Effects+messages
	})
}

// Finish stops sending, waits until all has come out, and judges the whole run.
// At least one attached daemon must be running.
func (w *Workload) Finish() Report {
	// A lane that has gone dead would break no promise from then on.
	began, idle := time.Now(), []string(nil)
	w.await(func() bool {
		idle = w.ledger.idleSince(began)
		return len(idle) == 0 || time.Since(began) > rig.Patience
	})
	if len(idle) > 0 {
		w.ledger.note(Stall, "nothing more comes out of %s", strings.Join(idle, ", "))
	}
	w.stopSending()
	giveUp := time.AfterFunc(rig.Patience, w.cancel)
	w.senders.Wait()
	giveUp.Stop()

	end := time.Now()
	w.await(func() bool { return !w.ledger.report(end).Has(Loss) })
	// Nothing more is owed, but repeats may still be on their way.
	for _, stage := range stages {
		left := "no daemon gives its status"
		if !w.await(func() bool {
			if status, ok := w.status(); ok {
				left = stage(status)
			}
			return left == ""
		}) {
			w.ledger.note(Stall, "%s", left)
			break
		}
	}
	w.halt()
	return w.ledger.report(end)
}

// await waits until holds returns true, or no message has moved for too long.
func (w *Workload) await(holds func() bool) bool {
	moved, at := w.Counts().Effects, time.Now()
	for ; !holds(); time.Sleep(max(w.options.Pace/2, time.Duration(moved)*5*time.Microsecond)) {
		if now := w.Counts().Effects; now != moved {
			moved, at = now, time.Now()
		} else if time.Since(at) > w.options.Patience {
			return false
		}
	}
	return true
}

func (w *Workload) status() (control.Status, bool) {
	d, found := w.pick()
	if !found {
		return control.Status{}, false
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	status, err := d.Client.Status(ctx)
	return status, err == nil
}

// stages say what is left in each part of the flow, from its front to its end.
var stages = []func(control.Status) string{
	left("input.ordered", "input.fork", "input.twice", "input.deadlines", "input.questions", "input.lines", "ranked.timed", "ranked.pulled", "news"),
	func(s control.Status) string {
		if groups, due := s.Listeners["groups"], s.Triggers["due"]; groups.Aggregating+due.Armed+int64(groups.InFlight+due.InFlight) > 0 {
			return fmt.Sprintf("listener.groups is left at %+v, and trigger.due at %+v", groups, due)
		}
		return ""
	},
	left("copies", "echoes", "sequenced"), left("effects"), left("out"),
}

func left(destinations ...string) func(control.Status) string {
	return func(s control.Status) string {
		for _, name := range destinations {
			if depth := s.Queues[name].Depth + s.Topics[name].Depth; depth != 0 {
				return fmt.Sprintf("%s is left with a depth of %d", name, depth)
			}
		}
		return ""
	}
}

// sleep waits, and says whether ctx has lasted.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
