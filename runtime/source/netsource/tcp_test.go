package netsource

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
	"github.com/flowd/flowd/runtime/handler/handlertest"
	"github.com/flowd/flowd/runtime/source"
)

func codecOf(name string, given settings) settings { return settings{"codec": settings{name: given}} }

func TestRepliesAreFramedAsRequestsEvenAfterAHalfClose(t *testing.T) {
	for name, test := range map[string]struct {
		given     settings
		say, hear string
	}{
		"lines":        {settings{}, "a\r\n\nb\nlast", "a\r\nb\nlast\n"},
		"delimiter":    {settings{"delimiter": "||"}, "a||b|c||", "a||b|c||"},
		"fixed":        {settings{"length": 2}, "aabb", "aabb"},
		"length_field": {settings{"offset": 1, "size": 2, "strip": 3}, "X\x00\x02hiY\x00\x00", "X\x00\x02hiY\x00\x00"},
		"json":         {settings{}, "{\n\"a\": 1}[2] 3", "{\"a\":1}\n[2]\n3\n"},
		"csv":          {settings{}, "a;b\n1;2\n3;4\n", "a;b\n1;2\n3;4\n"},
		"whole":        {settings{}, "a\nb", "a\nb"},
	} {
		t.Run(name, func(t *testing.T) {
			f := &flow{}
			farewells := f.farewells()
			s := start(t, TCP(), codecOf(name, test.given), f)
			dial(t, s).say(test.say).halfClose().hearLast(test.hear)
			wantFarewell(t, farewells, `"event":"disconnect"`, `"reason":"peer"`)

			byBytes := dial(t, s)
			for i := range len(test.say) {
				byBytes.say(test.say[i : i+1])
			}
			byBytes.halfClose().hearLast(test.hear)
		})
	}
}

func numberedLines(n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, "%d\n", i)
	}
	return lines.String()
}

func TestPipelinedFramesAreBatched(t *testing.T) {
	var largest atomic.Int64
	s := start(t, TCP(), settings{}, &flow{before: func(frames []*api.Message) { largest.Store(max(largest.Load(), int64(len(frames)))) }})
	lines := numberedLines(3 * maxBatch)
	dial(t, s).say(lines).hear(lines)
	if largest.Load() != maxBatch {
		t.Errorf("the largest batch had %d frames", largest.Load())
	}
}

func TestEarlierRepliesArriveWhenAFrameEndsTheConnection(t *testing.T) {
	small := codecOf("lines", settings{"max_frame": 8})
	for name, test := range map[string]struct {
		given          settings
		say, hear, why string
	}{
		"failure":   {settings{}, "a\nfail\nb\n", "a\n", `"reason":"error","error":"it failed"`},
		"close":     {settings{}, "a\nquit\nb\n", "a\nquit\n", `"reason":"close"`},
		"unread":    {settings{}, "a\nquit\n" + strings.Repeat("b\n", 4*bufferSize), "a\nquit\n", `"reason":"close"`},
		"bad frame": {codecOf("json", settings{}), "[1] nonsense\n[2]", "[1]\n", "it is not JSON"},
		"too large": {small, "a\n123456789\nb\n", "a\n", "max_frame"},
		"endless":   {small, "a\n12345678901", "a\n", "max_frame"},
		"announced": {codecOf("length_field", settings{}), "\x00\x00\x00\x01a\x7f\x00\x00\x00", "\x00\x00\x00\x01a", "max_frame"},
	} {
		t.Run(name, func(t *testing.T) {
			f := &flow{}
			farewells := f.farewells()
			s := start(t, TCP(), test.given, f)
			other := dial(t, s)
			dial(t, s).say(test.say).hearLast(test.hear)
			wantFarewell(t, farewells, test.why)
			other.say(test.hear).halfClose().hearLast(test.hear)
		})
	}
}

func TestAReplyThatCannotBeFramedClosesTheConnection(t *testing.T) {
	f := &flow{events: map[string]func(*api.Message) source.Outcome{
		"on_connect": func(*api.Message) source.Outcome { return replying("one", "two\nlines", "three") },
	}}
	farewells := f.farewells()
	dial(t, start(t, TCP(), settings{}, f)).hearLast("one\n")
	wantFarewell(t, farewells, "its reply cannot be framed")
}

func TestAResetDropsTheUnfinishedFrame(t *testing.T) {
	var frames atomic.Int64
	f := &flow{before: func(batch []*api.Message) { frames.Add(int64(len(batch))) }}
	farewells := f.farewells()
	p := dial(t, start(t, TCP(), settings{}, f)).say("a\nhal").hear("a\n")
	must(t, errors.Join(p.Conn.(*net.TCPConn).SetLinger(0), p.Close()))
	if wantFarewell(t, farewells, `"reason":"lost"`); frames.Load() != 1 {
		t.Errorf("the chain saw %d frames", frames.Load())
	}
}

