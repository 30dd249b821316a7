package main

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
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

// paceCollector sets how far the heap grows between collections, until ctx ends.
// A small heap would be collected many times a second. Most of a large one is
// the broker's buffers and tables of keys, which have no pointers and so cost a
// collection little. GOGC overrides it.
func paceCollector(ctx context.Context) {
	if ctx.Err() != nil || os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	if growth := heapGrowth(samples[0].Value.Uint64()); growth != int(samples[1].Value.Uint64()) {
		debug.SetGCPercent(growth) // It stops the world.
	}
	// Nothing refers to this object, so the next collection calls again.
	runtime.AddCleanup(new(*byte), paceCollector, ctx)
}

// heapGrowth is by how many percent a heap of that size may grow before it is
// collected: by 16 to 48 MiB, and always by half.
func heapGrowth(live uint64) int {
	// The runtime counts a heap as at least smallest.
	const smallest, least, most = 4 << 20, 16 << 20, 48 << 20
	live = max(live, smallest)
	return int(max(50, 100*min(max(live, least), most)/live)) / 25 * 25
}
