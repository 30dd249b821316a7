package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// child is a program in a process group of its own, which a terminal's Ctrl-C
// does not reach, and which dies as a whole.
type child struct {
	pid int
	// life ends, with the cause, as soon as the program is dead or doomed.
	life context.Context
	doom context.CancelCauseFunc
	// gone is closed once the group is killed and its output is logged.
	gone chan struct{}

	mu     sync.Mutex
	reaped bool // The group's id may now be someone else's.
}

// drainTime is how long output is still read after the program's end. Only a
// descendant that left the group keeps the pipes open that long.
const drainTime = 250 * time.Millisecond

// startChild starts cmd. Its stdin is a lifeline: a pipe that closes only when
// flowd is gone.
func startChild(cmd *exec.Cmd, stdout, stderr *lines) (*child, error) {
	lifeline, held, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer lifeline.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = lifeline, stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = drainTime
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot run the program: %w", err), held.Close())
	}
	c := &child{pid: cmd.Process.Pid, gone: make(chan struct{})}
	c.life, c.doom = context.WithCancelCause(context.Background())
	if err := armLifeline(lifeline, c.pid); err != nil {
		c.kill(fmt.Errorf("it could not be tied to flowd's life: %w", err))
	}
	go c.reap(cmd, held, stdout, stderr)
	return c, nil
}

// reap waits for the program to end, and kills what it leaves behind.
func (c *child) reap(cmd *exec.Cmd, lifeline io.Closer, stdout, stderr *lines) {
	defer close(c.gone)
	_ = cmd.Wait() // ProcessState has the outcome.
	c.signal()
	c.mu.Lock()
	c.reaped = true
	c.mu.Unlock()
	_ = lifeline.Close()
	stdout.flush()
	stderr.flush()
	c.doom(fmt.Errorf("it ended (%s)%s", cmd.ProcessState, stderr.lastWords()))
}

// kill ends the whole group. The first cause given is kept.
func (c *child) kill(cause error) {
	c.doom(cause)
	c.signal()
}

func (c *child) signal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.reaped {
		_ = syscall.Kill(-c.pid, syscall.SIGKILL) // It fails only if all are dead.
	}
}