func TestUnfinishedFramesShareALimit(t *testing.T) {
	made, err := create(TCP(), "source.test", settings{})
	must(t, err)
	made.(*server).maxUnfinished = 4 * bufferSize
	f := &flow{}
	farewells := f.farewells()
	s := run(t, made, f)
	large := strings.Repeat("x", 3*bufferSize)
	first := dial(t, s).say(large)
	for made.(*server).unfinished.Load() < int64(len(large)) {
		runtime.Gosched()
	}
	dial(t, s).say(large).hearLast("")
	wantFarewell(t, farewells, "unfinished frames of all connections")
	first.say("\n").hear(large + "\n").say(large + "\n").hear(large + "\n").Close()
	if s.stop(); made.(*server).unfinished.Load() != 0 {
		t.Errorf("%d bytes are still counted", made.(*server).unfinished.Load())
	}
}

func TestIdleTimeout(t *testing.T) {
	t.Run("closes", func(t *testing.T) {
		f := &flow{}
		farewells := f.farewells()
		dial(t, start(t, TCP(), settings{"idle_timeout": 10 * time.Millisecond}, f)).hearLast("")
		wantFarewell(t, farewells, `"reason":"idle"`)
	})
	t.Run("leaves it to on_idle", func(t *testing.T) {
		script := []source.Outcome{{}, replying("ping"), {Replies: replying("bye").Replies, Close: true}}
		f := &flow{events: map[string]func(*api.Message) source.Outcome{"on_idle": func(*api.Message) (next source.Outcome) {
			next, script = script[0], script[1:]
			return next
		}}}
		dial(t, start(t, TCP(), settings{"idle_timeout": 10 * time.Millisecond}, f)).hearLast("ping\nbye\n")
	})
	t.Run("does not count the chain's time", func(t *testing.T) {
		const timeout = 200 * time.Millisecond
		entered := make(chan struct{}, 2)
		f := &flow{before: func(frames []*api.Message) {
			if entered <- struct{}{}; string(frames[0].Body) == "slow" {
				<-time.After(2 * timeout)
			}
		}}
		made, err := create(TCP(), "source.test", settings{"idle_timeout": timeout})
		must(t, err)
		p := dial(t, made).say("slow\n")
		run(t, made, f)
		<-entered
		p.say("next\n").hearLast("slow\nnext\n")
	})
}

