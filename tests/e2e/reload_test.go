package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

// reload rewrites the flow, and expects the command to say that.
func reload(d *rig.Daemon, flow, want string) {
	d.T.Helper()
	d.Write("flow.hcl", flow)
	if got := d.Run("reload"); got != strings.TrimSpace("Reloaded. "+want)+"\n" {
		d.T.Fatalf("the reload said %q, not %q", got, want)
	}
}

func refuseReload(t *testing.T, d *rig.Daemon, flow string, why ...string) {
	t.Helper()
	d.Write("flow.hcl", flow)
	result := d.Try("", "reload")
	if result.Code != 1 {
		t.Fatalf("the reload ended with %d: %s", result.Code, result.Stdout)
	}
	contains(t, result.Stderr, why...)
	contains(t, d.Status().Reload.Error, why...)
}

func TestAHundredReloadsUnderLoadLoseRepeatAndReorderNothing(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer taken.Close()
	address, err := servers.FreeAddress()
	rig.Must(t, err)
	random := rand.New(rand.NewPCG(6, 1))
	// Each part changes now and then, so that all mixes of old and new occur.
	var version [6]int
	flow := func() string {
		return fmt.Sprintf(`
queue "in" { max_messages = %[2]d }
topic "mid" {}
queue "out" {}
queue "extra%[2]d" {}
plugin "redact" { env = { VERSION = "%[3]d" } }
source "http" "door%[4]d" {
  listen = %[1]q
  handler "send" { to = queue.in }
}
listener "ordered" {
  from        = queue.in
  order_by    = body.key
  concurrency = %[5]d
  retry { delay = "1ms" }
  handler "redact.fields" { paths = ["none"] }
  handler "fail" {
    when    = body.n %% 40 == 0 && msg.attempt == 1
    message = "once"
  }
  handler "send" { to = topic.mid }
}
listener "kept" {
  from     = topic.mid
  selector = "JMSPriority < %[6]d"
  handler "send" { to = queue.out }
}
listener "fleeting" {
  from    = topic.mid
  durable = false
  handler "file" {
    path = "fleeting.jsonl"
    name = "v%[7]d"
  }
}`, address, 1_000_000+version[0], version[1]/4, version[2], 1+version[3]%8, 10+version[4], version[5])
	}
	d := rig.NewSite(t, flow()).Start()

	const keys = 4
	var sent [keys]int
	var accepted atomic.Int64
	var senders sync.WaitGroup
	sending, stopSending := context.WithCancel(t.Context())
	defer senders.Wait()
	defer stopSending()
	for key := range keys {
		senders.Go(func() {
			client := &http.Client{Transport: &http.Transport{}}
			defer client.CloseIdleConnections()
			for ; sending.Err() == nil; sent[key]++ {
				response, err := client.Post("http://"+address, "application/json", strings.NewReader(fmt.Sprintf(`{"key":%d,"n":%d}`, key, sent[key])))
				if err != nil {
					t.Error(err)
					return
				}
				answer, _ := io.ReadAll(response.Body)
				if response.Body.Close(); response.StatusCode != http.StatusAccepted {
					t.Errorf("a request got %s: %s", response.Status, answer)
					return
				}
				accepted.Add(1)
			}
		})
	}
	for i := range 100 {
		before := accepted.Load()
		rig.Eventually(t, "more load", func() bool { return accepted.Load() >= before+keys || t.Failed() })
		for part := range version {
			version[part] += random.IntN(2)
		}
		mistake := []string{"", "", "", "", "", "", "", "queue {", `listener "x" { from = queue.none }`,
			fmt.Sprintf("source \"tcp\" \"z\" {\nlisten = %q\nhandler \"reply\" {}\n}", taken.Addr())}[i%10]
		d.Write("flow.hcl", flow()+"\n"+mistake)
		if _, err := d.Client.Reload(t.Context()); (err != nil) != (mistake != "") {
			t.Fatalf("reload %d, with %q, gave %v", i, mistake, err)
		}
	}
	stopSending()
	senders.Wait()

	d.AwaitEmpty("in")
	status := d.Await("the topic to empty", func(s control.Status) bool { return s.Topics["mid"].Depth == 0 })
	if processed := status.Listeners["kept"].Processed; processed != accepted.Load() || len(status.Orphans) > 0 {
		t.Errorf("%d of %d were counted, and the orphans are %v", processed, accepted.Load(), status.Orphans)
	}
	for name, lines := range map[string][]string{"queue.out": d.Drain("queue.out"), "the file": rig.Lines(d.Read("fleeting.jsonl"))} {
		var next [keys]int
		for _, line := range lines {
			var got struct{ Key, N int }
			if rig.Must(t, json.Unmarshal([]byte(line), &got)); got.N != next[got.Key] {
				t.Fatalf("%s has %s where %d was next", name, line, next[got.Key])
			}
			next[got.Key]++
		}
		if next != sent {
			t.Errorf("%s has %v of %v", name, next, sent)
		}
	}
}

func TestAReloadTouchesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	const flow = `
locals {
  tenants = { a = 1, b = 2 }
  word    = file("word.txt")
}
plugin "redact" {}
queue "in" { for_each = local.tenants }
queue "out" {}
chain "shared" {
  handler "set" { text = "${local.word} ${text}" }
}
source "tcp" "echo" {
  listen = "127.0.0.1:0"
  handler "reply" {}
}
listener "masking" {
  from = queue.out
  auto_start = false
  handler "redact.fields" { paths = ["a"] }
}
listener "tenant" {
  for_each = local.tenants
  from     = queue.in[each.key]
  handler "set" { text = body + local.tenants[each.key] }
  handler "call" { chain = chain.shared }
  handler "send" { to = queue.out }
}`
	site := rig.NewSite(t, flow)
	site.Write("word.txt", "old")
	d := site.Start()
	pids := d.Status().Plugins["redact"].PIDs
	connection, err := net.Dial("tcp", d.Address("source.echo"))
	rig.Must(t, err)
	defer connection.Close()

	next := "# A comment moves every line.\n" + strings.Replace(flow, "body + local", "body   +  /* plus */ local", 1)
	reload(d, next, "")
	next = strings.Replace(next, "{ a = 1, b = 2 }", "{ a = 1, b = 5, c = 3 }", 1)
	reload(d, next, "Added listener.tenant.c, queue.in.c. Changed listener.tenant.b.")
	d.Run("stop", "listener.tenant.a")
	site.Write("word.txt", "new")
	reload(d, next, "Changed listener.tenant.a, listener.tenant.b, listener.tenant.c.")
	d.Send("queue.in.a", "1")
	d.Send("queue.in.b", "1")
	d.AwaitEmpty("in.b")
	sameLines(t, d.Drain("queue.out"), []string{"new 6"})
	if status := d.Status(); status.Listeners["tenant.a"].State != control.OwnerStopped || !slices.Equal(status.Plugins["redact"].PIDs, pids) {
		t.Errorf("the status is %+v", status)
	}

	next = strings.Replace(next, `plugin "redact" {}`, "plugin \"redact\" {\n instances = 2\n}", 1)
	reload(d, next, "Changed listener.masking, plugin.redact.")
	if err := syscall.Kill(pids[0], 0); err == nil {
		t.Error("the old plugin still runs")
	}
	_, err = connection.Write([]byte("still there\n"))
	rig.Must(t, err)
	_, err = io.ReadFull(connection, make([]byte, len("still there\n")))
	rig.Must(t, err)
}

func TestWhatAReloadRemovesWaitsAsAnOrphan(t *testing.T) {
	t.Parallel()
	const flow = "queue \"other\" {}\nqueue \"in\" {}\n"
	d := rig.NewSite(t, flow).Start()
	d.Send("queue.in", "lent")
	lent, err := d.Client.Receive(t.Context(), control.Receive{From: "queue.in", Max: 1})
	rig.Must(t, err)
	d.Send("queue.in", "ready")
	ended := make(chan error)
	go func() {
		_, err := d.Client.Receive(t.Context(), control.Receive{From: "queue.in", Selector: "never = 1", Max: 1, Wait: control.Forever})
		ended <- err
	}()

	reload(d, `queue "other" {}`, "Removed queue.in.")
	contains(t, fmt.Sprint(<-ended), `no destination "queue.in"`)
	if orphans := d.Status().Orphans; !slices.Equal(orphans, []control.Orphan{{Name: "queue.in", Messages: 2}}) {
		t.Errorf("the orphans are %v", orphans)
	}
	if d.Client.Ack(t.Context(), []string{lent[0].Receipt}) == nil {
		t.Error("a receipt outlived its queue")
	}
	reload(d, flow, "Added queue.in.")
	sameLines(t, d.Drain("queue.in"), []string{"lent", "ready"})

	d.Write("more.hcl", `queue "more" {}`)
	reload(d, flow, "Added queue.more.")
	d.Write("more.hcl", "\n")
	refuseReload(t, d, flow, "more.hcl is empty")
	d.Write("more.hcl", "# Nothing for now.")
	reload(d, flow, "Removed queue.more.")
	refuseReload(t, d, "queue \"in\" { priorities = true }\nflowd { max_message_size = \"1MiB\" }", "max_message_size", "priorities of queue.in", "needs a restart")
	contains(t, d.Run("status"), "needs a restart")
	reload(d, "queue \"in\" { max_messages = 1 }\nflowd { log_format = \"json\" }", "Changed queue.in. Removed queue.other.")
	d.AwaitLog(`"msg":"reloaded"`)
	d.Send("queue.in", "fits")
	if contains(t, d.Try("", "send", "queue.in", "x").Stderr, "is full"); d.Status().Reload.Error != "" {
		t.Error("the status still shows the failure")
	}
}

