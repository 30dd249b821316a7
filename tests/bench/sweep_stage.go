package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/servers"
)

// cost is what one message, call or command took.
type cost struct {
	// size is the input's, which for a payload is only near the axis's.
	size      int
	cpu, wall time.Duration
	// memory is the peak of the daemon, or of the command if that is higher, in MB.
	memory float64
}

// stage is where a scene's steps run.
type stage struct {
	// daemon is nil while none runs.
	*daemon
	trial   *trial
	axis    axis
	size    int
	samples [][]byte
	// port is for the flow to listen on, and peer for what the flow calls.
	port, peer string
	flow       string
	// cost is what the running step has measured.
	cost cost
	// ended is the CPU time of the processes that have ended, and their peak memory.
	ended cost
}

func newStage(t *trial, a axis, samples [][]byte) (s *stage, err error) {
	s = &stage{trial: t, axis: a, samples: samples}
	if s.port, err = servers.FreeAddress(); err == nil {
		s.peer, err = servers.FreeAddress()
	}
	return s, err
}

// run starts a daemon with no data on a flow, unless one runs it already.
func (s *stage) run(flow string) error {
	if s.daemon != nil && flow == s.flow {
		return nil
	}
	if s.daemon != nil {
		s.kill()
	}
	s.flow = flow
	return cmp.Or(os.RemoveAll(s.trial.path("flowd-data")), s.launch())
}

func (s *stage) launch() (err error) {
	s.daemon, err = s.trial.startFlowd(s.flow, nil)
	return err
}

func (s *stage) shutDown() error {
	err := s.stop()
	s.ended.cpu += s.cmd.ProcessState.UserTime() + s.cmd.ProcessState.SystemTime()
	s.daemon = nil
	return err
}

// spent returns the CPU time of all of flowd's processes so far.
func (s *stage) spent() (time.Duration, error) {
	if s.daemon == nil {
		return s.ended.cpu, nil
	}
	running, err := s.cpuTime()
	return s.ended.cpu + running, err
}

// timed makes the step's cost that of one of the count things that work does.
func (s *stage) timed(count int, work func() error) error {
	s.ended.memory = 0
	if s.daemon != nil {
		// This makes the peak of memory start anew.
		if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", s.cmd.Process.Pid), []byte("5"), 0); err != nil {
			return err
		}
	}
	before, err := s.spent()
	began := time.Now()
	if err = cmp.Or(err, work()); err != nil {
		return err
	}
	s.cost.wall = time.Since(began) / time.Duration(count)
	after, err := s.spent()
	s.cost.cpu, s.cost.memory = (after-before)/time.Duration(count), s.ended.memory
	if s.daemon != nil && err == nil {
		var peak float64
		peak, err = memory(residentPeak, s.process)
		s.cost.memory = max(s.cost.memory, peak)
	}
	return err
}

// repeat has round time more and more things, until they take long enough to measure.
func (s *stage) repeat(round func(count int) error) error { return s.repeatFrom(1, round) }

func (s *stage) repeatFrom(count int, round func(count int) error) error {
	const enoughCPU, enoughTime = 20 * time.Millisecond, time.Second
	for {
		if err := round(count); err != nil {
			return err
		}
		total := s.cost.cpu * time.Duration(count)
		if total >= enoughCPU || s.cost.wall*time.Duration(count) >= enoughTime {
			return nil
		}
		count = max(count+1, int(float64(count)*min(20, 1.5*float64(enoughCPU)/float64(total))))
	}
}

// each times a call that can be made again and again.
func (s *stage) each(call func() error) error {
	return s.repeat(func(count int) error {
		return s.timed(count, func() error { return times(count, func(int) error { return call() }) })
	})
}

// least keeps the lowest cost of a few rounds, each too short to even out the daemon's other work.
func (s *stage) least(round func() error) error {
	var costs []cost
	for range 9 {
		if err := round(); err != nil {
			return err
		}
		costs = append(costs, s.cost)
	}
	s.cost = slices.MinFunc(costs, func(a, b cost) int { return cmp.Compare(a.cpu, b.cpu) })
	return nil
}

func times(count int, do func(i int) error) error {
	for i := range count {
		if err := do(i); err != nil {
			return err
		}
	}
	return nil
}

// until waits for the daemon's status to show that nothing is left to do.
func (s *stage) until(left func(control.Status) int64) error {
	return s.await(pollInterval, func() (int64, error) {
		status, err := s.api.Status(s.trial.ctx)
		return left(status), err
	})
}

// command runs flowd with arguments, and returns what it printed.
func (s *stage) command(args ...string) (string, error) {
	return s.commandBeside(func() error { return nil }, args...)
}

// commandBeside is command, and calls meanwhile at intervals until the command ends.
func (s *stage) commandBeside(meanwhile func() error, args ...string) (string, error) {
	if s.daemon != nil {
		args = append([]string{"--api", s.address}, args...)
	}
	var printed bytes.Buffer
	p, err := s.trial.start("command", &printed, s.trial.settings.flowd, args...)
	if err != nil {
		return "", err
	}
	for deadline := time.After(patience); ; {
		// The kernel's own figure at its end would count this program's memory too.
		if peak, err := memory(residentPeak, p); err == nil {
			s.ended.memory = max(s.ended.memory, peak)
		}
		select {
		case <-p.exited:
			s.ended.cpu += p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
			return printed.String(), p.explain(p.err)
		case <-deadline:
			return "", p.explain(errors.New("it does not end"))
		case <-time.After(pollInterval):
			if err := meanwhile(); err != nil {
				return "", err
			}
		}
	}
}

// prints runs a command, whose output must hold a text.
func (s *stage) prints(want string, args ...string) error {
	printed, err := s.command(args...)
	return cmp.Or(err, holds(printed, want))
}

// open makes a request such as "GET /metrics", which must succeed.
func (s *stage) open(address, request string, body []byte) (io.ReadCloser, error) {
	method, path, _ := strings.Cut(request, " ")
	out, err := http.NewRequestWithContext(s.trial.ctx, method, "http://"+address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: patience}).Do(out)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		answer, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s was answered with %s: %.300s", request, response.Status, answer)
	}
	return response.Body, nil
}

// fetch is open, and reads the answer.
func (s *stage) fetch(address, request string, body []byte) (string, error) {
	answer, err := s.open(address, request, body)
	if err != nil {
		return "", err
	}
	defer answer.Close()
	text, err := io.ReadAll(answer)
	return string(text), err
}

// answers makes a request of the API, whose answer must hold a text.
func (s *stage) answers(want, request string) error {
	answer, err := s.fetch(s.address, request, nil)
	return cmp.Or(err, holds(answer, want))
}

func holds(got, want string) error {
	if !strings.Contains(got, want) {
		return fmt.Errorf("%.200q is not in %.500q", want, got)
	}
	return nil
}

func same[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %.200q, not %.200q", fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}
