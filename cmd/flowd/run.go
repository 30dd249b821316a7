package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/embedded/gateway"
	"github.com/flowd/flowd/hcl/loader"
	"github.com/flowd/flowd/runtime/httpapi"
	"github.com/flowd/flowd/runtime/logging"
)

// exitDeadLetters is the exit code of --until-idle if it made dead letters.
const exitDeadLetters = 3

type runner struct {
	// flows are those in force. Once the engine has begun only a reload, and
	// the end, may use them.
	*flows
	load         loader.Options
	dataDir, api string
	watch        bool
	// watched are the inputs of the last flows that were read, good or bad.
	watched   atomic.Pointer[stamps]
	hangups   chan os.Signal
	untilIdle bool
	timeout   time.Duration
	gateway   *gateway.Gateway
	monitor   *monitor
	storage   storage
	// life is the latest.
	life atomic.Pointer[life]
}

func runCommand() *cobra.Command {
	var r runner
	cmd := &cobra.Command{
		Use:   "run PATH...",
		Short: "Run flows",
		Long: `Run the flows in the given files and folders, until SIGTERM or Ctrl-C.
SIGHUP, "flowd reload" and --watch read them again.

With --until-idle, read files and standard input to their end, finish what can
be delivered or awaits a retry, and exit: with 0, or with 3 if anything became
a dead letter. The API is then served only if --api or FLOWD_API is given.`,
		Example: `  flowd run flows/
  flowd run import.hcl --until-idle --timeout 10m < orders.jsonl`,
		Args: arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if r.timeout > 0 && !r.untilIdle {
				return usageError(cmd, errors.New("--timeout needs --until-idle"))
			}
			if r.watch && r.untilIdle {
				return usageError(cmd, errors.New("--watch and --until-idle exclude each other"))
			}
			r.load.Paths = paths
			return r.run(cmd)
		},
	}
	variableFlags(cmd, &r.load)
	cmd.Flags().Var((*filledFlag)(&r.dataDir), "data-dir", "the `folder` for messages and state (default the flowd block's data_dir, else flowd-data)")
	cmd.Flags().BoolVar(&r.watch, "watch", false, "reload when the files change")
	cmd.Flags().BoolVar(&r.untilIdle, "until-idle", false, "exit once there is nothing left to do")
	cmd.Flags().Var((*durationFlag)(&r.timeout), "timeout", "with --until-idle, stop and fail after this long")
	return cmd
}

// run takes all that can be refused before any message moves, and gives it
// back in reverse.
func (r *runner) run(cmd *cobra.Command) (err error) {
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	// A closed pipe on standard output is the stdout handler's failure.
	signal.Ignore(syscall.SIGPIPE)
	if !r.untilIdle {
		r.hangups = make(chan os.Signal, 1)
		signal.Notify(r.hangups, syscall.SIGHUP)
	}
	if address, given := apiAddress(cmd); given {
		r.api = address
	}
	if r.flows = newFlows(cmd); r.untilIdle && isTerminal(r.stderr) {
		r.stderr = overBar{r.stderr}
		r.log = logging.New(r.stderr)
	}
	defer func() { r.close() }() // A reload replaces the flows.
	if err := r.readInto(ctx, r.flows); err != nil {
		return reportMistakes(cmd, err)
	}
	daemon := r.definition.Daemon
	r.configureLogs(daemon)
	r.watched.Store(&r.inputs)

	if r.monitor, err = r.startMonitor(ctx); err != nil {
		return err
	}
	defer r.monitor.close()
	starting := ctx
	if r.timeout > 0 && r.definition.Broker.Clustered() { // Its servers are waited for.
		var cancel context.CancelFunc
		starting, cancel = context.WithTimeoutCause(ctx, r.timeout, fmt.Errorf("the cluster's store was out of reach for %s", r.timeout))
		defer cancel()
	}
	if r.storage, err = r.openStorage(starting); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, r.storage.Close()) }()

	var door *httpapi.Server
	if r.api != "" || !r.untilIdle {
		if door, err = r.listenForAPI(daemon.API); err != nil {
			return err
		}
		defer func() { _ = door.Close(ctx) }() // For a failed start: serve closes it first.
	}
	if r.gateway, err = r.listenForNATS(); err != nil {
		return err
	}
	defer r.gateway.Close() // For a failed start: serve closes it first.
	if err := r.configurePlugins(ctx); err != nil {
		return err
	}
	e, err := r.prepare(starting)
	if err != nil {
		return err
	}
	r.life.Store(e)
	err = r.serve(ctx, cmd, door)
	e = r.life.Load()
	if err = errors.Join(err, e.Close()); err == nil && r.untilIdle && e.DeadLettered() > 0 {
		return &exitError{code: exitDeadLetters, err: fmt.Errorf("made %s", plural(int(e.DeadLettered()), "dead letter"))}
	}
	return err
}

// readInto reads the files, and lets the flags win over them.
func (r *runner) readInto(ctx context.Context, f *flows) error {
	if err := f.read(ctx, r.load); err != nil {
		return err
	}
	daemon := &f.definition.Daemon
	daemon.DataDir, daemon.API = cmp.Or(r.dataDir, daemon.DataDir), cmp.Or(r.api, daemon.API)
	if f.definition.Broker.Clustered() {
		// A message in one daemon's memory would be lost when another stops.
		for _, d := range f.definition.Destinations {
			d.Persistent = true
		}
		f.unusedDir, daemon.DataDir = daemon.DataDir, ""
	}
	return nil
}
