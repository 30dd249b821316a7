package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

// pushing starts a listener whose retries take a few milliseconds in all.
func pushing(t *testing.T, url, settings string) *rig.Daemon {
	return rig.NewSite(t, fmt.Sprintf(`
queue "in" {}
listener "push" {
  from = queue.in
  %s
  retry {
    attempts = 3
    delay    = "1ms"
  }
  backoff {
    delay     = "5ms"
    max_delay = "20ms"
  }
  handler "http" { url = %q }
}`, settings, url)).Start()
}

func TestEachKindOfFailureHasItsOwnEnd(t *testing.T) {
	t.Parallel()
	a := newApp(t, numberOf)
	d := pushing(t, a.URL, "")
	d.Send("queue.in", `{"n":422}`, `{"n":500}`, `{"n":503}`, `{"n":404}`)
	awaitLetters(d, "", 3)
	// Nothing shows yet whether the app or the message is to blame.
	status := d.Await("a suspect", func(s control.Status) bool {
		return s.Listeners["push"].Suspect != "" && count(a.Seen(), `{"n":503}`) > 6
	})
	awaitLetters(d, "", 3)

	d.Send("queue.in", slices.Repeat([]string{`{"n":200}`}, 20)...)
	d.AwaitEmpty("in")
	var ends []string
	for _, letter := range awaitLetters(d, "", 4) {
		ends = append(ends, fmt.Sprint(letter.Payload(), " ", letter.Kind, " ", letter.Attempts, " ", letter.ID == status.Listeners["push"].Suspect))
	}
	sameSet(t, ends, []string{`{"n":422} rejected 1 false`, `{"n":500} failed 3 false`, `{"n":404} failed 3 false`, `{"n":503} failed 3 true`})
	if calls := tally(a.Seen()); calls[`{"n":422}`] != 1 || calls[`{"n":500}`] != 3 || calls[`{"n":200}`] != 20 {
		t.Errorf("calls: %v", calls)
	}
}

func TestAnOutageMakesNoDeadLetters(t *testing.T) {
	t.Parallel()
	// The app is away in another way for each listener. A socket that is bound
	// and does not listen refuses connections, and keeps its port from others.
	ways := []string{"429", "503", "401", "reset", "timeout", "refused"}
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	rig.Must(t, err)
	defer syscall.Close(socket)
	rig.Must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	refusing, err := syscall.Getsockname(socket)
	rig.Must(t, err)
	away := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
			w.WriteHeader(status)
			return
		}
		if r.URL.Path == "/timeout" {
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(away.Close)
	site := rig.NewSite(t, fmt.Sprintf(`
variable "app" { default = "" }
locals {
  away = merge({ for way in ["429", "503", "401", "reset", "timeout"] : way => "%s/${way}" }, { refused = "http://127.0.0.1:%d" })
}
topic "in" {}
listener "l" {
  for_each = local.away
  from     = topic.in
  retry {
    attempts = 2
    delay    = "1ms"
  }
  backoff {
    delay     = "5ms"
    max_delay = "20ms"
  }
  handler "set" { text = "${each.key} ${text} ${msg.attempt}" }
  handler "http" {
    url     = var.app == "" ? each.value : var.app
    timeout = var.app == "" && each.key == "timeout" ? "20ms" : "20s"
  }
}`, away.URL, refusing.(*syscall.SockaddrInet4).Port))
	d := site.Start()
	d.Send("topic.in", numbered(0, 5)...)
	var want []string
	for _, way := range ways {
		d.Await("more failures than there are attempts", func(s control.Status) bool {
			return s.Listeners["l."+way].Failures > 20 && s.Listeners["l."+way].State == control.OwnerBackingOff
		})
		for _, body := range numbered(0, 5) {
			want = append(want, way+" "+body+" 1")
		}
	}
	d.Stop()
	a := newApp(t, func(string) int { return http.StatusOK })
	site.RunUntilIdle("", 0, "--var", "app="+a.URL)
	sameSet(t, a.Seen(), want)
}

