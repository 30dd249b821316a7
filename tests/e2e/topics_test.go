package e2e

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/tests/rig"
)

func TestDurableNonDurableAndSharedSubscriptions(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
topic "news" {}
queue "got" { for_each = ["durable", "fleeting", "shared"] }
trigger "timer" "early" {
  every = "1ms"
  count = 1
  phase = -1
  handler "set" { text = "early" }
  handler "send" { to = topic.news }
}
listener "own" {
  for_each = ["durable", "fleeting"]
  from     = topic.news
  durable  = each.key == "durable"
  handler "send" { to = queue.got[each.key] }
}
listener "sharer" {
  for_each     = { a = "colour IS NULL", b = " colour IS NULL\n" }
  from         = topic.news
  subscription = "shared"
  selector     = each.value
  handler "send" { to = queue.got["shared"] }
}`).Start()
	d.Await("the trigger", func(s control.Status) bool { return s.Triggers["early"].Processed == 1 })
	d.Send("topic.news", numbered(0, 20)...)
	all := append([]string{"early"}, numbered(0, 20)...)
	sameLines(t, take(d, "queue.got.durable", 21), all)
	sameLines(t, take(d, "queue.got.fleeting", 21), all)
	sameSet(t, take(d, "queue.got.shared", 21), all)
	if shared := d.Status().Topics["news"].Subscriptions["shared"]; shared.Consumers != 2 {
		t.Errorf("the shared subscription: %+v", shared)
	}

	d.Run("stop", "listener.own.durable")
	rig.Must(t, d.Client.Stop(t.Context(), "listener.own.fleeting"))
	rig.Must(t, d.Client.Stop(t.Context(), "listener.sharer.a"))
	d.Send("topic.news", "while away")
	sameLines(t, take(d, "queue.got.shared", 1), []string{"while away"})
	d.Run("start", "listener.own.durable")
	startOwners(d, "listener.own.fleeting")
	d.Send("topic.news", "back")
	sameLines(t, take(d, "queue.got.durable", 2), []string{"while away", "back"})
	sameLines(t, take(d, "queue.got.fleeting", 1), []string{"back"})
}

func TestNoLocalSkipsWhatTheListenerSent(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
topic "chat" {}
queue "heard" {}
listener "echo" {
  from     = topic.chat
  no_local = true
  handler "set" { text = "echo ${text}" }
  handler "send" { to = topic.chat }
  handler "send" {
    to    = topic.chat
    delay = "10ms"
  }
}
listener "other" {
  from = topic.chat
  handler "send" { to = queue.heard }
}`).Start()
	d.Send("topic.chat", "hi")
	sameLines(t, take(d, "queue.heard", 3), []string{"hi", "echo hi", "echo hi"})
	status := d.Await("the topic to empty", func(s control.Status) bool { return s.Topics["chat"].Depth == 0 })
	if status.Listeners["echo"].Processed != 1 {
		t.Errorf("echo: %+v", status.Listeners["echo"])
	}
}

