package host

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

// wholeGate is the share of an instance's gate that shuts out all other calls.
const wholeGate = math.MaxInt32

// instance keeps one process of a plugin running.
type instance struct {
	plugin *Plugin
	// gate is shared by ordinary calls, and held whole while messages run
	// singly. Once someone waits for the whole, no more shares are given.
	gate *semaphore.Weighted

	mu      sync.Mutex
	current *process      // The latest to start. It may be dead.
	failure error         // Why the last start failed, if it did.
	started chan struct{} // Closed and replaced after each try to start.
}

func newInstance(p *Plugin, first *process) *instance {
	return &instance{plugin: p, gate: semaphore.NewWeighted(wholeGate), current: first, started: make(chan struct{})}
}

// state returns the live process, or why there is none.
func (in *instance) state() (*process, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.plugin.life.Err() != nil:
		return nil, errClosed
	case in.failure != nil:
		return nil, in.failure
	case in.current.life.Err() != nil:
		return nil, fmt.Errorf("it is restarting, because %w", context.Cause(in.current.life))
	}
	return in.current, nil
}

// await returns the live process. If there is none it waits for the outcome
// of the next start.
func (in *instance) await(ctx context.Context) (*process, error) {
	in.mu.Lock()
	started := in.started
	in.mu.Unlock()
	if proc, _ := in.state(); proc != nil {
		return proc, nil
	}
	select {
	case <-started:
	case <-in.plugin.life.Done():
	case <-ctx.Done():
	}
	return in.state()
}

// supervise replaces each process that dies, until the plugin is closed.
func (in *instance) supervise(proc *process) {
	p := in.plugin
	var delay time.Duration
	for {
		var err error
		if proc != nil {
			born := time.Now()
			in.watch(proc)
			err = proc.stop()
			if proc.succeeded.Load() || time.Since(born) > 2*p.timing.maxDelay {
				delay = 0
			}
		} else {
			_, err = in.state()
		}
		if p.life.Err() != nil {
			return
		}
		delay = min(max(2*delay, p.timing.firstDelay), p.timing.maxDelay)
		p.record(func(status *api.PluginStatus) { status.LastError, status.LastErrorAt = err.Error(), time.Now() })
		p.log.Error("the plugin is down, and will be restarted", "error", err, "delay", delay)
		select {
		case <-time.After(delay):
			proc = in.restart()
		case <-p.life.Done():
			return
		}
	}
}

// restart tries once to start a process, and tells those who wait for it.
func (in *instance) restart() *process {
	proc, err := in.plugin.startProcess(in.plugin.life)
	if err == nil {
		in.plugin.record(func(status *api.PluginStatus) { status.Restarts++ })
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.failure = err; err == nil {
		in.current = proc
	}
	close(in.started)
	in.started = make(chan struct{})
	return proc
}

// watch returns when the process dies or the plugin is closed. Meanwhile it
// finds a process that freezes while no call's deadline covers it.
func (in *instance) watch(proc *process) {
	p := in.plugin
	ticker := time.NewTicker(p.timing.heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-proc.life.Done():
			return
		case <-p.life.Done():
			return
		case <-ticker.C:
		}
		p.output.reportDropped()
		limit := 2*p.timing.heartbeat + p.timing.grace
		ctx, cancel := context.WithTimeout(p.life, limit)
		_, err := proc.client.Describe(ctx, &protocol.DescribeRequest{})
		cancel()
		if err != nil && p.life.Err() == nil && proc.inFlight.Load() == 0 {
			_ = proc.broke(fmt.Errorf("no answer to a heartbeat within %s: %w", limit, err)) // The process keeps the cause.
		}
	}
}
