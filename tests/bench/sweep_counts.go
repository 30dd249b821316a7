package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// chainScenes grow a chain, or what one message holds.
func chainScenes() []scene {
	growing := func(name string, a axis, build func(n int) trip) scene {
		return scene{a, func(s *stage) string { return build(s.size).flow(s) }, []step{{name: name, run: func(s *stage) error { return build(s.size).run(s) }}}}
	}
	onFields := func(chain string, n int) trip {
		text := "{" + strings.TrimSuffix(numbered(n, `"f%[1]d":%[1]d,`), ",") + "}"
		return trip{chain: chain, payloads: func(*stage) (string, string) { return text, text }}
	}
	fields, handlers := tenfold("fields", 20), tenfold("handlers", 5)
	headers := func(n int) string {
		return "handler \"set\" {\nheaders = {\n" + numbered(n, "h%[1]d = \"${body.f%[1]d}\"\n") + "}\n}\n"
	}
	return []scene{
		growing("handler set, naming each", fields, func(n int) trip {
			return onFields("handler \"set\" {\nbody = {\n"+numbered(n, "f%[1]d = body.f%[1]d\n")+"}\n}", n)
		}),
		growing("handler validate, naming each", fields, func(n int) trip {
			return onFields("handler \"validate\" {\nschema = { properties = {\n"+numbered(n, "f%d = { type = \"integer\" }\n")+"} }\n}", n)
		}),
		growing("handler remember, each", fields, func(n int) trip {
			return onFields(`handler "remember" { values = body }`+"\n"+`handler "filter" { keep = state == body }`, n)
		}),
		growing("handler set, setting and reading each", tenfold("headers", 9), func(n int) trip {
			return onFields(headers(n)+"handler \"set\" {\nbody = {\n"+numbered(n, "f%[1]d = tonumber(headers.H%[1]d)\n")+"}\n}", n)
		}),
		growing("function merge, of headers", tenfold("headers", 9), func(n int) trip {
			return onFields(headers(n)+`handler "set" { headers = merge(headers, headers) }`, n)
		}),
		growing("handler set", handlers, func(n int) trip {
			return onFields(strings.Repeat(`handler "set" { body = { f0 = body.f0 } }`+"\n", n), 1)
		}),
		growing("handler set, into a result", handlers, func(n int) trip {
			return onFields(numbered(n, "handler \"set\" {\nbody = body\ninto = \"r%[1]d\"\n}\nhandler \"filter\" { keep = result.r%[1]d.body.f0 == 0 }\n"), 1)
		}),
		growing("handler switch, to its last case", handlers, func(n int) trip {
			return onFields("handler \"switch\" {\n"+numbered(n, "case {\nwhen = body.f0 > %d\nhandler \"fail\" {}\n}\n")+"}", 1)
		}),
		growing("handler send, to one queue", handlers, func(n int) trip {
			t := sending(strings.Repeat(`handler "send" { to = queue.out }`+"\n", n))
			t.then = func(s *stage, in string, count int) error { return s.drain(outQueue, in, n*count) }
			return t
		}),
		growing("handler send, each to its own queue", handlers, func(n int) trip {
			t := onDocument(numbered(n, "handler \"send\" { to = queue.q%d }\n"))
			t.blocks, t.together = numbered(n, "queue \"q%d\" {}\n"), 200
			t.then = func(s *stage, in string, count int) error {
				return s.drain(control.Receive{From: model.Ref(fmt.Sprint("queue.q", n-1))}, in, count)
			}
			return t
		}),
		growing("handler file, a part to each", tenfold("files", 4), func(n int) trip {
			t := evaluating("body", func(int) []int { return listOf(n, identity) }, identity)
			t.together, t.after = 50, `handler "split" { items = body }
			handler "file" { path = "out/${body}" }`
			t.then = func(s *stage, _ string, count int) error {
				return times(n, func(i int) error {
					path := s.trial.path(fmt.Sprint("out/", i))
					written, err := os.ReadFile(path)
					return cmp.Or(err, same(string(written), strings.Repeat(fmt.Sprintln(i), count)), os.Truncate(path, 0))
				})
			}
			return t
		}),
		growing("handler split, then dedupe and send", tenfold("parts", 100), func(n int) trip {
			t := evaluating("body", func(int) []int { return listOf(n, identity) }, identity)
			t.blocks, t.after = `queue "out" {}`, `handler "split" { items = body }
			handler "dedupe" { key = msg.id }
			handler "send" { to = queue.out }`
			t.then = func(s *stage, _ string, count int) error {
				return s.drainEach(outQueue, n*count, func(i int) string { return strconv.Itoa(i % n) })
			}
			return t
		}),
	}
}

