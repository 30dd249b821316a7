package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flowd/flowd/plugins/protocol"
)

// process is one life of a plugin's program, with its connection.
type process struct {
	*child
	plugin      *Plugin
	session     *plugin.Client
	client      protocol.PluginClient
	description *protocol.DescribeResponse

	inFlight  atomic.Int64 // Calls under way.
	used      atomic.Bool  // It has been given a message, or a source to run.
	succeeded atomic.Bool  // It has handled a message well.
	handlers  sync.Map     // A handler's id, to the *opening of it here.
}

// crash is the error of a call during which the process died or was killed.
type crash struct{ error }

func (c crash) Unwrap() error { return c.error }

func isCrash(err error) bool {
	_, ok := errors.AsType[crash](err)
	return ok
}

// greet reads what the process offers, and gives it the plugin's config.
func (proc *process) greet(ctx context.Context) error {
	err := proc.call(ctx, proc.plugin.timing.start, func(ctx context.Context) (err error) {
		proc.description, err = proc.client.Describe(ctx, &protocol.DescribeRequest{})
		return err
	})
	if err != nil {
		return fmt.Errorf("it does not answer as a flowd plugin: %w", err)
	}
	if config := proc.plugin.config.Load(); config != nil {
		return proc.configure(ctx, config)
	}
	return nil
}

func (proc *process) configure(ctx context.Context, config *protocol.Config) error {
	return proc.ask(ctx, func(ctx context.Context) (*protocol.Verdict, error) { return proc.client.Configure(ctx, config) })
}

// ask makes a call that is answered with a verdict.
func (proc *process) ask(ctx context.Context, rpc func(context.Context) (*protocol.Verdict, error)) error {
	var verdict *protocol.Verdict
	err := proc.call(ctx, proc.plugin.timeLeft(ctx), func(ctx context.Context) (err error) {
		verdict, err = rpc(ctx)
		return err
	})
	if err != nil {
		return proc.plugin.named(err)
	}
	return verdict.Err()
}

// call runs rpc, which has the given time and then the grace. If it takes
// longer, or fails, the process is killed and the error is a crash. ctx can
// cancel the call, but its deadline does not: the plugin is told of that, and
// is expected to answer.
func (proc *process) call(ctx context.Context, limit time.Duration, rpc func(context.Context) error) error {
	proc.inFlight.Add(1)
	defer proc.inFlight.Add(-1)
	callCtx, cancel := context.WithCancel(proc.life)
	defer cancel()
	defer whenCancelled(ctx, cancel)()
	overdue := time.AfterFunc(limit+proc.plugin.timing.grace, func() {
		proc.kill(fmt.Errorf("it hung: a call with a time limit of %s was not answered, so it was killed", limit.Round(time.Millisecond)))
	})
	defer overdue.Stop()

	switch err := rpc(callCtx); {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case proc.plugin.life.Err() != nil:
		return errClosed
	default:
		return proc.broke(err)
	}
}

// whenCancelled runs f if ctx is cancelled, but not if its deadline passes.
func whenCancelled(ctx context.Context, f func()) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			f()
		}
	})
}

// broke kills a process on which a call failed with err, and returns the crash.
func (proc *process) broke(err error) error {
	switch status.Code(err) {
	case codes.Unavailable, codes.Canceled:
		// The connection is lost. If the program is ending, its exit says more.
		select {
		case <-proc.life.Done():
		case <-time.After(proc.plugin.timing.grace):
		}
	case codes.ResourceExhausted:
		err = fmt.Errorf("its answer is far too large: %w", err)
	}
	proc.kill(fmt.Errorf("it broke the protocol, so it was killed: %w", err))
	return crash{context.Cause(proc.life)}
}

// stop asks a live process to exit, kills it if it does not, and waits until
// it is gone. It returns why the process ended.
func (proc *process) stop() error {
	overdue := time.AfterFunc(proc.plugin.timing.grace, func() { proc.kill(errClosed) })
	defer overdue.Stop()
	proc.session.Kill()
	<-proc.gone
	return context.Cause(proc.life)
}
