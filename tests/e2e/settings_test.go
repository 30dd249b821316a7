package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

// This spells the API and its answers out, as a client in another language
// would, where other tests share their names with the daemon through its Go client.

const spelledFlow = `
flowd {
  data_dir         = "kept/here"
  max_message_size = "1KiB"
}
queue "jobs" { priorities = true }
topic "small" { max_bytes = 10 }
topic "fleeting" { persistent = false }
listener "idle" {
  from       = topic.fleeting
  auto_start = false
  handler "stdout" {}
}`

type spelledMessage struct {
	Body          string            `json:"body"`
	Headers       map[string]string `json:"headers"`
	ID            string            `json:"id"`
	Priority      int               `json:"priority"`
	CorrelationID string            `json:"correlation_id"`
	ReplyTo       string            `json:"reply_to"`
	Timestamp     time.Time         `json:"timestamp"`
	ExpiresAt     time.Time         `json:"expires_at"`
	Receipt       string            `json:"receipt"`
}

func TestTheAPIAsOtherLanguagesSpellIt(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, spelledFlow)
	d := site.Start()
	call := func(want int, path, body string, headers ...string) string {
		t.Helper()
		status, answer := post(t, "http://"+d.API+"/v1/"+path, body, headers...)
		if status != want {
			t.Fatalf("%s: %d, not %d: %s", path, status, want, answer)
		}
		return answer
	}
	receive := func(from string, want int) []spelledMessage {
		t.Helper()
		var answer struct{ Messages []spelledMessage }
		rig.Must(t, json.Unmarshal([]byte(call(http.StatusOK, from+"/receive?wait=0", "")), &answer))
		if len(answer.Messages) != want {
			t.Fatalf("%s gave %+v, not %d messages", from, answer.Messages, want)
		}
		return answer.Messages
	}

	d.Run("send", "queue.jobs", "by hand", "--priority", "2", "--ttl", "2h")
	for range 2 {
		call(http.StatusAccepted, "queues/jobs/messages", "by request", "Idempotency-Key", "k", "Flowd-Header-Region", "eu",
			"Flowd-Priority", "9", "Flowd-Ttl", "1h", "Flowd-Correlation-Id", "c", "Flowd-Reply-To", "topic.small")
	}
	call(http.StatusAccepted, "queues/jobs/messages?split=lines", "later\nlater\n", "Flowd-Delay", "1d")
	jobs := append(receive("queues/jobs", 1), receive("queues/jobs", 1)...)
	receive("queues/jobs", 0)
	lives := func(m spelledMessage) time.Duration { return m.ExpiresAt.Sub(m.Timestamp).Round(time.Hour) }
	if m := jobs[0]; m.ID != "k" || m.Headers["Region"] != "eu" || m.Priority != 9 || lives(m) != time.Hour || m.CorrelationID != "c" || m.ReplyTo != "topic.small" {
		t.Errorf("the request's message is %+v", m)
	}
	if m := jobs[1]; m.Priority != 2 || lives(m) != 2*time.Hour {
		t.Errorf("the command's message is %+v", m)
	}
	call(http.StatusNoContent, "receipts/"+jobs[0].Receipt+"/extend", "")
	call(http.StatusNoContent, "receipts/"+jobs[0].Receipt+"/ack", "")
	call(http.StatusNoContent, "receipts/"+jobs[1].Receipt+"/nack", "")
	sameLines(t, []string{receive("queues/jobs", 1)[0].Body}, []string{"by hand"})

	receive("topics/small/subscriptions/audit", 0)
	call(http.StatusAccepted, "topics/small/messages", "8 bytes.")
	call(http.StatusTooManyRequests, "topics/small/messages", "8 bytes.")
	call(http.StatusNotFound, "topics/unknown/messages", "")
	call(http.StatusRequestEntityTooLarge, "queues/jobs/messages", strings.Repeat("x", 1025))
	call(http.StatusAccepted, "topics/fleeting/messages", "in memory")
	contains(t, d.Run("browse", "topic.fleeting"), "in memory")

	d.Stop()
	d = site.Start()
	receive("topics/small/subscriptions/audit", 1)
	if left := d.Run("browse", "topic.fleeting", "--json"); left != "" {
		t.Errorf("a topic that is not persistent kept %s", left)
	}
	if site.Read("kept/here/format") == "" || site.DiskUse() != 0 {
		t.Error("the data folder is not at data_dir")
	}
	var status map[string]any
	_, text := fetch(t, http.MethodGet, "http://"+d.API+"/v1/status")
	rig.Must(t, json.Unmarshal([]byte(text), &status))
	for path, want := range map[string]float64{"queues.jobs.depth": 3, "listeners.idle.workers": 0, "listeners.idle.processed": 0, "listeners.idle.dead_letters": 0} {
		var got any = status
		for name := range strings.SplitSeq(path, ".") {
			got = got.(map[string]any)[name]
		}
		if got != want {
			t.Errorf("the status has %v at %s, not %v", got, path, want)
		}
	}
	contains(t, d.Run("version", "--json"), `"version":"`, `"platform":"`+runtime.GOOS+"/"+runtime.GOARCH+`"`)
}

