package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/python/pythontest"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		playRole(os.Args[1])
		return
	}
	goleak.VerifyTestMain(m)
}

func self(args ...string) []string { return append([]string{os.Args[0]}, args...) }

// eachSDK runs a test against the same plugin, written with each SDK.
func eachSDK(t *testing.T, test func(t *testing.T, options Options)) {
	t.Parallel()
	t.Run("go", func(t *testing.T) { test(t, Options{Command: self("plugin")}) })
	t.Run("python", func(t *testing.T) { test(t, pythonFixture(t)) })
}

func pythonFixture(t testing.TB) Options {
	return Options{Command: []string{pythontest.Interpreter(t), "-B", "testdata/fixture.py"}}
}

// logBook keeps what a plugin logs.
type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

type running struct {
	*Plugin
	t   testing.TB
	log *logBook
}

func start(t testing.TB, options Options, adjust ...func(*timing)) running {
	t.Helper()
	limits, log := defaultTiming(), new(logBook)
	limits.maxDelay = 100 * time.Millisecond
	for _, change := range adjust {
		change(&limits)
	}
	if options.Env == nil {
		options.Env = map[string]string{}
	}
	options.Env["GORACE"] = "atexit_sleep_ms=0"
	options.Name, options.Log = "fixture", slog.New(slog.NewTextHandler(log, nil))
	p, err := launch(t.Context(), options, limits)
	if err != nil {
		t.Fatal(err, log)
	}
	t.Cleanup(func() {
		if err := p.Close(); err != nil || t.Failed() {
			t.Errorf("Close: %v; the log:\n%.4000s", err, log)
		}
	})
	return running{p, t, log}
}

func (r running) handlerType(name string) api.HandlerType {
	for _, handlerType := range r.Offer().Handlers {
		if handlerType.Spec.Name == name {
			return handlerType
		}
	}
	r.t.Fatalf("no handler %q", name)
	return api.HandlerType{}
}

func (r running) open(name, fixed string, perMessage ...string) api.Handler {
	r.t.Helper()
	env := api.Env{Owner: "listener.test", MaxMessageSize: 8 << 20}
	h, err := r.handlerType(name).New(r.t.Context(), env, api.Config{Fixed: []byte(fixed), PerMessage: perMessage})
	if err != nil {
		r.t.Fatal(err)
	}
	return h
}

func (r running) awaitLog(text string) {
	r.t.Helper()
	eventually(r.t, "the log to have "+text, func() bool { return strings.Contains(r.log.String(), text) })
}

// eventually polls for a change in another process, which gives no signal.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(40 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func awaitDeath(t testing.TB, pid any) {
	t.Helper()
	if _, err := exec.LookPath("ps"); err != nil && runtime.GOOS != "linux" {
		t.Skip("this test needs ps")
	}
	eventually(t, fmt.Sprint("the end of process ", pid), func() bool {
		if runtime.GOOS == "linux" {
			stat, err := os.ReadFile(fmt.Sprintf("/proc/%v/stat", pid))
			return err != nil || bytes.Contains(stat, []byte(") Z "))
		}
		state, err := exec.Command("ps", "-o", "state=", "-p", fmt.Sprint(pid)).Output()
		return err != nil || bytes.HasPrefix(state, []byte("Z"))
	})
}

var lastID atomic.Int64

func callsOf(bodies ...string) []*api.Call {
	calls := make([]*api.Call, len(bodies))
	for i, body := range bodies {
		calls[i] = &api.Call{Message: &api.Message{ID: fmt.Sprint(lastID.Add(1)), Body: []byte(body)}}
	}
	return calls
}

func outcome(call *api.Call) string {
	if call.Err == nil {
		return "ok"
	}
	if errors.Is(call.Err, api.ErrDrop) {
		return "dropped"
	}
	kind, _ := api.Classify(call.Err)
	return kind.String()
}

func wantOutcomes(t testing.TB, calls []*api.Call, want string) {
	t.Helper()
	var got, errs []string
	for _, call := range calls {
		got, errs = append(got, outcome(call)), append(errs, fmt.Sprint(call.Err))
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("outcomes are %v, want %s; errors: %q", got, want, errs)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, want it to have %q", err, part)
		}
	}
}

// ask returns the handler's answer to one message, waiting out any restart.
func ask(t testing.TB, h api.Handler, body string) string {
	t.Helper()
	calls := callsOf(body)
	eventually(t, "the plugin to be available", func() bool {
		h.Handle(context.Background(), calls)
		return outcome(calls[0]) != "unavailable"
	})
	wantOutcomes(t, calls, "ok")
	return string(calls[0].Message.Body)
}