// fleetFlow has a queue and a listener for each of a number, and one of everything else.
const fleetFlow = `queue "out" {}
source "http" "in" {
  listen = %q
  handler "send" { to = queue.out }
}
trigger "cron" "yearly" {
  schedule = "@yearly"
  handler "send" { to = queue.out }
}
`

const fleetMember = `queue "q%[1]d" {}
listener "l%[1]d" {
  from = queue.q%[1]d
  handler "filter" { keep = body.items != null }
  handler "send" { to = queue.out }
}
`

const subscriber = `listener "l%[1]d" {
  from     = topic.in
  selector = "JMSPriority + %[1]d >= 0"
  handler "filter" { keep = body.items != null }
}
`

func fleetScenes() []scene {
	fleet := func(s *stage) string { return fmt.Sprintf(fleetFlow, s.port) + numbered(s.size, fleetMember) }
	lastQueue := func(s *stage) model.Ref { return model.Ref(fmt.Sprint("queue.q", s.size-1)) }
	return []scene{
		{tenfold("queues with a listener", 10), fleet, slices.Concat([]step{
			{name: "command run, to ready with no data", run: func(s *stage) error {
				return cmp.Or(s.shutDown(), os.RemoveAll(s.trial.path("flowd-data")), s.timed(1, s.launch))
			}},
			withBody("a hop, through each", func(s *stage, body string) error {
				return s.timed(1, func() error {
					return cmp.Or(times(s.size, func(i int) error { return s.load(model.Ref(fmt.Sprint("queue.q", i)), body, 1) }), s.drain(outQueue, body, s.size))
				})
			}),
			{name: "a hop, through one, with its send and receive", flat: true, run: func(s *stage) error {
				body := s.document()
				return s.each(func() error { return cmp.Or(s.load(lastQueue(s), body, 1), s.drain(outQueue, body, 1)) })
			}},
		}, overviewSteps(), controlSteps(), orphanSteps())},
		{tenfold("queues with a listener", 10), nil, offlineSteps(fleet)},
		{tenfold("subscriptions", 10), func(s *stage) string { return "topic \"in\" {}\n" + numbered(s.size, subscriber) }, append(subscriptionSteps(), overviewSteps()...)},
		{tenfold("triggers", 5), func(s *stage) string {
			return "queue \"out\" {}\n" + numbered(s.size, "trigger \"cron\" \"c%d\" {\nschedule = \"@yearly\"\nhandler \"send\" { to = queue.out }\n}\n") +
				numbered(s.size, "trigger \"timer\" \"t%d\" {\nevery = \"1ms\"\ncount = 5\nauto_start = false\nhandler \"send\" { to = queue.out }\n}\n")
		}, triggerSteps()},
	}
}

// restart times a start on the data that the daemon has.
func restart(s *stage) error { return cmp.Or(s.shutDown(), s.timed(1, s.launch)) }

func (s *stage) lastListener() string { return fmt.Sprint("l", s.size-1) }

// getting is the step of a request whose answer holds a text.
func getting(path string, flat bool, want func(*stage) string) step {
	return step{"api GET " + path, flat, func(s *stage) error {
		return s.each(func() error { return s.answers(want(s), "GET "+path) })
	}}
}

// running is the step of a command whose output holds a text.
func running(name string, flat bool, want string, args ...string) step {
	return step{"command " + name, flat, func(s *stage) error {
		return s.timed(1, func() error { return s.prints(want, append(strings.Fields(name), args...)...) })
	}}
}

// overviewSteps look at a daemon that has listeners, as the console does, and restart it.
func overviewSteps() []step {
	return []step{
		getting("/v1/status", false, (*stage).lastListener),
		getting("/v1/flows", false, (*stage).lastListener),
		getting("/v1/history", false, always[*stage]("{")),
		getting("/metrics", false, (*stage).lastListener),
		running("status", false, "listener.l0"),
		{name: "api GET /v1/dead-letters, of all", run: func(s *stage) error {
			return s.each(func() error { return listed(s.api.DeadLetters(s.trial.ctx, control.Filter{}), "", 0) })
		}},
		{name: "idling, for a second", run: func(s *stage) error {
			return s.timed(1, func() error {
				time.Sleep(time.Second)
				return nil
			})
		}},
		{name: "api POST /v1/reload, that adds a queue", run: func(s *stage) error {
			return cmp.Or(s.trial.write("flow.hcl", s.flow+`queue "added" {}`), s.timed(1, func() error { return s.answers(`"added":["queue.added"]`, "POST /v1/reload") }))
		}},
		{name: "command reload, that removes it", run: func(s *stage) error {
			return cmp.Or(s.trial.write("flow.hcl", s.flow), s.timed(1, func() error { return s.prints("queue.added", "reload") }))
		}},
		{name: "command run, to stop", run: func(s *stage) error { return s.timed(1, s.shutDown) }},
		{name: "command run, to ready", run: func(s *stage) error { return s.timed(1, s.launch) }},
	}
}

