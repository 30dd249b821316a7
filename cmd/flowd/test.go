package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/hcl/loader"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/flowtest"
	"github.com/flowd/flowd/runtime/source"
	"github.com/flowd/flowd/runtime/wheel"
)

type tester struct {
	load               loader.Options
	pattern, junit     string
	recursive, verbose bool
	limits             flowtest.Limits

	wanted  *regexp.Regexp
	results []flowtest.Result
	failed  int
}

func testCommand() *cobra.Command {
	t := tester{limits: flowtest.DefaultLimits}
	cmd := &cobra.Command{
		Use:   "test PATH...",
		Short: "Run the tests of flows",
		Long: `Run the test blocks in the *_test.hcl files among the paths, against the flows
among them. Tests run the real engine in memory, on a virtual clock. They open no
port, and a handler that would act outside needs a mock.

  test "a large order is passed on" {
    mock "http" { status = 200 }
    send {
      to   = queue.orders
      body = { total = 120 }
    }
    expect "sent" {
      to       = topic.priced
      includes = { total = 120 }
    }
  }

"flowd describe test" lists every step.`,
		Example: `  flowd test flows/
  flowd test flows/orders_test.hcl --run 'retry|outage' --verbose
  flowd test --recursive . --junit report.xml`,
		Args: arguments(1, math.MaxInt),
		RunE: t.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&t.pattern, "run", "", "only the tests whose names match this regular `expression`")
	flags.BoolVarP(&t.recursive, "recursive", "r", false, "test each folder below the paths that has tests, on its own")
	flags.BoolVarP(&t.verbose, "verbose", "v", false, "print what the flows log")
	flags.Var((*filledFlag)(&t.junit), "junit", "also write the results to this `file`, as JUnit XML")
	flags.Var((*durationFlag)(&t.limits.Timeout), "timeout", "the most real time that one test may take")
	variableFlags(cmd, &t.load)
	jsonFlag(cmd)
	return cmd
}

func (t *tester) run(cmd *cobra.Command, paths []string) (err error) {
	if t.wanted, err = regexp.Compile(t.pattern); err != nil {
		return usageError(cmd, fmt.Errorf("--run: %w", err))
	}
	if t.limits.Timeout <= 0 {
		return usageError(cmd, errors.New("--timeout must be more than 0"))
	}
	configurations, err := t.configurations(paths)
	if err != nil {
		return err
	}
	for _, paths := range configurations {
		if err = t.runConfiguration(cmd, paths); err != nil {
			break
		}
	}
	if t.junit != "" {
		report, writeErr := flowtest.JUnit(t.results)
		err = cmp.Or(err, writeErr, os.WriteFile(t.junit, report, 0o644))
	}
	switch passed := len(t.results) - t.failed; {
	case err != nil:
		return err
	case len(t.results) == 0:
		return fmt.Errorf("no test's name matches %q", t.pattern)
	case !wantsJSON(cmd):
		err = newScreen(cmd.OutOrStdout()).line(fmt.Sprintf("%d passed, %d failed.", passed, t.failed))
	}
	if t.failed > 0 {
		return &exitError{code: 1, err: err}
	}
	return err
}

// configurations returns the paths of each set of flows that is to be tested.
func (t *tester) configurations(paths []string) (all [][]string, err error) {
	if !t.recursive {
		return [][]string{paths}, nil
	}
	for _, path := range paths {
		folders, err := loader.TestFolders(path)
		if err != nil {
			return nil, err
		} else if len(folders) == 0 {
			return nil, fmt.Errorf("there is no *_test.hcl in or below %s", path)
		}
		for _, folder := range folders {
			all = append(all, []string{folder})
		}
	}
	return all, nil
}

