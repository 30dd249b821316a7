package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/tests/rig"
)

// coloured returns a message whose header colour is the first word of its body.
func coloured(body string) control.Outgoing {
	colour, _, _ := strings.Cut(body, " ")
	return control.Outgoing{Body: []byte(body), Headers: api.Headers{{Name: "colour", Value: colour}}}
}

func publishColoured(d *rig.Daemon, to model.Ref, bodies ...string) {
	for _, body := range bodies {
		d.Publish(to, coloured(body))
	}
}

// borrow receives once, and acknowledges nothing.
func borrow(d *rig.Daemon, request control.Receive) (deliveries []wire.Delivery, bodies, receipts []string) {
	d.T.Helper()
	deliveries, err := d.Client.Receive(d.T.Context(), request)
	rig.Must(d.T, err)
	for _, delivery := range deliveries {
		bodies, receipts = append(bodies, delivery.Payload()), append(receipts, delivery.Receipt)
	}
	return deliveries, bodies, receipts
}

// take waits for n messages of a queue, and acknowledges them.
func take(d *rig.Daemon, queue model.Ref, n int) (bodies []string) {
	d.T.Helper()
	for len(bodies) < n {
		_, more, receipts := borrow(d, control.Receive{From: queue, Max: n - len(bodies), Wait: rig.Patience})
		if bodies = append(bodies, more...); len(more) == 0 {
			d.T.Fatalf("%s gave %d of %d messages: %.300q\n%+v", queue, len(bodies), n, bodies, d.Status())
		}
		rig.Must(d.T, d.Client.Ack(d.T.Context(), receipts))
	}
	return bodies
}

// browsed returns the state and body of each unfinished message.
func browsed(d *rig.Daemon, of model.Ref) (found []string) {
	d.T.Helper()
	for stored, err := range d.Client.Browse(d.T.Context(), control.Filter{Of: of}) {
		rig.Must(d.T, err)
		found = append(found, strings.TrimSpace(stored.Subscription+" "+stored.State+" "+stored.Payload()))
	}
	return found
}

func awaitLetters(d *rig.Daemon, of model.Ref, n int) (letters []wire.DeadLetter) {
	d.T.Helper()
	rig.Eventually(d.T, "dead letters", func() bool {
		letters = d.DeadLetters(of)
		return len(letters) >= n
	})
	if len(letters) != n {
		d.T.Fatalf("%d dead letters, not %d: %+v", len(letters), n, letters)
	}
	return letters
}

func startOwners(d *rig.Daemon, owners ...model.Ref) {
	for _, owner := range owners {
		rig.Must(d.T, d.Client.Start(d.T.Context(), owner))
	}
}

// restarted stops the daemon, and starts another on the flow with each old text
// replaced by the new one that follows it.
func restarted(d *rig.Daemon, oldNew ...string) *rig.Daemon {
	d.T.Helper()
	d.Stop()
	d.Write("flow.hcl", strings.NewReplacer(oldNew...).Replace(d.Read("flow.hcl")))
	return d.Start()
}

