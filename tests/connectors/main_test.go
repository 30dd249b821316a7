// Package connectors tests the connectors against real servers. Each server is
// started once, and this test binary serves as all four plugins.
package connectors

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
	"github.com/flowd/flowd/plugins/connectors/amqp"
	"github.com/flowd/flowd/plugins/connectors/kafka"
	"github.com/flowd/flowd/plugins/connectors/mqtt"
	"github.com/flowd/flowd/plugins/connectors/postgres"
	"github.com/flowd/flowd/plugins/sdk"
	"github.com/flowd/flowd/plugins/sdk/sdktest"
	"github.com/flowd/flowd/tests/need"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

var plugins = map[string]func() sdk.Plugin{"kafka": kafka.Plugin, "amqp": amqp.Plugin, "mqtt": mqtt.Plugin, "postgres": postgres.Plugin}

func TestMain(m *testing.M) {
	if plugin := plugins[strings.TrimPrefix(filepath.Base(os.Args[0]), "flowd-plugin-")]; plugin != nil {
		sdk.Serve(plugin())
		return
	}
	rig.Main(m, map[string]string{"flowd-plugin-upper": ""})
}

// withPlugins puts the plugins beside a site's flow.
func withPlugins(site *rig.Site) *rig.Site {
	self, err := os.Executable()
	rig.Must(site.T, err)
	for name := range plugins {
		rig.Must(site.T, os.Symlink(self, filepath.Join(site.Dir, "flowd-plugin-"+name)))
	}
	return site
}

// started ends a test whose server did not start.
func started(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, servers.ErrMissing) {
		need.Met(t, err, "a server")
	}
	rig.Must(t, err)
}

// serve starts a server with TLS, and returns it with the tls block that suits it.
func serve(t *testing.T, start func(servers.Options) (*servers.Server, error), more string) (*servers.Server, settings) {
	cert, key := tlstest.Pair(t, "localhost")
	server, err := start(servers.Options{CertFile: cert, KeyFile: key, Settings: more})
	started(t, err)
	t.Cleanup(func() {
		if log := server.Log(); t.Failed() {
			t.Logf("the server's log ends:\n%s", log[max(0, len(log)-1500):])
		}
		rig.Must(t, server.Close())
	})
	return server, settings{"ca_file": cert, "cert_file": cert, "key_file": key}
}

type settings = sdktest.Settings

// connector is a plugin that runs in this process.
type connector struct {
	sdk.Plugin
	t *testing.T
}

func configured(t *testing.T, name string, config settings) connector {
	t.Helper()
	c := connector{plugins[name](), t}
	sdktest.Configure(t, c.Plugin, config)
	return c
}

// handler is a started handler whose messages each bring their own settings.
type handler struct {
	api.Handler
	t       *testing.T
	timeout time.Duration
}

func testEnv(t *testing.T) api.Env {
	return api.Env{Owner: "listener.test", Log: slog.New(slog.NewTextHandler(t.Output(), nil)), MaxMessageSize: 1 << 20}
}

func (c connector) handler(name string, fixed settings, perMessage ...string) handler {
	c.t.Helper()
	kind := c.Handlers[slices.IndexFunc(c.Handlers, func(h api.HandlerType) bool { return h.Spec.Name == name })]
	running, err := kind.New(c.t.Context(), testEnv(c.t), sdktest.Config(c.t, kind.Component, fixed, perMessage...))
	rig.Must(c.t, err)
	c.t.Cleanup(func() { rig.Must(c.t, running.Close()) })
	return handler{running, c.t, rig.Patience}
}

// call makes a message whose id is its body, with its per-message settings.
func call(body string, args ...string) *api.Call {
	c := &api.Call{Message: &api.Message{ID: fmt.Sprintf("%.20s", body), Body: []byte(body), Timestamp: time.Now(), Priority: api.DefaultPriority}}
	for _, arg := range args {
		c.Args = append(c.Args, api.Arg(arg))
	}
	return c
}

// expect runs a batch. Each outcome in want is "ok", or a kind and some of the error's text.
func (h handler) expect(want []string, calls ...*api.Call) {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), h.timeout)
	defer cancel()
	h.Handle(ctx, calls)
	for i, c := range calls {
		keepsSecrets(h.t, c.Err)
		wantKind, text, _ := strings.Cut(want[i], " ")
		if kind, _ := api.Classify(c.Err); (c.Err == nil) != (wantKind == "ok") || c.Err != nil && (kind.String() != wantKind || !strings.Contains(c.Err.Error(), text)) {
			h.t.Errorf("message %d is %s: %.300v; want %s", i, kind, c.Err, want[i])
		}
	}
}