// runConfiguration loads the flows once for each set of variables that their
// tests give, and reports the results in the order of the files.
func (t *tester) runConfiguration(cmd *cobra.Command, paths []string) error {
	groups, err := loader.FindTests(paths)
	var results []flowtest.Result
	for i := 0; err == nil && i < len(groups); i++ {
		var more []flowtest.Result
		more, err = t.runGroup(cmd, groups[i])
		results = append(results, more...)
	}
	slices.SortStableFunc(results, func(a, b flowtest.Result) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	mistakes, unloaded := errors.AsType[*loader.Error](err)
	if unloaded {
		// So that a report of the results cannot look green.
		first := mistakes.Diagnostics[0]
		results = append(results, flowtest.Result{
			Name: "loading the flows and tests", File: cmp.Or(first.File, paths[0]), Line: first.Line,
			Failure: &flowtest.Failure{Line: first.Line, Summary: first.Summary, Detail: mistakes.Error()},
		})
		err = nil
	}
	for i, one := range results {
		if t.results = append(t.results, one); one.Failure != nil {
			t.failed++
		}
		if unloaded && i == len(results)-1 && !wantsJSON(cmd) {
			_ = reportMistakes(cmd, mistakes) // The count of failures ends flowd.
		} else {
			err = cmp.Or(err, t.print(cmd, one))
		}
	}
	return err
}

func (t *tester) runGroup(cmd *cobra.Command, group *loader.TestGroup) (results []flowtest.Result, err error) {
	plain, load := plainHandlers(io.Discard), t.load
	group.Mockable = func(handlerType string) bool { return flowtest.Mockable(plain, handlerType) }
	load.Paths, load.Tests = group.Paths, group
	f, err := loadFlows(cmd.Context(), cmd, load)
	if err != nil {
		return nil, err
	}
	defer f.close()
	options := flowtest.Options{Definition: f.definition, Plain: plain, Plugins: testedPlugins(f), Limits: t.limits}
	options.BuiltIns = func(w *wheel.Wheel) ([]chain.Type, []source.Type) {
		c := builtIns(w, nil, io.Discard)
		return c.handlers, c.triggers
	}
	bar := showCount(cmd, "Testing", "tests", int64(len(f.definition.Tests)))
	defer bar.stop()
	for _, test := range f.definition.Tests {
		if t.wanted.MatchString(test.Name) {
			one := flowtest.Run(options, test)
			if results = append(results, one); one.Abandoned {
				return results, errors.New("the remaining tests were not run, since one cannot be stopped")
			}
		}
		bar.add(1)
	}
	return results, nil
}

// testedPlugins returns the plugins' handlers. A plugin gets its config only if
// one of them is to run, since it may connect to something with it.
func testedPlugins(f *flows) (handlers []api.HandlerType) {
	for _, declared := range f.definition.Plugins {
		plugin := f.plugins[declared.Name]
		configure := sync.OnceValue(func() error { return plugin.Configure(context.Background(), declared.Config) })
		for _, kind := range plugin.Offer().Handlers {
			start := kind.New
			kind.Spec.Name, kind.Spec.Pure = declared.Name+"."+kind.Spec.Name, plugin.Pure(kind.Spec.Name)
			kind.New = func(ctx context.Context, env api.Env, config api.Config) (api.Handler, error) {
				if err := configure(); err != nil {
					return nil, err
				}
				return start(ctx, env, config)
			}
			handlers = append(handlers, kind)
		}
	}
	return handlers
}

func (t *tester) print(cmd *cobra.Command, one flowtest.Result) error {
	out := newScreen(cmd.OutOrStdout())
	if wantsJSON(cmd) {
		return out.json(struct {
			Passed bool `json:"passed"`
			flowtest.Result
		}{one.Failure == nil, one})
	}
	verdict, more := "ok  ", ""
	if one.Failure != nil {
		verdict, more = "FAIL", one.Explain()+"\n"
	}
	if t.verbose {
		more += one.Log
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s  %s:%d  %s\n", verdict, inert(one.File), one.Line, inert(one.Name))
	for line := range strings.Lines(more) {
		fmt.Fprintf(&text, "      %s\n", inert(strings.TrimSuffix(line, "\n")))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
