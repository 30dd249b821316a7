package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

// piped runs handlers on each line of input, and returns the lines printed.
func piped(t *testing.T, handlers string, code int, input ...string) ([]string, rig.Result) {
	t.Helper()
	site := rig.NewSite(t, "source \"stdin\" \"in\" {\n"+handlers+"\n}")
	result := site.RunUntilIdle(strings.Join(input, "\n"), code)
	return rig.Lines(result.Stdout), result
}

func TestPartsGoOnPastTheirBranchInOrder(t *testing.T) {
	t.Parallel()
	got, _ := piped(t, `
handler "switch" {
  case {
    when = can(body.rows)
    handler "split" { items = body.rows }
    handler "split" { items = body }
  }
}
handler "filter" { keep = body != 3 }
handler "set" { text = "${text} ${regex("(?:/[0-9])*$", msg.id)}" }
handler "stdout" {}`, 0, `{"rows":[[1,12345678901234567890],[],[3,"é"]]}`, `7`, `{"rows":[]}`, `{"rows":[[0.10]]}`)
	sameLines(t, got, []string{`1 /0/0`, `12345678901234567890 /0/1`, `"é" /2/1`, `7 `, `0.10 /0/0`})
}

func TestAFailedPartFailsItsMessageAndSendsNothing(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "in" {}
queue "out" {}
listener "split" {
  from = queue.in
  handler "split" { items = body }
  handler "send" { to = queue.out }
  handler "set" { body = body.n }
}`).Start()
	d.Send("queue.in", `[{"n":1},{"n":2}]`, `[{"n":3},{}]`, `[{"n":4}]`, "["+strings.Repeat("1,", 50_000)+"1]")
	d.AwaitEmpty("in")
	sameLines(t, d.Drain("queue.out"), []string{`{"n":1}`, `{"n":2}`, `{"n":4}`})
	letters := d.DeadLetters("")
	if len(letters) != 2 || letters[0].Payload() != `[{"n":3},{}]` {
		t.Fatalf("dead letters: %.500v", letters)
	}
	contains(t, letters[0].Cause, "in part 1")
	contains(t, letters[1].Cause, "at most 50000 parts")
}

func TestGroupsAreCompleteByCountBytesAndTheEndOfInput(t *testing.T) {
	t.Parallel()
	got, result := piped(t, `
handler "aggregate" {
  key   = substr(text, 0, 1)
  count = 3
  bytes = "12B"
  wait  = "1h"
}
handler "stdout" {}`, 3, "10", "20", "11", "12", "13", "2000000000", "no", "21", "\ufeff7")
	sameLines(t, got, []string{"[10,11,12]", "[20]", "[2000000000]", "[13]", "[21]", "[7]"})
	contains(t, result.Stderr, "not JSON")
}

func TestAGroupIsCompleteAfterItsWaitAndIsReplayedWhole(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "in" {}
queue "out" {}
listener "gather" {
  from     = queue.in
  order_by = body.n
  handler "set" { body = body.n }
  handler "aggregate" { wait = "200ms" }
  handler "fail" {
    when    = !msg.redelivered
    message = "not yet"
    reject  = true
  }
  handler "send" { to = queue.out }
}`).Start()
	d.Run("stop", "listener.gather")
	d.Send("queue.in", numbered(0, 1)...)
	d.Run("start", "listener.gather")
	d.Await("a dead letter", func(s control.Status) bool { return s.Listeners["gather"].DeadLetters == 1 })
	d.Run("dead-letters", "replay", "--yes")
	d.Await("the group", func(s control.Status) bool { return s.Queues["out"].Depth == 1 })
	sameLines(t, d.Drain("queue.out"), []string{"[0]"})
}

func TestWhatARemovedAggregateHeldBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	const flow = "queue \"in\" {}\nlistener \"gather\" {\nfrom = queue.in\n%s\nhandler \"stdout\" {}\n}"
	site := rig.NewSite(t, fmt.Sprintf(flow, `handler "aggregate" { wait = "1h" }`))
	d := site.Start()
	d.Send("queue.in", "1")
	d.Await("it to wait", func(s control.Status) bool {
		return s.Listeners["gather"].Aggregating == 1 && s.Queues["in"].Depth == 0
	})
	d.Stop()
	site.Write("flow.hcl", fmt.Sprintf(flow, ""))
	contains(t, site.RunUntilIdle("", 3).Stderr, "its aggregate handler is gone")
}

