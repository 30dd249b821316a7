package container

import (
	"sync"
	"time"
)

// workers counts a container's workers. A worker is the right to run a job, so
// one is added as soon as work waits and all are busy, up to most, and is
// retired once it has not been needed for a while, down to least.
type workers struct {
	least, most int
	linger      time.Duration

	mu   sync.Mutex
	busy int // changed only by the loop
	// needed[i] is when i+1 workers were last busy at once.
	needed []time.Time
}

func (w *workers) free() int { return w.most - w.busy }

func (w *workers) take() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.busy++; w.busy > len(w.needed) {
		w.needed = append(w.needed, time.Time{})
	}
}

func (w *workers) give(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy--
	w.needed[w.busy] = now
}

func (w *workers) count(now time.Time) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := len(w.needed)
	for n > w.busy && now.Sub(w.needed[n-1]) >= w.linger {
		n--
	}
	return max(n, w.least)
}
