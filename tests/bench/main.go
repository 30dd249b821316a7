// Command bench measures the real flowd binary, with its default settings,
// beside the peers that are present. It checks every output, and says whether
// each target is met. workloads.go lists what is measured. It needs Linux.
//
//	go run ./tests/bench -flowd bin/flowd [-bento PATH] [-only hop,file] [-n N] [-runs R] [-chart FILE] [-keep]
//	go run ./tests/bench sweep -flowd bin/flowd [-only PATTERN] [-samples FILE] [-keep]
//
// The second form times each part of flowd at three sizes; see sweep.go.
//
// It exits with 1 if a run fails or an output is wrong. A missed target is only reported.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// fullCount is the number of messages at which the targets are meant.
const fullCount = 500_000

type settings struct {
	flowd, bento, only, dir, chart string
	count, runs                    int
	keep, peers                    bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := dispatch(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// dispatch runs the benchmark, or one of the programs that a workload needs beside it.
func dispatch(ctx context.Context, args []string) error {
	switch {
	case len(args) == 4 && args[0] == "nats-server":
		return serveNATS(ctx, args[1], args[2], args[3] == "true")
	case len(args) == 1 && args[0] == "upper":
		return upperLines(os.Stdin, os.Stdout)
	case len(args) == 1 && args[0] == "slow-plugin":
		serveSlowPlugin()
		return nil
	case len(args) > 0 && args[0] == "sweep":
		return sweep(ctx, args[1:])
	}
	var s settings
	s.declareFlags("the workloads to run, with commas between their `names`")
	flag.StringVar(&s.bento, "bento", "", "a Bento `binary` with its io, pure, nats, kafka, amqp09, mqtt and sql components")
	flag.IntVar(&s.count, "n", fullCount, "the messages of a hop; other workloads scale with it")
	flag.IntVar(&s.runs, "runs", 1, "how many runs to take the median of, at least")
	flag.BoolVar(&s.peers, "peers", true, "measure the peers too")
	flag.StringVar(&s.chart, "chart", "", "write the README's chart to this SVG `file`")
	flag.Parse()
	if s.count < 1 || s.runs < 1 || flag.NArg() > 0 {
		return errors.New("-n and -runs must be at least 1, and there are no other arguments; see -help")
	}
	return benchmark(ctx, s)
}

// declareFlags declares those that the benchmark and the sweep share.
func (s *settings) declareFlags(only string) {
	flag.StringVar(&s.flowd, "flowd", "bin/flowd", "the flowd `binary`, with flowd-plugin-upper beside it")
	flag.StringVar(&s.only, "only", "", only)
	flag.StringVar(&s.dir, "dir", "", "the `folder` to work in, on the disk to be measured (default: flowd's)")
	flag.BoolVar(&s.keep, "keep", false, "keep the work folder, with each run's configuration, data and logs")
}

// inWorkFolder makes s.dir a new folder, for as long as work takes. It tells work what the machine is like.
func (s *settings) inWorkFolder(work func(machine string) error) (err error) {
	if runtime.GOOS != "linux" {
		return errors.New("memory and CPU time are read from /proc, so this needs Linux")
	}
	if err := errors.Join(locate(&s.flowd), locate(&s.bento)); err != nil {
		return err
	}
	// Not the temporary folder: that is often in memory, where a sync is free.
	if s.dir, err = os.MkdirTemp(cmp.Or(s.dir, filepath.Dir(s.flowd)), "bench-"); err != nil {
		return err
	}
	if s.dir, err = filepath.Abs(s.dir); err != nil {
		return err
	}
	if s.keep {
		defer fmt.Println("The work folder is", s.dir)
	} else {
		defer os.RemoveAll(s.dir)
	}
	syncTime, err := timeSync(s.dir)
	if err != nil {
		return err
	}
	return work(fmt.Sprintf("%d cores, %s/%s, %s an fsync", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, syncTime))
}

func benchmark(ctx context.Context, s settings) error {
	chosen, err := choose(workloads(), s.only)
	if err != nil {
		return err
	}
	return s.inWorkFolder(func(machine string) error { return compare(ctx, s, chosen, machine) })
}

func compare(ctx context.Context, s settings, chosen []workload, machine string) error {
	var all report
	var failures []error
	began := time.Now()
	for _, w := range chosen {
		measured, err := measure(ctx, s, w, &all)
		if ctx.Err() != nil {
			break
		}
		all.add(w, measured)
		failures = append(failures, err)
	}
	fmt.Printf("\n%s; medians of %d or more runs; %s in all\n\n", machine, s.runs, time.Since(began).Round(time.Second))
	if s.count < fullCount {
		all.note(fmt.Sprintf("The targets are meant for -n %d or more.", fullCount))
	}
	if s.chart != "" {
		failures = append(failures, writeChart(s.chart, all.results, machine))
	}
	return errors.Join(append(failures, all.print(os.Stdout), ctx.Err())...)
}

// locate makes a program's path absolute, as each run has its own folder.
func locate(program *string) (err error) {
	if *program == "" {
		return nil
	}
	if *program, err = exec.LookPath(*program); err == nil {
		*program, err = filepath.Abs(*program)
	}
	return err
}

// choose returns the named workloads, and those that they are judged by.
func choose(all []workload, only string) ([]workload, error) {
	if only == "" {
		return all, nil
	}
	var known []string
	for _, w := range all {
		known = append(known, w.name)
	}
	names := strings.Split(only, ",")
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q; there are %s", name, strings.Join(known, ", "))
		}
		if slices.ContainsFunc(all[i].targets, func(t target) bool { return t.of == plainHop }) {
			names = append(names, plainHop)
		}
		names = append(names, all[i].peersOf)
	}
	return slices.DeleteFunc(all, func(w workload) bool { return !slices.Contains(names, w.name) }), nil
}

