package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

// fleet starts daemons on one NATS server. The fault campaign uses three.
type fleet struct {
	t      *testing.T
	broker string
}

func newFleet(t *testing.T) *fleet {
	nats := rig.StartNATS(t, servers.NATSOptions{Servers: 1})
	return &fleet{t, rig.Broker(nats.URLs(), fmt.Sprintf("monitor_urls = [%q]", nats.Servers[0].Monitor))}
}

func (f *fleet) start(flow string, args ...string) *rig.Daemon {
	return rig.NewSite(f.t, f.broker+flow).Start(args...)
}

func nameOf(d *rig.Daemon) string { return d.AwaitLog(`connected to NATS.* daemon=(\S+)`) }

func keeperOf(status control.Status) string {
	return status.Cluster.Daemons[slices.IndexFunc(status.Cluster.Daemons, func(d control.ClusterDaemon) bool { return d.Keeper })].Name
}

func TestClusterListenersCompeteAndLeasesSpread(t *testing.T) {
	t.Parallel()
	// Each call waits until all three daemons are in one.
	var arrived sync.WaitGroup
	arrived.Add(3)
	app := newApp(t, func(body string) int {
		if body == "together" {
			arrived.Done()
			arrived.Wait()
		}
		return http.StatusOK
	})
	flow := fmt.Sprintf(`
queue "work" {}
queue "done" {}
queue "questions" {}
queue "keyed" { for_each = toset(["a", "b", "c"]) }
listener "work" {
  from = queue.work
  handler "http" { url = %q }
  handler "send" { to = queue.done }
}
listener "keyed" {
  for_each = toset(["a", "b", "c"])
  from     = queue.keyed[each.key]
  order_by = body.n
  handler "fail" {
    message = "no"
    reject  = true
    when    = !msg.redelivered
  }
  handler "send" { to = queue.done }
}
listener "answer" {
  from     = queue.questions
  handler "set" { text = upper(text) }
  handler "reply" {}
}
source "http" "ask" {
  listen = "127.0.0.1:0"
  handler "request" { to = queue.questions }
  handler "reply" {}
}
trigger "timer" "once" {
  every = "1ms"
  count = 1
  handler "send" { to = queue.ticks }
}
queue "ticks" {}
trigger "cron" "tick" {
  schedule = "0 0 1 1 *"
  handler "set" { text = "tick" }
  handler "send" { to = queue.done }
}`, app.URL)
	f := newFleet(t)
	all := []*rig.Daemon{f.start(flow), f.start(flow), f.start(flow)}
	a, b, c := all[0], all[1], all[2]

	status := c.Await("the leases to spread", func(s control.Status) bool {
		holders := slices.Concat(s.Triggers["once"].Daemons, s.Listeners["keyed.a"].Daemons, s.Listeners["keyed.b"].Daemons, s.Listeners["keyed.c"].Daemons, s.Triggers["tick"].Daemons)
		return len(holders) == 5 && len(slices.Compact(slices.Sorted(slices.Values(holders)))) == 3 && s.Cluster.Sync == control.SyncAlways
	})
	if keeperOf(status) != nameOf(a) || len(status.Listeners["work"].Daemons) != 3 {
		t.Fatalf("the status is %+v, %+v", status.Cluster, status.Listeners)
	}
	contains(t, b.Run("status"), nameOf(a), "keeper", "member (this one)", "the servers sync each write")

	b.Send("queue.work", "together", "together", "together")
	c.AwaitEmpty("work")
	sameLines(t, c.Drain("queue.done"), []string{"together", "together", "together"})
	a.Await("all to be counted", func(s control.Status) bool { return s.Listeners["work"].Processed == 3 && s.Queues["work"].Sent == 3 })

	for i, d := range all {
		if code, answer := post(t, "http://"+d.Address("source.ask"), fmt.Sprint("q", i)); code != http.StatusOK || answer != fmt.Sprint("Q", i) {
			t.Fatalf("daemon %d answers %d %q", i, code, answer)
		}
	}

	c.Send("queue.keyed.a", numbered(0, 2)...)
	b.Await("dead letters", func(s control.Status) bool { return s.Listeners["keyed.a"].DeadLetters == 2 })
	contains(t, b.Run("dead-letters", "list"), "listener.keyed.a")
	c.Run("dead-letters", "replay", "listener.keyed.a")
	b.Run("fire", "trigger.tick")
	a.Await("the replays and the firing", func(s control.Status) bool { return s.Queues["done"].Depth == 3 })
	sameSet(t, b.Drain("queue.done"), append(numbered(0, 2), "tick"))

	if ticks := b.Drain("queue.ticks"); len(ticks) != 1 {
		t.Fatalf("a timer with a count of 1 ticked %q", ticks)
	}

	// A stop holds for all daemons, and outlasts the keeper that was told.
	b.Run("stop", "listener.work")
	a.Stop()
	c.Send("queue.work", "kept", "purged")
	if s := c.Status(); s.Listeners["work"].State != control.OwnerStopped || s.Queues["work"].Depth != 2 {
		t.Fatalf("after a stop the status is %+v", s)
	}
	contains(t, b.Run("browse", "queue.work"), "kept", "purged")
	c.Run("start", "listener.work")
	b.AwaitEmpty("work")
	contains(t, c.Run("purge", "queue.done", "--yes"), "2")
}

