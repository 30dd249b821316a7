package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/servers"
)

const bareName = "a bare client"

// system is a server that a connector reaches. Each run has a fresh one, with
// one place for orders: a topic, a queue or a table.
type system struct {
	plugin string
	// program is nil for a server that needs no installing.
	program *servers.Program
	start   func(context.Context) (*servers.Server, error)
	// address is what stands for ADDRESS in the settings below.
	address func(*servers.Server) string
	// put and take are the bare client. It stores nothing, but waits for the
	// server's confirmations and acknowledges what it takes.
	put  func(ctx context.Context, address string, bodies [][]byte) error
	take func(ctx context.Context, address string, count int) ([][]byte, error)
	// config, handler and source are flowd's. The source's block is left open.
	config, handler, source string
	// workers, if set, lets flowd prepare a batch while the server has another.
	// Bento always has many in flight, and so keeps no order either.
	workers int
	// scale is that of its workloads.
	scale float64
	// output and input are Bento's, and finish follows its write to JetStream.
	output, input, finish string
}

// connectorWorkloads has both directions of each system. To give flowd's
// guarantees, Bento keeps its queue in a JetStream that syncs.
func connectorWorkloads() (all []workload) {
	targets := []target{{metric: rate, least: 2, of: bentoSynced, or: &target{metric: rate, least: 0.9, of: bareName}}}
	for _, s := range []system{kafkaSystem, rabbitSystem, mqttSystem, postgresSystem} {
		add := func(direction, about string, fill bool, flowd, peer, bare serverRun) {
			synced := bento(s.around(fill, peer))
			// On the way in Bento syncs each message, and is far slower than the server.
			if synced.name = bentoSynced; fill {
				synced.scale = 0.04 / s.scale
			}
			synced.needs = func(given settings) string { return cmp.Or(bento(nil).needs(given), s.needs(given)) }
			all = append(all, workload{
				name: s.plugin + "-" + direction, about: about, scale: s.scale, flowd: s.around(fill, flowd), needs: s.needs,
				peers: []contender{synced, {name: bareName, run: s.around(fill, bare), needs: s.needs}}, targets: targets,
			})
		}
		add("out", "a queue to the server, confirmed", false, s.flowdOut, s.bentoOut, s.bareOut)
		add("in", "the server to a queue, acknowledged", true, s.flowdIn, s.bentoIn, s.bareIn)
	}
	return all
}

func (s system) needs(settings) string {
	if s.program == nil {
		return ""
	}
	if _, err := s.program.Find(); err != nil {
		return fmt.Sprintf("The %s connector was skipped: %v.", s.plugin, err)
	}
	return ""
}

// serverRun is a runner that is given a server's address.
type serverRun func(t *trial, address string) (figures, error)

// around starts the server for a run. It fills it first, or else checks afterwards what it holds.
func (s system) around(fill bool, run serverRun) runner {
	return func(t *trial) (figures, error) {
		server, err := s.start(t.ctx)
		if server != nil {
			defer server.Close()
		}
		if err != nil {
			return nil, err
		}
		// A bare client that waits for a lost order would wait for ever.
		ctx, cancel := context.WithTimeout(t.ctx, 10*patience)
		defer cancel()
		t.ctx = ctx
		address := s.address(server)
		if fill {
			if err := s.put(t.ctx, address, orderBodies(t.count)); err != nil {
				return nil, err
			}
		}
		measured, err := run(t, address)
		if err == nil && !fill {
			_, err = s.bareIn(t, address)
		}
		return measured, err
	}
}

func orderBodies(count int) [][]byte {
	bodies := make([][]byte, count)
	for id := range bodies {
		bodies[id] = newOrder(id).json()
	}
	return bodies
}

func rateOf(count int, began time.Time) figures {
	return figures{messages: float64(count), rate: float64(count) / time.Since(began).Seconds()}
}

