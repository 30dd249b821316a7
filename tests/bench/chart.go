package main

import (
	"cmp"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// charted are the workloads of the README's chart, with their headings.
var charted = [...]struct{ workload, heading string }{
	{plainHop, "Queue, mapping, queue"},
	{"plugin", "Queue, plugin, queue"},
	{"http-256", "HTTP to a queue, 256 connections"},
	{"file", "File, mapping, file"},
}

// The chart has no background. Its colours stand out from both white and black.
const (
	chartText, chartOwn, chartPeer = "#767b82", "#2f81f7", "#8c959f"

	chartWidth, barStart, barLength, rowHeight = 640, 150, 420, 20
)

func writeChart(path string, results map[string][]result, machine string) error {
	svg, err := drawChart(results, machine)
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(svg), 0o644)
}

// drawChart draws a group of bars for each workload, scaled to its fastest.
func drawChart(results map[string][]result, machine string) (string, error) {
	var body strings.Builder
	y := 0
	text := func(x int, attributes, words string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y+14, attributes, html.EscapeString(words))
	}
	for _, group := range charted {
		bars := results[group.workload]
		if len(bars) < 2 || bars[0].contender != flowdName {
			return "", fmt.Errorf("the chart needs the workload %s, on flowd and a peer", group.workload)
		}
		fastest := slices.MaxFunc(bars, func(a, b result) int { return cmp.Compare(a.figures[rate], b.figures[rate]) }).figures[rate]
		text(0, ` font-weight="bold"`, group.heading)
		for _, bar := range bars {
			y += rowHeight
			name, colour := bar.contender, chartPeer
			if name == flowdName {
				name, colour = name+", synced", chartOwn
			}
			length := max(1, int(math.Round(barLength*bar.figures[rate]/fastest)))
			text(barStart-8, ` text-anchor="end"`, name)
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"14\" fill=\"%s\"/>\n", barStart, y+2, length, colour)
			text(barStart+length+6, "", threeDigits(bar.figures[rate]))
		}
		y += rowHeight * 3 / 2
	}
	text(0, ` font-size="12"`, "Messages a second. Each group has its own scale. "+machine+".")
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="%[3]s" role="img">
<title>Messages a second, of flowd and its peers</title>
%[4]s</svg>
`, chartWidth, y+rowHeight, chartText, &body), nil
}

// threeDigits rounds a rate, as one run tells no more.
func threeDigits(value float64) string {
	unit := math.Pow10(max(0, int(math.Log10(value))-2))
	return humanize.Comma(int64(math.Round(value/unit) * unit))
}
