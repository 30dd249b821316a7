package chaos

import (
	"crypto/rand"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

var outages = flag.Int("outages", 0, "how often to take the disk or the descriptors from a daemon, in each way (1, or 20)")

// What a daemon logs when its store has failed, and when that is open again.
const storeFailed, storeIsBack = "has no store", "has its store again"

// outage is a way to make a store fail. harm is called until it has.
type outage struct {
	cause      string
	harm, heal func(*rig.Daemon)
}

func (v *volume) filling() outage {
	return outage{"no space left on device", func(d *rig.Daemon) {
		v.fill()
		// flowd may refuse all else in time, but not a new subscription.
		_, _ = d.Client.Receive(v.t.Context(), control.Receive{From: "topic.spare", Subscription: rand.Text(), Max: 1})
	}, func(*rig.Daemon) { v.free() }}
}

// outlast expects one process to go on after each, with every promise kept.
func outlast(v *volume, kinds ...outage) {
	t, random := v.t, dice()
	w := New(t, Options{Seed: *seed, Pace: size(0, 100*time.Millisecond, 30*time.Millisecond), Blocks: `topic "spare" {}`})
	d := w.Start("--data-dir", v.data)
	for _, o := range slices.Repeat(kinds, size(*outages, 1, 20)) {
		w.AwaitProgress(20)
		nap(random, 300*time.Millisecond)
		before, over := len(d.Log()), w.Fault()
		rig.Eventually(t, "the store to fail with "+o.cause, func() bool {
			o.harm(d)
			log := d.Log()[before:]
			return strings.Contains(log, storeFailed) && strings.Contains(log, o.cause)
		})
		nap(random, size(0, 200*time.Millisecond, time.Second))
		o.heal(d)
		rig.Eventually(t, "the store to be back", func() bool {
			log := d.Log()
			return strings.LastIndex(log, storeIsBack) > strings.LastIndex(log, storeFailed) && d.Client.Ready(t.Context()) == nil
		})
		over()
	}
	w.AwaitProgress(100)
	w.Finish().Require(t)
}

func TestADaemonOutlastsFailedWrites(t *testing.T) {
	t.Parallel()
	v := newExt4(t, t.TempDir(), 64)
	outlast(v, v.filling(),
		outage{"operation not permitted", func(*rig.Daemon) { v.freeze(true) }, func(*rig.Daemon) { v.freeze(false) }},
		outage{"too many open files", func(d *rig.Daemon) { limitFiles(d, 3) }, func(d *rig.Daemon) { limitFiles(d, 4096) }},
	)
}

func TestADaemonOutlastsAFullTmpfs(t *testing.T) {
	onlyLong(t)
	v := newTmpfs(t, 128)
	outlast(v, v.filling())
}

// The folder's path then leads to the disk below, where flowd must not start anew.
func TestADaemonWaitsForAVolumeThatHasGone(t *testing.T) {
	t.Parallel()
	v := newExt4(t, t.TempDir(), 64)
	d := rig.NewSite(t, `
queue "in" {}
source "http" "in" {
  listen = "127.0.0.1:0"
  path   = "/"
  handler "send" { to = queue.in }
}`).Start("--data-dir", v.data)
	address := d.Address("source.in")
	post := func(body string, want int) {
		t.Helper()
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Post("http://"+address, "text/plain", strings.NewReader(body))
		rig.Must(t, err)
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%s was answered with %s", body, response.Status)
		}
	}
	post("a", http.StatusAccepted)
	v.cutPower(func() {})
	post("b", http.StatusServiceUnavailable)
	d.AwaitLog(storeFailed)
	rig.Eventually(t, "flowd to let go of the volume", func() bool { return unix.Unmount(v.dir, 0) == nil })
	d.AwaitLog("the data folder .* has gone")
	post("c", http.StatusServiceUnavailable)
	rig.Must(t, v.mount())
	awaitReady(d)
	post("d", http.StatusAccepted)
	if got := fmt.Sprint(d.Drain("queue.in")); got != "[a d]" {
		t.Errorf("got %s", got)
	}
}
