package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// scrapeInterval is far shorter than Prometheus's, so that a short run is scraped too.
const scrapeInterval = 250 * time.Millisecond

func metricsCost() workload {
	const unmeasured = "flowd, metrics off"
	return workload{
		name: "metrics", about: "the hop, scraped four times a second", runs: closeCall,
		flowd:   hop{listener: mapping, scraped: true}.run,
		peers:   []contender{{name: unmeasured, runs: closeCall, run: hop{blocks: "flowd { metrics = false }", listener: mapping}.run}},
		targets: []target{{metric: messageCPU, most: 1.05, of: unmeasured}},
	}
}

// scrapeUntil asks for the metrics, as Prometheus would, until ctx ends.
func (d *daemon) scrapeUntil(ctx context.Context) error {
	for {
		response, err := http.Get("http://" + d.address + "/metrics")
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		if response.Body.Close(); err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("/metrics answered %s", response.Status)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(scrapeInterval):
		}
	}
}
