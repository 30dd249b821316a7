package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

// pipeline has every kind of hop: a source, a queue, a plugin, retries, a
// topic, and a file.
const pipeline = `
queue "in" {}
topic "middle" {}
queue "out" {}
plugin "redact" {}
source "http" "door" {
  listen = "127.0.0.1:0"
  path   = "/"
  handler "send" { to = queue.in }
}
listener "work" {
  from        = queue.in
  concurrency = 4
  retry { delay = "20ms" }
  handler "redact.fields" { paths = ["secret"] }
  handler "fail" {
    when    = body.n % 50 == 0 && msg.attempt == 1
    message = "once"
  }
  handler "send" { to = topic.middle }
}
listener "forward" {
  from = topic.middle
  handler "send" { to = queue.out }
}
listener "archive" {
  from = topic.middle
  handler "file" { path = "archive.jsonl" }
}`

// load sends numbered messages, and remembers those that were accepted.
type load struct {
	next atomic.Int64

	mu       sync.Mutex
	accepted []string
}

// during sends to the daemon, one at a time over HTTP and in bulk through the
// API, from before interrupt is called until it returns.
func (l *load) during(t *testing.T, d *rig.Daemon, interrupt func()) {
	ctx, cancel := context.WithCancel(t.Context())
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	var senders sync.WaitGroup
	defer web.CloseIdleConnections()
	defer senders.Wait()
	defer cancel()
	flowing := make(chan struct{})
	begun := sync.OnceFunc(func() { close(flowing) })
	send := func(url string, size int) {
		// The pace keeps the load light: it is the kills that find faults.
		for pace := time.Tick(15 * time.Millisecond); ctx.Err() == nil; <-pace {
			end := int(l.next.Add(int64(size)))
			bodies := numbered(end-size, end)
			response, err := web.Post(url, "text/plain", strings.NewReader(strings.Join(bodies, "\n")))
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, response.Body)
			if response.Body.Close(); response.StatusCode == http.StatusAccepted {
				l.mu.Lock()
				l.accepted = append(l.accepted, bodies...)
				l.mu.Unlock()
				begun()
			}
		}
	}
	if _, has := d.Status().Sources["door"]; has {
		door := "http://" + d.Address("source.door")
		for range 3 {
			senders.Go(func() { send(door, 1) })
		}
	}
	senders.Go(func() { send("http://"+d.API+"/v1/queues/in/messages?split=lines", 12) })
	select {
	case <-flowing:
	case <-time.After(rig.Patience):
		t.Fatal("no message was accepted")
	}
	interrupt()
}

func tally(lines []string) map[string]int {
	counts := map[string]int{}
	for _, line := range lines {
		counts[line]++
	}
	return counts
}

// interruptedPipeline returns the accepted messages, and how often each came
// out of the queue and into the file.
func interruptedPipeline(t *testing.T, times int, end func(*rig.Daemon)) (accepted []string, outputs []map[string]int) {
	site, random := rig.NewSite(t, pipeline), rand.New(rand.NewPCG(1, uint64(times)))
	var l load
	for range times {
		d := site.Start()
		l.during(t, d, func() {
			time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
			end(d)
		})
	}
	d := site.Start()
	d.AwaitEmpty("in")
	d.Await("the topic to empty", func(s control.Status) bool { return s.Topics["middle"].Depth == 0 })
	if letters := d.DeadLetters(""); len(letters) > 0 {
		t.Errorf("%d dead letters, the first %+v", len(letters), letters[0])
	}
	t.Logf("%d messages accepted", len(l.accepted))
	return l.accepted, []map[string]int{tally(d.Drain("queue.out")), tally(rig.Lines(site.Read("archive.jsonl")))}
}

func TestEveryAcceptedMessageArrivesThroughTwentyKills(t *testing.T) {
	t.Parallel()
	accepted, outputs := interruptedPipeline(t, 20, (*rig.Daemon).Kill)
	for _, body := range accepted {
		if outputs[0][body] == 0 || outputs[1][body] == 0 {
			t.Fatalf("%s was accepted, and came out %d times and was archived %d times", body, outputs[0][body], outputs[1][body])
		}
	}
}

