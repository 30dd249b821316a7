package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/model"
)

// The steps here carry messages through the API and the command line. Each
// leaves the daemon as empty as it found it.

var (
	outQueue = control.Receive{From: "queue.out"}
	outTopic = control.Receive{From: "topic.out", Subscription: "s"}
)

const messageFlow = `queue "out" {}
topic "out" {}
queue "in" {}
queue "bad" {}
listener "hop" {
  from       = queue.in
  auto_start = false
  handler "send" { to = queue.out }
}
listener "refuse" {
  from = queue.bad
  handler "fail" { reject = true }
}
source "http" "in" {
  listen = %q
  handler "reply" {}
}
`

func messageScenes() []scene {
	flow := func(s *stage) string { return fmt.Sprintf(messageFlow, s.port) }
	return []scene{
		{payloads, flow, slices.Concat(destinationSteps(outQueue), destinationSteps(outTopic), receiptSteps(), tapSteps())},
		{payloads, flow, []step{{name: "a hop, of 64 MB", run: hopStep}}},
		{payloads, flow, commandSteps()},
		{payloads, flow, deadLetterSteps()},
		{tenfold("dead letters", 500), flow, append(deadLetterSteps(),
			onDeadLetters(step{name: "api GET /v1/status", flat: true, run: func(s *stage) error {
				return s.each(func() error { return s.answers(fmt.Sprintf(`"dead_letters":%d`, s.size), "GET /v1/status") })
			}}),
			onDeadLetters(step{name: "command run, to ready", run: restart}),
		)},
	}
}

// batch is how many messages a step works on.
func (s *stage) batch() int {
	if s.axis.unit != inBytes {
		return s.size
	}
	size := s.size
	if len(s.samples) > 0 {
		size = max(size, len(s.samples[0])) // No document is smaller.
	}
	return max(tapped, min(5000, 6_000_000/size))
}

// timedBatch times work on a batch: for each message if the axis is their size,
// and as a whole if it is their number.
func (s *stage) timedBatch(work func() error) error {
	if s.axis.unit != inBytes {
		return s.timed(1, work)
	}
	return s.timed(s.batch(), work)
}

// few is how many messages a step works on that makes a call for each.
func (s *stage) few() int { return min(100, s.batch()) }

func (s *stage) load(to model.Ref, body string, count int) error {
	for lines := range slices.Chunk(slices.Repeat([][]byte{[]byte(body)}, count), min(10_000, 1+8_000_000/len(body))) {
		if err := s.api.PublishLines(s.trial.ctx, to, control.Outgoing{}, lines, 0); err != nil {
			return err
		}
	}
	return nil
}

// borrow receives count messages, which must have the payloads that want gives, and returns their receipts.
func (s *stage) borrow(from control.Receive, count int, want func(i int) string) (receipts []string, err error) {
	for from.Wait, from.Lease = patience, time.Hour; len(receipts) < count; {
		from.Max = min(count-len(receipts), 1000)
		batch, err := s.api.Receive(s.trial.ctx, from)
		if len(batch) == 0 {
			return nil, cmp.Or(err, fmt.Errorf("only %d of %d messages came", len(receipts), count))
		}
		for _, message := range batch {
			if err := same(message.Payload(), want(len(receipts))); err != nil {
				return nil, err
			}
			receipts = append(receipts, message.Receipt)
		}
	}
	return receipts, nil
}

// drainEach takes all of a destination's messages, which must be count.
func (s *stage) drainEach(from control.Receive, count int, want func(i int) string) error {
	for taken := 0; taken < count; {
		receipts, err := s.borrow(from, min(count-taken, 1+8_000_000/len(want(taken)), 1000), func(i int) string { return want(taken + i) })
		if err != nil {
			return err
		}
		if taken += len(receipts); s.api.Ack(s.trial.ctx, receipts) != nil {
			return errors.New("an acknowledgement was refused")
		}
	}
	return s.purge(from, 0)
}

func (s *stage) drain(from control.Receive, body string, count int) error {
	return s.drainEach(from, count, always[int](body))
}