func TestListenersAndReceiversTakeTurnsOnAQueue(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "in" {}
queue "out" {}
listener "l" {
  for_each = ["a", "b"]
  from     = queue.in
  handler "set" { text = "${each.key} ${text}" }
  handler "send" { to = queue.out }
}`).Start()
	takers := map[string]int{}
	for _, body := range numbered(0, 20) {
		d.Send("queue.in", body)
		taker, got, _ := strings.Cut(take(d, "queue.out", 1)[0], " ")
		if takers[taker]++; got != body {
			t.Fatalf("sent %s, and got %s", body, got)
		}
	}
	if takers["a"] < 8 || takers["b"] < 8 {
		t.Errorf("the listeners took %v", takers)
	}

	received := make(chan []wire.Delivery, 1)
	go func() {
		deliveries, _ := d.Client.Receive(t.Context(), control.Receive{From: "queue.in", Max: 1, Wait: control.Forever, Lease: time.Hour})
		received <- deliveries
	}()
	sent := 0
	rig.Eventually(t, "the receiver's turn", func() bool {
		d.Send("queue.in", numbered(sent, sent+1)...)
		sent++
		return len(received) > 0
	})
	all := []string{(<-received)[0].Payload()}
	for _, line := range take(d, "queue.out", sent-1) {
		all = append(all, line[len("a "):])
	}
	sameSet(t, all, numbered(0, sent))
}

func TestWhatNoSelectorMatchesStaysAndIsOfferedAgain(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "in" {}
queue "out" {}
listener "picky" {
  from     = queue.in
  selector = "colour <> 'blue'"
  handler "send" { to = queue.out }
}`).Start()
	d.Send("queue.in", "no colour")
	publishColoured(d, "queue.in", "blue 1", "red 2", "blue 3")
	// So many pass the others that those are moved aside.
	many := slices.Repeat([][]byte{[]byte("red")}, 4200)
	rig.Must(t, d.Client.PublishLines(t.Context(), "queue.in", coloured("red"), many, 0))
	publishColoured(d, "queue.in", "blue 4")
	d.Await("the red ones to pass", func(s control.Status) bool { return s.Queues["in"].Depth == 4 })
	if n, err := d.Client.Purge(t.Context(), control.Filter{Of: "queue.out"}); n != 4201 {
		t.Fatalf("%d passed: %v", n, err)
	}
	rig.Eventually(t, "the others to show", func() bool {
		return slices.Equal(browsed(d, "queue.in"), []string{"ready no colour", "ready blue 1", "ready blue 3", "ready blue 4"})
	})

	d = restarted(d, "<>", "=")
	sameLines(t, take(d, "queue.out", 3), []string{"blue 1", "blue 3", "blue 4"})
	_, bodies, _ := borrow(d, control.Receive{From: "queue.in", Selector: "colour IS NULL", Max: 9})
	sameLines(t, bodies, []string{"no colour"})
}

func TestWhatSurvivesACrash(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
queue "memory" { persistent = false }
queue "ranked" { priorities = true }
queue "unique" {}
queue "brief" { dedupe_window = "1ms" }
queue "later" {}
queue "in" {}
listener "postpone" {
  from = queue.in
  handler "send" {
    to = queue.later
    at = text
  }
}`)
	d := site.Start()
	d.Send("queue.memory", "first", "lost")
	sameLines(t, take(d, "queue.memory", 1), []string{"first"})
	for i, priority := range []int{4, 0, 9, 4, 9} {
		d.Publish("queue.ranked", control.Outgoing{Body: []byte{'0' + byte(priority), 'a' + byte(i)}, Priority: &priority})
	}
	once := func(body string) control.Outgoing { return control.Outgoing{ID: "k", Body: []byte(body)} }
	d.Publish("queue.unique", once("first"))
	d.Publish("queue.brief", once("first"))
	sameLines(t, take(d, "queue.unique", 1), []string{"first"})
	sent, at := time.Now(), time.Now().Add(3*time.Second).UTC().Format(time.RFC3339Nano)
	d.Send("queue.in", at, "9999-01-01T00:00:00Z")
	d.Publish("queue.later", control.Outgoing{Body: []byte("delayed"), Delay: 2500 * time.Millisecond})
	d.AwaitEmpty("in")
	d.Publish("queue.unique", once("second"))
	take(d, "queue.brief", 1) // Its acknowledgement saves the listener's too.
	d.Kill()

	d = site.Start()
	d.Publish("queue.unique", once("third"))
	d.Publish("queue.brief", once("anew"))
	sameLines(t, slices.Concat(browsed(d, "queue.memory"), browsed(d, "queue.unique")), nil)
	sameLines(t, take(d, "queue.ranked", 5), []string{"9c", "9e", "4a", "4d", "0b"})
	for range 2 {
		body := take(d, "queue.later", 1)[0]
		if wait, known := map[string]time.Duration{"delayed": 2500 * time.Millisecond, at: 3 * time.Second}[body]; !known || time.Since(sent) < wait {
			t.Errorf("%s came after %s", body, time.Since(sent))
		}
	}
	sameLines(t, browsed(d, "queue.later"), []string{"delayed 9999-01-01T00:00:00Z"})
	d.Publish("queue.brief", once("anew"))
	sameLines(t, take(d, "queue.brief", 1), []string{"anew"})
}

func TestExpiredMessagesBecomeDeadLetters(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "unread" { ttl = "20ms" }
queue "in" {}
listener "failing" {
  from = queue.in
  retry { delay = "1h" }
  handler "fail" { message = "not now" }
}`).Start()
	d.Publish("queue.unread", control.Outgoing{Body: []byte("kept"), TTL: time.Hour})
	d.Publish("queue.unread", control.Outgoing{Body: []byte("stale")})
	d.Publish("queue.unread", control.Outgoing{Body: []byte("too late"), Delay: time.Hour})
	for _, letter := range awaitLetters(d, "queue.unread", 2) {
		if letter.Kind != "expired" || letter.Payload() == "kept" || letter.FailedAt.Before(letter.ExpiresAt) {
			t.Errorf("dead letter: %+v", letter)
		}
	}
	sameLines(t, browsed(d, "queue.unread"), []string{"ready kept"})

	// It expires as it awaits its retry, unless it does before its first attempt.
	d.Publish("queue.in", control.Outgoing{Body: []byte("failing"), TTL: 500 * time.Millisecond})
	awaitLetters(d, "", 3)
	d.AwaitEmpty("in")

	d = restarted(d, `ttl = "20ms"`, "")
	contains(t, d.Run("dead-letters", "replay", "queue.unread"), "2 dead letters")
	sameSet(t, take(d, "queue.unread", 3), []string{"kept", "stale", "too late"})
}

