package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/tests/servers"
)

// hop times a fresh daemon that drains a full queue into another.
type hop struct {
	// blocks, queue and listener are HCL: for the top level, the input queue and the listener.
	blocks, queue, listener string
	envelope                func(id int) control.Outgoing
	// takes picks the orders that the listener takes; nil is all.
	takes func(id int) bool
	// output is mapped unless it is set.
	output output
	order  ordering
	// failEvery, unless 0, says that each id that it divides fails once.
	failEvery int
	// wholeLife also reports the restart, and counts the filling toward peak memory.
	wholeLife bool
	// scraped asks for the metrics meanwhile.
	scraped bool
}

const hopFlow = outputFlow + `%s
queue "in" {
  %s
}
listener "hop" {
  from       = queue.in
  auto_start = false
  %s
  handler "send" { to = queue.out }
}
`

func (h hop) run(t *trial) (figures, error) {
	if h.output == nil {
		h.output = mapped
	}
	check := newChecker(t.count, h.output, h.takes)
	check.order = h.order
	d, fillMemory, err := t.restarted(fmt.Sprintf(hopFlow, h.blocks, h.queue, h.listener), "queue.in", h.envelope)
	if err != nil {
		return nil, err
	}
	var scraping errgroup.Group
	working, done := context.WithCancel(t.ctx)
	if h.scraped {
		scraping.Go(func() error { return d.scrapeUntil(working) })
	}
	var failures, wantFailures int64
	measured, err := d.work(check.missing, func(status control.Status) int64 {
		failures = status.Listeners["hop"].Failures
		return status.Queues["in"].Depth - int64(t.count-check.missing)
	}, "listener.hop")
	done()
	if err = errors.Join(err, scraping.Wait()); err != nil {
		return nil, err
	}
	if h.failEvery > 0 {
		wantFailures = int64((t.count + h.failEvery - 1) / h.failEvery)
	}
	if failures != wantFailures {
		return nil, d.explain(fmt.Errorf("the chain failed %d times, not %d", failures, wantFailures))
	}
	if h.wholeLife {
		measured[peakMemory] = max(measured[peakMemory], fillMemory)
		measured[readyTime] = d.readyAfter.Seconds() * 1e3
	}
	return measured, d.check(check)
}

const subscriberFlow = `listener "s%[1]d" {
  from       = topic.in
  auto_start = false
  %[2]s
  handler "file" { path = "out-%[1]d.jsonl" }
}
`

// fanOut times a fresh daemon that drains a topic's subscriptions.
func fanOut(subscriptions int) runner {
	return func(t *trial) (figures, error) {
		flow := "topic \"in\" {}\n"
		var listeners []model.Ref
		for i := range subscriptions {
			flow += fmt.Sprintf(subscriberFlow, i, mapping)
			listeners = append(listeners, model.Ref(fmt.Sprint("listener.s", i)))
		}
		d, _, err := t.restarted(flow, "topic.in", nil)
		if err != nil {
			return nil, err
		}
		measured, err := d.work(t.count*subscriptions, func(status control.Status) int64 { return status.Topics["in"].Depth }, listeners...)
		for i := 0; i < subscriptions && err == nil; i++ {
			err = checkMappedFile(t.path(fmt.Sprintf("out-%d.jsonl", i)), t.count)
		}
		return measured, err
	}
}

const fileFlow = `source "file" "in" {
  paths      = ["in.jsonl"]
  auto_start = false
  ` + mapping + `
  handler "file" { path = "out.jsonl" }
}
`

func fileToFile(t *trial) (figures, error) {
	if err := writeOrders(t.path("in.jsonl"), t.count); err != nil {
		return nil, err
	}
	d, err := t.startFlowd(fileFlow, nil)
	if err != nil {
		return nil, err
	}
	measured, err := d.work(t.count, func(status control.Status) int64 { return int64(t.count) - status.Sources["in"].Processed }, "source.in")
	if err != nil {
		return nil, err
	}
	return measured, checkMappedFile(t.path("out.jsonl"), t.count)
}

