package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

type metric int

const (
	messages metric = iota
	rate
	medianLatency
	tailLatency
	peakMemory
	idleMemory
	idleCPU
	readyTime
	// messageCPU leaves out plugins, and the benchmark's own clients.
	messageCPU
	totalTime
)

func (m metric) describe() (name, unit string) {
	all := [...][2]string{
		messages: {"messages", ""}, rate: {"rate", "/s"},
		medianLatency: {"median", " µs"}, tailLatency: {"99th percentile", " µs"},
		peakMemory: {"peak memory", " MB"}, idleMemory: {"memory", " MB"},
		idleCPU: {"CPU", "% of a core"}, readyTime: {"start to ready", " ms"},
		messageCPU: {"server's CPU time", " µs a message"}, totalTime: {"time", " ms"},
	}
	return all[m][0], all[m][1]
}

func (m metric) format(value float64) string {
	_, unit := m.describe()
	if value < 100 {
		return fmt.Sprintf("%.3g%s", value, unit)
	}
	return humanize.Comma(int64(math.Round(value))) + unit
}

// figures are what a run measured, in their metrics' units.
type figures map[metric]float64

func (f figures) String() string {
	var parts []string
	for _, m := range slices.Sorted(maps.Keys(f)) {
		name, _ := m.describe()
		parts = append(parts, name+" "+m.format(f[m]))
	}
	return strings.Join(parts, ", ")
}

func (f figures) withLatencies(times []time.Duration) figures {
	f[medianLatency] = percentile(times, 50).Seconds() * 1e6
	f[tailLatency] = percentile(times, 99).Seconds() * 1e6
	return f
}

// percentile sorts values, and returns the least that so many percent of them do not exceed.
func percentile[Value cmp.Ordered](values []Value, percent int) Value {
	slices.Sort(values)
	return values[(len(values)*percent+99)/100-1]
}

func medians(runs []figures) figures {
	values := map[metric][]float64{}
	for _, run := range runs {
		for m, value := range run {
			values[m] = append(values[m], value)
		}
	}
	middle := figures{}
	for m, all := range values {
		slices.Sort(all)
		middle[m] = (all[(len(all)-1)/2] + all[len(all)/2]) / 2
	}
	return middle
}