// Every daemon is replaced while messages are in flight on all of them.
func TestClusterRollingRestartRepeatsNothing(t *testing.T) {
	t.Parallel()
	app := newApp(t, func(string) int { return http.StatusOK })
	flow := fmt.Sprintf(`
queue "in" { persistent = false }
topic "middle" {}
queue "out" {}
listener "first" {
  from     = queue.in
  order_by = body.n %% 4
  concurrency = 4
  handler "send" { to = topic.middle }
}
listener "passing" {
  from        = topic.middle
  durable     = false
  concurrency = 4
  handler "http" { url = %q }
}
listener "kept" {
  from     = topic.middle
  order_by = 1
  handler "dedupe" { key = body.n }
  handler "remember" { values = { count = try(state.count, 0) + 1 } }
  handler "set" { body = { n = body.n, count = state.count } }
  handler "send" { to = queue.out }
}`, app.URL)
	f := newFleet(t)
	steady, rolling := f.start(flow), f.start(flow)
	steady, rolling = rolling, steady
	sent := 0
	for range 3 {
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			_ = rolling.Process().Signal(syscall.SIGTERM)
			rig.Eventually(t, "the keeper to stop", rolling.Exited)
		}()
		for more := true; more; sent += 8 {
			steady.Send("queue.in", numbered(sent, sent+8)...)
			select {
			case <-stopped:
				more = false
			default:
			}
		}
		rolling.Stop()
		if keeperOf(steady.Status()) != nameOf(steady) || strings.Contains(steady.Log(), "has no store") {
			t.Fatalf("the session did not go on:\n%s", steady.Log())
		}
		steady, rolling = f.start(flow), steady
	}
	steady.Await("all to be done", func(s control.Status) bool { return s.Queues["in"].Depth+s.Topics["middle"].Depth == 0 })
	sameSet(t, app.Seen(), numbered(0, sent))
	out, latest := steady.Drain("queue.out"), [4]int{-1, -1, -1, -1}
	for i, body := range out {
		var n, count int
		if _, err := fmt.Sscanf(body, `{"n":%d,"count":%d}`, &n, &count); err != nil || count != i+1 || n < latest[n%4] {
			t.Fatalf("message %d is %s, after %v", i+1, body, latest)
		}
		latest[n%4] = n
	}
	if len(out) != sent {
		t.Fatalf("%d of %d came out", len(out), sent)
	}
}

func TestClusterOutlivesItsKeeper(t *testing.T) {
	t.Parallel()
	flow := `
variable "door" { default = "127.0.0.1:0" }
queue "in" {}
queue "out" {}
source "http" "door" {
  listen = var.door
  handler "send" { to = queue.in }
}
listener "move" {
  from     = queue.in
  order_by = 1
  delivery = "transacted"
  handler "send" {
    to    = queue.out
    delay = "300ms"
  }
}`
	f := newFleet(t)
	address, err := servers.FreeAddress()
	rig.Must(t, err)
	a, b := f.start(flow), f.start(flow, "--var", "door="+address)
	door := "http://" + b.Address("source.door")
	b.Send("queue.in", numbered(0, 50)...)
	// It is paused, and wakes up when the other has taken over.
	rig.Must(t, a.Process().Signal(syscall.SIGSTOP))
	if code, answer := post(t, door, "unsure"); code != http.StatusServiceUnavailable {
		t.Fatalf("with no keeper the source answers %d %s", code, answer)
	}
	b.AwaitLog("has its store again")
	if code, answer := post(t, door, `{"n":50}`); code != http.StatusAccepted {
		t.Fatalf("with a new keeper the source answers %d %s", code, answer)
	}
	rig.Must(t, a.Process().Signal(syscall.SIGCONT))
	a.AwaitLog("has its store again")
	a.Send("queue.in", numbered(51, 60)...)
	status := a.Await("all to be moved", func(s control.Status) bool { return s.Queues["in"].Depth+s.Queues["out"].Delayed == 0 })
	if keeperOf(status) != nameOf(b) {
		t.Fatalf("the daemons are %+v", status.Cluster)
	}
	sameSet(t, a.Drain("queue.out"), numbered(0, 60))
}

