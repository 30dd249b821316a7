package main

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// slack is by how much the power at which a cost grows may pass its job's: for
// caches, sorting and noise. It allows 1.8 times too much over a tenfold step,
// and 3.2 times over a hundredfold one.
const slack = 0.25

// outgrows reports whether a cost has grown faster than its job.
func outgrows(from, to cost, flat bool) bool {
	power := 1 + slack
	if flat {
		power = slack
	}
	// Two sizes of real samples can be too close to tell.
	return to.size >= 3*from.size && float64(to.cpu)/float64(from.cpu) > math.Pow(float64(to.size)/float64(from.size), power)
}

func (st step) outgrows(costs []cost) bool {
	return outgrows(costs[0], costs[1], st.flat) || outgrows(costs[1], costs[2], st.flat)
}

// growthTable prints rows as they are measured.
type growthTable struct {
	out     io.Writer
	heading string
	rows    int
	marked  []string
}

const growthRow = "%-66s %9s %9s %7s %9s %7s %10s %8s %8s %s\n"

func (g *growthTable) add(sc scene, costs [][]cost) {
	size := func(i int) string { return humanize.Comma(int64(sc.axis.sizes[i])) }
	heading := fmt.Sprintf(growthRow, "CPU TIME, BY "+strings.ToUpper(sc.axis.unit), size(0), size(1), "GROWTH", size(2), "GROWTH", "EACH", "MEMORY", "ELAPSED", "")
	if heading != g.heading {
		g.heading = heading
		fmt.Fprint(g.out, "\n", heading)
	}
	for i, st := range sc.steps {
		small, middle, large := costs[i][0], costs[i][1], costs[i][2]
		growth := func(from, to cost) string { return fmt.Sprintf("%.1f×", float64(to.cpu)/float64(from.cpu)) }
		each, mark := brief(float64(large.cpu)/float64(large.size)), ""
		if st.flat {
			each = "flat"
		}
		if st.outgrows(costs[i]) {
			mark = "OUTGROWS ITS JOB"
			g.marked = append(g.marked, sc.label(st))
		}
		g.rows++
		fmt.Fprintf(g.out, growthRow, st.name, brief(small.cpu), brief(middle.cpu), growth(small, middle), brief(large.cpu), growth(middle, large),
			each, fmt.Sprintf("%.0f MB", large.memory), brief(small.wall), mark)
	}
}

func brief[Nanoseconds time.Duration | float64](n Nanoseconds) string {
	value := float64(n)
	for _, unit := range []string{"ns", "µs", "ms"} {
		if value < 999.5 {
			return fmt.Sprintf("%.3g %s", value, unit)
		}
		value /= 1000
	}
	return fmt.Sprintf("%.3g s", value)
}

func (g *growthTable) finish() {
	fmt.Fprintf(g.out, `
A time is for one message, call or command. EACH is the largest size's time for each byte or item, and MEMORY
its peak. A flat job does not grow with the size. ELAPSED is by the clock, at the smallest size.

Of %d cases, %d outgrow their job.
`, g.rows, len(g.marked))
	for _, name := range g.marked {
		fmt.Fprintln(g.out, " ", name)
	}
}
