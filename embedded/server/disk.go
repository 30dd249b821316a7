package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/flowd/flowd/runtime/broker"
)

// reserveFile only takes up space, which flowd gives itself back when the disk
// has no other. That is enough to start, and to work off or purge what is stored.
const reserveFile = "reserve"

// What is left of a disk at each step of its filling. On one of under 1 GiB
// they are the shares that measure says.
const (
	// nearlyFull refuses new work. At half of it no backlog may grow.
	nearlyFull = 256 << 20
	// margin is kept for checkpoints and trimming. The reserve is twice that.
	margin = 4 << 20
	// fewInodes is nearlyFull for a disk that is running out of files.
	fewInodes = 64
)

// disk says how full the data folder's disk is. A write that fails makes the
// store fail, so work is refused early, while what is stored can be worked off.
type disk struct {
	dir string
	log *slog.Logger
	// unreserved says to keep no reserve.
	unreserved bool

	mu      sync.Mutex
	fresh   time.Time // until when verdict and space hold
	verdict error
	space   broker.Space
	// reserved says that the reserve is whole. If not, it is made after retry.
	reserved bool
	retry    time.Time
}

func (d *disk) room() error {
	_, err := d.look()
	return err
}

func (d *disk) look() (broker.Space, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Until(d.fresh) > 0 {
		return d.space, d.verdict
	}
	before := d.verdict
	d.space, d.verdict = d.measure()
	if before == nil && d.verdict != nil {
		d.log.Warn("refusing new messages", "error", d.verdict)
	} else if before != nil && d.verdict == nil {
		d.log.Info("the disk has room again")
	}
	if d.space.Free > nearlyFull {
		d.fresh = time.Now().Add(20 * time.Millisecond)
	}
	return d.space, d.verdict
}

// exhausted says that next to nothing is free right now, even of the reserve.
func (d *disk) exhausted() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, _ = d.measure() // It frees the reserve if that is needed.
	var stats syscall.Statfs_t
	return syscall.Statfs(d.dir, &stats) == nil && stats.Blocks > 0 && stats.Bavail*uint64(stats.Bsize) < min(margin, stats.Blocks*uint64(stats.Bsize)/16)/8
}

func (d *disk) measure() (broker.Space, error) {
	var stats syscall.Statfs_t
	if err := syscall.Statfs(d.dir, &stats); err != nil {
		return broker.Space{Tight: true}, fmt.Errorf("the data folder %s is not usable: %w", d.dir, err)
	}
	free, total := int64(stats.Bavail*uint64(stats.Bsize)), int64(stats.Blocks*uint64(stats.Bsize))
	limit, kept := min(nearlyFull, total/4), min(margin, total/16)
	space := broker.Space{Free: free - kept, Tight: free < limit/2, Low: limit/2 - kept}
	switch path := filepath.Join(d.dir, reserveFile); {
	case total == 0: // The file system does not say.
		return broker.Space{Free: 1 << 62}, nil
	case free < kept:
		if d.reserved = false; os.Remove(path) == nil {
			return d.measure()
		}
	case free > limit+2*kept && !d.reserved && !d.unreserved && time.Now().After(d.retry):
		if d.reserved = fill(path, 2*kept) == nil; !d.reserved {
			_, d.retry = os.Remove(path), time.Now().Add(time.Minute)
		}
	}
	if free < limit {
		return space, fmt.Errorf("the disk of the data folder is nearly full, with %d MiB free", free>>20)
	}
	if stats.Files > 0 && stats.Ffree < fewInodes {
		return space, fmt.Errorf("the disk of the data folder is nearly full, with room for %d more files", stats.Ffree)
	}
	return space, nil
}

// fill sees to it that a file has that size, even on a disk that compresses.
func fill(path string, size int64) error {
	if info, err := os.Stat(path); err == nil && info.Size() == size {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	noise := make([]byte, 128<<10)
	_, _ = rand.Read(noise) // It never fails.
	for ; size > 0 && err == nil; size -= int64(len(noise)) {
		_, err = file.Write(noise[:min(size, int64(len(noise)))])
	}
	return errors.Join(err, file.Close())
}
