package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

// newGatedApp returns an app that answers nothing until open is called.
func newGatedApp(t *testing.T) (a *app, open func()) {
	gate := make(chan struct{})
	a = newApp(t, func(string) int { <-gate; return http.StatusOK })
	open = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(open)
	return a, open
}

func awaitCalls(t *testing.T, a *app, n int) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(n, " calls of the app"), func() bool { return len(a.Seen()) >= n })
}

func TestWorkersGrowWhileWorkWaitsAndShrinkAgain(t *testing.T) {
	t.Parallel()
	a, open := newGatedApp(t)
	d := rig.NewSite(t, fmt.Sprintf(`
queue "in" {}
listener "l" {
  from             = queue.in
  concurrency      = "2-64"
  scale_down_after = "50ms"
  handler "http" {
    url     = %q
    timeout = "1h"
  }
}`, a.URL)).Start()
	sent := 0
	for _, step := range []struct{ waiting, workers int }{{0, 2}, {1, 2}, {9, 9}, {200, 64}} {
		if step.waiting > sent {
			d.Send("queue.in", numbered(sent, step.waiting)...)
		}
		sent = step.waiting
		awaitCalls(t, a, min(sent, step.workers))
		if workers, calls := d.Status().Listeners["l"].Workers, len(a.Seen()); workers != step.workers || calls > workers {
			t.Fatalf("%d messages have %d workers, and made %d calls", sent, workers, calls)
		}
	}
	open()
	d.Await("the workers to retire", func(s control.Status) bool { return s.Queues["in"].Depth == 0 && s.Listeners["l"].Workers == 2 })
	sameSet(t, a.Seen(), numbered(0, 200))
}

func TestABlockedKeyKeepsItsOrderThroughACrashAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
variable "stuck" { default = "0" }
queue "in" {}
queue "out" {}
listener "l" {
  from        = queue.in
  concurrency = 8
  order_by    = body.n % 5
  delivery    = "transacted"
  retry {
    attempts  = 100000
    delay     = "5ms"
    max_delay = "50ms"
  }
  handler "fail" {
    when    = tostring(body.n) == var.stuck || body.n % 37 == 1 && msg.attempt < 3 || body.n == 102
    reject  = body.n == 102
    message = "not yet"
  }
  handler "send" { to = queue.out }
}`)
	d := site.Start()
	d.Send("queue.in", numbered(0, 300)...)
	d.Await("the other keys to finish", func(s control.Status) bool { return s.Queues["out"].Depth == 239 && s.Listeners["l"].Blocked == 59 })
	if _, err := d.Client.Receive(t.Context(), control.Receive{From: "queue.in", Max: 1}); err == nil {
		t.Error("a receiver could pass the ordered listener")
	}
	d.Kill()
	d = site.Start("--var", "stuck=none")
	d.Send("queue.in", numbered(300, 320)...)
	got := take(d, "queue.out", 319)
	want := slices.Delete(numbered(0, 320), 102, 103)
	for _, bodies := range [][]string{got, want} {
		slices.SortStableFunc(bodies, func(a, b string) int { return numberOf(a)%5 - numberOf(b)%5 })
	}
	sameLines(t, got, want)
}

func TestACrashBringsNoMessageBackBehindALaterOneOfItsKey(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
queue "in" {}
listener "l" {
  from     = queue.in
  order_by = text == "other"
  retry { delay = "1h" }
  handler "fail" {
    when    = text != "done"
    message = "not now"
  }
}`)
	d := site.Start()
	awaitRetries := func(n int64) {
		d.Await("retries", func(s control.Status) bool { return s.Listeners["l"].Retrying == n })
	}
	// A listener's first retry saves every acknowledgement anyway.
	d.Send("queue.in", "other")
	awaitRetries(1)
	d.Send("queue.in", "done", "later")
	awaitRetries(2)
	d.Kill()
	d = site.Start()
	awaitRetries(2)
	sameSet(t, browsed(d, "queue.in"), []string{"retrying other", "retrying later"})
}

func TestASlowKeyCrowdsOutNoOtherAndKeepsItsOrder(t *testing.T) {
	t.Parallel()
	turns := make(chan struct{})
	a := newApp(t, func(body string) int {
		if body != "other" {
			<-turns
		}
		return http.StatusOK
	})
	open := sync.OnceFunc(func() { close(turns) })
	t.Cleanup(open)
	site := rig.NewSite(t, fmt.Sprintf(`
queue "in" {}
queue "out" {}
listener "l" {
  from        = queue.in
  concurrency = 2
  order_by    = msg.id == "other"
  delivery    = "transacted"
  handler "set" { text = msg.id }
  handler "http" {
    url     = %q
    timeout = "1h"
  }
  handler "send" { to = queue.out }
}`, a.URL))
	d := site.Start()
	// The container holds 26 of these.
	slow := numbered(0, 32)
	for _, id := range slow {
		d.Publish("queue.in", control.Outgoing{ID: id, Body: make([]byte, 1<<20)})
	}
	d.Publish("queue.in", control.Outgoing{ID: "other"})
	d.Await("the container to fill", func(s control.Status) bool { return s.Listeners["l"].InFlight >= 26 })
	turns <- struct{}{}
	sameLines(t, take(d, "queue.out", 2), []string{slow[0], "other"})
	d.Kill()
	open()
	sameLines(t, take(site.Start(), "queue.out", 31), slow[1:])
}