func TestUntilIdleEndsAtItsTimeout(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
source "stdin" "lines" {
  retry { delay = "1h" }
  handler "stdout" {
    codec "delimiter" { delimiter = "|" }
  }
  handler "fail" { when = text == "bad" }
}`)
	sameLines(t, []string{site.RunUntilIdle("a\nb\n", 0, "--timeout", "1h").Stdout}, []string{"a|b|"})
	contains(t, site.RunUntilIdle("bad\n", 1, "--timeout", "300ms").Stderr, "not idle after 300ms")
}

func TestNamespacesKeepDaemonsApartOnAServerThatWantsCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	cert, key := tlstest.Pair(t, "localhost")
	nats := rig.StartNATS(t, servers.NATSOptions{Servers: 1, Settings: fmt.Sprintf(
		"authorization { user: flowd, password: sesame }\ntls { cert_file: %q, key_file: %q }", cert, key)})
	start := func(namespace string) *rig.Daemon {
		return rig.NewSite(t, rig.Broker(nats.URLs(), fmt.Sprintf(`namespace = %q
  tls { ca_file = %q }
  credentials {
    user     = "flowd"
    password = "sesame"
  }`, namespace, cert))+`queue "orders" {}`).Start()
	}
	shop, other := start("shop"), start("other")
	shop.Send("queue.orders", "for the shop")
	other.Send("queue.orders", "for the other")
	sameLines(t, other.Drain("queue.orders"), []string{"for the other"})
	sameLines(t, shop.Drain("queue.orders"), []string{"for the shop"})
}

func TestSourcesRefusePastMaxConnectionsAndMaxFrame(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
source "http" "web" {
  listen          = "127.0.0.1:0"
  path            = "/"
  max_connections = 1
  handler "reply" {}
}
source "tcp" "door" {
  listen          = "127.0.0.1:0"
  max_connections = 1
  codec "lines" { max_frame = 4 }
  handler "reply" {}
}`).Start()
	const request = "POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 1\r\n\r\na"
	call(t, "tcp", d.Address("source.web")).say(request).hear("HTTP/1.1 200")
	call(t, "tcp", d.Address("source.web")).say(request).hear("HTTP/1.1 503")

	first := call(t, "tcp", d.Address("source.door")).say("four\n").hear("four\n")
	ends := func(conn net.Conn) {
		t.Helper()
		if got, err := io.ReadAll(conn); len(got) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %q and %v, want the end", got, err)
		}
	}
	// The reset may come before the dial has returned.
	if second, err := net.Dial("tcp", d.Address("source.door")); err == nil {
		defer second.Close()
		rig.Must(t, second.SetDeadline(time.Now().Add(rig.Patience)))
		ends(second)
	}
	ends(first.say("seven\n"))
}

func TestHandlersUseTheirTLSAndCodec(t *testing.T) {
	t.Parallel()
	cert, key := tlstest.Pair(t, "localhost")
	peer := rig.NewSite(t, fmt.Sprintf(`
source "http" "web" {
  listen = "127.0.0.1:0"
  path   = "/"
  tls {
    cert_file      = %[1]q
    key_file       = %[2]q
    client_ca_file = %[1]q
  }
  handler "set" { text = upper(text) }
  handler "reply" {}
}
source "tcp" "door" {
  listen = "127.0.0.1:0"
  codec "length_field" { size = 2 }
  handler "stdout" {}
}`, cert, key)).Start()
	rig.NewSite(t, fmt.Sprintf(`
source "stdin" "in" {
  handler "http" {
    url = "https://%[3]s/"
    tls {
      ca_file   = %[1]q
      cert_file = %[1]q
      key_file  = %[2]q
    }
  }
  handler "socket" {
    address = %[4]q
    codec "length_field" { size = 2 }
  }
}`, cert, key, peer.Address("source.web"), peer.Address("source.door"))).RunUntilIdle("hello\r", 0)
	rig.Eventually(t, "the frame", func() bool { return peer.Stdout() == "HELLO\n" })
}