func TestWhatASourceReadsAgainAfterACrashIsGatheredOnce(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
variable "stuck_at" { default = 0 }
source "file" "in" {
  paths = ["in.jsonl"]
  handler "exec" {
    when    = body == var.stuck_at
    command = ["sleep", "20"]
  }
  handler "aggregate" { wait = "1h" }
  handler "stdout" {}
}`)
	site.Write("in.jsonl", "1\n1\n2\n3\n4\n")
	d := site.Start("--var", "stuck_at=3")
	d.Await("three members", func(s control.Status) bool { return s.Sources["in"].Aggregating == 3 })
	d.Kill()
	sameLines(t, rig.Lines(site.RunUntilIdle("", 0).Stdout), []string{"[1,1,2,3,4]"})
}

func TestKillsLoseNoMemberAndNoDeadlineAndCountOnce(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
queue "in" {}
queue "groups" {}
queue "fired" {}
queue "counted" {}
queue "unique" {}
topic "all" {}
listener "spread" {
  from     = queue.in
  delivery = "transacted"
  handler "send" { to = topic.all }
}
listener "gather" {
  from = topic.all
  handler "aggregate" {
    key   = body.n % 3
    count = 7
    wait  = "300ms"
  }
  handler "send" {
    to = queue.groups
    id = msg.id
  }
}
listener "arm" {
  from = topic.all
  handler "arm" {
    trigger = trigger.late
    key     = body.n
  }
  handler "disarm" {
    when    = body.n % 2 == 1
    trigger = trigger.late
    key     = body.n
  }
}
trigger "deadline" "late" {
  after = "400ms"
  handler "send" { to = queue.fired }
}
listener "count" {
  from     = topic.all
  delivery = "transacted"
  handler "filter" { keep = body.n % 10 == 0 }
  handler "remember" { values = { count = try(state.count, 0) + 1 } }
  handler "set" { body = state.count }
  handler "send" { to = queue.counted }
}
listener "unique" {
  from     = topic.all
  delivery = "transacted"
  handler "set" { body = floor(body.n / 4) }
  handler "dedupe" { key = body }
  handler "send" { to = queue.unique }
}`)
	const rounds, each = 8, 200
	random := rand.New(rand.NewPCG(3, 8))
	for round := range rounds {
		d := site.Start()
		d.Send("queue.in", numbered(round*each, (round+1)*each)...)
		time.Sleep(time.Duration(random.IntN(250)) * time.Millisecond)
		d.Kill()
	}
	d := site.Start()
	d.AwaitEmpty("in")
	d.Await("all to be done", func(s control.Status) bool {
		return s.Topics["all"].Depth == 0 && s.Listeners["gather"].Aggregating == 0 && s.Listeners["gather"].Retrying == 0
	})
	var members, even, counts, keys []string
	for _, line := range d.Drain("queue.groups") {
		var group []json.RawMessage
		rig.Must(t, json.Unmarshal([]byte(line), &group))
		for _, member := range group {
			members = append(members, string(member))
		}
	}
	for n, body := range numbered(0, rounds*each) {
		if n%2 == 0 {
			even = append(even, body)
		}
		if n%10 == 0 {
			counts = append(counts, fmt.Sprint(n/10+1))
		}
		if n%4 == 0 {
			keys = append(keys, fmt.Sprint(n/4))
		}
	}
	sameSet(t, members, numbered(0, rounds*each))
	sameLines(t, d.Drain("queue.counted"), counts)
	sameLines(t, d.Drain("queue.unique"), keys)
	var fired []string
	rig.Eventually(t, "the deadlines", func() bool {
		fired = slices.Compact(slices.Sorted(slices.Values(append(fired, d.Drain("queue.fired")...))))
		return len(fired) >= len(even)
	})
	sameSet(t, fired, even)
}

func TestARepeatTakesThePlaceOfAMessageThatFails(t *testing.T) {
	t.Parallel()
	var input, want []string
	for key := range 300 {
		input = append(input, fmt.Sprintf(`[%d,"bad"]`, key), fmt.Sprintf(`[%d,"good"]`, key), fmt.Sprintf(`[%d,"late"]`, key))
		want = append(want, input[len(input)-2])
	}
	got, _ := piped(t, `
handler "dedupe" { key = body[0] }
handler "fail" {
  when    = body[1] == "bad"
  message = "no"
  reject  = true
}
handler "stdout" {}`, 3, input...)
	sameSet(t, got, want)
}

