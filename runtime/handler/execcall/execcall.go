// Package execcall is the exec handler, which runs a program for each message.
package execcall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

type settings struct {
	Command     []api.Template    `json:"command" flowd:"required" doc:"The program and its arguments. The program is fixed: a name on PATH, or a path that starts at dir. An argument may come from the message, and stays one argument."`
	Dir         string            `json:"dir" default:"." flowd:"fixed,path" doc:"The folder in which the program runs."`
	Env         map[string]string `json:"env" flowd:"fixed" doc:"The program's environment. Of flowd's own it inherits only PATH, HOME, LANG, LC_ALL, TZ and TMPDIR."`
	Accept      []int             `json:"accept" min:"1" max:"255" flowd:"fixed" doc:"More exit codes that are a success, besides 0."`
	Reject      []int             `json:"reject" min:"1" max:"255" flowd:"fixed" doc:"More exit codes that make a dead letter at once, besides 65."`
	Unavailable []int             `json:"unavailable" min:"1" max:"255" flowd:"fixed" doc:"More exit codes that mean a dependency is away and spend no attempt, besides 69 and 75."`
}

// The exit codes of sysexits.h that have a kind.
const (
	exitBadData     = 65
	exitUnavailable = 69
	exitTryLater    = 75
)

// Check finds what is wrong with the fixed settings.
func (s *settings) Check() error {
	problems := []error{checkCommand(s.Command)}
	for name, value := range s.Env {
		if name == "" || strings.Contains(name, "=") || strings.ContainsRune(name+value, 0) {
			problems = append(problems, api.Invalid("env", "%q is not a variable's name, or its value holds a zero byte", name))
		}
	}
	codes := slices.Concat(s.Accept, s.Reject, s.Unavailable)
	if slices.Sort(codes); len(slices.Compact(codes)) < len(s.Accept)+len(s.Reject)+len(s.Unavailable) {
		problems = append(problems, errors.New("an exit code is listed twice in accept, reject and unavailable"))
	}
	return errors.Join(problems...)
}

// Type returns the exec handler.
func Type() api.HandlerType {
	return api.HandlerOf(api.Spec{
		Name: "exec",
		Doc: "Runs a program, with no shell, and with the payload on its standard input. Its standard output becomes the payload, " +
			"and is capped at `max_message_size`. An exit code other than 0 fails the message, with the end of standard error as the cause. " +
			"At the handler's `timeout` the program and its process group are killed. It acts at once, so a retry repeats it.",
	}, start)
}

type runner struct {
	// name is the program as the flow spells it, and path is where it was found.
	name, path string
	env        []string
	limit      api.Size
}

func start(_ context.Context, env api.Env, s *settings) (r *runner, err error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	if info, err := os.Stat(s.Dir); err != nil || !info.IsDir() {
		return nil, api.Invalid("dir", "%s is not a folder", s.Dir)
	}
	r = &runner{name: s.Command[0][0], path: s.Command[0][0], env: []string{}, limit: env.MaxMessageSize}
	if strings.Contains(r.path, "/") && !filepath.IsAbs(r.path) {
		if r.path, err = filepath.Abs(filepath.Join(s.Dir, r.path)); err != nil {
			return nil, err
		}
	}
	if r.path, err = exec.LookPath(r.path); err != nil {
		return nil, api.Invalid("command", "%w; the list's first element is the program alone, and it must be executable", err)
	}
	for _, name := range []string{"PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			r.env = append(r.env, name+"="+value)
		}
	}
	for name, value := range s.Env {
		r.env = append(r.env, name+"="+value) // os/exec keeps the last of a name.
	}
	return r, nil
}

// pipeWait is how long output may stay open once the program has ended.
const pipeWait = 2 * time.Second

func (r *runner) Process(ctx context.Context, s *settings, message *api.Message) error {
	args, err := arguments(s.Command)
	if err != nil {
		return api.Reject(err)
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	stdout, stderr := &capped{limit: int(r.limit), overflow: stop}, &tail{}
	cmd := exec.CommandContext(running, r.path, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.Dir, r.env, pipeWait
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(message.Body), stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); errors.Is(err, syscall.E2BIG) {
		return api.Reject(fmt.Errorf("the arguments are too long for %s; pass large values in the payload", r.name))
	} else if err != nil {
		return api.Unavailability(fmt.Errorf("starting %s: %w", r.name, err), 0)
	}
	err = cmd.Wait()
	_ = cmd.Cancel() // Nothing that it started outlives it. Mostly the group is empty by now.

	code := cmd.ProcessState.ExitCode()
	kind := s.kindOf(code)
	switch {
	case stdout.full:
		kind, err = api.Rejected, fmt.Errorf("its output is larger than max_message_size, %s", r.limit)
	case err == nil || ctx.Err() == nil && slices.Contains(s.Accept, code):
		message.Body, message.Status = stdout.data, code
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		kind, err = api.Unavailable, ctx.Err()
	case ctx.Err() != nil:
		kind, err = api.Ambiguous, fmt.Errorf("killed at the handler's timeout: %w", ctx.Err())
	case errors.Is(err, exec.ErrWaitDelay):
		err = errors.New("it left a process behind that held its output open")
	}
	return &api.Failure{Kind: kind, Err: fmt.Errorf("%s: %w%s", r.name, err, stderr.excerpt())}
}

func (s *settings) kindOf(code int) api.FailureKind {
	switch {
	case slices.Contains(s.Unavailable, code):
		return api.Unavailable
	case slices.Contains(s.Reject, code) || code == exitBadData:
		return api.Rejected
	case code == exitUnavailable || code == exitTryLater:
		return api.Unavailable
	}
	return api.Failed
}
