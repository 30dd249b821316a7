package main

import (
	"time"

	"github.com/flowd/flowd/runtime/control"
)

// workload is one thing that is measured.
type workload struct {
	name, about string
	// scale is its messages as a share of -n; 0 is 1.
	scale float64
	// runs is how many of flowd's to take the median of, unless -runs asks for more.
	runs  int
	flowd runner
	// needs, if set, says how to get what flowd's run lacks, or "".
	needs func(settings) string
	peers []contender
	// peersOf names the workload just before, if its peers do the same work.
	peersOf string
	targets []target
}

// runner measures one run, and checks its output.
type runner func(*trial) (figures, error)

// plainHop is the workload that its variants are compared with.
const plainHop = "hop"

// closeCall is how many runs are made of what is short, and judged by a margin
// that one run's noise would hide.
const closeCall = 3

const (
	mapping = `handler "set" {
    body = { id = body.id, who = upper(body.customer.name), region = body.region, total = body.total * 2, vip = body.customer.tier == "gold" }
  }`
	failOnce = `retry { delay = "50ms" }
  handler "fail" {
    when    = msg.attempt == 1 && body.id % 100 == 0
    message = "the first attempt fails"
  }
  `
)

func workloads() []workload {
	halfTheHop := []target{{metric: rate, least: 0.5, of: plainHop}}
	return append([]workload{{
		name: plainHop, about: "queue, mapping, queue", runs: closeCall,
		flowd:   hop{listener: mapping}.run,
		peers:   append(bentos(bentoHop(bentoMapping, mapped), 0.2, 0.04), activeMQ(activeMQHop)),
		targets: []target{{metric: rate, least: 3, of: bentoUnsynced}, {metric: peakMemory, most: 150}},
	}, {
		name: "transacted", about: "the hop, transacted",
		flowd: hop{listener: `delivery = "transacted"` + "\n" + mapping}.run, peersOf: plainHop,
		targets: []target{{metric: rate, least: 5, of: activeMQName}},
	}, {
		name: "retry", about: "the hop, with 1% failing once and retried after 50 ms", runs: closeCall,
		flowd:   hop{listener: failOnce + mapping, failEvery: 100}.run,
		targets: []target{{metric: rate, least: 0.75, of: plainHop}},
	}, {
		name: "order-by", about: "the hop with 8 workers, in order for each of 50,000 keys",
		flowd:   hop{listener: "concurrency = 8\norder_by = body.customer.id\n" + mapping, order: byCustomer}.run,
		targets: halfTheHop,
	}, {
		name: "order-by-one", about: "the hop, in order for one key: each message waits for the sync of the one before", scale: 0.006,
		flowd: hop{listener: "order_by = 1\n" + mapping, order: func(o order) (key, rank int) { return 0, o.id }}.run,
	}, {
		name: "selector", about: "the hop with a selector that leaves a tenth behind",
		flowd: hop{
			listener: `selector = "lane < 9 AND lane IS NOT NULL"` + "\n" + mapping,
			envelope: laneHeader, takes: func(id int) bool { return lane(id) < 9 },
		}.run,
		targets: halfTheHop,
	}, {
		name: "priorities", about: "the hop over 10 priorities",
		flowd: hop{
			queue: "priorities = true", listener: mapping, order: byPriority,
			envelope: func(id int) control.Outgoing { return control.Outgoing{Priority: new(lane(id))} },
		}.run,
		targets: halfTheHop,
	}, {
		name: "fan-out", about: "a topic to 10 durable subscriptions, each mapping to a file; deliveries", scale: 0.2,
		flowd:   fanOut(10),
		targets: []target{{metric: rate, least: 1, of: plainHop}},
	}, scaleOut(), metricsCost(), {
		name: "plugin", about: "queue, upper-casing in another process, queue",
		flowd:   hop{blocks: `plugin "upper" {}`, listener: `handler "upper.upper" {}`, output: uppercased}.run,
		peers:   bentos(bentoHop(bentoSubprocess, uppercased), 0.08, 0.04),
		targets: []target{{metric: rate, least: 3, of: bentoUnsynced}},
	}, {
		name: "plugin-python", about: "the plugin hop, with the plugin in Python",
		flowd: pythonHop, needs: needsPython,
		peersOf: "plugin",
		targets: []target{{metric: rate, least: 1, of: bentoUnsynced}},
	}, slowPlugin(1, 1), slowPlugin(16, 16), slowPlugin(1, 64), slowPlugin(256, 256), {
		name: "http-256", about: "the API to a queue, 256 connections", scale: 0.25,
		flowd: postToAPI(256), peers: bentos(bentoPost(256), 0.5, 0.15),
		targets: []target{{metric: rate, least: 3, of: bentoSynced}},
	}, {
		name: "http-source", about: "an http source to a queue, 256 connections", scale: 0.25,
		flowd: postToSource(256), peersOf: "http-256",
		targets: []target{{metric: rate, least: 3, of: bentoSynced}},
	}, {
		name: "http-64", about: "the API to a queue, 64 connections", scale: 0.25,
		flowd: postToAPI(64), peers: bentos(bentoPost(64), 0.5, 0.15),
		targets: []target{{metric: rate, least: 2, of: bentoSynced}},
	}, {
		name: "http-1", about: "the API to a queue, 1 connection", scale: 0.016,
		flowd: postToAPI(1), peers: bentos(bentoPost(1), 1, 0.5),
		targets: []target{{metric: medianLatency, most: 1, of: bentoSynced}},
	}, {
		name: "receive", about: "the API's receive and ack, 64 clients that each take one message at a time", scale: 0.04,
		flowd: receiving(64, 1),
	}, {
		name: "receive-100", about: "the same, for one client that takes 100 at a time", scale: 0.2,
		flowd: receiving(1, 100),
	}, {
		name: "file", about: "file, mapping, file", scale: 2,
		flowd: fileToFile, peers: []contender{bento(bentoFile).given(0.25)},
		targets: []target{{metric: rate, least: 5, of: bentoUnsynced}},
	}, {
		name: "tcp-echo", about: "a line echo, 64 connections that each await their line",
		flowd: echoing(64, 1).onFlowd, peers: echoing(64, 1).onNetty(),
		targets: []target{{metric: rate, least: 1, of: nettyName}},
	}, {
		name: "tcp-pipelined", about: "a line echo, 64 connections that send 16 lines at a time", scale: 8,
		flowd: echoing(64, 16).onFlowd, peers: echoing(64, 16).onNetty(),
		targets: []target{{metric: rate, least: 1, of: nettyName}},
	}, {
		name: "tcp-idle", about: "10,000 connections that have echoed a line, and are idle", scale: 0.02,
		flowd: idleConnections.onFlowd, peers: idleConnections.onNetty(),
		targets: []target{{metric: idleMemory, most: 200}},
	}, {
		name: "idle", about: "one queue and its listener, with nothing to do",
		flowd: idle(10 * time.Second), peers: []contender{bento(bentoIdle), activeMQ(activeMQIdle)},
		targets: []target{{metric: idleMemory, most: 35}, {metric: idleCPU, most: 0.5}, {metric: readyTime, most: 100}},
	}, {
		name: "validate", about: "flowd validate on 1,000 listeners, each with a queue and the mapping",
		flowd:   validation(1000),
		targets: []target{{metric: totalTime, most: 1000}},
	}, {
		name: "latency", about: "from a send to its handler's output, at 1,000 a second", scale: 0.02,
		flowd:   latency(time.Millisecond),
		targets: []target{{metric: tailLatency, most: 5000}},
	}, {
		name: "timers", about: "from a delay's end to its handler's output, with a million waiting; none may be early", scale: 2.1,
		flowd:   timers(10 * time.Second),
		targets: []target{{metric: tailLatency, most: 20_000}, {metric: peakMemory, most: 256}},
	}, {
		name: "delays", about: "a million delays of 15 to 25 s: stored, restarted and delivered", scale: 2,
		flowd:   pendingDelays(spread{15 * time.Second, 10 * time.Second}),
		targets: []target{{metric: peakMemory, most: 256}, {metric: readyTime, most: 5000}},
	}, {
		name: "deadlines", about: "a million deadlines: armed, restarted and fired", scale: 2,
		flowd:   pendingDeadlines,
		targets: []target{{metric: peakMemory, most: 256}, {metric: readyTime, most: 5000}},
	}, {
		name: "backlog", about: "the hop on ten times the messages: filled, restarted and drained", scale: 10,
		flowd:   hop{listener: mapping, wholeLife: true}.run,
		targets: []target{{metric: peakMemory, most: 256}, {metric: readyTime, most: 5000}},
	}}, connectorWorkloads()...)
}
