package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// followMemoryLimit has the garbage collector work harder as the process nears
// its cgroup's limit, which may change while it runs. GOMEMLIMIT overrides it.
func followMemoryLimit(ctx context.Context, log *slog.Logger) {
	const share = 0.8 // The rest is for the program's own pages, and for plugins.
	limit, err := memlimit.Set(memlimit.WithRatio(share), memlimit.WithRefreshInterval(ctx, time.Minute))
	log.Debug("set the memory limit", "bytes", limit, "error", err)
}

// shrinkAfterStart runs shedStartPages beside the daemon, until stop is called.
func shrinkAfterStart(ctx context.Context, log *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var shedding sync.WaitGroup
	shedding.Go(func() { log.Debug("gave back the pages of the start", "error", shedStartPages(ctx)) })
	return func() {
		cancel()
		shedding.Wait()
	}
}