func TestAReplayToAnOrderedListenerWaitsOnDisk(t *testing.T) {
	t.Parallel()
	turns := make(chan struct{})
	a := newApp(t, func(string) int { <-turns; return http.StatusOK })
	open := sync.OnceFunc(func() { close(turns) })
	t.Cleanup(open)
	d := rig.NewSite(t, fmt.Sprintf(`
queue "in" {}
listener "l" {
  from     = queue.in
  order_by = 1
  handler "set" { text = body.missing }
  handler "http" {
    url     = %q
    timeout = "1h"
  }
}`, a.URL)).Start()
	ids := numbered(0, 64)
	for _, id := range ids {
		d.Publish("queue.in", control.Outgoing{ID: id, Body: make([]byte, 1<<20)})
	}
	d.AwaitEmpty("in")
	d = restarted(d, "body.missing", "msg.id")
	_, err := d.Client.Replay(t.Context(), control.Filter{})
	rig.Must(t, err)
	// The container holds 25 of these, and what came due together with the last.
	for done := range 8 {
		awaitCalls(t, a, done+1)
		if held := d.Await("the container to fill", func(s control.Status) bool { return s.Listeners["l"].InFlight >= 24 }).Listeners["l"].InFlight; held > 52 {
			t.Fatalf("it holds %d MiB", held)
		}
		turns <- struct{}{}
	}
	open()
	d.AwaitEmpty("in")
	sameLines(t, a.Seen(), ids)
}

func TestARetryKeepsItsKeyThoughOrderByReadsTheAttempt(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "in" {}
queue "out" {}
listener "l" {
  from     = queue.in
  order_by = [msg.attempt, msg.redelivered]
  retry { delay = "1ms" }
  handler "fail" {
    when    = body.n == 0 && msg.attempt == 1
    message = "not yet"
  }
  handler "send" { to = queue.out }
}`).Start()
	d.Send("queue.in", numbered(0, 3)...)
	sameLines(t, take(d, "queue.out", 3), numbered(0, 3))
}

func numberOf(body string) int {
	var message struct{ N int }
	_ = json.Unmarshal([]byte(body), &message) // A wrong body shows in the comparison.
	return message.N
}

func TestWhatEachDeliveryModeMakesOfACrash(t *testing.T) {
	t.Parallel()
	a, open := newGatedApp(t)
	site := rig.NewSite(t, fmt.Sprintf(`
topic "in" {}
queue "out" {}
listener "l" {
  for_each = ["at_least_once", "transacted", "at_most_once"]
  from     = topic.in
  delivery = each.key
  handler "set" { text = "${each.key} ${msg.id} ${msg.attempt} ${msg.redelivered}" }
  handler "send" { to = queue.out }
  handler "http" { url = %q }
}`, a.URL))
	d := site.Start()
	d.Publish("topic.in", control.Outgoing{ID: "m"})
	awaitCalls(t, a, 3)
	d.Kill()
	open()
	d = site.Start()
	d.Await("the topic to empty", func(s control.Status) bool { return s.Topics["in"].Depth == 0 })
	sameSet(t, browsed(d, "queue.out"), []string{"ready at_least_once m 1 true", "ready transacted m 1 true"})
	if calls := a.Seen(); len(calls) != 5 {
		t.Errorf("calls: %q", calls)
	}
}

func TestOnErrorRecoverAndDeadLetterQueues(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "in" {}
queue "out" {}
queue "reports" {}
queue "graves" { max_messages = 1 }
listener "l" {
  from        = queue.in
  dead_letter = queue.graves
  retry {
    attempts = 2
    delay    = "1ms"
  }
  handler "send" { to = queue.out }
  handler "set" { text = "changed" }
  handler "fail" {
    name    = "check"
    message = "it is bad"
  }
  on_error {
    handler "recover" { when = text != "lost cause" }
    handler "set" { text = "${text}: ${error.handler}: ${error.message}" }
    handler "send" { to = queue.reports }
    handler "fail" {
      when    = startswith(text, "worse")
      message = "so is this"
    }
  }
}`).Start()
	d.Send("queue.in", "mendable", "lost cause", "worse")
	d.AwaitEmpty("in")
	sameLines(t, browsed(d, "queue.out"), nil)
	sameSet(t, browsed(d, "queue.reports"), []string{"ready mendable: check: it is bad", "ready lost cause: check: it is bad"})
	awaitLetters(d, "", 0)
	graves, bodies, _ := borrow(d, control.Receive{From: "queue.graves", Max: 9})
	sameSet(t, bodies, []string{"lost cause", "worse"})
	for _, grave := range graves {
		contains(t, fmt.Sprint(grave.Headers), "flowd_owner:listener.l", "flowd_destination:queue.in", "flowd_kind:failed",
			"flowd_attempts:2", "flowd_handler:check", "flowd_position:flow.hcl:15", "flowd_cause:it is bad")
		if strings.Contains(grave.Headers["flowd_cause"], "so is this") != (grave.Payload() == "worse") {
			t.Errorf("the cause of %s: %s", grave.Payload(), grave.Headers["flowd_cause"])
		}
	}
}

