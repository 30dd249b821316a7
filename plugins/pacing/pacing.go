// Package pacing paces the garbage collector, for the daemon and for plugins
// alike: both keep little, and allocate for each message.
package pacing

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Collector sets how far the heap grows between collections, until ctx ends.
// A small heap would be collected many times a second. Most of a large one is
// buffers and tables of keys, which have no pointers and so cost a
// collection little. GOGC overrides it.
func Collector(ctx context.Context) {
	if ctx.Err() != nil || os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	if growth := heapGrowth(samples[0].Value.Uint64()); growth != int(samples[1].Value.Uint64()) {
		debug.SetGCPercent(growth) // It stops the world.
	}
	// Nothing refers to this object, so the next collection calls again.
	runtime.AddCleanup(new(*byte), Collector, ctx)
}

// heapGrowth is by how many percent a heap of that size may grow before it is
// collected: by 16 to 48 MiB, and always by half.
func heapGrowth(live uint64) int {
	// The runtime counts a heap as at least smallest.
	const smallest, least, most = 4 << 20, 16 << 20, 48 << 20
	live = max(live, smallest)
	return int(max(50, 100*min(max(live, least), most)/live)) / 25 * 25
}
