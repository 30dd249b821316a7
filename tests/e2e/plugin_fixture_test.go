package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/python/pythontest"
	"github.com/flowd/flowd/plugins/sdk"
	"github.com/flowd/flowd/tests/rig"
)

// Started by flowd, the test binary is a plugin, which saves linking another.
// testdata/unruly.py is the same plugin in Python.
func init() {
	if os.Getenv("FLOWD_PLUGIN") != "" && slices.Contains(os.Args, "unruly") {
		sdk.Serve(unrulyPlugin())
		os.Exit(0)
	}
}

// unrulySite returns a site whose flow may use the plugin "unruly". The default
// command is that of the one in Go.
func unrulySite(t *testing.T, flow string, command ...any) *rig.Site {
	if command == nil {
		self, err := os.Executable()
		rig.Must(t, err)
		command = []any{self, "unruly"}
	}
	site := rig.NewSite(t, flow)
	site.Write("plugin.hcl", fmt.Sprintf(`
variable "token" { default = "" }
plugin "unruly" {
  command = [%q, %q]
  env     = { GORACE = "atexit_sleep_ms=0", PYTHONDONTWRITEBYTECODE = "1", PYTHONPATH = %q }
  config { token = var.token }
}`, append(command, filepath.Join(rig.Root(), "plugins", "python"))...))
	return site
}

// withEachSDK runs a test on a site whose flow may use the plugin "unruly".
func withEachSDK(t *testing.T, flow string, test func(t *testing.T, site *rig.Site)) {
	t.Parallel()
	t.Run("go", func(t *testing.T) {
		t.Parallel()
		test(t, unrulySite(t, flow))
	})
	t.Run("python", func(t *testing.T) {
		t.Parallel()
		test(t, unrulySite(t, flow, pythontest.Interpreter(t), filepath.Join(rig.Root(), "tests", "e2e", "testdata", "unruly.py")))
	})
}

type unrulyConfig struct {
	Token string `json:"token" flowd:"secret" doc:"A secret."`
}

type deedSettings struct {
	Deed string `json:"deed" doc:"What to do."`
	Once bool   `json:"once" default:"true" doc:"Whether to do it only the first time."`
}

type flipSettings struct {
	Number int64 `json:"number" doc:"Becomes the header number."`
}

type filesSettings struct {
	Paths []string `json:"paths" flowd:"required" doc:"The files to emit."`
}

func unrulyPlugin() sdk.Plugin {
	config := new(sdk.Config[unrulyConfig])
	do := api.HandlerOf(api.Spec{Name: "do"}, func(context.Context, api.Env, *deedSettings) (*doer, error) {
		return &doer{token: config.Get().Token}, nil
	})
	flip := api.HandlerFunc(api.Spec{Name: "flip"}, func(_ context.Context, s *flipSettings, m *api.Message) error {
		m.Body, m.Headers = slices.Clone(m.Body), m.Headers.With("number", strconv.FormatInt(s.Number, 10))
		slices.Reverse(m.Body)
		return nil
	})
	files := api.SourceFunc(api.Spec{Name: "files"}, func(ctx context.Context, env api.Env, s *filesSettings, inlet api.Inlet) error {
		for _, path := range s.Paths {
			body, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			message := &api.Message{ID: path, Body: body}
			if path == "headers" {
				message.Headers = message.Headers.With("all", string(body))
			}
			_, err = inlet.Emit(ctx, []*api.Message{message})
			if kind, _ := api.Classify(err); kind == api.Rejected {
				err = inlet.Reject(ctx, &api.Message{ID: path}, err)
			}
			if err != nil {
				return err
			}
		}
		if err := os.WriteFile("files.done", nil, 0o600); err != nil {
			return err
		}
		if !env.UntilIdle {
			<-ctx.Done()
		}
		return nil
	})
	return sdk.Plugin{Config: config, Handlers: []api.HandlerType{do, flip}, Sources: []api.SourceType{files}}
}

// doer leaves a file named after each deed in its folder.
type doer struct {
	token   string
	waiting atomic.Int64
}

func (d *doer) Close() error { return os.WriteFile("closed", nil, 0o600) }

func (d *doer) Process(_ context.Context, s *deedSettings, m *api.Message) error {
	if s.Deed == "" {
		return nil
	}
	if err := os.Mkdir(s.Deed+".done", 0o700); err != nil && s.Once {
		return nil
	}
	switch s.Deed {
	case "panic":
		panic("boom")
	case "crash":
		go panic("boom")
		select {}
	case "exit", "poison":
		os.Exit(3)
	case "hang":
		time.Sleep(time.Hour)
	case "freeze":
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		time.Sleep(time.Hour)
	case "flood":
		fmt.Print(strings.Repeat(strings.Repeat("flood ", 20)+"\n", 20_000))
	case "spawn":
		child := exec.Command("/bin/sleep", "600")
		child.Stdout = os.NewFile(1, "")
		if err := child.Start(); err != nil {
			return err
		}
		return os.WriteFile("grandchild", fmt.Append(nil, child.Process.Pid), 0o600)
	case "wait":
		fmt.Println("waiting", d.waiting.Add(1))
		for _, err := os.Stat("go-on"); err != nil; _, err = os.Stat("go-on") {
			time.Sleep(10 * time.Millisecond)
		}
	case "trace":
		m.Headers = m.Headers.With("seen", sdk.TraceContext(m)["traceparent"])
	case "tell":
		fmt.Println("told", d.token, os.Getenv("DAEMON_SECRET"), "in all")
		return api.Reject(fmt.Errorf("refused %s", d.token))
	}
	return nil
}