func TestOwnersStopByPhaseAndFinishTheirWork(t *testing.T) {
	t.Parallel()
	a, open := newGatedApp(t)
	d := rig.NewSite(t, fmt.Sprintf(`
queue "q" { for_each = ["early", "late", "idle"] }
listener "l" {
  for_each   = { early = 0, late = 1, idle = 1 }
  from       = queue.q[each.key]
  phase      = each.value
  auto_start = each.key != "idle"
  handler "http" {
    when = each.key == "late"
    url  = %q
  }
  handler "stdout" {}
}`, a.URL)).Start()
	d.Send("queue.q.idle", "never")
	d.Send("queue.q.late", "in flight", "waiting")
	awaitCalls(t, a, 1)
	rig.Must(t, d.Process().Signal(syscall.SIGTERM))
	d.AwaitLog("msg=stopping")
	d.Send("queue.q.early", "still served")
	d.AwaitEmpty("q.early")
	open()
	awaitCleanExit(d)
	sameLines(t, rig.Lines(d.Stdout()), []string{"still served", "in flight"})
	sameLines(t, rig.Lines(d.RunUntilIdle("", 0).Stdout), []string{"waiting"})
}

func TestAStopRepeatsNoCallWhoseSendAwaitsRoom(t *testing.T) {
	t.Parallel()
	a := newApp(t, func(string) int { return http.StatusOK })
	d := rig.NewSite(t, fmt.Sprintf(`
queue "in" {}
queue "out" { max_messages = 1 }
listener "l" {
  from = queue.in
  handler "http" { url = %q }
  handler "send" { to = queue.out }
}`, a.URL)).Start()
	d.Send("queue.in", numbered(0, 3)...)
	d.Await("the listener to wait", func(s control.Status) bool { return s.Listeners["l"].State == control.OwnerBackingOff })
	sameLines(t, take(restarted(d), "queue.out", 3), numbered(0, 3))
	sameLines(t, a.Seen(), numbered(0, 3))
}

func TestAStopLetsNestedRequestsFinish(t *testing.T) {
	t.Parallel()
	a, open := newGatedApp(t)
	d := rig.NewSite(t, fmt.Sprintf(`
queue "q" { for_each = ["outer", "middle", "inner"] }
listener "outer" {
  from = queue.q["outer"]
  handler "http" { url = %q }
  handler "request" { to = queue.q["middle"] }
  handler "stdout" {}
}
listener "middle" {
  from = queue.q["middle"]
  handler "request" { to = queue.q["inner"] }
  handler "reply" {}
}
listener "inner" {
  from = queue.q["inner"]
  handler "set" { text = "answered" }
  handler "reply" {}
}`, a.URL)).Start()
	d.Send("queue.q.outer", "asked")
	awaitCalls(t, a, 1)
	rig.Must(t, d.Process().Signal(syscall.SIGTERM))
	d.AwaitLog("msg=stopping")
	open()
	awaitCleanExit(d)
	sameLines(t, rig.Lines(d.Stdout()), []string{"answered"})
}

func TestAnOnErrorThatAStopCutsShortRunsAgain(t *testing.T) {
	t.Parallel()
	a, open := newGatedApp(t)
	d := rig.NewSite(t, fmt.Sprintf(`
flowd { shutdown_timeout = "50ms" }
queue "in" {}
listener "l" {
  from = queue.in
  handler "set" { body = body.missing }
  on_error {
    handler "http" { url = %q }
    handler "recover" {}
  }
}`, a.URL)).Start()
	d.Send("queue.in", "{}")
	awaitCalls(t, a, 1)
	d.End(syscall.SIGTERM)
	open()
	d.RunUntilIdle("", 0)
	sameLines(t, a.Seen(), []string{"{}", "{}"})
}

// awaitCleanExit waits for a daemon that has had its signal: a second would
// end it at once.
func awaitCleanExit(d *rig.Daemon) {
	d.T.Helper()
	if code := d.End(syscall.Signal(0)); code != 0 {
		d.T.Fatalf("flowd stopped with %d:\n%s", code, d.Log())
	}
}
