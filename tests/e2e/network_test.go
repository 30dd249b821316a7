package e2e

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

// caller is a client of a tcp or udp source.
type caller struct {
	net.Conn
	t *testing.T
}

func call(t *testing.T, network, address string) caller {
	t.Helper()
	conn, err := net.Dial(network, address)
	rig.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	rig.Must(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	return caller{conn, t}
}

func (c caller) say(text string) caller {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	rig.Must(c.t, err)
	return c
}

func (c caller) hear(want string) caller {
	c.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(c, got); string(got[:n]) != want {
		c.t.Fatalf("got %.200q and %v, want %.200q", got[:n], err, want)
	}
	return c
}

func (c caller) halfClose() caller {
	c.t.Helper()
	rig.Must(c.t, c.Conn.(*net.TCPConn).CloseWrite())
	return c
}

// hearLast expects want, and then a clean end.
func (c caller) hearLast(want string) {
	c.t.Helper()
	if got, err := io.ReadAll(c); string(got) != want || err != nil {
		c.t.Fatalf("got %.200q and %v, want %.200q and the end", got, err, want)
	}
	c.Close()
}

func TestAnAcknowledgedFrameSurvivesAKill(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
queue "in" {}
source "tcp" "door" {
  listen = "127.0.0.1:0"
  handler "send" { to = queue.in }
  handler "set" { text = body.n }
  handler "reply" {}
}`)
	d := site.Start()
	frames := numbered(0, 3000)
	var acks strings.Builder
	for n := range frames {
		fmt.Fprintf(&acks, "%d\r\n", n)
	}
	call(t, "tcp", d.Address("source.door")).say(strings.Join(frames, "\r\n") + "\r\n").halfClose().hearLast(acks.String())
	// The second frame fails after its send, and the third has no fault of its own.
	call(t, "tcp", d.Address("source.door")).say("{\"n\":3000}\nnonsense\n{\"n\":3001}\n").hearLast("3000\n")
	d.AwaitLog("a call failed.*remote_addr=127")
	if d.Kill(); strings.Count(d.Log(), "is not JSON") != 1 {
		t.Errorf("the failure is not logged once:\n%s", d.Log())
	}
	sameLines(t, site.Start().Drain("queue.in"), numbered(0, 3001))
}

func TestConnectionsHaveEventsAndStateOfTheirOwn(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
queue "left" {}
source "tcp" "sum" {
  listen = "127.0.0.1:0"
  codec "lines" { max_frame = 16 }
  on_connect {
    handler "remember" {
      scope  = "connection"
      values = { sum = 0 }
    }
    handler "set" { text = "hello" }
    handler "reply" {}
  }
  handler "remember" {
    scope  = "connection"
    values = { sum = state.sum + body }
  }
  handler "set" { text = state.sum }
  handler "reply" {}
  handler "close" { when = state.sum >= 100 }
  on_error {
    handler "set" { text = "what?" }
    handler "reply" {}
    handler "recover" {}
  }
  on_disconnect {
    handler "set" { text = "${body.reason} ${state.sum}" }
    handler "send" { to = queue.left }
  }
}
source "tcp" "impatient" {
  listen       = "127.0.0.1:0"
  idle_timeout = "20ms"
  on_idle {
    handler "remember" {
      scope  = "connection"
      values = { pings = try(state.pings, 0) + 1 }
    }
    handler "set" { text = "ping ${state.pings}" }
    handler "reply" {}
    handler "close" { when = state.pings == 2 }
  }
}`)
	d := site.Start()
	address := d.Address("source.sum")
	stays := call(t, "tcp", address).hear("hello\n").say("5\n").hear("5\n")
	call(t, "tcp", address).say("1\n2\nthree\n97\n4\n").hearLast("hello\n1\n3\nwhat?\n100\n")
	call(t, "tcp", address).say("7\n" + strings.Repeat("8", 100)).hearLast("hello\n7\n")
	call(t, "tcp", address).say("9").halfClose().hearLast("hello\n9\n")
	call(t, "tcp", d.Address("source.impatient")).hearLast("ping 1\nping 2\n")
	stays.say("6\n").hear("11\n")
	d.Stop()
	stays.hearLast("")
	contains(t, d.Log(), "max_frame")
	sameSet(t, site.Start().Drain("queue.left"), []string{"close 100", "error 7", "peer 9", "stop 11"})
}

func TestRepliesTravelBackThroughOutboundSides(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
source "tcp" "stream" {
  listen = "127.0.0.1:0"
  codec "length_field" {
    offset = 1
    size   = 1
    strip  = 2
  }
  handler "call" { chain = chain.shout }
}
source "udp" "datagrams" {
  listen = "127.0.0.1:0"
  handler "call" { chain = chain.shout }
}
chain "shout" {
  handler "decode" {
    format  = "base64"
    replies = true
  }
  handler "set" { text = "${upper(text)}!!" }
  handler "reply" {}
}`).Start()
	call(t, "tcp", d.Address("source.stream")).say("A\x04aGk=B\x04eW8=").hear("A\x08SEkhIQ==B\x08WU8hIQ==")
	call(t, "udp", d.Address("source.datagrams")).say("not base64").say("aGk=\neW8=").hear("SEkhIQ==\n").hear("WU8hIQ==\n")
}

func TestSocketWaitsForItsPeerAndReconnects(t *testing.T) {
	t.Parallel()
	cert, key := tlstest.Pair(t, "collector")
	collector := rig.NewSite(t, fmt.Sprintf(`
variable "listen" { default = "127.0.0.1:0" }
source "tcp" "in" {
  listen = var.listen
  tls {
    cert_file      = %[1]q
    key_file       = %[2]q
    client_ca_file = %[1]q
  }
  handler "filter" { keep = headers["Tls-Client-Name"] == "collector" }
  handler "file" { path = "got.jsonl" }
}`, cert, key))
	first := collector.Start()
	address := first.Address("source.in")
	d := rig.NewSite(t, fmt.Sprintf(`
queue "out" {}
listener "forward" {
  from = queue.out
  retry { attempts = 1 }
  backoff { max_delay = "50ms" }
  handler "socket" {
    address = %[3]q
    tls {
      ca_file   = %[1]q
      cert_file = %[1]q
      key_file  = %[2]q
    }
  }
}`, cert, key, address)).Start()
	awaitLines := func(n int) {
		rig.Eventually(t, "the collector's lines", func() bool { return len(rig.Lines(collector.Read("got.jsonl"))) >= n })
	}
	d.Send("queue.out", numbered(0, 500)...)
	awaitLines(500)
	first.Stop()
	d.Send("queue.out", numbered(500, 1000)...)
	d.Await("the outage", func(s control.Status) bool { return s.Listeners["forward"].State == control.OwnerBackingOff })
	collector.Start("--var", "listen="+address)
	awaitLines(1000)
	sameSet(t, rig.Lines(collector.Read("got.jsonl")), numbered(0, 1000))
}