func postToAPI(connections int) runner {
	return func(t *trial) (figures, error) {
		d, err := t.startFlowd(outputFlow, nil)
		if err != nil {
			return nil, err
		}
		return d.post(d.address, "/v1/queues/out/messages", connections)
	}
}

const sourceFlow = outputFlow + `source "http" "in" {
  listen = %q
  path   = "/orders"
  handler "send" { to = queue.out }
}
`

func postToSource(connections int) runner {
	return func(t *trial) (figures, error) {
		address, err := servers.FreeAddress()
		if err != nil {
			return nil, err
		}
		d, err := t.startFlowd(fmt.Sprintf(sourceFlow, address), nil)
		if err != nil {
			return nil, err
		}
		return d.post(address, "/orders", connections)
	}
}

func (d *daemon) post(address, path string, connections int) (figures, error) {
	measured, err := postOrders(d.trial, address, path, connections, d.process)
	if err != nil {
		return nil, d.explain(err)
	}
	return measured, d.check(newChecker(d.trial.count, unchanged, nil))
}

const printFlow = `queue "in" {}
listener "print" {
  from = queue.in
  handler "stdout" {}
}
`

// idle has a new daemon print one order, and then watches it do nothing.
func idle(window time.Duration) runner {
	return func(t *trial) (figures, error) {
		var printed bytes.Buffer
		d, err := t.startFlowd(printFlow, &printed)
		if err != nil {
			return nil, err
		}
		if _, err := d.api.Publish(t.ctx, "queue.in", control.Outgoing{Body: newOrder(0).json()}); err != nil {
			return nil, d.explain(err)
		}
		time.Sleep(2 * settle)
		before, beforeErr := d.cpuTime()
		time.Sleep(window)
		after, afterErr := d.cpuTime()
		resident, err := memory(residentNow, d.process)
		if err := errors.Join(err, beforeErr, afterErr, d.stop()); err != nil {
			return nil, d.explain(err)
		}
		return figures{
			idleMemory: resident, idleCPU: 100 * (after - before).Seconds() / window.Seconds(), readyTime: d.readyAfter.Seconds() * 1e3,
		}, newChecker(1, unchanged, nil).lines(&printed)
	}
}

// latency sends an order at each interval, whether or not the last one has been
// answered, and times each from the start of its send until it is printed.
func latency(interval time.Duration) runner {
	return func(t *trial) (figures, error) {
		printed, stdout, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer printed.Close()
		d, err := t.startFlowd(printFlow, stdout)
		stdout.Close()
		if err != nil {
			return nil, err
		}
		began := time.Now()
		if err := printed.SetReadDeadline(began.Add(time.Duration(t.count)*interval + patience)); err != nil {
			return nil, err
		}

		sent, seen := make([]time.Time, t.count), make([]time.Time, t.count)
		group, ctx := errgroup.WithContext(t.ctx)
		group.Go(func() error {
			check, lines := newChecker(t.count, unchanged, nil), bufio.NewScanner(printed)
			for check.missing > 0 && lines.Scan() {
				now := time.Now()
				if err := check.see(lines.Bytes()); err != nil {
					return err
				}
				seen[check.latest] = now
			}
			return check.finish()
		})
		for id := 0; id < t.count && ctx.Err() == nil; id++ {
			body := newOrder(id).json()
			time.Sleep(time.Until(began.Add(time.Duration(id) * interval)))
			sent[id] = time.Now()
			group.Go(func() error {
				_, err := d.api.Publish(ctx, "queue.in", control.Outgoing{Body: body})
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, d.explain(err)
		}
		times := make([]time.Duration, t.count)
		for id := range times {
			times[id] = seen[id].Sub(sent[id])
		}
		return figures{messages: float64(t.count)}.withLatencies(times), nil
	}
}
