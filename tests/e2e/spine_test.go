package e2e

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

func TestQuickstart(t *testing.T) {
	t.Parallel()
	d := rig.Example(t, "quickstart").Start("--var", "listen=127.0.0.1:0")
	status, _ := post(t, "http://"+d.Address("source.shop")+"/orders", `{"id": 1, "total": 10.50, "customer": {"email": "ada@example.com"}}`)
	if status != http.StatusAccepted {
		t.Fatalf("status %d", status)
	}
	rig.Eventually(t, "the order", func() bool { return d.Stdout() != "" })
	sameLines(t, rig.Lines(d.Stdout()), []string{`{"id":1,"total":10.50,"customer":{"email":"***"},"with_tax":12.495}`})
	if code := d.End(syscall.SIGINT); code != 0 {
		t.Fatalf("Ctrl-C ended it with %d:\n%s", code, d.Log())
	}
}

func TestFileThroughQueuePluginAndTopicToFiles(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
queue "in" {}
topic "out" {}
plugin "redact" {}
chain "mask" {
  handler "redact.fields" { paths = ["who.email"] }
}
source "file" "orders" {
  paths = ["orders.jsonl"]
  handler "send" { to = queue.in }
}
listener "map" {
  from = queue.in
  handler "filter" { keep = body.n % 10 != 0 }
  handler "call" { chain = chain.mask }
  handler "switch" {
    case {
      when = body.n % 2 == 0
      handler "set" { headers = { kind = "even" } }
    }
    default {
      handler "set" { headers = { kind = "odd" } }
    }
  }
  handler "set" { body = { n = body.n, id = body.id, sum = body.price + 0.2, who = body.who } }
  handler "send" { to = topic.out }
}
listener "all" {
  from = topic.out
  handler "file" { path = "out/all.jsonl" }
}
listener "by_kind" {
  from = topic.out
  handler "file" { path = "out/${headers.KIND}.jsonl" }
}`)
	var input strings.Builder
	want := map[string][]string{}
	for n := range 20_000 {
		fmt.Fprintf(&input, "{\"who\": {\"z\": \"e\u0301\", \"email\": \"a@example.com\"}, \"price\": 0.1, \"id\": 9007199254740993%d, \"n\": %d}\r\n", n, n)
		if kind := []string{"even", "odd"}[n%2]; n%10 != 0 {
			line := fmt.Sprintf("{\"n\":%d,\"id\":9007199254740993%d,\"sum\":0.3,\"who\":{\"z\":\"e\u0301\",\"email\":\"***\"}}", n, n)
			want["all"], want[kind] = append(want["all"], line), append(want[kind], line)
		}
	}
	site.Write("orders.jsonl", "\ufeff"+input.String())
	// The second run finds nothing new.
	for range 2 {
		site.RunUntilIdle("", 0)
		for name, lines := range want {
			sameLines(t, rig.Lines(strings.ReplaceAll(site.Read("out/"+name+".jsonl"), " ", "")), lines)
		}
	}
}

func TestBadMessagesBecomeDeadLettersWhileTheRestFlow(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `queue "in" {}
source "stdin" "lines" {
  handler "send" { to = queue.in }
}
listener "double" {
  from = queue.in
  handler "set" {
    name = "arithmetic"
    body = body.total * 2
  }
  handler "stdout" {}
}`)
	result := site.RunUntilIdle("{\"total\":1}\nnot json \xff\n{\"totl\":2}\n{\"total\":3}\n", 3)
	sameLines(t, rig.Lines(result.Stdout), []string{"2", "6"})

	d := site.Start()
	letters := d.DeadLetters("listener.double")
	if len(letters) != 2 {
		t.Fatalf("dead letters: %+v", letters)
	}
	for i, cause := range []string{"not JSON", `"totl"`} {
		if letter := letters[i]; letter.Handler != "arithmetic" || letter.Position != "flow.hcl:7" || letter.Kind != "rejected" {
			t.Errorf("dead letter: %+v", letter)
		}
		contains(t, letters[i].Cause, "flow.hcl:9", cause)
	}
	contains(t, d.Run("dead-letters", "list", "listener.double", "--json"), `"body_base64":"bm90IGpzb24g/w=="`)
}

func TestPayloadsAndHeadersAreStoredExactly(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `queue "q" {}`)
	headers := api.Headers{
		{Name: "Nats-Msg-Id", Value: "same"}, {Name: "Status", Value: "404"},
		{Name: "nothing", Value: ""}, {Name: "mIxEd", Value: " 100%\r\n\x00\xff "},
	}
	bodies := []string{"", "\x00\xff\r\n", strings.Repeat("\xf0", 8<<20)}
	d := site.Start()
	for _, body := range bodies {
		d.Publish("queue.q", control.Outgoing{Body: []byte(body), Headers: headers, CorrelationID: "a b%"})
	}
	d.Stop()
	d = site.Start()
	for _, body := range bodies {
		deliveries, err := d.Client.Receive(t.Context(), control.Receive{From: "queue.q", Max: 1})
		rig.Must(t, err)
		got := deliveries[0]
		if got.Payload() != body || !slices.Equal(got.AllHeaders(), headers) || got.CorrelationID != "a b%" {
			t.Errorf("got %d bytes, headers %q, correlation id %q", len(got.Payload()), got.AllHeaders(), got.CorrelationID)
		}
	}
}

func TestOversizedMessagesAreRefusedAtTheDoor(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
flowd { max_message_size = "1KiB" }
queue "q" {}
source "http" "door" {
  listen = "127.0.0.1:0"
  path   = "/"
  handler "send" { to = queue.q }
}`).Start()
	for _, url := range []string{"http://" + d.Address("source.door"), "http://" + d.API + "/v1/queues/q/messages"} {
		for size, want := range map[int]int{1024: http.StatusAccepted, 1025: http.StatusRequestEntityTooLarge} {
			if status, answer := post(t, url, strings.Repeat("x", size)); status != want {
				t.Errorf("%d bytes to %s: %d %s", size, url, status, answer)
			}
		}
	}
	if depth := d.Status().Queues["q"].Depth; depth != 2 {
		t.Errorf("depth %d", depth)
	}
}

func TestAFlowStartsWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer busy.Close()
	const first = `
source "stdin" "a" {
  handler "stdout" {}
}
`
	for name, c := range map[string]struct {
		flow string
		args []string
		want []string
	}{
		"mistakes": {
			flow: first + "queue \"orders\" {}\nlistener \"l\" {\n  from = queue.order\n  concurency = 2\n  handler \"set\" { body = uper(text) }\n}",
			want: []string{"flow.hcl:7", `"orders"`, "flow.hcl:8", `"concurrency"`, "flow.hcl:9", `"upper"`},
		},
		"a source's port": {
			flow: first + fmt.Sprintf("source \"http\" \"z\" {\n  listen = %q\n  path = \"/\"\n  handler \"stdout\" {}\n}", busy.Addr()),
			want: []string{"source.z", busy.Addr().String(), "in use"},
		},
		"the API's port": {flow: first, args: []string{"--api", busy.Addr().String()}, want: []string{busy.Addr().String(), "in use"}},
		"a plugin":       {flow: first + `plugin "absent" {}`, want: []string{"flowd-plugin-absent", "PATH"}},
	} {
		t.Run(name, func(t *testing.T) {
			result := rig.NewSite(t, c.flow).RunUntilIdle("never\n", 1, c.args...)
			contains(t, result.Stderr, c.want...)
			if result.Stdout != "" || strings.HasSuffix(name, "port") && len(rig.Lines(result.Stderr)) != 1 {
				t.Errorf("%+v", result)
			}
		})
	}
}

