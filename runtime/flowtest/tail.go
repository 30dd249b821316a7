package flowtest

import (
	"slices"
	"strings"
	"sync"
)

// tailLines is how much of a test's log is kept.
const tailLines = 200

// tail keeps the last lines of a log, each of which is one write.
type tail struct {
	mu     sync.Mutex
	lines  []string
	sealed bool
}

func (t *tail) Write(line []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.sealed {
		t.lines = append(slices.Delete(t.lines, 0, max(0, len(t.lines)-tailLines+1)), string(line))
	}
	return len(line), nil
}

// seal drops what is logged from now on, which is only about the test's end.
func (t *tail) seal() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sealed = true
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(t.lines, "")
}
