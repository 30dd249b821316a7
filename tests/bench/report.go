package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

const flowdName = "flowd"

// contender is flowd or a peer, set up for one workload.
type contender struct {
	name string
	run  runner
	// scale is its share of the workload's messages; 0 is 1.
	scale float64
	// runs is how many to take the median of, unless -runs asks for more.
	runs int
	// needs, if set, says how to get what the contender lacks, or "".
	needs func(settings) string
}

// given returns the contender with that share of the messages.
func (c contender) given(share float64) contender {
	c.scale = share
	return c
}

func (c contender) missing(s settings) string {
	if c.needs == nil {
		return ""
	}
	return c.needs(s)
}

// target bounds a figure of flowd's, by either least or most.
type target struct {
	metric      metric
	least, most float64
	// of names the peer, or plainHop, whose figure the bound is a multiple of.
	// Without it the bound is in the metric's unit.
	of string
	// or, if set, is a second way to meet the target.
	or *target
}

type result struct {
	contender string
	figures   figures
}

func byContender(results []result) map[string]figures {
	by := map[string]figures{}
	for _, result := range results {
		by[result.contender] = result.figures
	}
	return by
}

// report gathers the results, and judges them.
type report struct {
	// results are by workload. flowd's comes first.
	results               map[string][]result
	rows, verdicts, notes []string
}

func (r *report) note(text string) {
	if text != "" && !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}

func (r *report) add(w workload, results []result) {
	for _, lent := range r.results[w.peersOf] {
		if lent.contender != flowdName {
			results = append(results, lent)
		}
	}
	if r.results == nil {
		r.results = map[string][]result{}
	}
	r.results[w.name] = results
	by := byContender(results)
	by[plainHop] = byContender(r.results[plainHop])[flowdName]
	own := by[flowdName]

	for _, result := range results {
		rest := maps.Clone(result.figures)
		cells := []string{w.name, result.contender}
		for _, m := range []metric{messages, rate, peakMemory} {
			cell := "-"
			if value, ok := rest[m]; ok {
				cell = m.format(value)
			}
			cells = append(cells, cell)
			delete(rest, m)
		}
		against, label := result.figures, "it"
		if result.contender == flowdName {
			against, label = by[plainHop], "the hop"
		}
		ratio := "-"
		if own[rate] > 0 && against[rate] > 0 {
			ratio = fmt.Sprintf("%.2f× %s", own[rate]/against[rate], label)
		}
		r.rows = append(r.rows, strings.Join(append(cells, ratio, rest.String()), "\t"))
	}
	for i, t := range w.targets {
		about := w.about
		if i > 0 {
			about = ""
		}
		verdict := t.judge(own, by[t.of])
		if t.or != nil && !strings.HasSuffix(verdict, "\tmet") {
			r.verdicts = append(r.verdicts, strings.Join([]string{w.name, verdict, about}, "\t"))
			verdict, about = "or "+t.or.judge(own, by[t.or.of]), ""
		}
		r.verdicts = append(r.verdicts, strings.Join([]string{w.name, verdict, about}, "\t"))
	}
}

// judge returns the cells for the target, what was measured, and the verdict.
func (t target) judge(own, other figures) string {
	name, _ := t.metric.describe()
	format := t.metric.format
	value, measured := own[t.metric]
	if t.of != "" {
		format = func(ratio float64) string { return fmt.Sprintf("%.2f×", ratio) }
		value, measured = value/other[t.metric], measured && other[t.metric] > 0
	}
	goal, met := name+" at least "+format(t.least), value >= t.least
	if t.most > 0 {
		goal, met = name+" at most "+format(t.most), value <= t.most
	}
	goal = strings.TrimSpace(goal + " " + t.of)
	switch {
	case !measured:
		return goal + "\t-\tnot measured"
	case met:
		return goal + "\t" + format(value) + "\tmet"
	}
	return goal + "\t" + format(value) + "\tMISSED"
}

func (r *report) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, line := range slices.Concat(
		[]string{"WORKLOAD\tON\tMESSAGES\tRATE\tPEAK MEMORY\tFLOWD'S RATE IS\tALSO"}, r.rows,
		[]string{"", "WORKLOAD\tTARGET\tMEASURED\tVERDICT\tWHAT IT IS"}, r.verdicts,
		[]string{""}, r.notes,
	) {
		fmt.Fprintln(table, line)
	}
	return table.Flush()
}