func (s system) bareOut(t *trial, address string) (figures, error) {
	bodies := orderBodies(t.count)
	began := time.Now()
	err := s.put(t.ctx, address, bodies)
	return rateOf(t.count, began), err
}

func (s system) bareIn(t *trial, address string) (figures, error) {
	began := time.Now()
	bodies, err := s.take(t.ctx, address, t.count)
	measured, check := rateOf(t.count, began), newChecker(t.count, unchanged, nil)
	for i := 0; i < len(bodies) && err == nil; i++ {
		err = check.see(bodies[i])
	}
	return measured, errors.Join(err, check.finish())
}

const (
	connectorBlock = "plugin %q {\n  config { %s }\n}\n"
	exportFlow     = "queue \"in\" {}\nlistener \"export\" {\n  from = queue.in\n  auto_start = false\n  concurrency = %d\n  %s\n}\n"
	importFlow     = outputFlow + "%s\n  auto_start = false\n  handler \"send\" { to = queue.out }\n}\n"
)

func at(address, text string) string {
	return strings.ReplaceAll(text, "ADDRESS", strconv.Quote(address))
}

func (s system) flowdOut(t *trial, address string) (figures, error) {
	d, _, err := t.restarted(at(address, fmt.Sprintf(connectorBlock+exportFlow, s.plugin, s.config, cmp.Or(s.workers, 1), s.handler)), "queue.in", nil)
	if err != nil {
		return nil, err
	}
	return d.work(t.count, func(status control.Status) int64 { return status.Queues["in"].Depth }, "listener.export")
}

func (s system) flowdIn(t *trial, address string) (figures, error) {
	d, err := t.startFlowd(at(address, fmt.Sprintf(connectorBlock+importFlow, s.plugin, s.config, s.source)), nil)
	if err != nil {
		return nil, err
	}
	measured, err := d.work(t.count, func(status control.Status) int64 { return int64(t.count) - status.Queues["out"].Depth }, "source.import")
	if err != nil {
		return nil, err
	}
	return measured, d.check(newChecker(t.count, unchanged, nil))
}

func (s system) bentoOut(t *trial, address string) (figures, error) {
	b, err := t.filledNATS(true)
	if err != nil {
		return nil, err
	}
	return b.timeBento(at(address, fmt.Sprintf(bentoFromQueue+"output: %s\n", b.url, s.output)), func() (int64, error) {
		consumer, err := b.in.PushConsumer(t.ctx, "hop")
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		info := consumer.CachedInfo()
		return int64(info.Delivered.Stream) - int64(info.NumAckPending), nil
	})
}

func (s system) bentoIn(t *trial, address string) (figures, error) {
	b, err := t.startNATS(true)
	if err != nil {
		return nil, err
	}
	output := fmt.Sprintf(bentoToQueue, b.url)
	if s.finish != "" {
		output = fmt.Sprintf("output: { broker: { pattern: fan_out_sequential, outputs: [%s, %s] } }\n", strings.TrimSpace(strings.TrimPrefix(output, "output:")), s.finish)
	}
	measured, err := b.timeBento(at(address, "input: "+s.input+"\n"+output), func() (int64, error) {
		info, err := b.out.Info(t.ctx)
		if err != nil {
			return 0, err
		}
		return int64(info.State.Msgs), nil
	})
	if err != nil {
		return nil, err
	}
	return measured, b.check(newChecker(t.count, unchanged, nil))
}

// timeBento times Bento from its first finished order, so that its start does not count.
func (b *broker) timeBento(config string, finished func() (int64, error)) (figures, error) {
	p, err := b.trial.startBento(config)
	if err != nil {
		return nil, err
	}
	began, idle := time.Now(), true
	if err := p.await(pollInterval, func() (int64, error) {
		done, err := finished()
		if idle = idle && done == 0; idle {
			began = time.Now()
		}
		return int64(b.trial.count) - done, err
	}); err != nil {
		return nil, err
	}
	return throughput(b.trial.count, began, p, b.process)
}