func TestClusterDaemonsMayDiffer(t *testing.T) {
	t.Parallel()
	flow := func(name string, priorities bool) string {
		return fmt.Sprintf(`
topic "news" {}
queue "both" { priorities = %v }
queue %[2]q {}
listener %[2]q {
  from = topic.news
  handler "send" { to = queue.%[2]s }
}`, priorities, name)
	}
	f := newFleet(t)
	old := f.start(flow("old", false))
	old.Send("queue.both", "before")
	next := f.start(flow("new", true))
	old.Send("topic.news", "one")
	status := next.Await("both to get it", func(s control.Status) bool { return s.Queues["old"].Depth+s.Queues["new"].Depth == 2 })
	if refused := next.Try("", "delete", "queue.old", "--yes"); len(status.Orphans) > 0 || refused.Code == 0 {
		t.Fatalf("the other daemon's state counts as orphaned: %+v, %+v", status.Orphans, refused)
	}
	old.Stop()
	next.Send("topic.news", "two")
	next.Publish("queue.both", control.Outgoing{Body: []byte("urgent"), Priority: new(9)})
	sameLines(t, next.Drain("queue.both"), []string{"urgent", "before"})
	next.Await("orphans", func(s control.Status) bool {
		return slices.Contains(s.Orphans, control.Orphan{Name: "queue.old", Messages: 1}) && slices.Contains(s.Orphans, control.Orphan{Name: "topic.news/old", Messages: 1})
	})

	// A reload is a rollback on one daemon.
	next.Write("flow.hcl", f.broker+flow("old", true))
	next.Run("reload")
	next.Await("the subscription to be worked off", func(s control.Status) bool { return s.Queues["old"].Depth == 2 })
	sameLines(t, next.Drain("queue.old"), []string{"one", "two"})
}

func TestClusterKeepsOrderWhileAListenerIsRenamed(t *testing.T) {
	t.Parallel()
	entered, release := make(chan struct{}), make(chan struct{})
	free := sync.OnceFunc(func() { close(release) })
	defer free()
	app := newApp(t, func(body string) int {
		if body == "first" {
			close(entered)
			<-release
		}
		return http.StatusOK
	})
	flow := func(name, order string) string {
		return fmt.Sprintf(`
queue "in" {}
queue "out" {}
listener %q {
  from = queue.in
  %s
  handler "http" {
    url  = %q
    into = "answer"
  }
  handler "send" { to = queue.out }
}`, name, order, app.URL)
	}
	f := newFleet(t)
	old := f.start(flow("old", `order_by = "one"`))
	old.Send("queue.in", "first")
	<-entered
	next := f.start(flow("new", `order_by = "one"`))
	unordered := f.start(flow("unordered", ""))
	if s := next.Status().Listeners; len(s["new"].Daemons)+len(s["unordered"].Daemons) > 0 {
		t.Fatalf("another listener runs beside the ordered one: %+v", s)
	}
	free()
	next.Await("the latest to take over", func(s control.Status) bool { return len(s.Listeners["new"].Daemons) == 1 })
	old.Send("queue.in", numbered(0, 4)...)
	next.AwaitEmpty("in")
	sameLines(t, next.Drain("queue.out"), append([]string{"first"}, numbered(0, 4)...))
	old.Stop()
	next.Stop()
	unordered.Await("its turn", func(s control.Status) bool { return len(s.Listeners["unordered"].Daemons) == 1 })
}

func TestClusterOutOfReachEndsATimedRunThatNamesItsFolder(t *testing.T) {
	t.Parallel()
	const flow = `queue "in" {}`
	site := rig.NewSite(t, flow)
	site.RunUntilIdle("", 0)
	nowhere, err := servers.FreeAddress()
	rig.Must(t, err)
	site.Write("flow.hcl", rig.Broker([]string{"nats://" + nowhere})+flow)
	contains(t, site.RunUntilIdle("", 1, "--timeout", "100ms").Stderr, "the data folder are not used", "cannot use the NATS servers")
}

func TestStatusHidesASecretInASelector(t *testing.T) {
	t.Parallel()
	for _, broker := range []string{"", newFleet(t).broker} {
		d := rig.NewSite(t, broker+`
variable "tenant" {
  sensitive = true
  default   = "hunter2hunter2"
}
topic "news" {}
listener "mine" {
  from     = topic.news
  selector = "tenant = '${var.tenant}'"
  handler "stdout" {}
}`).Start()
		contains(t, d.Run("status"), "tenant = '(sensitive)'")
	}
}

func TestBackupMovesIntoAClusterAndBack(t *testing.T) {
	t.Parallel()
	flow, large := `queue "q" {}`, strings.Repeat("0123456789", 300_000)
	lone := rig.NewSite(t, flow).Start()
	want := append(numbered(0, 50), large, "last")
	lone.Send("queue.q", want...)
	lone.Run("backup", "saved")

	f := newFleet(t)
	site := rig.NewSite(t, f.broker+flow)
	site.Write("saved", lone.Read("saved"))
	if result := site.Flowd("", "restore", "saved", "--cluster", "."); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	contains(t, site.Flowd("", "restore", "saved", "--cluster", ".").Stderr, "is not empty")
	keeper, member := site.Start(), f.start(flow)
	member.Send("queue.q", large+strconv.Itoa(2))
	want = append(want, large+"2")
	member.Run("backup", "saved")
	keeper.Stop()
	sameLines(t, member.Drain("queue.q"), want)

	back := rig.NewSite(t, flow)
	back.Write("saved", member.Read("saved"))
	back.Flowd("", "restore", "saved")
	sameLines(t, back.Start().Drain("queue.q"), want)
}
