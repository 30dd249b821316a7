package connectors

import (
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/flowd/flowd/plugins/sdk/sdktest"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

var crossing = flag.Int("messages", 1800, "how many messages cross each server while things crash; the full count is 100000")

const crashFlow = `plugin %[1]q {
  env = { GORACE = "atexit_sleep_ms=0 halt_on_error=1" }
  config {
    %[2]s
  }
}
queue "out" {}
queue "in" {}
listener "export" {
  from        = queue.out
  concurrency = 2
  backoff { max_delay = "500ms" }
  %[3]s
}
%[4]s
  backoff { max_delay = "500ms" }
  handler "send" { to = queue.in }
}
`

// survives sends messages out through a handler and back through a source, whose
// block is left open. With some under way it restarts the server, kills the
// plugin and kills the daemon: once each, or at the full count three times.
func survives(t *testing.T, server *servers.Server, plugin, config, handler, source string) {
	site := withPlugins(rig.NewSite(t, fmt.Sprintf(crashFlow, plugin, config, handler, source)))
	d := site.Start()
	if plugin == "mqtt" {
		d.AwaitLog("subscribed")
	}
	faults := []func(control.Status){
		func(control.Status) { server.Stop(); rig.Must(t, server.Start()) },
		func(s control.Status) { rig.Must(t, syscall.Kill(s.Plugins[plugin].PIDs[0], syscall.SIGKILL)) },
		func(s control.Status) {
			d.Kill()
			keepsSecrets(t, d.Log(), s)
			d = site.Start()
		},
	}
	rounds := len(faults)
	if *crossing >= 100_000 {
		rounds *= 3
	}
	bodies, seen, repeats := numbered(*crossing), make([]bool, *crossing), 0
	missing := 0
	for round := range rounds {
		share := bodies[round*len(bodies)/rounds : (round+1)*len(bodies)/rounds]
		missing += len(share)
		// With the listener stopped, the whole share is waiting when it starts.
		rig.Must(t, d.Client.Stop(t.Context(), "listener.export"))
		d.Send("queue.out", share...)
		before := d.Status().Queues["in"].Depth
		rig.Must(t, d.Client.Start(t.Context(), "listener.export"))
		status := d.Await("a tenth to come back", func(s control.Status) bool { return s.Queues["in"].Depth > before+int64(len(share)/10) })
		faults[round%len(faults)](status)
		t.Logf("fault %d came with %d of %d to go out, and %d back", round+1, status.Queues["out"].Depth, len(share), status.Queues["in"].Depth)

		for missing > 0 {
			d.Await(fmt.Sprint("the last ", missing), func(s control.Status) bool { return s.Queues["in"].Depth > 0 })
			batch, err := d.Client.Receive(t.Context(), control.Receive{From: "queue.in", Max: 5000})
			rig.Must(t, err)
			var receipts []string
			for _, message := range batch {
				n, err := strconv.Atoi(message.Payload())
				if rig.Must(t, err); seen[n] {
					repeats++
				} else {
					seen[n], missing = true, missing-1
				}
				receipts = append(receipts, message.Receipt)
			}
			if len(receipts) > 0 {
				rig.Must(t, d.Client.Ack(t.Context(), receipts))
			}
		}
		d.AwaitEmpty("out")
	}
	if letters := d.DeadLetters(""); len(letters) > 0 {
		t.Errorf("%d dead letters; the first: %s", len(letters), letters[0].Cause)
	}
	t.Logf("all %d came back, with %d repeats", len(bodies), repeats)
}

// example does what an example's README says. ready, if not empty, is awaited in the log first.
func example(t *testing.T, name, variable, ready string) {
	site := withPlugins(rig.Example(t, name))
	told := regexp.MustCompile("(?s)send queue.orders '(.*?)'.*```text\n(.*?)```").FindStringSubmatch(site.Read("README.md"))
	d := site.Start("--var", variable)
	if ready != "" {
		d.AwaitLog(ready)
	}
	d.Send("queue.orders", told[1])
	rig.Eventually(t, "the order to be printed", func() bool { return strings.HasSuffix(d.Stdout(), "\n") })
	if d.Stdout() != told[2] {
		t.Errorf("it printed %s, not %s", d.Stdout(), told[2])
	}
}

// conforms runs `flowd plugin check`, which must skip nothing and warn of nothing.
func conforms(t *testing.T, plugin string, assignments ...string) {
	args := []string{"plugin", "check", "./flowd-plugin-" + plugin, "--timeout", "2m", "--env", "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	for _, assignment := range assignments {
		args = append(args, "--set", assignment)
	}
	result := withPlugins(rig.NewSite(t, "")).Flowd("", args...)
	mentions(t, result.Stdout+result.Stderr, "passed, 0 failed, 0 skipped, 0 warnings.")
}

func TestLoadErrors(t *testing.T) {
	t.Parallel()
	site := withPlugins(rig.NewSite(t, `plugin "postgres" {
  config { url = "postgres://127.0.0.1/shop" }
}
queue "in" {}
listener "store" {
  from = queue.in
  handler "postgres.exec" { sql = "DELETE FROM orders WHERE id = ${body.id}" }
}`))
	result := site.Flowd("", "validate", ".")
	mentions(t, result.Stdout+result.Stderr, "flow.hcl", "Put what differs in args.")

	for _, test := range []struct {
		plugin, component string
		given             settings
		want              string
	}{
		{"kafka", "config", settings{"brokers": []string{}}, "brokers: list one or more"},
		{"kafka", "config", settings{"brokers": []string{"a:9092,b:9092"}}, "each by itself"},
		{"kafka", "config", settings{"brokers": []string{"kafka://a:9092"}}, "no scheme"},
		{"kafka", "produce", settings{"topic": "new orders"}, "not a topic's name"},
		{"kafka", "produce", settings{"topic": ""}, "not a topic's name"},
		{"kafka", "consume", settings{"topics": []string{"a"}, "group": ""}, "group"},
		{"amqp", "config", settings{"url": "amqp://u:hunter2/x@host"}, "percent-encoded"},
		{"amqp", "config", settings{"url": "amqp://host", "tls": settings{}}, "amqps://"},
		{"amqp", "consume", settings{"queue": ""}, "queue"},
		{"mqtt", "config", settings{"url": "mqtt://u:hunter2/x@host"}, "percent-encoded"},
		{"mqtt", "config", settings{"url": "host:1883"}, "mqtt://"},
		{"mqtt", "config", settings{"url": "mqtt://host", "tls": settings{}}, "mqtts://"},
		{"mqtt", "publish", settings{"topic": "a/#"}, "wildcard"},
		{"mqtt", "subscribe", settings{"topics": []string{"a/#/b"}}, "the last"},
		{"postgres", "config", settings{"url": "postgres://u:hunter2@host:port/x"}, "percent-encoded"},
		{"postgres", "config", settings{"url": "postgres://u:p@hunter2@host/x"}, "percent-encoded"},
		{"postgres", "config", settings{"url": "postgres://u:12/hunter2@host/x"}, "percent-encoded"},
		{"postgres", "config", settings{"url": "postgres://u:p#?@host/x?user=a@b"}, "<nil>"},
		{"postgres", "config", settings{"url": "postgres://u:p@host/x%40y"}, "<nil>"},
		{"postgres", "config", settings{"url": "host=h password=a://b/c@d"}, "<nil>"},
		{"amqp", "config", settings{"url": "amqp://u:12/hunter2@host"}, "percent-encoded"},
		{"amqp", "config", settings{"url": "amqp://u:#hunter2@host"}, "percent-encoded"},
		{"amqp", "config", settings{"url": "amqp://u:p@ss@host/%40"}, "<nil>"},
		{"mqtt", "config", settings{"url": "mqtt://u:12?hunter2=@host"}, "percent-encoded"},
		{"postgres", "exec", settings{"sql": "SELECT $1", "args": 7}, "must be a list"},
		{"postgres", "query", settings{"sql": " "}, "empty"},
	} {
		var err error
		for _, entry := range components(plugins[test.plugin]()) {
			if entry.Spec.Name == test.component {
				err = sdktest.Check(entry.Component, test.given)
			}
		}
		if mentions(t, err, test.want); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the password shows in %v", err)
		}
	}
}
