package server

import (
	"fmt"
	"sync"
	"syscall"
	"time"
)

// disk says when the data folder's disk is nearly full. A write that fails
// for lack of space breaks its stream until a restart, so new work is refused
// early, while what is stored can still be worked off.
type disk struct {
	dir string

	mu      sync.Mutex
	checked time.Time
	verdict error
}

func (d *disk) room() error {
	const (
		interval = 20 * time.Millisecond
		reserve  = 256 << 20 // or a quarter of a small disk
	)
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.checked) < interval {
		return d.verdict
	}
	d.checked, d.verdict = time.Now(), nil
	var stats syscall.Statfs_t
	if err := syscall.Statfs(d.dir, &stats); err != nil {
		d.verdict = fmt.Errorf("the data folder %s is not usable: %w", d.dir, err)
		return d.verdict
	}
	free, total := stats.Bavail*uint64(stats.Bsize), stats.Blocks*uint64(stats.Bsize)
	if free < min(reserve, total/4) {
		d.verdict = fmt.Errorf("the disk of the data folder is nearly full, with %d MiB free", free>>20)
	}
	return d.verdict
}
