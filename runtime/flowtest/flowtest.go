// Package flowtest runs the test blocks of a definition.
//
// Each test gets the real engine, on a broker in memory, inside a bubble of
// testing/synctest. There time moves only when the test lets it, and a step can
// wait until everything has come to rest. Sources get their input without a
// port, handlers that would act outside are answered by mocks, and all that
// comes out goes into a journal, which expect steps are matched against.
package flowtest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/logging"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/wheel"
)

// Options are what tests run with.
type Options struct {
	Definition *model.Definition
	// BuiltIns makes the built-in handlers and triggers anew.
	BuiltIns func(*wheel.Wheel) (handlers []chain.Type, triggers []source.Type)
	// Plain has the built-in handlers that are written against package api, and
	// Plugins has those of plugins, under the names that flows give them. One
	// that is not Pure never runs, unless it is known to be harmless.
	Plain, Plugins []api.HandlerType
	Limits
}

// Result is how a test went. Its text holds no secret.
type Result struct {
	Name    string  `json:"name"`
	File    string  `json:"file"`
	Line    int     `json:"line"`
	Seconds float64 `json:"seconds"`
	// Failure is nil if it passed.
	Failure *Failure `json:"failure,omitempty"`
	// Log is what the flows logged.
	Log string `json:"log,omitempty"`
	// Abandoned says that it is still running, and cannot be stopped.
	Abandoned bool `json:"-"`
}

// Failure is the first thing that went wrong in a test.
type Failure struct {
	// Line is that of the step, in the test's file.
	Line    int    `json:"line"`
	Summary string `json:"summary"`
	// Detail has lines that say more, such as a diff.
	Detail string `json:"detail,omitempty"`
}

func failf(format string, args ...any) *Failure {
	return &Failure{Summary: fmt.Sprintf(format, args...)}
}

func (f *Failure) with(lines ...string) *Failure {
	f.Detail = strings.Trim(f.Detail+"\n"+strings.Join(lines, "\n"), "\n")
	return f
}

// timeToStop is how long a test that is overdue has to end.
const timeToStop = 10 * time.Second

// Run runs one test.
func Run(options Options, test *model.Test) Result {
	began, redact := time.Now(), logging.Redactor(options.Definition.Secrets)
	limited, cancel := context.WithTimeout(context.Background(), options.Timeout)
	defer cancel()
	r := &run{Options: options, test: test, redact: redact, errands: newErrands(limited)}
	ended := make(chan *Failure, 1)
	go func() {
		defer r.errands.close()
		// synctest asks for a T only to report through it, and nothing here does.
		// Should it ever refuse this one, the test must not count as passed.
		failure := failf("this build of flowd cannot run tests")
		defer func() { ended <- failure }()
		synctest.Test(new(testing.T), func(*testing.T) { failure = r.play() })
	}()
	result := Result{Name: test.Name, File: test.Pos.File, Line: test.Pos.Line}
	select {
	case result.Failure = <-ended:
	case <-limited.Done():
		r.overdue.Store(true)
		select {
		case <-ended:
		case <-time.After(timeToStop):
			result.Abandoned = true
		}
		result.Failure = r.locate(options.timedOut())
	}
	if f := result.Failure; f != nil {
		f.Summary, f.Detail = redact(f.Summary), redact(f.Detail)
	}
	result.Seconds, result.Log = time.Since(began).Seconds(), r.log.String()
	return result
}