func TestAFullDestinationRefusesAndEvictsNothing(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "few" { max_messages = 2 }
queue "small" { max_bytes = 10 }
topic "slow" { max_messages = 2 }
queue "other" {}
queue "in" {}
listener "absent" {
  from       = topic.slow
  auto_start = false
  handler "send" { to = queue.other }
}
listener "fork" {
  from = queue.in
  handler "send" { to = queue.other }
  handler "send" { to = queue.few }
}
source "http" "door" {
  listen = "127.0.0.1:0"
  path   = "/"
  handler "send" { to = queue.other }
  handler "send" { to = queue.few }
}`).Start()
	expect := func(want int, url, body string, headers ...string) {
		t.Helper()
		if status, answer := post(t, url, body, headers...); status != want {
			t.Fatalf("%s to %s: %d %s", body, url, status, answer)
		}
	}
	for _, path := range []string{"queues/few", "queues/small", "topics/slow"} {
		url := "http://" + d.API + "/v1/" + path + "/messages"
		expect(http.StatusAccepted, url, "first", "Idempotency-Key", "k")
		expect(http.StatusTooManyRequests, url+"?split=lines", "all\nor none")
		expect(http.StatusAccepted, url, "later", "Flowd-Delay", "1h")
		expect(http.StatusTooManyRequests, url, "x")
		expect(http.StatusAccepted, url, "a repeat", "Idempotency-Key", "k")
	}
	expect(http.StatusRequestEntityTooLarge, "http://"+d.API+"/v1/queues/small/messages", "never fits in")
	expect(http.StatusTooManyRequests, "http://"+d.Address("source.door"), "refused")
	sameLines(t, browsed(d, "queue.small"), []string{"ready first", "delayed later"})

	d.Send("queue.in", numbered(0, 5)...)
	d.Await("the listener to wait", func(s control.Status) bool { return s.Listeners["fork"].State == control.OwnerBackingOff })
	sameLines(t, browsed(d, "queue.other"), nil)
	sameLines(t, take(d, "queue.few", 6), append([]string{"first"}, numbered(0, 5)...))
	d.AwaitEmpty("in")
	sameLines(t, d.Drain("queue.other"), numbered(0, 5))
}

func TestRequestAndReply(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "questions" {}
topic "everyone" {}
queue "answers" {}
queue "fallback" {}
source "http" "door" {
  listen = "127.0.0.1:0"
  path   = "/{kind}"
  handler "request" { to = msg.params.kind == "queue" ? queue.questions : topic.everyone }
  handler "reply" {}
}
listener "oracle" {
  from        = queue.questions
  concurrency = 4
  handler "set" { text = upper(text) }
  handler "reply" { to = queue.fallback }
}
listener "crowd" {
  for_each = ["a", "b"]
  from     = topic.everyone
  handler "set" { text = "${text} from ${each.key}" }
  handler "reply" {}
}`).Start()
	door := "http://" + d.Address("source.door")
	t.Run("callers", func(t *testing.T) {
		for _, word := range []string{"one", "two", "three"} {
			t.Run(word, func(t *testing.T) {
				t.Parallel()
				if _, answer := post(t, door+"/queue", word); answer != strings.ToUpper(word) {
					t.Errorf("the queue answered %q", answer)
				}
				if _, answer := post(t, door+"/topic", word); answer != word+" from a" && answer != word+" from b" {
					t.Errorf("the topic answered %q", answer)
				}
			})
		}
	})

	answer := func(from model.Ref, correlation string) []string {
		_, bodies, _ := borrow(d, control.Receive{From: from, Selector: "JMSCorrelationID = '" + correlation + "'", Max: 1, Wait: rig.Patience})
		return bodies
	}
	d.Publish("queue.questions", control.Outgoing{Body: []byte("by id"), ID: "q1", ReplyTo: "queue.answers"})
	d.Publish("queue.questions", control.Outgoing{Body: []byte("given"), CorrelationID: "c2", ReplyTo: "queue.answers"})
	d.Publish("queue.questions", control.Outgoing{Body: []byte("no address"), CorrelationID: "c3"})
	d.Publish("topic.everyone", control.Outgoing{Body: []byte("hi"), CorrelationID: "c4", ReplyTo: "queue.answers"})
	sameLines(t, slices.Concat(answer("queue.answers", "c2"), answer("queue.answers", "q1"), answer("queue.fallback", "c3")), []string{"GIVEN", "BY ID", "NO ADDRESS"})
	sameSet(t, slices.Concat(answer("queue.answers", "c4"), answer("queue.answers", "c4")), []string{"hi from a", "hi from b"})
	awaitLetters(d, "", 0)
}