func TestANewSelectorJudgesOnlyLaterMessages(t *testing.T) {
	t.Parallel()
	flow := func(colour string) string {
		return fmt.Sprintf(`
topic "t" {}
queue "out" {}
listener "l" {
  from       = topic.t
  selector   = "colour = '%s'"
  auto_start = false
  handler "send" { to = queue.out }
}`, colour)
	}
	d := rig.NewSite(t, flow("red")).Start()
	for i, next := range []string{"blue", "red"} {
		for _, colour := range []string{"red", "blue"} {
			d.Run("send", "topic.t", fmt.Sprint(colour, i), "--header", "colour="+colour)
		}
		reload(d, flow(next), "Changed listener.l.")
	}
	d.Run("start", "listener.l")
	d.Await("the topic to empty", func(s control.Status) bool { return s.Topics["t"].Depth == 0 })
	sameLines(t, d.Drain("queue.out"), []string{"red0", "blue1"})
}

func TestASubscriptionThatWasNotDurableForAWhileRepeatsNothing(t *testing.T) {
	t.Parallel()
	flow := func(durable, running bool) string {
		return fmt.Sprintf(`
topic "t" {}
listener "l" {
  from       = topic.t
  durable    = %v
  auto_start = %v
  handler "stdout" {}
}`, durable, running)
	}
	d := rig.NewSite(t, flow(true, false)).Start()
	d.Send("topic.t", "kept")
	reload(d, flow(false, true), "Changed listener.l.")
	d.Send("topic.t", "passing")
	rig.Eventually(t, "the message", func() bool { return d.Stdout() == "passing\n" })
	reload(d, flow(true, true), "Changed listener.l.")
	d.Send("topic.t", "last")
	rig.Eventually(t, "the last message", func() bool { return strings.HasSuffix(d.Stdout(), "last\n") })
	sameLines(t, rig.Lines(d.Stdout()), []string{"passing", "kept", "last"})
}

func TestAWaitingReceiveYieldsToOrderBy(t *testing.T) {
	t.Parallel()
	const plain = `topic "t" {}`
	d := rig.NewSite(t, plain).Start()
	received := make(chan string, 1)
	go func() {
		received <- d.Try("", "receive", "topic.t", "--subscription", "l", "--count", "1").Stdout
	}()
	d.Await("the receiver", func(s control.Status) bool { return s.Topics["t"].Subscriptions["l"].Consumers == 1 })
	reload(d, plain+`
listener "l" {
  from     = topic.t
  order_by = 1
  handler "stdout" {}
}`, "Added listener.l.")
	d.Send("topic.t", "1", "2")
	rig.Eventually(t, "the listener to get both", func() bool { return d.Stdout() == "1\n2\n" })
	d.Stop()
	if got := <-received; got != "" {
		t.Errorf("the receiver got %q", got)
	}
}