// measure runs flowd and the peers in turns, so that a change in the machine's
// speed falls on all alike. One whose run fails has no result.
func measure(ctx context.Context, s settings, w workload, all *report) (results []result, err error) {
	contenders := []contender{{name: flowdName, run: w.flowd, needs: w.needs, runs: w.runs}}
	if s.peers {
		contenders = append(contenders, w.peers...)
	}
	contenders = slices.DeleteFunc(contenders, func(c contender) bool {
		hint := c.missing(s)
		all.note(hint)
		return hint != ""
	})
	runs, failed := make([][]figures, len(contenders)), make([]error, len(contenders))
	for run := range max(s.runs, w.runs) {
		for i, c := range contenders {
			if run >= max(s.runs, c.runs) || failed[i] != nil || ctx.Err() != nil {
				continue
			}
			label := fmt.Sprintf("%s, %s, run %d", w.name, c.name, run+1)
			count := max(1, int(float64(s.count)*cmp.Or(w.scale, 1)*cmp.Or(c.scale, 1)))
			began := time.Now()
			measured, err := runTrial(ctx, s, label, count, c.run)
			// What this run left unwritten must not slow the next one.
			syscall.Sync()
			if err != nil {
				failed[i] = fmt.Errorf("%s: %w", label, err)
				fmt.Fprintf(os.Stderr, "%s: failed\n", label)
				continue
			}
			fmt.Fprintf(os.Stderr, "%s (%s): %s\n", label, time.Since(began).Round(time.Second), measured)
			runs[i] = append(runs[i], measured)
		}
	}
	for i, c := range contenders {
		if failed[i] == nil {
			results = append(results, result{c.name, medians(runs[i])})
		}
	}
	return results, errors.Join(failed...)
}

// timeSync returns the median time to append to a file and sync it.
func timeSync(dir string) (time.Duration, error) {
	file, err := os.Create(filepath.Join(dir, "fsync"))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	times := make([]time.Duration, 101)
	for i := range times {
		began := time.Now()
		if _, err := file.Write(make([]byte, 300)); err != nil {
			return 0, err
		}
		if err := file.Sync(); err != nil {
			return 0, err
		}
		times[i] = time.Since(began)
	}
	return percentile(times, 50).Round(time.Microsecond), nil
}
