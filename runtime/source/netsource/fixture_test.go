package netsource

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/handlertest"
	"github.com/flowd/flowd/runtime/source"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

type settings = handlertest.Settings

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// flow stands in for the engine. It echoes each frame, but fails "fail", and
// closes after "quit".
type flow struct {
	source.Inlet
	// before, if set, sees each batch first.
	before func(frames []*api.Message)
	events map[string]func(*api.Message) source.Outcome
}

func replying(bodies ...string) (outcome source.Outcome) {
	for _, body := range bodies {
		outcome.Replies = append(outcome.Replies, api.Message{Body: []byte(body)})
	}
	return outcome
}

func (f *flow) Call(_ context.Context, frames []*api.Message) (outcomes []source.Outcome) {
	if f.before != nil {
		f.before(frames)
	}
	for _, frame := range frames {
		outcome := replying(string(frame.Body))
		if outcome.Close = string(frame.Body) == "quit"; string(frame.Body) == "fail" {
			outcome = source.Outcome{Err: errors.New("it failed")}
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}

// connected is a flow as one connection sees it.
type connected struct{ *flow }

func (c connected) Call(ctx context.Context, frames []*api.Message, _ []source.Outcome) []source.Outcome {
	return c.flow.Call(ctx, frames)
}

func (f *flow) Connect() source.Connection { return connected{f} }
func (f *flow) Has(event string) bool      { return f.events[event] != nil }

func (f *flow) Event(_ context.Context, name string, message *api.Message) source.Outcome {
	return f.events[name](message)
}

// farewells gives the flow an on_disconnect, and returns its bodies.
func (f *flow) farewells() <-chan string {
	bodies := make(chan string, 100)
	if f.events == nil {
		f.events = map[string]func(*api.Message) source.Outcome{}
	}
	f.events["on_disconnect"] = func(message *api.Message) source.Outcome {
		bodies <- string(message.Body)
		return source.Outcome{}
	}
	return bodies
}

func wantFarewell(t *testing.T, bodies <-chan string, parts ...string) {
	t.Helper()
	select {
	case body := <-bodies:
		for _, part := range parts {
			if !strings.Contains(body, part) {
				t.Errorf("on_disconnect got %s, which lacks %s", body, part)
			}
		}
	case <-time.After(patience):
		t.Fatal("on_disconnect did not run")
	}
}

type bound interface {
	source.Source
	Addr() net.Addr
}

func create(kind source.Type, owner string, given settings) (bound, error) {
	if given["listen"] == nil {
		given["listen"] = "127.0.0.1:0"
	}
	env, config := handlertest.Env(), handlertest.Config(kind.Component, given)
	env.Owner = owner
	if err := kind.Check(config); err != nil {
		return nil, err
	}
	made, err := kind.New(source.Env{Env: env, Leaving: new(atomic.Bool)}, config)
	if err != nil {
		return nil, err
	}
	return made.(bound), nil
}

// running is a source that the test's end stops.
type running struct {
	bound
	// cancel starts a stop, and stop waits for it too.
	cancel, stop func()
}

func run(t *testing.T, made bound, f *flow) running {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- made.Run(ctx, f) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-ended, made.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return running{made, cancel, stop}
}

func start(t *testing.T, kind source.Type, given settings, f *flow) running {
	t.Helper()
	made, err := create(kind, "source.test", given)
	must(t, err)
	return run(t, made, f)
}

type peer struct {
	net.Conn
	t *testing.T
}

func dial(t *testing.T, to bound) peer {
	t.Helper()
	conn, err := net.Dial(to.Addr().Network(), to.Addr().String())
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { conn.Close() })
	return peer{conn, t}
}

func (p peer) say(text string) peer {
	p.t.Helper()
	_, err := io.WriteString(p, text)
	must(p.t, err)
	return p
}

func (p peer) halfClose() peer {
	p.t.Helper()
	must(p.t, p.Conn.(interface{ CloseWrite() error }).CloseWrite())
	return p
}

func (p peer) hear(want string) peer {
	p.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(p, got); string(got[:n]) != want {
		p.t.Fatalf("got %.200q and %v, want %.200q", got[:n], err, want)
	}
	return p
}

// hearLast expects want, and then a clean end.
func (p peer) hearLast(want string) {
	p.t.Helper()
	if got, err := io.ReadAll(p); string(got) != want || err != nil {
		p.t.Fatalf("got %d bytes, %.200q, and %v; want %.200q and the end", len(got), got, err, want)
	}
	p.Close()
}