func (s *stage) purge(from control.Receive, want int) error {
	count, err := s.api.Purge(s.trial.ctx, control.Filter{Of: from.From})
	return cmp.Or(err, same(count, want))
}

// listed checks that a listing has count messages with a payload.
func listed[Item interface{ Payload() string }](items iter.Seq2[Item, error], body string, count int) error {
	got := 0
	for item, err := range items {
		if err := cmp.Or(err, same(item.Payload(), body)); err != nil {
			return err
		}
		got++
	}
	return same(got, count)
}

// withBody is a step that is given the stage's document.
func withBody(name string, run func(s *stage, body string) error) step {
	return step{name: name, run: func(s *stage) error { return run(s, s.document()) }}
}

func destinationSteps(from control.Receive) []step {
	path := "/v1/" + from.From.Kind() + "s/{name}"
	receive := path
	if from.Subscription != "" {
		receive += "/subscriptions/{subscription}"
	}
	return []step{
		withBody("api POST "+path+"/messages", func(s *stage, body string) error {
			first := from // It makes the subscription.
			first.Max = 1
			_, err := s.api.Receive(s.trial.ctx, first)
			return cmp.Or(err, s.timed(s.few(), func() error {
				return times(s.few(), func(int) error {
					_, err := s.api.Publish(s.trial.ctx, from.From, control.Outgoing{Body: []byte(body)})
					return err
				})
			}), s.drain(from, body, s.few()))
		}),
		withBody("api POST "+path+"/messages, as lines", func(s *stage, body string) error {
			return s.timedBatch(func() error { return s.load(from.From, body, s.batch()) })
		}),
		withBody("api GET "+path+"/messages", func(s *stage, body string) error {
			return s.timedBatch(func() error { return listed(s.api.Browse(s.trial.ctx, control.Filter{Of: from.From}), body, s.batch()) })
		}),
		withBody("api POST "+receive+"/receive, and ack", func(s *stage, body string) error {
			return s.timedBatch(func() error { return s.drain(from, body, s.batch()) })
		}),
		withBody("api DELETE "+path+"/messages", func(s *stage, body string) error {
			return cmp.Or(s.load(from.From, body, s.batch()), s.timedBatch(func() error { return s.purge(from, s.batch()) }))
		}),
	}
}

func receiptSteps() (steps []step) {
	settling := func(verb, path string, count func(*stage) int, settle func(s *stage, receipts []string) error) step {
		return withBody("api POST "+path+verb, func(s *stage, body string) error {
			if err := s.load(outQueue.From, body, count(s)); err != nil {
				return err
			}
			receipts, err := s.borrow(outQueue, count(s), always[int](body))
			if err != nil {
				return err
			}
			err = s.timed(len(receipts), func() error { return settle(s, receipts) })
			switch verb {
			case "nack":
				return cmp.Or(err, s.purge(outQueue, len(receipts)))
			case "extend":
				err = cmp.Or(err, s.api.Ack(s.trial.ctx, receipts))
			}
			return cmp.Or(err, s.until(func(status control.Status) int64 { return status.Queues["out"].Depth }))
		})
	}
	for _, verb := range []string{"ack", "nack", "extend"} {
		steps = append(steps, settling(verb, "/v1/receipts/{receipt}/", (*stage).few, func(s *stage, receipts []string) error {
			return times(len(receipts), func(i int) error { return s.answers("", "POST /v1/receipts/"+receipts[i]+"/"+verb) })
		}), settling(verb, "/v1/receipts/", (*stage).batch, func(s *stage, receipts []string) error {
			_, err := s.fetch(s.address, "POST /v1/receipts/"+verb, []byte(asJSON(wire.Receipts{Receipts: receipts})))
			return err
		}))
	}
	return steps
}

