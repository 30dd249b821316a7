package execcall

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/handlertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type given = handlertest.Settings

func script(t *testing.T, text string, more given) handlertest.Handler {
	more["command"] = []api.Template{{"sh"}, {"-c"}, {text}}
	return handlertest.Start(t, Type(), more)
}

func wantOutput(t *testing.T, handler handlertest.Handler, input, want string, args ...any) *api.Message {
	t.Helper()
	got, err := handler.Run(t.Context(), input, args...)
	if err != nil || string(got.Body) != want {
		t.Errorf("got %.100q and %v, want %.100q", got.Body, err, want)
	}
	return got
}

func TestOutputBecomesThePayload(t *testing.T) {
	large := strings.Repeat("\x00\xff\r\n", handlertest.MaxMessageSize/4)
	wantOutput(t, script(t, "cat; echo noise >&2", given{}), large, large)
	wantOutput(t, script(t, "echo unread", given{}), large, "unread\n")
	if got := wantOutput(t, script(t, "exit 1", given{"accept": []int{1}}), "x", ""); got.Status != 1 {
		t.Errorf("the status is %d", got.Status)
	}
}

func TestEnvironmentAndFolder(t *testing.T) {
	t.Setenv("FLOWD_VAR_token", "secret")
	t.Setenv("TZ", "UTC")
	t.Setenv("LANG", "C")
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "show"), []byte("#!/bin/sh\necho \"$FLOWD_VAR_token|$TZ|$LANG|$A|\" *"), 0o700); err != nil {
		t.Fatal(err)
	}
	handler := handlertest.Start(t, Type(), given{"command": []api.Template{{"./show"}}, "dir": dir, "env": map[string]string{"A": "1", "TZ": "CET"}})
	if got, err := handler.Run(t.Context(), ""); err != nil || string(got.Body) != "|CET|C|1| show\n" {
		t.Errorf("got %q and %v", got.Body, err)
	}
}

func TestArgumentsStayArguments(t *testing.T) {
	command := func(words ...api.Template) []api.Template {
		return append([]api.Template{{"printf"}, {"[%s]"}}, words...)
	}
	handler := handlertest.Start(t, Type(), given{"command": command(api.Template{"", ""})}, "command")
	wantOutput(t, handler, "", "[a b; $(echo c) *][][-5][--n=-x][--][-x]", command(
		api.Template{"", "a b; $(echo c) *"}, api.Template{"", ""}, api.Template{"", "-5"}, api.Template{"--n=", "-x"}, api.Template{"--"}, api.Template{"", "-x"}))
	for value, want := range map[string]string{"--output=x": "starts with a dash", "a\x00": "zero byte", strings.Repeat("x", 4<<20): "too long"} {
		_, err := handler.Run(t.Context(), "", command(api.Template{"", value}))
		handlertest.WantFailure(t, err, api.Rejected, want)
	}
	// A "--" that the message gave does not end the options for the next one.
	_, err := handler.Run(t.Context(), "", command(api.Template{"", "--"}, api.Template{"", "-x"}))
	handlertest.WantFailure(t, err, api.Rejected, "argument 2")
}

func TestFailures(t *testing.T) {
	for _, c := range []struct {
		script string
		kind   api.FailureKind
		want   string
	}{
		{"printf '%9999s\\n\\033last\\n' x >&2; exit 1", api.Failed, `sh: exit status 1: "\x1blast"`},
		{"exit 65", api.Rejected, "65"}, {"exit 3", api.Rejected, "3"},
		{"exit 75", api.Unavailable, "75"}, {"exit 4", api.Unavailable, "4"},
		{"kill -9 $$", api.Failed, "killed"},
		{"yes", api.Rejected, "max_message_size, 1MiB"},
		{"sleep 60 &", api.Failed, "left a process behind"},
	} {
		got, err := script(t, c.script, given{"reject": []int{3}, "unavailable": []int{4}}).Run(t.Context(), "in")
		handlertest.WantFailure(t, err, c.kind, c.want)
		if string(got.Body) != "in" {
			t.Errorf("%s changed the payload", c.script)
		}
	}
}

func TestTheWholeGroupIsKilled(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		pipe, _ := os.Open(filepath.Join(dir, "pipe")) // It returns once the grandchild has its end open.
		defer pipe.Close()
		cancel()
		if said, _ := io.ReadAll(pipe); len(said) > 0 {
			t.Error("a grandchild outlived the handler")
		}
	})
	_, err := script(t, "(sleep 30; echo alive) >pipe & wait", given{"dir": dir}).Run(ctx, "")
	handlertest.WantFailure(t, err, api.Unavailable, "canceled")
	watcher.Wait()
}

func TestTimeOut(t *testing.T) {
	handler := script(t, "sleep 60", given{})
	for patience := 100 * time.Millisecond; ; patience *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		_, err := handler.Run(ctx, "")
		cancel()
		if err == nil || !strings.HasPrefix(err.Error(), "starting") { // Else time was up before it began.
			handlertest.WantFailure(t, err, api.Ambiguous, "timeout")
			return
		}
	}
}

func TestLoadErrors(t *testing.T) {
	part := api.Template{"echo ", ""}
	for _, c := range []struct {
		command []api.Template
		want    string
	}{
		{nil, "a fixed program"},
		{[]api.Template{{"./bin/", ""}}, "a fixed program"},
		{[]api.Template{{"/bin/bash"}, {"-o"}, {"pipefail"}, {"-ec"}, part}, "run as a script"},
		{[]api.Template{{"/usr/bin/python3.11"}, {"-I"}, {"-c"}, part}, "run as a script"},
		{[]api.Template{{"perl"}, {"-ne"}, part}, "run as a script"},
		{[]api.Template{{"node"}, {"--eval"}, part}, "run as a script"},
		{[]api.Template{{"env"}, {"sh"}, {"-c"}, {"--"}, part}, "run as a script"},
		{[]api.Template{{"ls -l"}}, "the program alone"},
	} {
		_, err := Type().New(t.Context(), handlertest.Env(), handlertest.Config(Type().Component, given{"command": c.command}))
		handlertest.WantError(t, err, c.want)
	}
	if err := checkCommand([]api.Template{{"sh"}, {"-c"}, {`echo "$1"`}, {"sh"}, part}); err != nil {
		t.Error(err)
	}
	handlertest.WantError(t, (&settings{Accept: []int{1}, Reject: []int{1}}).Check(), "listed twice")
	handlertest.WantError(t, (&settings{Env: map[string]string{"A=B": ""}}).Check(), "not a variable's name")
}
