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
	"github.com/flowd/flowd/embedded/server"
	"github.com/flowd/flowd/hcl/loader"
	"github.com/flowd/flowd/runtime/bridge"
	"github.com/flowd/flowd/runtime/engine"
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
	daemon, log := r.definition.Daemon, r.log.Logger()
	r.configureLogs(daemon)
	r.watched.Store(&r.inputs)

	if r.monitor, err = r.startMonitor(ctx, daemon.DataDir); err != nil {
		return err
	}
	defer r.monitor.close()
	broker, err := server.Start(server.Options{Dir: daemon.DataDir, Log: log, Check: refuseDamage(daemon.DataDir)})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, broker.Close()) }()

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
	options := engine.Options{Config: r.engineConfig(), Broker: broker, Wheel: r.wheel, Log: log, Observers: r.monitor.observers, UntilIdle: r.untilIdle}
	if !r.untilIdle {
		options.Reread = r.reread
	}
	e, err := engine.Prepare(ctx, options)
	if err != nil {
		return err
	}
	err = r.serve(ctx, cmd, e, door)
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
	return nil
}

// serve runs the engine until there is a reason to stop, and drains it. The API
// closes last, so that the app beside flowd can publish to the end.
func (r *runner) serve(ctx context.Context, cmd *cobra.Command, e *engine.Engine, door *httpapi.Server) error {
	log := r.log.Logger()
	reloading, stopReloading := context.WithCancel(ctx)
	err := e.Begin()
	if err == nil {
		r.monitor.engine.Store(e)
		if r.gateway != nil {
			r.gateway.Serve(bridge.New(e))
			log.Info("listening", "nats", r.gateway.Addr())
		}
		if door != nil {
			door.Serve(e)
			log.Info("ready", "api", door.Addr())
		}
		go r.keepReloading(reloading, e)
		err = r.await(ctx, cmd, e)
	}
	stopReloading() // Drain waits for a reload that is under way.
	limit := e.Definition().Daemon.ShutdownTimeout
	if ctx.Err() != nil {
		log.Info("stopping")
	}
	draining, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), limit, fmt.Errorf("work was still in flight after the shutdown_timeout of %s", limit))
	defer cancel()
	if err = errors.Join(err, e.Drain(draining)); door != nil {
		err = cmp.Or(err, door.Close(draining))
	}
	r.gateway.Close()
	return err
}

func (r *runner) await(ctx context.Context, cmd *cobra.Command, e *engine.Engine) error {
	if !r.untilIdle {
		select {
		case <-ctx.Done():
		case <-e.Failed():
		}
		return nil
	}
	defer showWork(cmd, e)()
	waiting := ctx
	if r.timeout > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, r.timeout)
		defer cancel()
	}
	switch err := e.AwaitIdle(waiting); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted before it was idle: %s", e.Unfinished())
	case waiting.Err() != nil:
		return fmt.Errorf("not idle after %s: %s", r.timeout, e.Unfinished())
	}
	return nil // The store has failed, and Close says why.
}
