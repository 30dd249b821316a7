package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long a run may make no progress before it fails.
const patience = time.Minute

// trial is one run of one contender, in a folder of its own.
type trial struct {
	ctx      context.Context
	settings settings
	dir      string
	// count is how many orders to put through.
	count     int
	processes []*process
	// stdin, if set, is the standard input of the programs that it starts.
	stdin io.Reader
}

func runTrial(ctx context.Context, s settings, label string, count int, run runner) (figures, error) {
	name := strings.Join(strings.FieldsFunc(label, func(r rune) bool { return strings.ContainsRune(" ,+", r) }), "-")
	t := &trial{ctx: ctx, settings: s, dir: filepath.Join(s.dir, name), count: count}
	if err := os.Mkdir(t.dir, 0o755); err != nil {
		return nil, err
	}
	measured, err := run(t)
	for _, p := range slices.Backward(t.processes) {
		p.kill()
	}
	if !s.keep {
		err = errors.Join(err, os.RemoveAll(t.dir))
	}
	return measured, err
}

func (t *trial) path(name string) string { return filepath.Join(t.dir, name) }

func (t *trial) write(name, text string) error {
	return os.WriteFile(t.path(name), []byte(text), 0o644)
}

// process is a program that ends with its trial, if not before.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	// err is set before exited is closed.
	err error
}

// start runs a program in the trial's folder. It logs to NAME.log, as it does
// its output if stdout is nil.
func (t *trial) start(name string, stdout io.Writer, program string, args ...string) (*process, error) {
	log, err := os.OpenFile(t.path(name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if stdout == nil {
		stdout = log
	}
	cmd := exec.CommandContext(t.ctx, program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = t.dir, stdout, log, time.Second
	cmd.Stdin = t.stdin
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "FLOWD_") })
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.processes = append(t.processes, p)
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// stop asks the process to end, and fails unless it does so cleanly.
func (p *process) stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		return p.explain(p.err)
	case <-time.After(patience):
		return p.explain(errors.New("it does not stop"))
	}
}

// explain adds the end of the process's log to an error.
func (p *process) explain(err error) error {
	if err == nil {
		return nil
	}
	log, _ := os.ReadFile(p.log)
	return fmt.Errorf("%w; %s ends:\n%s", err, filepath.Base(p.log), log[max(0, len(log)-1500):])
}

// await calls left at an interval until it says that nothing is left to do.
// It fails if the process ends first, or if that number stands still.
func (p *process) await(interval time.Duration, left func() (int64, error)) error {
	last, moved := int64(-1), time.Now()
	for {
		now, err := left()
		switch {
		case err != nil || now <= 0:
			return p.explain(err)
		case now != last:
			last, moved = now, time.Now()
		case time.Since(moved) > patience:
			return p.explain(fmt.Errorf("no progress for %s, with %d to go", patience, now))
		}
		select {
		case <-p.exited:
			return p.explain(fmt.Errorf("it ended early (%s)", p.cmd.ProcessState))
		case <-time.After(interval):
		}
	}
}

// awaitSuccess tries something each millisecond, until it works.
func (p *process) awaitSuccess(try func() error) error {
	return p.await(time.Millisecond, func() (int64, error) {
		if try() != nil {
			return 1, nil
		}
		return 0, nil
	})
}

// The fields of /proc/PID/status for resident memory.
const (
	residentNow  = "VmRSS:"
	residentPeak = "VmHWM:"
)

// memory sums a field over processes and their children, in MB.
func memory(field string, processes ...*process) (total float64, err error) {
	var pids []string
	for _, p := range processes {
		pid := strconv.Itoa(p.cmd.Process.Pid)
		pids = append(pids, pid)
		lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list) // Its thread may have ended.
			pids = append(pids, strings.Fields(string(children))...)
		}
	}
	for _, pid := range pids {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		if err != nil {
			return 0, err
		}
		var kib float64
		_, rest, _ := strings.Cut(string(status), field)
		if _, err := fmt.Sscan(rest, &kib); err != nil {
			return 0, fmt.Errorf("process %s has no %s", pid, field)
		}
		total += kib * 1024 / 1e6
	}
	return total, nil
}

// cpuTime returns the user and system time that the process has had.
func (p *process) cpuTime() (time.Duration, error) {
	// This is the clock that clock_getcpuclockid gives on Linux.
	var now unix.Timespec
	err := unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|2), &now)
	return time.Duration(now.Nano()), err
}

// throughput returns the figures of processes that have just put count messages through.
func throughput(count int, began time.Time, processes ...*process) (figures, error) {
	elapsed := time.Since(began)
	peak, err := memory(residentPeak, processes...)
	return figures{messages: float64(count), rate: float64(count) / elapsed.Seconds(), peakMemory: peak}, err
}

// meter starts to time the process. finish is throughput, with its CPU time.
func (p *process) meter() (finish func(count int) (figures, error)) {
	before, beforeErr := p.cpuTime()
	began := time.Now()
	return func(count int) (figures, error) {
		after, afterErr := p.cpuTime()
		measured, err := throughput(count, began, p)
		measured[messageCPU] = (after - before).Seconds() * 1e6 / float64(count)
		return measured, errors.Join(err, beforeErr, afterErr)
	}
}

// settle is how long a program is left alone before it counts as idle.
const settle = 2 * time.Second

// idleFigures returns the memory of processes once they have settled.
func idleFigures(processes ...*process) (figures, error) {
	time.Sleep(settle)
	resident, err := memory(residentNow, processes...)
	return figures{idleMemory: resident}, err
}