// succeed runs a batch that must succeed.
func (h handler) succeed(calls ...*api.Call) {
	h.t.Helper()
	h.expect(slices.Repeat([]string{"ok"}, len(calls)), calls...)
}

// inlet takes messages up to its limit, and then blocks as a flow that is behind does.
type inlet struct {
	// before, if set, runs at each Emit.
	before func()

	mu       sync.Mutex
	limit    int
	blocked  bool
	taken    []*api.Message
	rejected []*api.Message
	position []byte
}

const unlimited = 1 << 30

func (in *inlet) Emit(ctx context.Context, messages []*api.Message) (int, error) {
	if in.before != nil {
		in.before()
	}
	in.mu.Lock()
	safe := min(len(messages), in.limit-len(in.taken))
	in.taken, in.blocked = append(in.taken, messages[:safe]...), safe < len(messages)
	in.mu.Unlock()
	if safe < len(messages) {
		<-ctx.Done()
		return safe, ctx.Err()
	}
	return safe, nil
}

func (in *inlet) Reject(_ context.Context, message *api.Message, _ error) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.rejected = append(in.rejected, message)
	return nil
}

func (in *inlet) Load(context.Context) ([]byte, error) { return in.position, nil }

func (in *inlet) Save(_ context.Context, position []byte) error {
	in.position = position
	return nil
}

func (in *inlet) bodies() (bodies []string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, message := range in.taken {
		bodies = append(bodies, string(message.Body))
	}
	return bodies
}

func (in *inlet) await(t *testing.T, count int) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(count, " messages"), func() bool { return len(in.bodies()) >= count })
}

func (in *inlet) awaitBlocked(t *testing.T) {
	t.Helper()
	rig.Eventually(t, "the source to be held up", func() bool {
		in.mu.Lock()
		defer in.mu.Unlock()
		return in.blocked
	})
}

func (c connector) run(ctx context.Context, config api.Config, in *inlet, untilIdle bool) error {
	env := testEnv(c.t)
	env.UntilIdle = untilIdle
	source, err := c.Sources[0].New(env, config)
	if err != nil {
		return err
	}
	return source.Run(ctx, in)
}

// drain runs the source as under --until-idle.
func (c connector) drain(given settings, in *inlet) error {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), rig.Patience)
	defer cancel()
	in.limit = unlimited
	return errors.Join(c.run(ctx, sdktest.Config(c.t, c.Sources[0].Component, given), in, true), ctx.Err())
}

// start runs the source until stop is called.
func (c connector) start(given settings, in *inlet) (stop func()) {
	c.t.Helper()
	config := sdktest.Config(c.t, c.Sources[0].Component, given)
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.run(ctx, config, in, false); err != nil && !errors.Is(err, context.Canceled) {
			c.t.Errorf("the source ended with %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	c.t.Cleanup(stop)
	return stop
}

// resumes checks that a source that is stopped while the flow is behind has
// acknowledged what was safe, and no more. The source must have bodies waiting.
func (c connector) resumes(given settings, in *inlet, bodies []string) {
	c.t.Helper()
	in.limit = len(bodies) / 3
	stop := c.start(given, in)
	in.awaitBlocked(c.t)
	stop()
	rig.Must(c.t, c.drain(given, in))
	same(c.t, in.bodies(), bodies)
}

func numbered(count int) (bodies []string) {
	for n := range count {
		bodies = append(bodies, fmt.Sprint(n))
	}
	return bodies
}

func calls(bodies []string, args ...string) (all []*api.Call) {
	for _, body := range bodies {
		all = append(all, call(body, args...))
	}
	return all
}

func same[T comparable](t *testing.T, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %.600s\nwant %.600s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func headers(pairs ...string) (all api.Headers) {
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, api.Header{Name: pair[0], Value: pair[1]})
	}
	return all
}

func mentions(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(got); !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

// wrongPassword ends as the right one does, so that either is found, escaped or not.
const wrongPassword = "wrong/w0rd"

func keepsSecrets(t *testing.T, outputs ...any) {
	t.Helper()
	if text := fmt.Sprint(outputs...); strings.Contains(text, "w0rd") {
		t.Errorf("a password shows in: %s", text)
	}
}

// awkward is a payload or a header that must cross unchanged.
const awkward = " 123456789012345678901234567890.10 e\u0301\x00\xff\r\n"