func TestAContainerHonoursRetryAfterAndResumesInOrder(t *testing.T) {
	t.Parallel()
	var refusedAt atomic.Pointer[time.Time]
	a := &app{}
	working := a.handler(func(string) int {
		if waited := time.Since(*refusedAt.Load()); waited < time.Second {
			t.Errorf("a call came after %s", waited)
		}
		return http.StatusOK
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !refusedAt.CompareAndSwap(nil, new(time.Now())) {
			working.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	t.Cleanup(server.Close)
	d := pushing(t, server.URL, "")
	d.Send("queue.in", numbered(0, 10)...)
	d.Await("the listener to work again", func(s control.Status) bool {
		return s.Queues["in"].Depth == 0 && s.Listeners["push"].State == control.OwnerRunning
	})
	sameLines(t, a.Seen(), numbered(0, 10))
}

func TestKeysThatAreSuspectsHoldUpNoOther(t *testing.T) {
	t.Parallel()
	a := newApp(t, func(body string) int {
		if strings.Contains(body, "sound") {
			return http.StatusOK
		}
		return http.StatusServiceUnavailable
	})
	d := pushing(t, a.URL, "order_by = try(body.n % 8, 8)")
	d.Send("queue.in", append(numbered(0, 2000), `"sound"`)...)
	rig.Eventually(t, "the sound key", func() bool { return len(a.Accepted()) > 0 })
	if probes := slices.Index(a.Seen(), `"sound"`); probes > 150 {
		t.Errorf("it took %d probes to reach", probes)
	}
}

func TestAnEarlierSuspicionSpendsNoAttemptInALaterOutage(t *testing.T) {
	t.Parallel()
	// The message meets a 503 that passes, then a 500, and then a long outage.
	var status atomic.Int32
	status.Store(http.StatusServiceUnavailable)
	a := newApp(t, func(body string) int {
		if body == "other" {
			status.Store(http.StatusInternalServerError)
			return http.StatusOK
		}
		return int(status.Swap(http.StatusServiceUnavailable))
	})
	d := pushing(t, a.URL, "")
	d.Send("queue.in", "unlucky", "other")
	d.Await("the outage to last", func(s control.Status) bool { return s.Listeners["push"].Failures > 10 || s.Queues["in"].Depth == 0 })
	awaitLetters(d, "", 0)
}

func TestTwoFullQueuesInACycleDrain(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "q" {
  for_each     = ["ping", "pong"]
  max_messages = 10
}
queue "out" {}
listener "l" {
  for_each   = { ping = "pong", pong = "ping" }
  from       = queue.q[each.key]
  auto_start = false
  handler "set" { headers = { hops = "${try(headers.hops, "")}x" } }
  handler "send" { to = headers.hops == "xxxxx" ? queue.out : queue.q[each.value] }
}`).Start()
	d.Send("queue.q.ping", numbered(0, 10)...)
	d.Send("queue.q.pong", numbered(10, 20)...)
	startOwners(d, "listener.l.ping", "listener.l.pong")
	sameSet(t, take(d, "queue.out", 20), numbered(0, 20))
}

func TestRepliesCloseNoDeadlockWhereverSendersAimThem(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "q" {
  for_each     = ["asked", "answered"]
  max_messages = 2
}
queue "out" {}
listener "answer" {
  from       = queue.q["asked"]
  auto_start = false
  handler "reply" { to = queue.out }
}
listener "ask_again" {
  from       = queue.q["answered"]
  auto_start = false
  handler "send" { to = queue.q["asked"] }
}`).Start()
	for _, body := range numbered(0, 2) {
		d.Publish("queue.q.asked", control.Outgoing{Body: []byte(body), ReplyTo: "queue.q.answered"})
	}
	d.Send("queue.q.answered", numbered(2, 4)...)
	startOwners(d, "listener.answer", "listener.ask_again")
	sameSet(t, take(d, "queue.out", 4), numbered(0, 4))
}

func TestProbesRotatePastAMessageWhoseOwnDependencyIsAway(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"concurrency = 2", "order_by = body.n", "concurrency = 2 # on a cluster"} {
		t.Run(settings, func(t *testing.T) {
			var back atomic.Bool
			a := newApp(t, func(body string) int {
				if numberOf(body) < 2 && !back.Load() {
					return http.StatusTooManyRequests
				}
				return http.StatusOK
			})
			d := pushing(t, a.URL, settings)
			if strings.HasSuffix(settings, "cluster") {
				d.Stop()
				d.Write("broker.hcl", newFleet(t).broker)
				d = d.Start()
			}
			d.Send("queue.in", numbered(0, 12)...)
			d.Await("the others to pass", func(s control.Status) bool { return s.Queues["in"].Depth == 2 && s.Listeners["push"].Failures > 10 })
			back.Store(true)
			d.AwaitEmpty("in")
			sameSet(t, a.Accepted(), numbered(0, 12))
		})
	}
}

func TestMessagesThatAwaitARetryCountAgainstTheLimit(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
queue "in" { max_messages = 2 }
listener "l" {
  from     = queue.in
  order_by = 1
  retry { delay = "1h" }
  handler "fail" { message = "not now" }
}`).Start()
	d.Send("queue.in", "retrying", "blocked")
	d.Await("both to wait", func(s control.Status) bool { return s.Listeners["l"].Retrying == 1 && s.Listeners["l"].Blocked == 1 })
	if status, answer := post(t, "http://"+restarted(d).API+"/v1/queues/in/messages", "refused"); status != http.StatusTooManyRequests {
		t.Errorf("%d %s", status, answer)
	}
}
