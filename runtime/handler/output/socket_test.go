package output

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
	"github.com/flowd/flowd/runtime/handler/handlertest"
)

func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func socketTo(t *testing.T, address net.Addr, given handlertest.Settings) api.Handler {
	given["address"], given["network"] = address.String(), address.Network()
	return handlertest.Start(t, Socket(), given)
}

// accept expects the next connection to start with want.
func accept(t *testing.T, listener net.Listener, want string) net.Conn {
	t.Helper()
	conn, err := listener.Accept()
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	got := make([]byte, len(want))
	if n, err := io.ReadFull(conn, got); string(got[:n]) != want {
		t.Fatalf("got %.100q and %v, want %.100q", got[:n], err, want)
	}
	return conn
}

// startSender returns the handler's own type, for tests that wait on its link.
func startSender(t *testing.T, address net.Addr) (*sender, func(body string) error) {
	settings := &socketSettings{Address: address.String(), Network: address.Network()}
	s, err := newSender(t.Context(), handlertest.Env(), settings)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s, func(body string) error { return s.Process(t.Context(), settings, &api.Message{Body: []byte(body)}) }
}

func TestSocketFramesABatchOnOneConnection(t *testing.T) {
	listener := listen(t, "127.0.0.1:0")
	handler := socketTo(t, listener.Addr(), handlertest.Settings{"codec": handlertest.Settings{"length_field": handlertest.Settings{"size": 1}}})
	outcomes(t, handle(t, handler, "a", strings.Repeat("x", 256), "bc"), "ok rejected ok")
	outcomes(t, handle(t, handler, "d"), "ok")
	accept(t, listener, "\x01a\x02bc\x01d")
}

func TestSocketReconnects(t *testing.T) {
	listener := listen(t, "127.0.0.1:0")
	s, send := startSender(t, listener.Addr())
	must(t, send("a"))
	must(t, accept(t, listener, "a\n").Close())
	<-s.link.ended
	must(t, send("b"))
	must(t, accept(t, listener, "b\n").Close())
	must(t, listener.Close())
	<-s.link.ended
	handlertest.WantFailure(t, send("c"), api.Unavailable, "connection refused")
	listener = listen(t, listener.Addr().String())
	must(t, send("c"))
	accept(t, listener, "c\n")
}

func TestSocketDoesNotTearAFrameForASlowPeer(t *testing.T) {
	listener := listen(t, "127.0.0.1:0")
	s, send := startSender(t, listener.Addr())
	must(t, send("a"))
	large := strings.Repeat("x", 16<<20)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	handlertest.WantFailure(t, s.Process(ctx, nil, &api.Message{Body: []byte(large)}), api.Unavailable, "deadline")
	sent := make(chan error)
	go func() { sent <- send("b") }()
	accept(t, listener, "a\n"+large+"\nb\n")
	must(t, <-sent)
}

func TestSocketOverTLS(t *testing.T) {
	cert, key := tlstest.Pair(t, "server")
	config, err := (&tlsconfig.Server{CertFile: cert, KeyFile: key, ClientCAFile: cert}).Config(handlertest.Env().Log)
	must(t, err)
	listener := tls.NewListener(listen(t, "127.0.0.1:0"), config)
	try := func(client handlertest.Settings, want string) string {
		got := make(chan []byte)
		go func() {
			conn, _ := listener.Accept()
			line := make([]byte, 2)
			n, _ := io.ReadFull(conn, line)
			conn.Close()
			got <- line[:n]
		}()
		outcomes(t, handle(t, socketTo(t, listener.Addr(), handlertest.Settings{"tls": client}), "a"), want)
		return string(<-got)
	}
	if got := try(handlertest.Settings{"ca_file": cert, "cert_file": cert, "key_file": key}, "ok"); got != "a\n" {
		t.Errorf("the server got %q", got)
	}
	try(handlertest.Settings{"ca_file": cert, "server_name": "other"}, "unavailable")
}

func TestALinkThatIsTurnedAwayIsNotProven(t *testing.T) {
	listener := listen(t, "127.0.0.1:0")
	s, send := startSender(t, listener.Addr())
	s.probation = time.Minute
	go func() {
		if conn, err := listener.Accept(); err == nil {
			conn.Close()
		}
	}()
	handlertest.WantFailure(t, send("a"), api.Unavailable, "the peer closed the connection")
}

func TestSocketOverUDP(t *testing.T) {
	peer, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer peer.Close()
	outcomes(t, handle(t, socketTo(t, peer.LocalAddr(), handlertest.Settings{}), "a", strings.Repeat("x", 70_000), "b"), "ok rejected ok")
	for _, want := range []string{"a\n", "b\n"} {
		got := make([]byte, 10)
		if n, _, err := peer.ReadFrom(got); string(got[:n]) != want {
			t.Errorf("got %q and %v, want %q", got[:n], err, want)
		}
	}

	must(t, peer.Close())
	s, send := startSender(t, peer.LocalAddr())
	s.probation = time.Minute
	handlertest.WantFailure(t, send("a"), api.Unavailable, "connection refused")
}

func TestSocketSettings(t *testing.T) {
	kind := Socket()
	for want, given := range map[string]handlertest.Settings{
		`"9000" is not a host and port`:   {"address": "9000"},
		`":9000" is not a host and port`:  {"address": ":9000"},
		`"host:0" is not a host and port`: {"address": "host:0"},
		"no TLS over udp":                 {"address": "host:1", "network": "udp", "tls": handlertest.Settings{}},
	} {
		handlertest.WantError(t, kind.Check(handlertest.Config(kind.Component, given)), want)
	}
}