// tapping times what cause does while a tap is open, which must show each time.
func (s *stage) tapping(target model.Ref, cause func() error) error {
	stream, err := s.open(s.address, "GET /v1/"+target.Kind()+"s/"+target.Name()+"/tap?rate=1000", nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	events := bufio.NewReader(stream)
	next := func(event string) error {
		line, err := events.ReadString('\n')
		return cmp.Or(err, holds(line, `"event":"`+event+`"`))
	}
	return cmp.Or(next("started"), s.timed(tapped, func() error {
		return times(tapped, func(int) error {
			if err := cause(); err != nil {
				return err
			}
			return next("message")
		})
	}))
}

// tapped is how many messages a tap is shown.
const tapped = 6

func tapSteps() (steps []step) {
	for _, from := range []control.Receive{outQueue, outTopic} {
		steps = append(steps, withBody("api GET /v1/"+from.From.Kind()+"s/{name}/tap, with the send", func(s *stage, body string) error {
			return cmp.Or(s.tapping(from.From, func() error { return s.load(from.From, body, 1) }), s.purge(from, tapped))
		}))
	}
	return append(steps,
		withBody("api GET /v1/listeners/{name}/tap, with the hop", func(s *stage, body string) error {
			return cmp.Or(s.api.Start(s.trial.ctx, "listener.hop"), s.tapping("listener.hop", func() error { return s.load("queue.in", body, 1) }),
				s.drain(outQueue, body, tapped))
		}),
		withBody("api GET /v1/sources/{name}/tap, with the request", func(s *stage, body string) error {
			return s.tapping("source.in", func() error {
				_, err := s.fetch(s.port, "POST /", []byte(body))
				return err
			})
		}))
}

// hopStep drains a backlog that a fresh daemon finds, to show the memory that large messages take.
func hopStep(s *stage) error {
	body := s.document()
	count := min(50_000, 64_000_000/len(body))
	if err := cmp.Or(s.load("queue.in", body, count), s.shutDown(), s.launch()); err != nil {
		return err
	}
	return cmp.Or(s.timed(count, func() error {
		return cmp.Or(s.api.Start(s.trial.ctx, "listener.hop"), s.until(func(status control.Status) int64 { return status.Queues["in"].Depth }))
	}), s.api.Stop(s.trial.ctx, "listener.hop"), s.drain(outQueue, body, count))
}

// printsEach times a command that must print a text once for each message of a batch.
func (s *stage) printsEach(text string, args ...string) error {
	return s.timedBatch(func() error {
		printed, err := s.command(args...)
		return cmp.Or(err, same(strings.Count(printed, text), s.batch()))
	})
}

func (s *stage) printsOnce(text string, args ...string) error {
	return s.timedBatch(func() error { return s.prints(text, args...) })
}

func commandSteps() []step {
	count := func(s *stage) string { return `"count":` + strconv.Itoa(s.batch()) }
	return []step{
		withBody("command send, lines", func(s *stage, body string) error {
			return cmp.Or(s.trial.write("lines", strings.Repeat(body+"\n", s.batch())), s.printsOnce(count(s), "send", "queue.out", "--lines", "lines", "--json"))
		}),
		withBody("command browse", func(s *stage, body string) error { return s.printsEach(asJSON(body), "browse", "queue.out", "--json") }),
		withBody("command browse, bodies", func(s *stage, _ string) error { return s.printsEach(`{"items":`, "browse", "queue.out") }),
		withBody("api GET /v1/backup", func(s *stage, _ string) error {
			var saved string
			err := s.timedBatch(func() (err error) {
				saved, err = s.fetch(s.address, "GET /v1/backup", nil)
				return err
			})
			return cmp.Or(err, s.trial.write("saved", saved), s.prints("", "restore", "saved", "--check"), os.Remove(s.trial.path("saved")))
		}),
		withBody("command backup", func(s *stage, _ string) error { return s.printsOnce("", "backup", "saved") }),
		// Later steps find the messages in what was restored.
		withBody("command restore", func(s *stage, _ string) error {
			return cmp.Or(s.shutDown(), os.RemoveAll(s.trial.path("flowd-data")), s.printsOnce("", "restore", "saved", "--data-dir", "flowd-data"),
				os.Remove(s.trial.path("saved")), s.launch())
		}),
		withBody("command repair, that finds no damage", func(s *stage, _ string) error {
			return cmp.Or(s.shutDown(), s.printsOnce("no damage", "repair"), s.launch())
		}),
		withBody("command receive", func(s *stage, body string) error {
			return s.printsEach(body+"\n", "receive", "queue.out", "--wait", "0s")
		}),
		withBody("command purge", func(s *stage, body string) error {
			return cmp.Or(s.load("queue.out", body, s.batch()), s.printsOnce(count(s), "purge", "queue.out", "--yes", "--json"))
		}),
		withBody("command tap, until it shows a message", func(s *stage, body string) error {
			sent := 0
			err := s.timed(1, func() error {
				printed, err := s.commandBeside(func() error {
					time.Sleep(10 * pollInterval)
					sent++
					return s.load("queue.out", body, 1)
				}, "tap", "queue.out", "--count", "1")
				return cmp.Or(err, holds(printed, `{"items":`))
			})
			return cmp.Or(err, s.purge(outQueue, sent))
		}),
	}
}

var refused = control.Filter{Of: "listener.refuse"}

// refused waits until the listener has a batch of dead letters.
func (s *stage) refused() error {
	return s.until(func(status control.Status) int64 { return int64(s.batch()) - status.Listeners["refuse"].DeadLetters })
}

// onDeadLetters gives a step a batch of dead letters, and purges what it leaves.
func onDeadLetters(st step) step {
	run := st.run
	st.run = func(s *stage) error {
		if err := cmp.Or(s.load("queue.bad", s.document(), s.batch()), s.refused()); err != nil {
			return err
		}
		if err := run(s); err != nil {
			return err
		}
		_, err := s.api.PurgeDeadLetters(s.trial.ctx, refused)
		return err
	}
	return st
}

func deadLetterSteps() []step {
	count := func(s *stage) string { return `"count":` + strconv.Itoa(s.batch()) }
	// A stopped listener keeps what is replayed, so that failing again is not timed.
	replaying := func(replay func(*stage) error) func(*stage, string) error {
		return func(s *stage, _ string) error {
			return cmp.Or(s.api.Stop(s.trial.ctx, refused.Of), replay(s), s.api.Start(s.trial.ctx, refused.Of), s.refused())
		}
	}
	request := func(s *stage, request string) error {
		return s.timedBatch(func() error { return s.answers(count(s), request) })
	}
	return []step{
		withBody("a dead letter, with its send", func(s *stage, body string) error {
			return s.timedBatch(func() error { return cmp.Or(s.load("queue.bad", body, s.batch()), s.refused()) })
		}),
		withBody("api GET /v1/dead-letters", func(s *stage, body string) error {
			return s.timedBatch(func() error { return listed(s.api.DeadLetters(s.trial.ctx, refused), body, s.batch()) })
		}),
		withBody("api GET /v1/dead-letters, by an id that none has", func(s *stage, body string) error {
			return s.timedBatch(func() error {
				return listed(s.api.DeadLetters(s.trial.ctx, control.Filter{IDs: []string{"none"}}), body, 0)
			})
		}),
		withBody("command dead-letters list", func(s *stage, _ string) error { return s.printsEach("listener.refuse", "dead-letters", "list") }),
		withBody("command dead-letters show", func(s *stage, body string) error {
			return s.printsEach(body, "dead-letters", "show", "listener.refuse")
		}),
		withBody("api POST /v1/dead-letters/replay", replaying(func(s *stage) error { return request(s, "POST /v1/dead-letters/replay?of=listener.refuse") })),
		withBody("command dead-letters replay", replaying(func(s *stage) error {
			return s.printsOnce(count(s), "dead-letters", "replay", "listener.refuse", "--json")
		})),
		withBody("api DELETE /v1/dead-letters", func(s *stage, _ string) error { return request(s, "DELETE /v1/dead-letters?of=listener.refuse") }),
		onDeadLetters(withBody("command dead-letters purge", func(s *stage, _ string) error {
			return s.printsOnce(count(s), "dead-letters", "purge", "listener.refuse", "--yes", "--json")
		})),
	}
}