// flood writes until the source has stopped reading, and returns how much that took.
func flood(t *testing.T, p peer) (sent int) {
	t.Helper()
	line := []byte(strings.Repeat("x", 32<<10) + "\n")
	for sent < 256<<20 {
		must(t, p.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
		n, err := p.Write(line)
		if sent += n; err != nil {
			return sent
		}
	}
	t.Fatal("the source reads on")
	return 0
}

func TestAPeerThatIsBehindIsNotRead(t *testing.T) {
	p := dial(t, start(t, TCP(), settings{}, &flow{}))
	sent := flood(t, p)
	if got, err := io.Copy(io.Discard, p.halfClose()); err != nil || got != int64(sent) && got != int64(sent)+1 {
		t.Errorf("%d of %d bytes came back, and %v", got, sent, err)
	}

	f := &flow{}
	farewells := f.farewells()
	made, err := create(TCP(), "source.test", settings{"idle_timeout": 100 * time.Millisecond})
	must(t, err)
	f.events["on_idle"] = func(*api.Message) source.Outcome { return source.Outcome{} }
	deaf := dial(t, run(t, made, f))
	for line := []byte(strings.Repeat("x", 32<<10) + "\n"); err == nil; {
		_, err = deaf.Write(line)
	}
	wantFarewell(t, farewells, "does not take its replies")
}

func TestAConnectionIsNotReadWhileItsChainIsBehind(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	s := start(t, TCP(), settings{}, &flow{before: func(frames []*api.Message) {
		if frames[0].Body[0] == 'x' {
			<-release
		}
	}})
	flood(t, dial(t, s))
	dial(t, s).say("others go on\n").hear("others go on\n")
}

func TestMaxConnections(t *testing.T) {
	s := start(t, TCP(), settings{"max_connections": 1}, &flow{})
	first := dial(t, s).say("a\n").hear("a\n")
	second, err := net.Dial("tcp", s.Addr().String())
	if err == nil {
		_, err = second.Read(make([]byte, 1))
		second.Close()
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("one connection too many got %v", err)
	}
	first.say("b\n").halfClose().hearLast("b\n")
	for s.bound.(*server).open.Load() > 0 {
		runtime.Gosched()
	}
	dial(t, s).say("c\n").hear("c\n")
}

func TestAStopFinishesWhatHasArrived(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	f := &flow{before: func(frames []*api.Message) {
		if string(frames[0].Body) == "slow" {
			close(entered)
			<-release
		}
	}}
	farewells := f.farewells()
	s := start(t, TCP(), settings{}, f)
	quiet, torn, busy := dial(t, s).say("a\n").hear("a\n"), dial(t, s).say("a\nhal").hear("a\n"), dial(t, s).say("slow\n")
	<-entered
	busy.say("waiting\n")
	s.cancel()
	quiet.hearLast("")
	torn.hearLast("")
	if both := <-farewells + <-farewells; strings.Count(both, `"reason":"stop"`) != 2 || !strings.Contains(both, "after 3 bytes of a frame") {
		t.Errorf("on_disconnect got %s", both)
	}
	close(release)
	busy.hearLast("slow\nwaiting\n")
}

func TestAStopEndsThoughAPeerSendsOn(t *testing.T) {
	t.Parallel()
	s := start(t, TCP(), settings{}, &flow{})
	p := dial(t, s).say("a\n").hear("a\n")
	s.cancel()
	var err error
	for pace := time.Tick(5 * time.Millisecond); err == nil; <-pace {
		if _, err = io.WriteString(p, "a\n"); err == nil {
			_, err = io.ReadFull(p, make([]byte, 2))
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection stayed open")
	}
}

func TestANewSourceTakesOverThePortOfOneThatLeaves(t *testing.T) {
	for _, kind := range []source.Type{TCP(), UDP()} {
		old := start(t, kind, settings{}, &flow{})
		_, err := create(kind, "source.other", settings{"listen": old.Addr().String()})
		handlertest.WantError(t, err, "already in use")
		switch leaving := old.bound.(type) {
		case *server:
			leaving.env.Leaving.Store(true)
		case *receiver:
			leaving.env.Leaving.Store(true)
		}
		fresh, err := create(kind, "source.other", settings{})
		must(t, err)
		old.stop()
		between := dial(t, old).say("a\n")
		run(t, fresh, &flow{})
		between.hear("a\n")
	}
}

func TestListenMustBeAnAddress(t *testing.T) {
	for _, listen := range []string{"9000", "localhost", "localhost:", ":70000"} {
		_, err := create(TCP(), "source.test", settings{"listen": listen})
		handlertest.WantError(t, err, "is not an address")
	}
}

func TestTLS(t *testing.T) {
	cert, key := tlstest.Pair(t, "server")
	clientCert, clientKey := tlstest.Pair(t, "device-7")
	var name atomic.Value
	f := &flow{before: func(frames []*api.Message) {
		value, _ := frames[0].Headers.Get("tls-client-name")
		name.Store(value)
	}}
	f.events = map[string]func(*api.Message) source.Outcome{"on_idle": func(*api.Message) source.Outcome { return source.Outcome{} }}
	secured := settings{"cert_file": cert, "key_file": key, "client_ca_file": clientCert}
	s := start(t, TCP(), settings{"tls": secured}, f)
	connect := func(to bound, client tlsconfig.Client) peer {
		client.CAFile, client.ServerName = cert, "server"
		config, err := client.Config(handlertest.Env().Log)
		must(t, err)
		return peer{tls.Client(dial(t, to), config), t}
	}
	known := tlsconfig.Client{CertFile: clientCert, KeyFile: clientKey}

	lines := numberedLines(30_000) // Several records, and more than one buffer.
	p := connect(s, known).say("a\n").hear("a\n")
	go func() { _, _ = io.WriteString(p, lines) }()
	p.hear(lines).say("last").halfClose().hearLast("last\n")
	if name.Load() != "device-7" {
		t.Errorf("the client's name is %q", name.Load())
	}

	_, err := io.ReadAll(connect(s, tlsconfig.Client{}))
	handlertest.WantError(t, err, "certificate required")
	if got, _ := io.ReadAll(dial(t, s).say("not TLS\n")); strings.Contains(string(got), "not TLS") {
		t.Error("a peer without TLS was answered")
	}

	f = &flow{events: map[string]func(*api.Message) source.Outcome{"on_idle": func(*api.Message) source.Outcome { return replying("ping") }}}
	pinged := connect(start(t, TCP(), settings{"tls": secured, "idle_timeout": 50 * time.Millisecond}, f), known).hear("ping\n").say("quit\n")
	if got, err := io.ReadAll(pinged); err != nil || !strings.HasSuffix(string(got), "quit\n") {
		t.Errorf("after a time-out a frame got %q and %v", got, err)
	}
}

func TestIdleConnectionsHoldNoBuffer(t *testing.T) {
	const connections = 200
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // A pool's content outlives one collection.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	s := start(t, TCP(), settings{}, &flow{})
	line, before := strings.Repeat("x", 20_000)+"\n", heap()
	for range connections {
		dial(t, s).say(line).hear(line)
	}
	if each := (heap() - before) / connections; each > 8<<10 {
		t.Errorf("an idle connection holds %d bytes", each)
	}
}