func TestTheDataFolderIsLockedAndVersioned(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `queue "q" {}`)
	d := site.Start()
	sameLines(t, rig.Lines(site.RunUntilIdle("", 1).Stderr), []string{
		"flowd: the data folder flowd-data is in use by another flowd: stop that one, or choose another folder with --data-dir",
	})
	d.Stop()
	site.Write("flowd-data/format", "999\n")
	contains(t, site.RunUntilIdle("", 1).Stderr, "format 999", "upgrade flowd")
}

func TestTriggersFire(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
trigger "timer" "three" {
  every = "5ms"
  count = 3
  handler "set" { text = "tick" }
  handler "stdout" {}
}`)
	sameLines(t, rig.Lines(site.RunUntilIdle("", 0).Stdout), []string{"tick", "tick", "tick"})

	site.Write("flow.hcl", `
trigger "cron" "often" {
  schedule = "* * * * * *"
  handler "set" { text = msg.timestamp }
  handler "stdout" {}
}`)
	d := site.Start()
	rig.Eventually(t, "two firings", func() bool { return len(rig.Lines(d.Stdout())) >= 2 })
	if lines := rig.Lines(d.Stdout()); lines[0] >= lines[1] || len(lines[0]) != len("2030-01-01T00:00:00Z") {
		t.Errorf("firings: %q", lines)
	}
}

func TestAFailedChainSendsNothing(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "in" {}
queue "out" {}
listener "l" {
  from = queue.in
  retry {
    attempts = 3
    delay    = "10ms"
  }
  handler "set" { text = "${body.n} at attempt ${msg.attempt}" }
  handler "send" { to = queue.out }
  handler "fail" {
    when    = text != "1 at attempt 2"
    message = "not yet"
  }
}`).Start()
	d.Send("queue.in", numbered(0, 2)...)
	d.AwaitEmpty("in")
	sameLines(t, d.Drain("queue.out"), []string{"1 at attempt 2"})
	letters := d.DeadLetters("")
	if len(letters) != 1 || letters[0].Attempts != 3 || letters[0].Kind != "failed" || letters[0].Payload() != `{"n":0}` {
		t.Errorf("dead letters: %+v", letters)
	}
}

func TestWorkPastTheShutdownTimeoutIsNamedAndComesBack(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	a := newApp(t, func(string) int { <-release; return http.StatusOK })
	site := rig.NewSite(t, fmt.Sprintf(`
flowd { shutdown_timeout = "100ms" }
queue "in" {}
listener "push" {
  from = queue.in
  handler "set" { text = "${msg.attempt} ${msg.redelivered}" }
  handler "http" {
    url     = %q
    timeout = "1h"
  }
}`, a.URL))
	d := site.Start()
	d.Send("queue.in", "x")
	rig.Eventually(t, "the call", func() bool { return len(a.Seen()) == 1 })
	code := d.End(syscall.SIGTERM)
	close(release)
	if code == 0 {
		t.Error("the exit code is 0")
	}
	contains(t, d.Log(), "shutdown_timeout", `listener.push in handler "http" at flow.hcl:7`)
	site.RunUntilIdle("", 0)
	sameLines(t, a.Seen(), []string{"1 false", "1 true"})
}

func TestFinishedMessagesAreTrimmedFromDisk(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "in" {}
topic "nobody" {}
listener "l" {
  from     = queue.in
  selector = "unwanted IS NULL"
  handler "send" { to = topic.nobody }
}`).Start()
	// The first one stays, and must not keep the others on disk.
	d.Publish("queue.in", control.Outgoing{Body: []byte("kept"), Headers: api.Headers{{Name: "unwanted", Value: "1"}}})
	for range 48 {
		d.Publish("queue.in", control.Outgoing{Body: make([]byte, 1<<20)})
	}
	d.Await("the queue to drain", func(s control.Status) bool { return s.Queues["in"].Depth == 1 })
	rig.Eventually(t, "the data folder to shrink", func() bool { return d.DiskUse() < 20<<20 })
	sameLines(t, d.Drain("queue.in"), []string{"kept"})
}
