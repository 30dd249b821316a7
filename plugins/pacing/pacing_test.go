package pacing

import "testing"

func TestHowFarAHeapMayGrow(t *testing.T) {
	for mebibytes, want := range map[uint64]int{0: 400, 8: 200, 16: 100, 48: 100, 64: 75, 96: 50, 4096: 50} {
		if got := heapGrowth(mebibytes << 20); got != want {
			t.Errorf("%d MiB may grow by %d%%, want %d%%", mebibytes, got, want)
		}
	}
}