func TestNoMessageArrivesTwiceThroughCleanStops(t *testing.T) {
	t.Parallel()
	accepted, outputs := interruptedPipeline(t, 8, (*rig.Daemon).Stop)
	for _, output := range outputs {
		for _, body := range accepted {
			if output[body] == 0 {
				t.Fatalf("%s was accepted, and is lost", body)
			}
		}
		for body, times := range output {
			if times > 1 {
				t.Fatalf("%s arrived %d times", body, times)
			}
		}
	}
}

func TestAFileIsReadOnceThroughStopsAndWhollyThroughKills(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig.Daemon){"stops": (*rig.Daemon).Stop, "kills": (*rig.Daemon).Kill} {
		t.Run(name, func(t *testing.T) {
			site := rig.NewSite(t, `
queue "out" {}
source "file" "in" {
  paths = ["in.jsonl"]
  handler "set" { text = "${text} ${msg.id}" }
  handler "send" { to = queue.out }
}`)
			want := numbered(0, 12_000)
			site.Write("in.jsonl", strings.Join(want, "\n")+"\n")
			for range 4 {
				d := site.Start()
				d.Await("progress", func(s control.Status) bool { return s.Queues["out"].Sent > 500 || s.Queues["out"].Depth >= 12_000 })
				end(d)
			}
			site.RunUntilIdle("", 0)
			site.Write("flow.hcl", `queue "out" {}`)
			var got []string
			seen := map[string]bool{}
			// A line that comes again has the same id, or it counts twice.
			for _, line := range site.Start().Drain("queue.out") {
				if body, _, _ := strings.Cut(line, " "); !seen[line] || name == "stops" {
					got, seen[line] = append(got, body), true
				}
			}
			sameLines(t, got, want)
		})
	}
}

func TestTransactedSendsHappenOnceThroughFiftyKills(t *testing.T) {
	t.Parallel()
	// The outputs are consumed, and so trimmed, all along: by listeners that are
	// transacted too, so that what they pass on can be counted.
	site := rig.NewSite(t, `
queue "in" {}
queue "half" { for_each = ["a", "b"] }
queue "seen" { for_each = ["a", "b"] }
listener "fork" {
  from        = queue.in
  delivery    = "transacted"
  concurrency = 2
  handler "set" { body = { n = body.n, token = uuid() } }
  handler "send" { to = queue.half["a"] }
  handler "send" { to = queue.half["b"] }
}
listener "consume" {
  for_each = ["a", "b"]
  from     = queue.half[each.key]
  delivery = "transacted"
  handler "send" { to = queue.seen[each.key] }
}`)
	random := rand.New(rand.NewPCG(2, 50))
	var l load
	for kill := range 50 {
		pause := time.Duration(random.IntN(100)) * time.Millisecond
		if kill%10 == 9 {
			d := site.Launch()
			time.Sleep(pause)
			d.Kill() // Perhaps as it recovers.
			continue
		}
		if kill%10 == 4 {
			pause += time.Second // Long enough to trim.
		}
		d := site.Start()
		l.during(t, d, func() {
			time.Sleep(pause)
			d.Kill()
		})
	}
	d := site.Start()
	d.AwaitEmpty("in", "half.a", "half.b")
	a, b := d.Drain("queue.seen.a"), d.Drain("queue.seen.b")
	sameSet(t, a, b)
	times := map[string]int{}
	for _, line := range a {
		var output struct{ N int }
		rig.Must(t, json.Unmarshal([]byte(line), &output))
		body := fmt.Sprintf(`{"n":%d}`, output.N)
		if times[body]++; times[body] > 1 {
			t.Fatalf("%s was sent twice", body)
		}
	}
	for _, body := range l.accepted {
		if times[body] == 0 {
			t.Fatalf("%s was accepted, and is lost", body)
		}
	}
	t.Logf("%d messages accepted", len(l.accepted))
}
