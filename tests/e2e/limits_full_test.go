package e2e

import (
	"encoding/base64"
	"flag"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

var fullSize = flag.Bool("full-size", false, "also test the limits that take gigabytes or minutes to reach; use it without -race")

func needFullSize(t *testing.T) {
	if t.Helper(); !*fullSize {
		t.Skip("it takes -full-size")
	}
}

func TestLimitsOfHandlersAtFullSize(t *testing.T) {
	needFullSize(t)
	const tooMuch = "about 512 MiB"
	pair := func(n int) string { return `{"a":` + listOf("1", n) + `,"b":` + listOf("1", n) + `}` }
	checkEdges(t, `queue "out" {}`, 2048, map[string]edge{
		"payload":    {`handler "send" { to = queue.out }`, strings.Repeat("x", 8<<20), strings.Repeat("x", 8<<20+1), "max_message_size, 8MiB"},
		"range":      {computing("length(range(body))"), "1048576", "1048577", "more than 1048576 elements"},
		"result":     {computing(`bytelength(replace(text, "x", text))`), strings.Repeat("x", 11_585), strings.Repeat("x", 11_586), "larger than 128 MiB"},
		"loops":      {computing("length([for a in body : [for b in body : b if false]])"), listOf("1", 5700), listOf("1", 100_000), tooMuch},
		"comparing":  {computing("length([for x in body.a : x if body.a == body.b])"), pair(2000), pair(500_000), tooMuch},
		"arithmetic": {computing("length([for x in body : x + 1])"), listOf("1.5", 1_000_000), listOf("1e999", 1_300_000), tooMuch},
		"yaml":       {computing("length(yamldecode(text))"), listOf("1", 1_000_000), listOf("1", 4_000_000), tooMuch},
		"values":     {`handler "validate" { schema = { items = { type = "number" } } }`, listOf("1", 999_999), listOf("1", 1_000_000), "more than 1000000 values"},
		"faults": {`handler "validate" { schema = { items = { anyOf = [for i in range(30) : { const = "k${i}" }] } } }`,
			listOf(`"k0"`, 100_000), listOf("1", 990_000), "limit of 4000000 checks"},
		"parts": {`handler "split" { items = body }` + "\n" + computing(`replace(format("%999s", ""), " ", format("%${body}s", ""))`),
			listOf("2000", 250), listOf("2000", 40_000), "at most 512MiB"},
		"sends": {`handler "split" { items = body }` + strings.Repeat("\n"+`handler "send" { to = queue.out }`, 2),
			listOf("1", 32_766), listOf("1", 32_767), "at most 65533 messages"},
	})
}

func TestLimitsOfFlowsAtFullSize(t *testing.T) {
	needFullSize(t)
	timers := func(n int) string {
		return fmt.Sprintf("trigger \"timer\" \"t\" {\nfor_each = [for i in range(%d) : \"k${i}\"]\nevery = \"1h\"\n%s}", n, strings.Repeat("handler \"log\" {}\n", 1000))
	}
	queues := func(n int) string {
		return fmt.Sprintf(`queue "q" { for_each = [for i in range(%d) : "k${i}"] }`, n)
	}
	checkFlows(t, 2560, map[string]edge{
		"values":    {"", locals(30, "range(1000000)", "1"), locals(5000, "range(1000000)", "1"), "more than 1GiB"},
		"handlers":  {"", timers(50), timers(90_000), "more than 500000 handlers"},
		"instances": {"", queues(1000), queues(100_000), "more than 100000 destinations and owners"},
	})
}

// Together these would unpack to 8 GB, and they come when batches are at their largest.
func TestLimitsOfABatchAtFullSize(t *testing.T) {
	needFullSize(t)
	d := startWithin(t, rig.NewSite(t, `
queue "in" {}
listener "work" {
  from = queue.in
  handler "decode" { format = "base64" }
  handler "decode" { format = "zstd" }
  handler "filter" { keep = false }
}`), 768)
	var bodies []string
	for size, count := range []int{100_000, 1000} {
		packed := base64.StdEncoding.EncodeToString([]byte(zstandard(t, 1+size*8_000_000)))
		bodies = append(bodies, strings.Fields(strings.Repeat(packed+" ", count))...)
	}
	d.Run("stop", "listener.work")
	d.Send("queue.in", bodies[:50_000]...)
	d.Send("queue.in", bodies[50_000:]...)
	d.Run("start", "listener.work")
	status := d.Await("all to be handled", func(s control.Status) bool { return s.Listeners["work"].Processed == int64(len(bodies)) })
	contains(t, status.Listeners["work"].LastError, "grew by more than 128MiB")
}

func TestLimitsOfSendersAtFullSize(t *testing.T) {
	needFullSize(t)
	d := startWithin(t, rig.NewSite(t, `
source "http" "web" {
  listen         = "127.0.0.1:0"
  client_timeout = "5m"
  handler "filter" { keep = false }
}
source "udp" "datagrams" {
  listen = "127.0.0.1:0"
  handler "reply" {}
}`), 640)
	web, body := d.Address("source.web"), strings.Repeat("x", 8<<20)
	var stalled []caller
	for range 32 {
		stalled = append(stalled, call(t, "tcp", web).say("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8388608\r\n\r\n").say(body[1:]))
	}
	rig.Eventually(t, "a body to be refused", func() bool {
		status, answer := post(t, "http://"+web, body[:65<<10])
		return status == http.StatusServiceUnavailable && strings.Contains(answer, "limit of 256MiB")
	})
	for _, conn := range stalled {
		conn.say("x").hear("HTTP/1.1 202")
	}
	if status, answer := post(t, "http://"+web, body); status != http.StatusAccepted {
		t.Errorf("once there is room, got %d %s", status, answer)
	}

	// Nothing is kept for a peer of a udp source, so their number needs no limit.
	datagrams := d.Address("source.datagrams")
	for range 20_000 {
		conn, err := net.Dial("udp", datagrams)
		rig.Must(t, err)
		rig.Must(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
		caller{conn, t}.say("a").hear("a").Close()
	}

	contains(t, d.Try(strings.Repeat(body, 4)+"x", "send", "queue.in").Stderr, "larger than 32MiB")
}

func TestLimitsOfKeysAtFullSize(t *testing.T) {
	needFullSize(t)
	for name, chain := range map[string]string{
		"remembers 4000000 keys": `handler "dedupe" {` + "\nkey = msg.id\nwithin = \"1h\"\n}",
		"4000000 keys armed":     `handler "arm" {` + "\nkey = msg.id\ntrigger = trigger.late\n}",
	} {
		t.Run(name, func(t *testing.T) {
			d := startWithin(t, rig.NewSite(t, `
trigger "deadline" "late" {
  after = "1h"
  handler "log" {}
}
source "http" "web" {
  listen = "127.0.0.1:0"
  handler "split" { items = body }
  `+chain+`
}`), 1024)
			url, keys := "http://"+d.Address("source.web"), 0
			status, answer := post(t, url, listOf("1", 50_000))
			for ; status == http.StatusAccepted && keys < 5_000_000; status, answer = post(t, url, listOf("1", 50_000)) {
				keys += 50_000
			}
			if keys < 4_000_000 || status != http.StatusServiceUnavailable || !strings.Contains(answer, name) {
				t.Errorf("after %d keys, got %d %s", keys, status, answer)
			}
		})
	}
}
