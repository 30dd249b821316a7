package main

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAnEarlyOrderIsAFault(t *testing.T) {
	sent, delays := time.Date(2030, 1, 1, 0, 0, 0, 5, time.UTC), spread{time.Second, 5 * time.Second}
	line := fmt.Sprintf("%s %s\n", sent.Format(time.RFC3339Nano), newOrder(1).json())
	for waited, want := range map[time.Duration]string{
		3918 * time.Millisecond: "order 1 came 1ms early []",
		3921 * time.Millisecond: "<nil> [2ms]",
	} {
		p := &printout{check: newChecker(2, unchanged, nil)}
		err := p.read(strings.NewReader(line), func() time.Time { return sent.Add(waited) }, delays.due)
		var late []time.Duration
		for _, a := range p.arrivals {
			late = append(late, a.late)
		}
		if got := fmt.Sprint(err, late); got != want {
			t.Errorf("after %s: got %s, want %s", waited, got, want)
		}
	}
}
