package main

import (
	"context"
	"log/slog"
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
