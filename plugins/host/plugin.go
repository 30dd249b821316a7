// Package host runs plugins in processes of their own, and keeps them from
// hurting the daemon or losing a message.
//
// A Plugin has one or more instances. Each instance supervises one process at
// a time, and starts another when it dies. Whatever goes wrong with a process
// (a crash, a missed deadline, an answer that breaks the protocol) is dealt
// with in one way: its process group is killed, and the messages that it had
// are run again singly to find the one at fault. See isolate.go.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

// Options says which program to run, and how.
type Options struct {
	// Name is the plugin's label in the flow.
	Name string
	// Command is the program and its arguments: flowd-plugin-NAME if empty. A
	// bare name is looked for in Dir, beside flowd, then on PATH.
	Command []string
	// Dir is the folder of the flow file, and the program's working directory.
	Dir string
	// Env is the program's whole environment.
	Env map[string]string
	// SHA256, if set, is the program's digest in hex, checked at each launch.
	SHA256 string
	// Instances is how many processes share the calls: 1 if 0.
	Instances int
	// Log gets the program's output, and its restarts.
	Log *slog.Logger
}

// timing holds the supervisor's time limits.
type timing struct {
	start      time.Duration // From exec to a configured process.
	call       time.Duration // A call whose context has no deadline.
	grace      time.Duration // From a call's deadline to the kill.
	heartbeat  time.Duration // Between the checks of an idle process.
	firstDelay time.Duration // Before a restart; it doubles.
	maxDelay   time.Duration
}

func defaultTiming() timing {
	return timing{
		start: 15 * time.Second, call: 20 * time.Second, grace: 2 * time.Second,
		heartbeat: 5 * time.Second, firstDelay: 20 * time.Millisecond, maxDelay: 5 * time.Second,
	}
}

// Plugin is a running plugin. It is safe for concurrent use.
type Plugin struct {
	options   Options
	timing    timing
	log       *slog.Logger
	output    *output
	offer     *api.Offer
	pure      []string // The handlers whose own specs say Pure.
	instances []*instance

	life        context.Context // Ends at Close.
	end         context.CancelCauseFunc
	supervisors sync.WaitGroup

	config      atomic.Pointer[protocol.Config] // Nil until Configure.
	lastHandler atomic.Uint64
	turn        atomic.Uint64 // Rotates the instances.

	mu     sync.Mutex
	status api.PluginStatus
}

var errClosed = errors.New("it has been stopped")

// Launch starts the plugin's processes and reads what it offers. ctx bounds
// only the start.
func Launch(ctx context.Context, options Options) (*Plugin, error) {
	return launch(ctx, options, defaultTiming())
}

func launch(ctx context.Context, options Options, limits timing) (*Plugin, error) {
	if len(options.Command) == 0 {
		options.Command = []string{"flowd-plugin-" + options.Name}
	}
	p := &Plugin{options: options, timing: limits, log: cmp.Or(options.Log, slog.Default()).With("plugin", options.Name)}
	p.output = newOutput(p.log)
	p.life, p.end = context.WithCancelCause(context.Background())
	sweepSocketFolders(2 * defaultTiming().start)
	for range max(options.Instances, 1) {
		first, err := p.startProcess(ctx)
		if err == nil {
			in := newInstance(p, first)
			p.instances = append(p.instances, in)
			p.supervisors.Go(func() { in.supervise(first) })
			if p.offer == nil {
				p.offer, err = p.readOffer(first.description)
			}
		}
		if err != nil {
			return nil, errors.Join(p.named(err), p.Close())
		}
	}
	return p, nil
}

// Offer returns the plugin's components, whose work its processes do. Their
// checks may be used before Configure.
func (p *Plugin) Offer() *api.Offer { return p.offer }

// Configure gives the plugin its config block, now and after each restart.
func (p *Plugin) Configure(ctx context.Context, config api.Config) error {
	wire := protocol.ConfigOf(config)
	previous := p.config.Swap(wire)
	err := p.onEach(ctx, func(proc *process) error { return proc.configure(ctx, wire) })
	if err != nil {
		p.config.Store(previous)
	}
	return err
}

// onEach runs do on the process of each instance, waiting for any restart.
func (p *Plugin) onEach(ctx context.Context, do func(*process) error) error {
	for _, in := range p.instances {
		proc, err := in.await(ctx)
		if err != nil {
			return p.named(err)
		}
		if err := do(proc); err != nil {
			return err
		}
	}
	return nil
}

// Status says how the plugin is doing.
func (p *Plugin) Status() api.PluginStatus {
	p.mu.Lock()
	status := p.status
	p.mu.Unlock()
	status.PIDs = []int{}
	for _, in := range p.instances {
		if proc, _ := in.state(); proc != nil {
			status.PIDs = append(status.PIDs, proc.pid)
		}
	}
	return status
}

// Close stops the plugin's processes and their children, and waits for them.
// Calls in flight come back Unavailable. It is safe to call twice.
func (p *Plugin) Close() error {
	p.end(errClosed)
	p.supervisors.Wait()
	p.output.reportDropped()
	return nil
}

func (p *Plugin) record(change func(*api.PluginStatus)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.status)
}

func (p *Plugin) recordCall(took time.Duration) {
	p.record(func(status *api.PluginStatus) {
		status.Calls++
		weight := 1 / float64(min(status.Calls, 16))
		status.LatencyMillis += weight * (took.Seconds()*1000 - status.LatencyMillis)
	})
}

func (p *Plugin) named(err error) error { return fmt.Errorf("plugin %q: %w", p.options.Name, err) }

func (p *Plugin) unavailable(err error) error { return api.Unavailability(p.named(err), 0) }

// timeLeft returns how long a call with this context may take.
func (p *Plugin) timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return p.timing.call
}

// pick returns the least busy process that takes calls, with a share of its
// instance's gate, which the caller releases.
func (p *Plugin) pick() (*instance, *process, error) {
	var best *instance
	var chosen *process
	var why error
	first := int(p.turn.Add(1) % uint64(len(p.instances)))
	for i := range p.instances {
		in := p.instances[(first+i)%len(p.instances)]
		proc, err := in.state()
		switch {
		case proc == nil:
			why = err
		case chosen != nil && chosen.inFlight.Load() <= proc.inFlight.Load():
		case !in.gate.TryAcquire(1):
			why = errors.New("it is running messages singly, to find one that makes it crash")
		default:
			if best != nil {
				best.gate.Release(1)
			}
			best, chosen = in, proc
		}
	}
	if best == nil {
		return nil, nil, p.unavailable(why)
	}
	return best, chosen, nil
}
