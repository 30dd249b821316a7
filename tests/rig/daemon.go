package rig

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/model"
)

// Daemon is a running flowd. If the test does not end it, it is stopped when
// the test ends, and must stop cleanly.
type Daemon struct {
	*Site
	// API is the address of its HTTP API, and Client calls it.
	API    string
	Client *client.Client

	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
	ended          bool
}

// output is a buffer that can be read while a process writes to it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Launch starts a daemon on the site's flows, and does not wait for it.
func (s *Site) Launch(args ...string) *Daemon {
	s.T.Helper()
	d := &Daemon{Site: s, exited: make(chan struct{})}
	d.cmd = s.command(context.Background(), append([]string{"run", ".", "--api", "127.0.0.1:0"}, args...)...)
	d.cmd.Stdout, d.cmd.Stderr = &d.stdout, &d.stderr
	Must(s.T, d.cmd.Start())
	go func() {
		defer close(d.exited)
		_ = d.cmd.Wait() // End reads the exit code.
	}()
	s.T.Cleanup(func() {
		if s.T.Failed() && !d.ended {
			d.Kill()
			s.T.Logf("the daemon's log:\n%s", d.Log())
		} else if !d.ended {
			d.Stop()
		}
	})
	return d
}

// Start starts a daemon, and waits until it is ready.
func (s *Site) Start(args ...string) *Daemon {
	s.T.Helper()
	d := s.Launch(args...)
	d.AwaitReady()
	return d
}

// AwaitReady waits until a daemon that was launched is ready.
func (d *Daemon) AwaitReady() {
	d.T.Helper()
	d.API = d.AwaitLog(`msg\W+ready\W+api[":=]+([^\s"]+)`)
	d.Client = client.New(d.API, "")
}

// AwaitLog waits for a match in the log, and returns its last group.
func (d *Daemon) AwaitLog(pattern string) string {
	d.T.Helper()
	compiled := regexp.MustCompile(pattern)
	var match []string
	Eventually(d.T, "the log to show "+pattern, func() bool {
		if d.Exited() && !compiled.MatchString(d.Log()) {
			d.T.Fatalf("flowd ended before its log showed %s", pattern)
		}
		match = compiled.FindStringSubmatch(d.Log())
		return match != nil
	})
	return match[len(match)-1]
}

// Address returns where a source listens, as "source.shop".
func (d *Daemon) Address(source string) string {
	d.T.Helper()
	return d.AwaitLog(`msg=listening owner=` + regexp.QuoteMeta(source) + ` address=(\S+)`)
}

// Log returns its standard error so far.
func (d *Daemon) Log() string { return d.stderr.String() }

// Stdout returns its standard output so far.
func (d *Daemon) Stdout() string { return d.stdout.String() }

// Process returns its process.
func (d *Daemon) Process() *os.Process { return d.cmd.Process }

// Exited says whether its process has ended.
func (d *Daemon) Exited() bool {
	select {
	case <-d.exited:
		return true
	default:
		return false
	}
}

// End sends a signal, and returns the exit code.
func (d *Daemon) End(signal syscall.Signal) int {
	d.T.Helper()
	d.ended = true
	if err := d.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Must(d.T, err)
	}
	select {
	case <-d.exited:
	case <-time.After(Patience):
		_ = d.cmd.Process.Signal(syscall.SIGQUIT) // For its goroutines' stacks.
		<-d.exited
		d.T.Fatalf("flowd did not end:\n%s", d.Log())
	}
	if d.Client != nil {
		d.Client.Close()
	}
	if strings.Contains(d.Log(), "DATA RACE") {
		d.T.Fatal(d.Log())
	}
	return d.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and expects a clean stop.
func (d *Daemon) Stop() {
	d.T.Helper()
	if code := d.End(syscall.SIGTERM); code != 0 {
		d.T.Fatalf("flowd stopped with %d:\n%s", code, d.Log())
	}
}

// Kill sends SIGKILL, and expects that it was still running.
func (d *Daemon) Kill() {
	d.T.Helper()
	if code := d.End(syscall.SIGKILL); code != -1 {
		d.T.Errorf("flowd had ended by itself, with %d:\n%s", code, d.Log())
	}
}

// Run runs a command against the daemon, and returns its output. It must succeed.
func (d *Daemon) Run(args ...string) string {
	d.T.Helper()
	result := d.Try("", args...)
	if result.Code != 0 {
		d.T.Fatalf("flowd %s: %s", strings.Join(args, " "), result.Stderr)
	}
	return result.Stdout
}

// Try runs a command against the daemon.
func (d *Daemon) Try(stdin string, args ...string) Result {
	d.T.Helper()
	return d.Flowd(stdin, append([]string{"--api", d.API}, args...)...)
}

// Status returns its status.
func (d *Daemon) Status() control.Status {
	d.T.Helper()
	status, err := d.Client.Status(context.Background())
	Must(d.T, err)
	return status
}

// Await waits until its status is as wanted, and returns that.
func (d *Daemon) Await(what string, wanted func(control.Status) bool) (status control.Status) {
	d.T.Helper()
	defer func() {
		if d.T.Failed() {
			d.T.Logf("the last status: %+v", status)
		}
	}()
	Eventually(d.T, what, func() bool {
		status = d.Status()
		return wanted(status)
	})
	return status
}

// AwaitEmpty waits until the queues are empty, one after another.
func (d *Daemon) AwaitEmpty(queues ...string) {
	d.T.Helper()
	for _, queue := range queues {
		d.Await("queue."+queue+" to empty", func(s control.Status) bool { return s.Queues[queue].Depth == 0 })
	}
}

// Send publishes a message for each body.
func (d *Daemon) Send(to model.Ref, bodies ...string) {
	d.T.Helper()
	lines := make([][]byte, len(bodies))
	for i, body := range bodies {
		lines[i] = []byte(body)
	}
	Must(d.T, d.Client.PublishLines(context.Background(), to, control.Outgoing{}, lines, 0))
}

// Publish publishes one message.
func (d *Daemon) Publish(to model.Ref, message control.Outgoing) {
	d.T.Helper()
	_, err := d.Client.Publish(context.Background(), to, message)
	Must(d.T, err)
}

// Drain receives and acknowledges all that a queue has, and returns the bodies.
func (d *Daemon) Drain(queue model.Ref) []string {
	d.T.Helper()
	return Lines(d.Run("receive", string(queue), "--wait", "0s"))
}

// DeadLetters lists an owner's dead letters, or all.
func (d *Daemon) DeadLetters(of model.Ref) (letters []wire.DeadLetter) {
	d.T.Helper()
	for letter, err := range d.Client.DeadLetters(context.Background(), control.Filter{Of: of}) {
		Must(d.T, err)
		letters = append(letters, letter)
	}
	return letters
}
