package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/httpapi/fakedaemon"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"flowd": main}) }

func serveFake(daemon *fakedaemon.Daemon, token string, later func(func())) string {
	server, err := httpapi.Listen(httpapi.Options{Address: "127.0.0.1:0", Token: token, MaxMessageSize: 64})
	if err != nil {
		panic(err)
	}
	server.Serve(daemon)
	later(func() { _ = server.Close(context.Background()) })
	return server.Addr()
}

// The scripts run the commands that call a daemon. "asked" prints what they asked of it.
func TestClientCommands(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/client",
		Setup: func(env *testscript.Env) error {
			daemon := sampleDaemon()
			env.Values["daemon"] = daemon
			env.Setenv("FLOWD_API", serveFake(daemon, "s3cret", env.Defer))
			env.Setenv("FLOWD_API_TOKEN", "s3cret")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			gone := serveFake(daemon, "", func(stop func()) { stop() })
			env.Setenv("GONE", gone)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"asked": func(ts *testscript.TestScript, _ bool, _ []string) {
				fmt.Fprintln(ts.Stdout(), strings.Join(ts.Value("daemon").(*fakedaemon.Daemon).Requests(), "\n"))
			},
		},
	})
}

func sampleDaemon() *fakedaemon.Daemon {
	return &fakedaemon.Daemon{
		Capacity: 5,
		Dead: []control.DeadLetter{{
			Message: api.Message{
				ID: "d1", Body: []byte("{bad\x1b[2J"), Attempt: 3,
				Headers: api.Headers{{Name: "orderId", Value: "7"}}, Origin: &api.Origin{File: "in.jsonl", Line: 12},
			},
			Owner: "listener.price", Handler: "set", Position: "flow.hcl:9", Cause: "not\nJSON", Kind: "rejected",
		}},
		Overview: control.Status{
			StartedAt: time.Now(),
			Queues:    map[string]control.DestinationStatus{"orders": {Depth: 3, Bytes: 2048}},
			Topics:    map[string]control.DestinationStatus{"priced": {Subscriptions: map[string]control.SubscriptionStatus{"audit": {Depth: 8}}}},
			Listeners: map[string]control.OwnerStatus{"price": {State: "running", From: "queue.orders", Workers: 2, LastError: "refused"}},
			Plugins:   map[string]api.PluginStatus{"upper": {PIDs: []int{41}}},
			Orphans:   []control.Orphan{{Name: "queue.old", Messages: 9}},
		},
	}
}

// runAgainst runs a command line in this process, and returns its error.
func runAgainst(address string, stdin io.Reader, stdout io.Writer, args ...string) error {
	root := rootCommand()
	root.SetArgs(append(args, "--api", address))
	root.SetIn(stdin)
	root.SetOut(stdout)
	return root.Execute()
}

func TestSendLinesKeepsOrderAndNumberingAcrossChunks(t *testing.T) {
	daemon := &fakedaemon.Daemon{}
	const count = 2*chunkLines + 7
	var input bytes.Buffer
	for i := range count {
		fmt.Fprintf(&input, "%d\r\n\n", i)
	}
	if err := runAgainst(serveFake(daemon, "", t.Cleanup), &input, io.Discard, "send", "queue.q", "--lines", "-", "--id", "k"); err != nil {
		t.Fatal(err)
	}
	sent := daemon.Sent()
	for i, m := range sent {
		if string(m.Body) != fmt.Sprint(i) || m.ID != fmt.Sprint("k/", i) {
			t.Fatalf("message %d is %q with the id %s", i, m.Body, m.ID)
		}
	}
	if len(sent) != count {
		t.Errorf("%d were stored", len(sent))
	}
}

func TestSendLinesSendsALineAsItComesAndWaitsForRoom(t *testing.T) {
	tried := make(chan struct{})
	daemon := &fakedaemon.Daemon{Capacity: 1, Entered: func(operation string) {
		if operation == "publish" {
			select {
			case tried <- struct{}{}:
			default:
			}
		}
	}}
	address := serveFake(daemon, "", t.Cleanup)
	stdin, feed := io.Pipe()
	done := make(chan error)
	go func() {
		done <- runAgainst(address, stdin, io.Discard, "send", "queue.q", "--lines", "-", "--wait", "forever")
	}()
	fmt.Fprint(feed, "a\nb\n")
	for len(daemon.Sent()) == 0 {
		<-tried
	}
	<-tried
	if _, err := daemon.Purge(t.Context(), control.Filter{}); err != nil {
		t.Fatal(err)
	}
	feed.Close()
	if err := <-done; err != nil || len(daemon.Sent()) != 2 {
		t.Errorf("stored %d, %v", len(daemon.Sent()), err)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestReceiveAcknowledgesOnlyWhatItPrinted(t *testing.T) {
	renewed := make(chan struct{}, 1)
	daemon := &fakedaemon.Daemon{Entered: func(operation string) {
		if strings.HasPrefix(operation, "extend") {
			select {
			case renewed <- struct{}{}:
			default:
			}
		}
	}}
	if _, err := daemon.Publish(t.Context(), "queue.q", slices.Repeat([]control.Outgoing{{Body: []byte("ab")}}, 3)); err != nil {
		t.Fatal(err)
	}
	r := receiver{
		daemon:  client.New(serveFake(daemon, "", t.Cleanup), ""),
		request: control.Receive{From: "queue.q", Lease: 30 * time.Millisecond},
		out: screen{Writer: writerFunc(func([]byte) (int, error) {
			<-renewed
			return len("ab\nab"), io.ErrClosedPipe
		})},
	}
	if err := r.run(t.Context(), 10, new(progress)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
	if got := daemon.Requests(); !slices.Contains(got, "ack [r-m1]") || !slices.Contains(got, "nack [r-m2 r-m3]") {
		t.Errorf("the daemon was asked %q", got)
	}
}

func TestTextIsInertAtATerminal(t *testing.T) {
	const text = "é\x1b]0;title\a\r\n\u009b\u202e\x7f"
	var out bytes.Buffer
	terminal := screen{&out, true}
	if got, want := terminal.text(text+"\xff"), `é\u001b]0;title\u0007\u000d\n\u009b\u202e\u007f\xff`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var back string
	if err := errors.Join(terminal.json(text), json.Unmarshal(out.Bytes(), &back)); err != nil || back != text || strings.ContainsAny(out.String(), "\x1b\u009b\u202e\x7f") {
		t.Errorf("the JSON is %q, %v", &out, err)
	}
}
