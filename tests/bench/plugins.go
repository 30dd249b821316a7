package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

// pythonPlugin is the example's path from the root of the checkout.
const pythonPlugin = "examples/plugins/upper-python/upper.py"

func pythonHop(t *trial) (figures, error) {
	program, err := filepath.Abs(pythonPlugin)
	if err != nil {
		return nil, err
	}
	return hop{blocks: fmt.Sprintf(`plugin "upper" { command = [%q] }`, program), listener: `handler "upper.upper" {}`, output: uppercased}.run(t)
}

func needsPython(settings) string {
	if _, err := os.Stat(pythonPlugin); err != nil {
		return "The Python plugin was skipped: run this from the root of the checkout."
	}
	if exec.Command("/usr/bin/python3", "-c", "import grpc, google.protobuf").Run() != nil {
		return "The Python plugin was skipped: apt-get install python3-grpcio python3-protobuf."
	}
	return ""
}

// slowCall is how long the slow plugin takes for a message.
const slowCall = 50 * time.Millisecond

func serveSlowPlugin() {
	wait := api.HandlerFunc(api.Spec{Name: "wait"}, func(context.Context, *struct{}, *api.Message) error {
		time.Sleep(slowCall)
		return nil
	})
	sdk.Serve(sdk.Plugin{Handlers: []api.HandlerType{wait}})
}

// slowPlugin is five seconds of work for each worker. The target is nine tenths
// of what that many workers could do if nothing else took any time.
func slowPlugin(least, workers int) workload {
	concurrency := fmt.Sprint(workers)
	if least < workers {
		concurrency = fmt.Sprint(least, "-", workers)
	}
	ideal := float64(workers) / slowCall.Seconds()
	return workload{
		name:  fmt.Sprint("slow-plugin-", concurrency),
		about: fmt.Sprintf("queue, a plugin that takes %s a message, queue; concurrency %s", slowCall, concurrency),
		scale: 5 * ideal / fullCount,
		flowd: func(t *trial) (figures, error) {
			self, err := os.Executable()
			if err != nil {
				return nil, err
			}
			return hop{
				blocks:   fmt.Sprintf(`plugin "slow" { command = [%q, "slow-plugin"] }`, self),
				listener: fmt.Sprintf("concurrency = %q\nhandler \"slow.wait\" {}", concurrency), output: unchanged,
			}.run(t)
		},
		targets: []target{{metric: rate, least: 0.9 * ideal}},
	}
}
