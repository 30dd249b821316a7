package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/flowd/flowd/runtime/control"
)

// printStamped prints an order after its timestamp.
const printStamped = `handler "set" { text = "${msg.timestamp} ${text}" }
  handler "stdout" {}`

// stride is a prime that scatters neighbouring orders over a spread.
const stride = 7919

const delayFlow = `queue "in" {}
queue "later" {}
listener "put" {
  from       = queue.in
  auto_start = false
  handler "send" {
    to    = queue.later
    delay = "${%d + body.id * %d %% %d}ms"
  }
}
listener "print" {
  from = queue.later
  ` + printStamped + `
}
`

// spread gives each order its own delay: least, and up to width more.
type spread struct{ least, width time.Duration }

func (s spread) flow() string {
	return fmt.Sprintf(delayFlow, s.least.Milliseconds(), stride, s.width.Milliseconds())
}

func (s spread) due(id int, sent time.Time) time.Time {
	return sent.Add(s.least + time.Duration(id*stride)*time.Millisecond%s.width)
}

// arrival is when an order was due, and how much later it was printed.
type arrival struct {
	due  time.Time
	late time.Duration
}

// printout reads what the daemons of a trial print with printStamped. It fails
// if an order is wrong, repeated or early.
type printout struct {
	stdout *os.File
	done   chan struct{}
	// These may be read after end.
	check    *checker
	arrivals []arrival
	err      error
}

func newPrintout(t *trial, due func(id int, stamp time.Time) time.Time) (*printout, error) {
	printed, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &printout{stdout: stdout, done: make(chan struct{}), check: newChecker(t.count, unchanged, nil)}
	go func() {
		defer close(p.done)
		defer printed.Close()
		p.err = p.read(printed, time.Now, due)
		_, _ = io.Copy(io.Discard, printed) // After a fault the daemon must still be able to finish.
	}()
	return p, nil
}

func (p *printout) read(printed io.Reader, now func() time.Time, due func(int, time.Time) time.Time) error {
	lines := bufio.NewScanner(printed)
	lines.Buffer(make([]byte, 1<<20), 1<<20)
	for lines.Scan() {
		seen := now()
		text, body, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		stamp, err := time.Parse(time.RFC3339Nano, string(text))
		if err := errors.Join(err, p.check.see(body)); err != nil {
			return err
		}
		at := due(p.check.latest, stamp)
		if seen.Before(at) {
			return fmt.Errorf("order %d came %s early", p.check.latest, at.Sub(seen))
		}
		p.arrivals = append(p.arrivals, arrival{at, seen.Sub(at)})
	}
	return lines.Err()
}

// end stops the last daemon, and reads all that is left.
func (p *printout) end(d *daemon) error {
	if err := errors.Join(d.stop(), p.stdout.Close()); err != nil {
		return err
	}
	<-p.done
	return p.err
}

// putAll starts a flow, and has its listener "put" take the trial's orders.
func (p *printout) putAll(t *trial, flow string) (*daemon, figures, error) {
	d, err := t.startFlowd(flow, p.stdout)
	if err != nil {
		return nil, nil, err
	}
	if err := d.fill("queue.in", nil); err != nil {
		return nil, nil, err
	}
	measured, err := d.work(t.count, func(status control.Status) int64 { return status.Queues["in"].Depth }, "listener.put")
	return d, measured, err
}

// restart stops d, and runs flow until left finds nothing left to do. It returns
// how long that took from the launch, and counts both daemons toward peak memory.
func (p *printout) restart(d *daemon, flow string, measured figures, left func(control.Status) int64) (*daemon, time.Duration, error) {
	peak, err := memory(residentPeak, d.process)
	if err := errors.Join(err, d.stop()); err != nil {
		return nil, 0, err
	}
	began := time.Now()
	if d, err = d.trial.startFlowd(flow, p.stdout); err != nil {
		return nil, 0, err
	}
	after, err := d.work(d.trial.count, left)
	measured[peakMemory] = max(measured[peakMemory], peak, after[peakMemory])
	return d, time.Since(began), err
}

