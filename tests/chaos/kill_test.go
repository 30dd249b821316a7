package chaos

import (
	"syscall"
	"testing"
	"time"

	"github.com/flowd/flowd/tests/rig"
)

// killRepeatedly kills a lone daemon as it starts, works, reloads and stops, and
// leaves one running.
func killRepeatedly(t *testing.T, w *Workload, times int) {
	random, moments := dice(), map[string]int{}
	// How long these took the last time, so that kills spread over them on any machine.
	var starting, reloading time.Duration
	for kill := 0; kill < times; kill++ {
		moment := []string{"at work", "in a reload", "in start-up", "at work", "in a stop", "at work", "in start-up", "in a reload"}[kill%8]
		if moments[moment]++; kill%100 == 99 {
			t.Logf("%s %+v", clock(time.Now()), w.Counts())
		}
		if moment == "in start-up" {
			d := w.Site.Launch()
			nap(random, starting)
			w.Kill(d)
			continue
		}
		began := time.Now()
		d := w.Start()
		starting = time.Since(began)
		if nap(random, 400*time.Millisecond); kill%16 == 3 {
			nap(random, 3*time.Second) // Long enough to trim, and for deadlines to come due.
		}
		switch moment {
		case "in a reload":
			if reloading == 0 || random.IntN(4) == 0 {
				began = time.Now()
				reload(w, d)
				reloading = time.Since(began)
			}
			w.Edit()
			rig.Must(t, d.Process().Signal(syscall.SIGHUP))
			nap(random, reloading)
		case "in a stop":
			over := w.Fault()
			rig.Must(t, d.Process().Signal(syscall.SIGTERM))
			nap(random, reloading/2)
			if code := d.End(syscall.SIGKILL); code > 0 {
				t.Fatalf("flowd stopped with %d:\n%s", code, d.Log())
			} else if code == 0 {
				moments[moment]--
				times++ // It came too late.
			}
			over()
			continue
		}
		w.Kill(d)
	}
	t.Logf("kills: %v", moments)
	w.Start()
	w.AwaitProgress(100)
}

func reload(w *Workload, daemons ...*rig.Daemon) {
	w.Edit()
	for _, d := range daemons {
		_, err := d.Client.Reload(d.T.Context())
		rig.Must(d.T, err)
	}
}

func TestPromisesHoldThroughKills(t *testing.T) {
	t.Parallel()
	w := New(t, Options{Seed: *seed})
	killRepeatedly(t, w, size(*kills, 5, 1000))
	w.Finish().Require(t)
}

// With no fault in the ledger, nothing at all may be repeated or dropped.
func TestCleanStopsAndReloadsRepeatNothing(t *testing.T) {
	times := size(*stops, 0, 100)
	if times == 0 {
		t.Skip("this is for -long or -stops")
	}
	t.Parallel()
	w, random := New(t, Options{Seed: *seed}), dice()
	d := w.Start()
	for stop := range times {
		if nap(random, 500*time.Millisecond); stop%2 == 0 {
			reload(w, d)
		} else {
			d.Stop()
			d = w.Start()
		}
	}
	w.AwaitProgress(100)
	w.Finish().Require(t)
}