func TestErrorsNameTheLinesThatAnOwnerHasMovedTo(t *testing.T) {
	t.Parallel()
	const flow = `queue "in" {}%s
listener "l" {
  from = queue.in
  handler "set" {%[1]s
    body = body.absent
  }
}`
	d := rig.NewSite(t, fmt.Sprintf(flow, "")).Start()
	reload(d, fmt.Sprintf(flow, "\n# A comment."), "")
	d.Send("queue.in", "{}")
	status := d.Await("a dead letter", func(s control.Status) bool { return s.Listeners["l"].DeadLetters == 1 })
	contains(t, status.Listeners["l"].LastError, `handler "set" at flow.hcl:5: flow.hcl:7: body has no field`)
	if at := status.Listeners["l"].LastErrorAt; at.Before(status.Reload.At) {
		t.Errorf("the last error was at %v, and the reload at %v", at, status.Reload.At)
	}
}

func TestAReloadCancelsWorkThatIsStuck(t *testing.T) {
	t.Parallel()
	const flow = `
flowd { shutdown_timeout = "50ms" }
queue "in" {}
listener "l" {
  from = queue.in
  %s
}`
	d := rig.NewSite(t, fmt.Sprintf(flow, "handler \"exec\" {\n command = [\"sh\", \"-c\", \"echo > begun; exec sleep 600\"]\n timeout = \"10m\"\n}")).Start()
	d.Send("queue.in", "a")
	rig.Eventually(t, "the handler to begin", func() bool { return d.Read("begun") != "" })
	reload(d, fmt.Sprintf(flow, `handler "file" { path = "out" }`), "Changed listener.l.")
	d.AwaitEmpty("in")
	contains(t, d.Log(), "cancelled listener.l in")
	sameLines(t, rig.Lines(d.Read("out")), []string{"a"})
	reload(d, `queue "other" {}`, "Added queue.other. Removed listener.l, queue.in.") // The stop gets its usual time.
}

func TestSIGHUPAndWatchReload(t *testing.T) {
	t.Parallel()
	has := func(name string) func(control.Status) bool {
		return func(s control.Status) bool { _, ok := s.Queues[name]; return ok }
	}
	d := rig.NewSite(t, `queue "a" {}`).Start()
	d.Write("flow.hcl", `queue "b" {}`)
	rig.Must(t, d.Process().Signal(syscall.SIGHUP))
	d.Await("the reload", has("b"))

	// A Kubernetes volume swaps the link ..data, through which every file leads.
	site := &rig.Site{T: t, Dir: t.TempDir()}
	publish := func(version, flow string) {
		site.Write(version+"/flow.hcl", flow)
		rig.Must(t, os.Symlink(version, filepath.Join(site.Dir, "..new")))
		rig.Must(t, os.Rename(filepath.Join(site.Dir, "..new"), filepath.Join(site.Dir, "..data")))
	}
	publish("..1", `queue "a" {}`)
	rig.Must(t, os.Symlink("..data/flow.hcl", filepath.Join(site.Dir, "flow.hcl")))
	d = site.Start("--watch")
	publish("..2", `queue "b" {`)
	d.Await("the failure", func(s control.Status) bool { return s.Reload != nil && s.Reload.Error != "" && has("a")(s) })
	publish("..3", `queue "b" {}`)
	d.Await("the swap", has("b"))
	site.Write("more.hcl", `queue "c" {}`)
	d.Await("the new file", has("c"))
}

func TestDrainEmptiesTheQueuesBeforeAStop(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
variable "limit" { default = "1m" }
variable "wait" { default = "200ms" }
flowd {
  drain            = true
  shutdown_timeout = var.limit
}
queue "in" {}
queue "next" {}
listener "first" {
  from = queue.in
  retry { delay = var.wait }
  handler "fail" {
    when    = msg.attempt == 1
    message = "once"
  }
  handler "send" { to = queue.next }
}
listener "second" {
  from = queue.next
  handler "file" { path = "out" }
}`)
	d := site.Start()
	d.Send("queue.in", numbered(0, 100)...)
	d.Run("send", "queue.next", "tomorrow", "--delay", "24h")
	d.Stop()
	sameSet(t, rig.Lines(site.Read("out")), numbered(0, 100))
	contains(t, d.Log(), "the drain leaves messages", "destination=queue.next messages=1 delayed=1")

	d = site.Start("--var", "limit=500ms", "--var", "wait=1h")
	d.Send("queue.in", "late")
	if code := d.End(syscall.SIGTERM); code != 1 {
		t.Errorf("flowd stopped with %d", code)
	}
	d = site.Start("--var", "limit=500ms")
	if depth := d.Status().Queues["in"].Depth; depth != 1 {
		t.Errorf("%d messages were kept", depth)
	}
	d.Kill()
}