func TestSubscribersAreIndependent(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
topic "news" {}
queue "got" { for_each = ["sound", "flaky", "late"] }
listener "l" {
  for_each   = ["sound", "flaky", "late"]
  from       = topic.news
  selector   = each.key == "late" ? "" : "colour IS NULL"
  auto_start = each.key != "late"
  retry {
    attempts = 2
    delay    = "1ms"
  }
  handler "fail" {
    when    = each.key == "flaky" && (msg.attempt == 2 || !msg.redelivered)
    message = "until it is replayed"
  }
  handler "send" { to = queue.got[each.key] }
}`).Start()
	d.Send("topic.news", "one")
	stale := coloured("stale")
	stale.TTL = time.Millisecond
	d.Publish("topic.news", stale)
	awaitLetters(d, "listener.l.flaky", 1)
	if letter := awaitLetters(d, "topic.news", 1)[0]; letter.Subscription != "l.late" {
		t.Errorf("dead letter: %+v", letter)
	}
	contains(t, d.Run("dead-letters", "replay"), "2 dead letters")
	startOwners(d, "listener.l.late")
	d.Await("the topic to empty", func(s control.Status) bool { return s.Topics["news"].Depth == 0 })
	sameLines(t, slices.Concat(browsed(d, "queue.got.sound"), browsed(d, "queue.got.flaky")), []string{"ready one", "ready one"})
	sameSet(t, browsed(d, "queue.got.late"), []string{"ready one", "ready stale"})
}

func TestAChangeOfFlowDiscardsNothing(t *testing.T) {
	t.Parallel()
	const kept = `
topic "news" {}
queue "out" {}
listener "picky" {
  from       = topic.news
  selector   = "colour = 'red'"
  auto_start = false
  handler "send" { to = queue.out }
}`
	const removed = `
queue "old" {}
listener "gone" {
  from = topic.news
  handler "fail" {
    reject  = true
    message = "no"
  }
}`
	d := rig.NewSite(t, kept+removed).Start()
	publishColoured(d, "topic.news", "red 1", "blue 2")
	d.Send("queue.old", "left behind")
	awaitLetters(d, "listener.gone", 2)

	d = restarted(d, "'red'", "'blue'", removed, "")
	publishColoured(d, "topic.news", "red 3", "blue 4")
	startOwners(d, "listener.picky")
	sameLines(t, take(d, "queue.out", 2), []string{"red 1", "blue 4"})
	want := []control.Orphan{{Name: "listener.gone", Messages: 2}, {Name: "queue.old", Messages: 1}, {Name: "topic.news/gone", Messages: 2}}
	if orphans := d.Status().Orphans; !slices.Equal(orphans, want) {
		t.Fatalf("orphans: %+v", orphans)
	}
	contains(t, d.Try("", "delete", "topic.news/gone").Stderr, "--yes")
	contains(t, d.Try("", "delete", "topic.news/picky", "--yes").Stderr, "listener.picky has that subscription")
	d.Run("delete", "topic.news/gone", "--yes")
	rig.Must(t, d.Client.Delete(t.Context(), "listener.gone"))

	d = restarted(d, `queue "out" {}`, "queue \"out\" {}\nqueue \"old\" {}")
	sameLines(t, take(d, "queue.old", 1), []string{"left behind"})
	if status := d.Status(); len(status.Orphans) > 0 || status.Topics["news"].Depth > 0 {
		t.Errorf("status: %+v", status)
	}
}

func TestReceiversSubscribeAndUnsubscribe(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `topic "news" {}`)
	d := site.Start()
	publishColoured(d, "topic.news", "red before")
	audit := control.Receive{From: "topic.news", Subscription: "audit", Selector: "colour = 'red'", Max: 9}
	_, bodies, _ := borrow(d, audit)
	sameLines(t, bodies, nil)
	publishColoured(d, "topic.news", "blue 1", "red 2")
	d.Kill()

	d = site.Start()
	sameLines(t, browsed(d, "topic.news"), []string{"audit ready red 2"})
	audit.Selector = "colour = 'blue'"
	if _, err := d.Client.Receive(t.Context(), audit); err == nil {
		t.Error("a receiver changed the subscription's selector")
	}
	rig.Must(t, d.Client.Delete(t.Context(), "topic.news/audit"))
	publishColoured(d, "topic.news", "blue unheard")
	borrow(d, audit)
	publishColoured(d, "topic.news", "blue 3")
	_, bodies, _ = borrow(d, audit)
	sameLines(t, bodies, []string{"blue 3"})
}

func TestASubscriptionThatIsMadeAnewWhileItIsDeletedLosesNothing(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `topic "news" { for_each = ["0", "1", "2", "3", "4", "5", "6", "7"] }`).Start()
	for _, declared := range slices.Sorted(maps.Keys(d.Status().Topics)) {
		audit := control.Receive{From: model.Ref("topic." + declared), Subscription: "audit", Max: 1}
		borrow(d, audit)
		var deleted atomic.Bool
		var polling sync.WaitGroup
		polling.Go(func() {
			for !deleted.Load() {
				_, _ = d.Client.Receive(t.Context(), audit) // It may find the subscription deleted.
			}
		})
		rig.Eventually(t, "a moment with no consumer", func() bool { return d.Client.Delete(t.Context(), string(audit.From)+"/audit") == nil })
		deleted.Store(true)
		polling.Wait()
		borrow(d, audit)

		d.Publish(audit.From, control.Outgoing{Body: []byte("late"), Delay: time.Hour, TTL: time.Millisecond})
		rig.Eventually(t, "the expiry", func() bool {
			borrow(d, audit)
			return len(d.DeadLetters(audit.From)) == 1
		})
		_, err := d.Client.Replay(t.Context(), control.Filter{Of: audit.From})
		rig.Must(t, err)
		sameLines(t, browsed(d, audit.From), []string{"audit ready late"})
	}
	restarted(d)
}

func TestADeletedSubscriptionKeepsNothingInALogThatIsOutOfUse(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `topic "news" { priorities = true }`).Start()
	audit := control.Receive{From: "topic.news", Subscription: "audit", Max: 9}
	borrow(d, audit)
	d = restarted(d, "true", "false")
	rig.Must(t, d.Client.Delete(t.Context(), "topic.news/audit"))
	d = restarted(d, "false", "true")
	d.Publish("topic.news", control.Outgoing{Body: []byte("for nobody"), Priority: new(9)})
	_, bodies, _ := borrow(d, audit)
	sameLines(t, bodies, nil)
}