func TestReceivingThroughTheAPI(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `queue "q" {}`).Start()
	for _, wait := range []time.Duration{0, 20 * time.Millisecond} {
		if _, bodies, _ := borrow(d, control.Receive{From: "queue.q", Max: 1, Wait: wait}); bodies != nil {
			t.Fatalf("an empty queue gave %q", bodies)
		}
	}
	publishColoured(d, "queue.q", "red 1", "blue 2", "red 3")
	red := control.Receive{From: "queue.q", Selector: "colour = 'red'", Max: 9, Lease: time.Hour}
	first, bodies, receipts := borrow(d, red)
	sameLines(t, bodies, []string{"red 1", "red 3"})
	_, bodies, _ = borrow(d, red)
	sameLines(t, bodies, nil)

	rig.Must(t, d.Client.Nack(t.Context(), receipts))
	again, bodies, receipts := borrow(d, red)
	sameLines(t, bodies, []string{"red 1", "red 3"})
	if first[0].Redelivered || !again[0].Redelivered || again[0].ID != first[0].ID {
		t.Errorf("first %+v, then %+v", first[0], again[0])
	}

	// Only the lease that is cut short ends.
	rig.Must(t, d.Client.Extend(t.Context(), receipts[1:], time.Millisecond))
	red.Wait = control.Forever
	_, bodies, _ = borrow(d, red)
	sameLines(t, bodies, []string{"red 3"})
	if err := d.Client.Ack(t.Context(), receipts); err == nil || !strings.Contains(err.Error(), "lease may be over") {
		t.Errorf("acknowledging too late: %v", err)
	}

	// What is lent and not acknowledged comes back after a restart.
	sameLines(t, take(restarted(d), "queue.q", 2), []string{"blue 2", "red 3"})
}

