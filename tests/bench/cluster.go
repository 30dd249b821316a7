package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/flowd/flowd/tests/servers"
)

const (
	// clusterCall is how long the app takes, and clusterWorkers how many calls each daemon makes at a time.
	// With more, six servers and daemons on two cores would measure the CPU.
	clusterCall    = 20 * time.Millisecond
	clusterWorkers = 2
	oneDaemon      = "one daemon"
)

// scaleOut is ten seconds of work for each daemon.
func scaleOut() workload {
	return workload{
		name:    "cluster",
		about:   fmt.Sprintf("queue, an app that takes %s, queue; 3 daemons of %d workers on 3 NATS servers", clusterCall, clusterWorkers),
		scale:   10 * 3 * clusterWorkers / clusterCall.Seconds() / fullCount,
		flowd:   clusterHop(3),
		peers:   []contender{{name: oneDaemon, run: clusterHop(1), scale: 1.0 / 3}},
		targets: []target{{metric: rate, least: 2.7, of: oneDaemon}},
	}
}

func clusterHop(daemons int) runner {
	return func(t *trial) (figures, error) {
		nats, err := servers.StartNATS(servers.NATSOptions{Servers: 3})
		if err != nil {
			return nil, err
		}
		defer nats.Close()
		app := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(clusterCall) }))
		defer app.Close()
		flow := fmt.Sprintf(hopFlow,
			fmt.Sprintf("broker {\nurls = [\"%s\"]\nreplicas = 3\n}", strings.Join(nats.URLs(), `", "`)), "",
			fmt.Sprintf("concurrency = %d\nhandler \"http\" {\nurl = %q\ninto = \"app\"\n}", clusterWorkers, app.URL))

		fleet, processes := make([]*daemon, daemons), make([]*process, daemons)
		for i := range fleet {
			if fleet[i], err = t.startFlowd(flow, nil); err != nil {
				return nil, err
			}
			processes[i] = fleet[i].process
		}
		first := fleet[0]
		if err := first.fill("queue.in", nil); err != nil {
			return nil, err
		}
		began := time.Now()
		for _, d := range fleet {
			if err := d.api.Start(t.ctx, "listener.hop"); err != nil {
				return nil, d.explain(err)
			}
		}
		// A status costs each daemon some work, so it is asked for less often than elsewhere.
		if err := first.await(10*pollInterval, func() (int64, error) {
			status, err := first.api.Status(t.ctx)
			return status.Queues["in"].Depth, err
		}); err != nil {
			return nil, err
		}
		measured, err := throughput(t.count, began, processes...)
		if err != nil {
			return nil, err
		}
		return measured, first.check(newChecker(t.count, unchanged, nil))
	}
}