func (s *stage) isIn(state string, owner model.Ref) error {
	status, err := s.api.Status(s.trial.ctx)
	owners := map[string]map[string]control.OwnerStatus{model.KindListener: status.Listeners, model.KindSource: status.Sources, model.KindTrigger: status.Triggers}
	return cmp.Or(err, same(owners[owner.Kind()][owner.Name()].State, state))
}

// controlSteps each do one thing, which the rest of the flow should not slow.
func controlSteps() []step {
	steps := []step{
		getting("/healthz", true, always[*stage]("ok")),
		getting("/readyz", true, always[*stage]("ok")),
		getting("/v1/openapi.yaml", true, always[*stage]("openapi:")),
		running("health", true, ""),
	}
	for _, owner := range []model.Ref{"listener.l0", "source.in", "trigger.yearly"} {
		path := "POST /v1/" + owner.Kind() + "s/"
		for verb, state := range map[string]string{"stop": control.OwnerStopped, "start": control.OwnerRunning} {
			other := map[string]string{"stop": "start", "start": "stop"}[verb]
			steps = append(steps, step{"api " + path + "{name}/" + verb, true, func(s *stage) error {
				err := s.least(func() error {
					return cmp.Or(s.answers("", path+owner.Name()+"/"+other), s.timed(1, func() error { return s.answers("", path+owner.Name()+"/"+verb) }))
				})
				return cmp.Or(err, s.isIn(state, owner), s.api.Start(s.trial.ctx, owner))
			}})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return strings.Compare(a.name, b.name) })
	fired := func(s *stage, count int) error {
		for range count {
			got, err := s.api.Receive(s.trial.ctx, control.Receive{From: outQueue.From, Max: 1, Wait: patience})
			if len(got) == 0 {
				return cmp.Or(err, same(len(got), 1))
			}
			if err := cmp.Or(holds(got[0].Payload(), "scheduled"), s.api.Ack(s.trial.ctx, []string{got[0].Receipt})); err != nil {
				return err
			}
		}
		return nil
	}
	fire := func(s *stage) func() error {
		return func() error {
			if err := s.api.Fire(s.trial.ctx, "trigger.yearly"); err != nil {
				return err
			}
			return fired(s, 1)
		}
	}
	checked := func(st step, check func(*stage) error) step {
		return step{st.name, st.flat, func(s *stage) error { return cmp.Or(st.run(s), check(s)) }}
	}
	return append(steps,
		step{"api POST /v1/triggers/{name}/fire, with a receive", true, func(s *stage) error { return s.each(fire(s)) }},
		step{"api GET /v1/triggers/{name}/tap, with the firing", true, func(s *stage) error {
			return s.least(func() error { return s.tapping("trigger.yearly", fire(s)) })
		}},
		checked(running("fire", true, "", "trigger.yearly"), func(s *stage) error { return fired(s, 1) }),
		checked(running("stop", true, "", "listener.l0"), func(s *stage) error { return s.isIn(control.OwnerStopped, "listener.l0") }),
		checked(running("start", true, "", "listener.l0"), func(s *stage) error { return s.isIn(control.OwnerRunning, "listener.l0") }),
	)
}

// orphanSteps remove state that a reload has left with no block.
func orphanSteps() []step {
	deleting := func(name string, remove func(*stage) error) step {
		return step{name: name, run: func(s *stage) error {
			reload := func(flow string) error {
				return cmp.Or(s.trial.write("flow.hcl", flow), s.answers("", "POST /v1/reload"))
			}
			return cmp.Or(reload(s.flow+`queue "old" {}`), s.load("queue.old", s.document(), 1), reload(s.flow), s.answers("queue.old", "GET /v1/status"),
				s.timed(1, func() error { return remove(s) }), s.until(func(status control.Status) int64 { return int64(len(status.Orphans)) }))
		}}
	}
	return []step{
		deleting("api DELETE /v1/orphans/{orphan}", func(s *stage) error { return s.api.Delete(s.trial.ctx, "queue.old") }),
		deleting("command delete", func(s *stage) error { return s.prints("", "delete", "queue.old", "--yes") }),
	}
}

