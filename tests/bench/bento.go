package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/tests/servers"
)

// Bento runs with the fastest of the settings that were tried. Its memory
// includes that of its nats-server.
const (
	bentoUnsynced = "Bento, not synced"
	bentoSynced   = "Bento, synced"

	bentoMapping = `{ mapping: 'root = {"id": this.id, "who": this.customer.name.uppercase(), "region": this.region, "total": this.total * 2, "vip": this.customer.tier == "gold"}' }`
	// BENCH stands for this program's path.
	bentoSubprocess = `{ subprocess: { name: BENCH, args: [upper] } }`

	bentoFromQueue = "input: { nats_jetstream: { urls: [%q], subject: in, durable: hop, max_ack_pending: 4096 } }\n"
	bentoFromHTTP  = "input: { http_server: { address: %q, path: /orders } }\n"
	bentoFromFile  = "input: { batched: { child: { file: { paths: [in.jsonl] } }, policy: { count: 500, period: 100ms } } }\n"
	bentoPipeline  = "pipeline: { processors: [%s] }\n"
	bentoToQueue   = "output: { nats_jetstream: { urls: [%q], subject: out, max_in_flight: 1024 } }\n"
	bentoToFile    = "output: { file: { path: out.jsonl } }\n"
)

func bento(run runner) contender {
	return contender{name: bentoUnsynced, run: run, needs: func(s settings) string {
		if s.bento == "" {
			return "Bento was skipped: give its binary with -bento PATH."
		}
		return ""
	}}
}

// bentos returns Bento without and with syncing. Being slower, it gets a share
// of the messages: enough for some seconds.
func bentos(run func(synced bool) runner, unsyncedShare, syncedShare float64) []contender {
	unsynced, synced := bento(run(false)).given(unsyncedShare), bento(run(true)).given(syncedShare)
	synced.name = bentoSynced
	return []contender{unsynced, synced}
}

func (t *trial) startBento(config string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	config = strings.ReplaceAll(config, "BENCH", strconv.Quote(self))
	if err := t.write("bento.yaml", "http: { enabled: false }\n"+config); err != nil {
		return nil, err
	}
	return t.start("bento", nil, t.settings.bento, "-c", "bento.yaml")
}

// startBentoHop returns once Bento has subscribed, so that its start is not timed.
func (b *broker) startBentoHop(processor string) (p *process, consumer jetstream.PushConsumer, err error) {
	if p, err = b.trial.startBento(fmt.Sprintf(bentoFromQueue+bentoPipeline+bentoToQueue, b.url, processor, b.url)); err != nil {
		return nil, nil, err
	}
	err = p.awaitSuccess(func() (err error) {
		consumer, err = b.in.PushConsumer(b.trial.ctx, "hop")
		return err
	})
	return p, consumer, err
}

func bentoHop(processor string, output output) func(synced bool) runner {
	return func(synced bool) runner {
		return func(t *trial) (figures, error) {
			b, err := t.filledNATS(synced)
			if err != nil {
				return nil, err
			}
			p, consumer, err := b.startBentoHop(processor)
			if err != nil {
				return nil, err
			}
			began := time.Now()
			if err := p.await(pollInterval, func() (int64, error) {
				info, err := consumer.Info(t.ctx)
				if err != nil {
					return 0, err
				}
				// Not the pending counts, which can be 0 while a consumer is starting.
				return int64(t.count) - int64(info.AckFloor.Stream), nil
			}); err != nil {
				return nil, err
			}
			measured, err := throughput(t.count, began, p, b.process)
			return measured, errors.Join(err, b.check(newChecker(t.count, output, nil)))
		}
	}
}

func bentoPost(connections int) func(synced bool) runner {
	return func(synced bool) runner {
		return func(t *trial) (figures, error) {
			b, natsErr := t.startNATS(synced)
			address, addressErr := servers.FreeAddress()
			if err := errors.Join(natsErr, addressErr); err != nil {
				return nil, err
			}
			p, err := t.startBento(fmt.Sprintf(bentoFromHTTP+bentoToQueue, address, b.url))
			if err != nil {
				return nil, err
			}
			if err := p.awaitSuccess(func() error {
				conn, err := net.Dial("tcp", address)
				if err != nil {
					return err
				}
				return conn.Close()
			}); err != nil {
				return nil, err
			}
			measured, err := postOrders(t, address, "/orders", connections, p, b.process)
			if err != nil {
				return nil, p.explain(err)
			}
			return measured, b.check(newChecker(t.count, unchanged, nil))
		}
	}
}

// bentoFile times Bento from its first output until it exits.
func bentoFile(t *trial) (figures, error) {
	if err := writeOrders(t.path("in.jsonl"), t.count); err != nil {
		return nil, err
	}
	p, err := t.startBento(bentoFromFile + fmt.Sprintf(bentoPipeline, bentoMapping) + bentoToFile)
	if err != nil {
		return nil, err
	}
	if err := p.awaitSuccess(func() error { _, err := os.Stat(t.path("out.jsonl")); return err }); err != nil {
		return nil, err
	}
	began, measured := time.Now(), figures{messages: float64(t.count)}
	for {
		// Its peak can be read only while it lives.
		if peak, err := memory(residentPeak, p); err == nil {
			measured[peakMemory] = peak
		}
		select {
		case <-time.After(5 * pollInterval):
		case <-p.exited:
			measured[rate] = float64(t.count) / time.Since(began).Seconds()
			return measured, errors.Join(p.explain(p.err), checkMappedFile(t.path("out.jsonl"), t.count))
		}
	}
}

func bentoIdle(t *trial) (figures, error) {
	b, err := t.startNATS(false)
	if err != nil {
		return nil, err
	}
	p, _, err := b.startBentoHop(bentoMapping)
	if err != nil {
		return nil, err
	}
	return idleFigures(p, b.process)
}

// upperLines is the program behind Bento's subprocess processor.
func upperLines(in io.Reader, out io.Writer) error {
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		if _, err := out.Write(append(bytes.ToUpper(lines.Bytes()), '\n')); err != nil {
			return err
		}
	}
	return lines.Err()
}