func TestCallersWithOneKeyPassOnceAndAgainOnceItIsForgotten(t *testing.T) {
	t.Parallel()
	a := newApp(t, func(string) int { return http.StatusOK })
	site := rig.NewSite(t, fmt.Sprintf(`
variable "within" { default = "1h" }
source "http" "door" {
  listen = "127.0.0.1:0"
  path   = "/"
  handler "dedupe" {
    key    = text
    within = var.within
  }
  handler "http" { url = %q }
}`, a.URL))
	for _, run := range []struct {
		within string
		calls  int
	}{{"1h", 1}, {"1h", 1}, {"1ms", 2}} {
		d := site.Start("--var", "within="+run.within)
		var callers sync.WaitGroup
		for range 1 + 15*(2-run.calls) {
			callers.Go(func() {
				if status, answer := post(t, "http://"+d.Address("source.door"), "k"); status != http.StatusAccepted {
					t.Errorf("%d %s", status, answer)
				}
			})
		}
		callers.Wait()
		if d.Kill(); len(a.Seen()) != run.calls {
			t.Fatalf("the app was called %d times, not %d", len(a.Seen()), run.calls)
		}
	}
}

func TestAFiredTriggerPagesOnFromItsSavedCursor(t *testing.T) {
	t.Parallel()
	var failed atomic.Bool
	a := newApp(t, func(body string) int {
		if body == "2" && !failed.Swap(true) {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	site := rig.NewSite(t, fmt.Sprintf(`
queue "out" {}
trigger "cron" "poll" {
  schedule = "0 0 29 2 *"
  retry { delay = "10ms" }
  handler "remember" { values = { page = try(state.page, 0) + 1 } }
  handler "http" {
    url  = %q
    body = state.page
  }
  handler "again" { when = body %% 3 != 0 }
  handler "set" { text = "${text}${regex("[+0-9]*$", msg.id)}" }
  handler "send" { to = queue.out }
}`, a.URL))
	for _, want := range [][]string{{"1", "2+1", "3+2"}, {"4", "5+1", "6+2"}} {
		d := site.Start()
		d.Run("fire", "trigger.poll")
		d.Await("three pages", func(s control.Status) bool { return s.Triggers["poll"].Processed == 3 })
		sameLines(t, d.Drain("queue.out"), want)
		d.Run("stop", "trigger.poll")
		contains(t, d.Try("", "fire", "trigger.poll").Stderr, "is stopped")
		d.Stop()
	}
}

func TestAnOverdueDeadlineWaitsForTheBacklogOfItsListeners(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
variable "after" { default = "1h" }
queue "placed" {}
queue "paid" {}
queue "late" {}
listener "placed" {
  from = queue.placed
  handler "arm" {
    trigger = trigger.unpaid
    key     = body.n
  }
}
listener "paid" {
  from       = queue.paid
  auto_start = false
  retry { delay = "300ms" }
  handler "fail" {
    when    = msg.attempt == 1
    message = "once"
  }
  handler "disarm" {
    trigger = trigger.unpaid
    key     = body.n
  }
}
trigger "deadline" "unpaid" {
  after = var.after
  handler "send" { to = queue.late }
}`)
	d := site.Start()
	d.Send("queue.placed", append(numbered(0, 3), `{"n":0,"again":true}`)...)
	d.Send("queue.paid", `{"n":"1"}`)
	d.AwaitEmpty("placed")
	d.Await("three keys", func(s control.Status) bool { return s.Triggers["unpaid"].Armed == 3 })
	contains(t, d.Try("", "fire", "trigger.unpaid").Stderr, "cannot be fired by hand")
	d.Stop()

	site.RunUntilIdle("", 0, "--var", "after=1ms")
	d = site.Start("--var", "after=1ms")
	d.Run("start", "listener.paid")
	d.Await("two firings", func(s control.Status) bool { return s.Triggers["unpaid"].Armed == 0 && s.Queues["late"].Depth >= 2 })
	sameLines(t, d.Drain("queue.late"), []string{`{"n":2}`, `{"n":0,"again":true}`})
}

func TestMisplacedHandlersAreLoadErrors(t *testing.T) {
	t.Parallel()
	result := rig.NewSite(t, `
queue "in" {}
trigger "timer" "tick" { every = "1s" }
chain "gather" {
  handler "aggregate" {}
}
listener "wrong" {
  from        = queue.in
  concurrency = 2
  handler "call" { chain = chain.gather }
  handler "again" {}
  handler "remember" { values = { a = 1 } }
  handler "arm" {
    trigger = trigger.tick
    key     = "k"
  }
  handler "set" {
    body = 1
    into = "one"
  }
  handler "aggregate" {}
  handler "set" { body = result.one.body }
}`).Flowd("", "validate", ".")
	contains(t, result.Stderr, "flow.hcl:5:3: error: aggregate stands only", "flow.hcl:11:3: error: again runs in listener.wrong",
		"flow.hcl:12:3: error: remember runs", "flow.hcl:13:3: error: trigger.tick is a timer trigger", "flow.hcl:22:", "5 errors")
}