func TestBrowsingPurgingAndReplaying(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "in" {}
queue "out" {}
listener "l" {
  from     = queue.in
  selector = "colour <> 'white'"
  order_by = headers.colour
  retry { delay = "1h" }
  handler "fail" {
    when    = text == "black 1" || headers.colour != "black" && !msg.redelivered
    reject  = headers.colour != "black"
    message = "no ${headers.colour}"
  }
  handler "send" { to = queue.out }
}`).Start()
	for _, body := range []string{"black 1", "black 2", "white 3", "white 4", "red 5", "red 6", "blue 7", "green 8"} {
		message := coloured(body)
		message.ID = body[len(body)-1:]
		d.Publish("queue.in", message)
	}
	awaitLetters(d, "listener.l", 4)
	d.Await("a key to block", func(s control.Status) bool { return s.Listeners["l"].Blocked == 1 })
	sameLines(t, browsed(d, "queue.in"), []string{"retrying black 1", "blocked black 2", "ready white 3", "ready white 4"})
	contains(t, d.Run("browse", "queue.in", "--selector", "colour = 'white'", "--id", "4"), "white 4")

	for _, command := range [][]string{{"purge", "queue.in"}, {"dead-letters", "purge"}} {
		if result := d.Try("y\n", command...); result.Code == 0 || !strings.Contains(result.Stderr, "--yes") {
			t.Errorf("%s with no terminal: %+v", command, result)
		}
	}
	// Purging a key's first message lets its next one run.
	contains(t, d.Run("purge", "queue.in", "--id", "1", "--yes"), "1 message")
	sameLines(t, take(d, "queue.out", 1), []string{"black 2"})
	contains(t, d.Run("purge", "queue.in", "--yes"), "2 messages")

	contains(t, d.Run("dead-letters", "show", "--id", "7"), "listener.l", "rejected", "no blue", "colour=blue", "blue 7")
	contains(t, d.Run("dead-letters", "purge", "--id", "7", "--yes"), "1 dead letter")
	contains(t, d.Run("dead-letters", "replay", "listener.l", "--selector", "colour = 'red'"), "2 dead letters")
	sameLines(t, take(d, "queue.out", 2), []string{"red 5", "red 6"})
	if left := awaitLetters(d, "", 1); left[0].Payload() != "green 8" {
		t.Errorf("left: %+v", left)
	}
}

func TestContradictionsAreLoadErrorsThatSayWhy(t *testing.T) {
	t.Parallel()
	result := rig.NewSite(t, `queue "plain" { for_each = ["a", "b", "c", "d", "e"] }
queue "ranked" { priorities = true }
queue "memory" { persistent = false }
topic "news" {}
listener "selector" {
  from     = queue.plain["a"]
  selector = "a = 1 AND AND b"
  durable  = false
}
listener "ranked" {
  from     = queue.ranked
  order_by = body.id
}
listener "rivals" {
  for_each = ["x", "y"]
  from     = queue.plain["b"]
  order_by = body.id
}
listener "unsteady" {
  from     = queue.plain["e"]
  order_by = try(body.id, uuid())
}
listener "once" {
  from     = queue.plain["c"]
  delivery = "at_most_once"
  retry { attempts = 2 }
}
listener "memory" {
  from     = queue.memory
  delivery = "transacted"
}
listener "loop" {
  from        = queue.plain["d"]
  dead_letter = queue.plain["d"]
  concurrency = "8-2"
}
listener "sharers" {
  for_each     = ["x", "y"]
  from         = topic.news
  subscription = "both"
  selector     = "${each.key} = 1"
}`).Flowd("", "validate", ".")
	if result.Code != 1 {
		t.Errorf("the exit code is %d", result.Code)
	}
	contains(t, result.Stderr, "flow.hcl:7:25", "Invalid selector", "durable is for topics",
		"order_by contradicts the priorities of queue.ranked", "must be the only consumer of queue.plain.b", "order_by cannot call uuid",
		"A retry is a second delivery", "queue.memory is not persistent", "dead_letter is the listener's own queue",
		"A range starts with its smaller number", `the subscription "both" differ in selector`)
}
