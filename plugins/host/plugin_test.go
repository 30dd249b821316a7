package host

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestLaunchErrors(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "plain"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"bom": "\ufeff#!/bin/sh\n", "crlf": "#!/usr/bin/env sh\r\n", "lost": "#!/no/python\n", "bare": "print(1)\n",
		"raises": "#!/bin/sh\nprintf '  File \"outer.py\", line 2\\n  File \"main.py\", line 5\\n    x[k]\\nKeyError: k\\n' >&2\n",
	} {
		// While another test's child has a file open for writing, it cannot be run.
		syscall.ForkLock.RLock()
		err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700)
		if syscall.ForkLock.RUnlock(); err != nil {
			t.Fatal(err)
		}
	}
	spec := func(text string) []string { return self("miscounter", text) }
	for name, test := range map[string]struct {
		command []string
		want    []string
	}{
		"missing":        {nil, []string{`"flowd-plugin-x"`, filepath.Join(dir, "flowd-plugin-x"), filepath.Dir(os.Args[0]), "PATH"}},
		"not executable": {[]string{"./plain"}, []string{"chmod +x"}},
		"bom":            {[]string{"./bom"}, []string{"byte order mark"}},
		"crlf":           {[]string{"./crlf"}, []string{"CRLF"}},
		"no interpreter": {[]string{"./lost"}, []string{`"/no/python", is what is missing`}},
		"no #! line":     {[]string{"./bare"}, []string{"needs a #! line"}},
		"traceback":      {[]string{"./raises"}, []string{`KeyError: k (File "main.py", line 5)`}},
		"huge offer":     {spec("huge"), []string{"far too large"}},
		"exits":          {self("fail"), []string{"not a flowd plugin", "exit status 2", "no such option"}},
		"chatters":       {self("print", strings.Repeat("y\n", 200)), []string{"not a flowd plugin", `prints "y"`}},
		"newer":          {self("print", "1|2|unix|/none|grpc"), []string{"protocol 2", "upgrade flowd"}},
		"older":          {self("print", "1|0|unix|/none|grpc"), []string{"protocol 0", "upgrade the plugin"}},
		"tcp":            {self("print", "1|1|tcp|127.0.0.1:0|grpc"), []string{"Unix socket"}},
		"no socket":      {self("print", "1|1|unix|"+filepath.Join(dir, "none")+"|grpc"), []string{"does not answer"}},
		"reserved":       {spec(`{"name":"a","fields":[{"name":"when","type":{"kind":"bool"}}]}`), []string{`"when"`, "rename it"}},
		"unknown kind":   {spec(`{"name":"a","fields":[{"name":"b","type":{"kind":"new"}}]}`), []string{"upgrade flowd"}},
		"bare list":      {spec(`{"name":"a","fields":[{"name":"b","type":{"kind":"list"}}]}`), []string{"its elements"}},
		"bad default":    {spec(`{"name":"a","fields":[{"name":"b","type":{"kind":"int"},"default":"x"}]}`), []string{"whole number"}},
		"bad name":       {spec(`{"name":"a.b"}`), []string{"letters"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := Launch(t.Context(), Options{
				Name: "x", Command: test.command, Dir: dir, Log: slog.New(slog.DiscardHandler),
				Env: map[string]string{"GORACE": "atexit_sleep_ms=0"},
			})
			wantError(t, err, append(test.want, `plugin "x"`)...)
		})
	}
}

func TestSilentProgramIsGivenUpOn(t *testing.T) {
	t.Parallel()
	limits := defaultTiming()
	limits.start = 100 * time.Millisecond
	_, err := launch(t.Context(), Options{Command: self("sleep")}, limits)
	wantError(t, err, "no handshake", "not ready within 100ms")
}

func TestDigestIsCheckedAtEachLaunch(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	program := filepath.Join(dir, "flowd-plugin-fixture")
	content, err := os.ReadFile(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "other"), nil, 0o700); err != nil {
		t.Fatal(err)
	}
	pointAt := func(target string) {
		if err := errors.Join(os.Symlink(target, program+".new"), os.Rename(program+".new", program)); err != nil {
			t.Fatal(err)
		}
	}
	pointAt(os.Args[0])
	p := start(t, Options{Command: []string{"flowd-plugin-fixture", "plugin"}, Dir: dir, SHA256: fmt.Sprintf("%X", sha256.Sum256(content))})
	h := p.open("obey", "{}")
	pointAt("other")
	calls := callsOf("exit", "fine")
	for range 2 {
		h.Handle(t.Context(), calls)
		wantOutcomes(t, calls, "unavailable unavailable")
		wantError(t, calls[1].Err, "has the sha256 e3b0c442")
	}
	if pids := p.Status().PIDs; len(pids) != 0 {
		t.Errorf("processes %v are up", pids)
	}
	pointAt(os.Args[0])
	ask(t, h, "fine")
}