// timers has a thousand orders come due each second, and times those of a
// window that opens once all are waiting. Its messages are those left after it.
func timers(window time.Duration) runner {
	return func(t *trial) (figures, error) {
		delays := spread{time.Millisecond, time.Duration(t.count) * time.Millisecond}
		p, err := newPrintout(t, delays.due)
		if err != nil {
			return nil, err
		}
		defer p.stdout.Close()
		d, _, err := p.putAll(t, delays.flow())
		if err != nil {
			return nil, err
		}
		opened := time.Now()
		time.Sleep(window + time.Second)
		peak, err := memory(residentPeak, d.process)
		if err := errors.Join(err, p.end(d)); err != nil {
			return nil, err
		}
		// Each was sent before the window opened, so these were due before it closed.
		for id, missing := range p.check.due {
			if missing && delays.due(id, opened).Before(opened.Add(window)) {
				return nil, fmt.Errorf("order %d was not out a second after its time", id)
			}
		}
		var times []time.Duration
		for _, a := range p.arrivals {
			if a.due.After(opened) && a.due.Before(opened.Add(window)) {
				times = append(times, a.late)
			}
		}
		if len(times) == 0 {
			return nil, errors.New("no order came due while it was watched; raise -n")
		}
		return figures{messages: float64(p.check.missing), peakMemory: peak}.withLatencies(times), nil
	}
}

// pendingDelays delays the orders, restarts, and waits for them all. Its rate is
// that of delaying them, and its messages are those that waited through the restart.
func pendingDelays(delays spread) runner {
	return func(t *trial) (figures, error) {
		p, err := newPrintout(t, delays.due)
		if err != nil {
			return nil, err
		}
		defer p.stdout.Close()
		d, measured, err := p.putAll(t, delays.flow())
		if err != nil {
			return nil, err
		}
		var most int64
		d, _, err = p.restart(d, delays.flow(), measured, func(status control.Status) int64 {
			most = max(most, status.Queues["later"].Delayed)
			return status.Queues["later"].Depth
		})
		if err != nil {
			return nil, err
		}
		if err := p.end(d); err != nil {
			return nil, err
		}
		measured[messages], measured[readyTime] = float64(min(most, int64(t.count))), d.readyAfter.Seconds()*1e3
		return measured, p.check.finish()
	}
}

const deadlineFlow = `queue "in" {}
listener "put" {
  from       = queue.in
  auto_start = false
  handler "arm" {
    trigger = trigger.late
    key     = body.id
  }
}
trigger "deadline" "late" {
  after = %q
  ` + printStamped + `
}
`

// pendingDeadlines arms a deadline for each order, and restarts: it is ready
// once it knows them all. A second restart shortens them, so that all fire.
// Its rate is that of arming them.
func pendingDeadlines(t *trial) (figures, error) {
	p, err := newPrintout(t, func(_ int, due time.Time) time.Time { return due })
	if err != nil {
		return nil, err
	}
	defer p.stdout.Close()
	flow := fmt.Sprintf(deadlineFlow, "1h")
	d, measured, err := p.putAll(t, flow)
	if err != nil {
		return nil, err
	}
	d, ready, err := p.restart(d, flow, measured, func(status control.Status) int64 { return int64(t.count) - status.Triggers["late"].Armed })
	if err != nil {
		return nil, err
	}
	measured[readyTime] = ready.Seconds() * 1e3
	d, _, err = p.restart(d, fmt.Sprintf(deadlineFlow, "1ms"), measured, func(status control.Status) int64 {
		return int64(t.count) - status.Triggers["late"].Processed
	})
	if err != nil {
		return nil, err
	}
	if err := p.end(d); err != nil {
		return nil, err
	}
	return measured, p.check.finish()
}
