package chaos

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/flowd/flowd/tests/rig"
)

// gauge is something that a daemon must not use ever more of.
type gauge struct {
	name, metric string
	// unit divides the metric.
	unit float64
	// slack is how far it may rise, besides a twentieth.
	slack float64
}

var (
	disk       = gauge{"disk, MB", "", 1e6, 1}
	goroutines = gauge{"goroutines", "go_goroutines", 1, 5}
	gauges     = []gauge{
		{"resident memory, MB", "process_resident_memory_bytes", 1e6, 3},
		{"heap, MB", "go_memstats_next_gc_bytes", 1e6, 1},
		goroutines,
		{"descriptors", "process_open_fds", 1, 5},
		disk,
	}
)

// levels has each gauge's samples, evenly spaced.
type levels map[gauge][]float64

const samples = 120

// watch samples a daemon for a time. It calls between after each sample.
func watch(d *rig.Daemon, duration time.Duration, between func(sample int)) levels {
	d.T.Helper()
	all, began := levels{}, time.Now()
	web := http.Client{Timeout: rig.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	for sample := range samples {
		time.Sleep(time.Until(began.Add(duration * time.Duration(sample+1) / samples)))
		response, err := web.Get("http://" + d.API + "/metrics")
		rig.Must(d.T, err)
		page, err := io.ReadAll(response.Body)
		rig.Must(d.T, err)
		rig.Must(d.T, response.Body.Close())
		for _, g := range gauges {
			value := float64(d.DiskUse())
			if g != disk {
				match := regexp.MustCompile(`(?m)^` + g.metric + ` (\S+)$`).FindSubmatch(page)
				if match == nil {
					d.T.Fatalf("the metrics lack %s", g.metric)
				}
				value, err = strconv.ParseFloat(string(match[1]), 64)
				rig.Must(d.T, err)
			}
			all[g] = append(all[g], value/g.unit)
		}
		between(sample)
	}
	return all
}

// thirds returns the median of each third of some samples.
func thirds(values []float64) (medians []float64) {
	for third := range slices.Chunk(values, len(values)/3) {
		medians = append(medians, slices.Sorted(slices.Values(third))[len(third)/2])
	}
	return medians
}

// rising returns the gauges that are higher in the last third of the time than
// in the second. The first is for warming up.
func (l levels) rising() (found []gauge) {
	for _, g := range gauges {
		if values, has := l[g]; has && thirds(values)[2] > thirds(values)[1]*1.05+g.slack {
			found = append(found, g)
		}
	}
	return found
}

func (l levels) String() (text string) {
	for _, g := range gauges {
		text += fmt.Sprintf("\n%s: %.1f in the three thirds, at most %.1f", g.name, thirds(l[g]), slices.Max(l[g]))
	}
	return text
}

// require fails the test unless all gauges but those that may rise level off.
func (l levels) require(t *testing.T, mayRise ...gauge) {
	t.Helper()
	t.Log(l)
	for _, g := range l.rising() {
		if !slices.Contains(mayRise, g) {
			t.Errorf("%s did not level off: %.1f", g.name, l[g])
		}
	}
}

func TestALeakIsToldFromWarmingUpAndFromSawteeth(t *testing.T) {
	for name, test := range map[string]struct {
		at    func(sample float64) float64
		rises bool
	}{
		"a leak":         {func(s float64) float64 { return 30 + s/10 }, true},
		"a late leak":    {func(s float64) float64 { return max(30, s-60) }, true},
		"warming up":     {func(s float64) float64 { return min(s, 45) }, false},
		"sawteeth":       {func(s float64) float64 { return float64(int(s) % 10 * 8) }, false},
		"rising, jagged": {func(s float64) float64 { return float64(int(s)%10*8) + s/4 }, true},
	} {
		all := levels{}
		for sample := range samples {
			all[disk] = append(all[disk], test.at(float64(sample)))
		}
		if rises := len(all.rising()) > 0; rises != test.rises {
			t.Errorf("%s: it rises is %t", name, rises)
		}
	}
}

// soakFor runs the workload on one daemon, with a reload now and then.
func soakFor(w *Workload, duration time.Duration) levels {
	d := w.Start()
	return watch(d, duration, func(sample int) {
		if sample%2 == 1 {
			reload(w, d)
		}
	})
}

func TestUseLevelsOffInASoak(t *testing.T) {
	duration := size(*soak, 0, 30*time.Minute)
	if duration == 0 {
		t.Skip("this is for -long or -soak")
	}
	t.Parallel()
	// What is bounded must reach its bound in the first third: the tables of ids,
	// and each stream's last block, which JetStream caches and compacts at 2 MiB.
	w := New(t, Options{Seed: *seed, Pace: 500 * time.Millisecond, Padding: 24_000, Window: max(duration/10, time.Minute)})
	soakFor(w, duration).require(t)
	w.Finish().Require(t)
}