func TestPluginIsKeptApart(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		options.Env, options.Instances = map[string]string{"GIVEN": "yes"}, 2
		p := start(t, options)
		h := p.open("obey", "{}")
		if given, path := ask(t, h, "env GIVEN"), ask(t, h, "env PATH"); given != "yes" || path != "" {
			t.Errorf("GIVEN is %q, and PATH %q", given, path)
		}
		if folder := ask(t, h, "env PLUGIN_UNIX_SOCKET_DIR"); !strings.Contains(folder, folderPrefix) {
			t.Errorf("the socket was in %q", folder)
		} else if _, err := os.Stat(filepath.Dir(folder)); err == nil {
			t.Errorf("%s is still there", folder)
		}
		if first, second := ask(t, h, "pid"), ask(t, h, "pid"); first == second {
			t.Errorf("both calls went to process %s", first)
		}
		pids, grandchild := p.Status().PIDs, ask(t, h, "spawn")
		for _, pid := range pids {
			if group, _ := syscall.Getpgid(pid); group != pid {
				t.Errorf("process %d is in group %d, where a terminal's signals may reach it", pid, group)
			}
		}
		_ = p.Close()
		for _, pid := range []any{pids[0], pids[1], grandchild} {
			awaitDeath(t, pid)
		}
		calls := callsOf("fine")
		h.Handle(t.Context(), calls)
		wantOutcomes(t, calls, "unavailable")
	})
}

func TestCloseFinishesOpenHandlers(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		p := start(t, options, func(limits *timing) { limits.grace = time.Minute })
		closed := filepath.Join(t.TempDir(), "closed")
		h, calls := p.open("obey", fmt.Sprintf(`{"closed":%q}`, closed)), callsOf("wait")
		returned := make(chan struct{})
		go func() { h.Handle(context.Background(), calls); close(returned) }()
		p.awaitLog("waiting")
		_ = p.Close()
		<-returned
		wantOutcomes(t, calls, "unavailable")
		if _, err := os.Stat(closed); err != nil {
			t.Errorf("the handler was not closed: %v", err)
		}
	})
}

func TestNothingOutlivesAKilledDaemon(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		daemon := exec.Command(os.Args[0], append([]string{"daemon"}, options.Command...)...)
		stdout, err := daemon.StdoutPipe()
		if err = errors.Join(err, daemon.Start()); err != nil {
			t.Fatal(err)
		}
		var plugin, grandchild int
		_, err = fmt.Fscan(stdout, &plugin, &grandchild)
		if err == nil && runtime.GOOS == "linux" {
			err = syscall.Kill(plugin, syscall.SIGSTOP) // Not even a frozen one.
		}
		if err = errors.Join(err, daemon.Process.Kill()); err != nil {
			t.Fatal(err)
		}
		_ = daemon.Wait()
		awaitDeath(t, plugin)
		awaitDeath(t, grandchild)
	})
}

func TestHeartbeatFindsAnIdleFrozenProcess(t *testing.T) {
	t.Parallel()
	p := start(t, Options{Command: self("plugin")}, func(limits *timing) {
		limits.heartbeat, limits.grace = 50*time.Millisecond, time.Second
	})
	pid := p.Status().PIDs[0]
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	awaitDeath(t, pid)
	p.awaitLog("heartbeat")
	ask(t, p.open("obey", "{}"), "fine")
}

func FuzzOutput(f *testing.F) {
	f.Add([]byte("{\"level\":\"WARN\",\"msg\":\"a\",\"b\":[1]}\npanic: x\r\nrest"))
	f.Fuzz(func(t *testing.T, data []byte) {
		log := new(logBook)
		writer := newOutput(slog.New(slog.NewTextHandler(log, nil))).lines("stdout")
		if n, err := writer.Write(data); n != len(data) || err != nil || len(writer.partial) > maxLine {
			t.Fatalf("wrote %d, %v, and held %d", n, err, len(writer.partial))
		}
		if logged, given := strings.Count(log.String(), "\n"), strings.Count(string(data), "\n"); logged > given {
			t.Fatalf("%d lines became %d", given, logged)
		}
	})
}