func subscriptionSteps() []step {
	const messages = 500
	path := func(i int) string { return fmt.Sprint(" /v1/topics/in/subscriptions/s", i) }
	count := func(s *stage, want int) error {
		status, err := s.api.Status(s.trial.ctx)
		return cmp.Or(err, same(len(status.Topics["in"].Subscriptions), want))
	}
	return []step{
		withBody("a message, to each", func(s *stage, body string) error {
			err := s.timed(messages, func() error {
				return cmp.Or(s.load("topic.in", body, messages), s.until(func(status control.Status) int64 { return status.Topics["in"].Depth }))
			})
			status, statusErr := s.api.Status(s.trial.ctx)
			return cmp.Or(err, statusErr, same(status.Listeners[s.lastListener()].Processed, messages))
		}),
		{"api POST /v1/topics/{name}/subscriptions/{subscription}/receive, new", true, func(s *stage) error {
			return cmp.Or(s.timed(s.size, func() error {
				return times(s.size, func(i int) error { return s.answers(`"messages":[]`, "POST"+path(i)+"/receive") })
			}), count(s, 2*s.size))
		}},
		withBody("api GET /v1/topics/{name}/messages, of ten in each", func(s *stage, body string) error {
			return cmp.Or(s.load("topic.in", body, 10), s.timed(1, func() error {
				answer, err := s.fetch(s.address, "GET /v1/topics/in/messages", nil)
				return cmp.Or(err, same(strings.Count(answer, `"subscription":"s`), 10*s.size))
			}))
		}),
		{"api DELETE /v1/topics/{name}/subscriptions/{subscription}", true, func(s *stage) error {
			return cmp.Or(s.timed(s.size, func() error { return times(s.size, func(i int) error { return s.answers("", "DELETE"+path(i)) }) }), count(s, s.size))
		}},
	}
}

func triggerSteps() []step {
	onEach := func(prefix, verb string, messages int) func(*stage) error {
		return func(s *stage) error {
			return cmp.Or(s.timed(1, func() error {
				return cmp.Or(times(s.size, func(i int) error { return s.answers("", fmt.Sprintf("POST /v1/triggers/%s%d/%s", prefix, i, verb)) }),
					s.until(func(status control.Status) int64 { return int64(messages*s.size) - status.Queues["out"].Depth }))
			}), s.purge(outQueue, messages*s.size))
		}
	}
	return []step{
		{name: "trigger cron, each fired", run: onEach("c", "fire", 1)},
		{name: "trigger timer, each for five ticks", run: onEach("t", "start", 5)},
		getting("/v1/status", false, always[*stage]("next_firings")),
		{name: "command run, to ready", run: restart},
	}
}

const fleetTest = `test "a message passes" {
  send {
    to   = queue.q0
    body = { items = [] }
  }
  expect "sent" { to = queue.out }
}
`

// offlineSteps run the commands that need no daemon.
func offlineSteps(flow func(*stage) string) []step {
	validate := running("validate", false, `"valid":true`, "flow.hcl", "--json")
	making := func(name string, args ...string) step {
		st := running(name, true, "fresh", append(args, "fresh")...)
		return step{st.name, true, func(s *stage) error {
			err := st.run(s)
			made, _ := os.ReadFile(s.trial.path("fresh/flow.hcl")) // If there is none, it lacks the text.
			return cmp.Or(err, holds(string(made), "handler"), os.RemoveAll(s.trial.path("fresh")))
		}}
	}
	steps := []step{
		{name: validate.name, run: func(s *stage) error {
			return cmp.Or(s.trial.write("flow.hcl", strings.ReplaceAll(flow(s), "  ", " ")), s.trial.write("flow_test.hcl", fleetTest), validate.run(s))
		}},
		running("fmt", false, "flow.hcl", "flow.hcl"),
		running("test", false, "1 passed", "."),
		running("describe", false, "upper", "--flows", "flow.hcl"),
		{name: "command schedule, as many firings", run: func(s *stage) error {
			return s.printsEach("T02:30:00", "schedule", "30 2 * * 1", "--timezone", "Europe/Berlin", "--count", strconv.Itoa(s.size))
		}},
		running("version", true, "flowd"),
		running("help", true, "Usage:"),
		making("init"),
		making("plugin new", "--lang", "python"),
		{"command plugin check", true, func(s *stage) error {
			return running("plugin check", true, "upper", filepath.Join(filepath.Dir(s.trial.settings.flowd), "flowd-plugin-upper")).run(s)
		}},
	}
	for _, shell := range []string{"bash", "fish", "powershell", "zsh"} {
		steps = append(steps, running("completion "+shell, true, "flowd"))
	}
	return steps
}
