package chaos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func expectNoFailure(d *rig.Daemon) {
	d.T.Helper()
	if strings.Contains(d.Log(), "level=ERROR") {
		d.T.Fatal("the store has failed, or something else")
	}
}

func awaitReady(d *rig.Daemon) {
	d.T.Helper()
	rig.Eventually(d.T, "flowd to be ready", func() bool { return d.Client.Ready(d.T.Context()) == nil })
}

// Each message of queue.in becomes 16, and then goes on unchanged.
const amplifyingFlow = `
queue "in" {}
queue "many" {}
queue "out" {}

listener "amplify" {
  from       = queue.in
  auto_start = false
  handler "split" { items = [for i in range(16) : text] }
  handler "send" { to = queue.many }
}

listener "pass" {
  from       = queue.many
  auto_start = false
  delivery   = "transacted"
  handler "send" { to = queue.out }
}

listener "sink" {
  from       = queue.out
  auto_start = false
  handler "filter" { keep = false }
}
`

func TestAFullDiskRefusesWorkAndEmptiesItself(t *testing.T) {
	t.Parallel()
	v := newTmpfs(t, 64)
	d := rig.NewSite(t, amplifyingFlow).Start("--data-dir", v.data)
	body := strings.Repeat("x", 16<<10)
	// Others have taken most of it, and flowd's own backlog takes the rest.
	rig.Must(t, os.WriteFile(filepath.Join(v.dir, "others"), make([]byte, size(0, 39<<20, 32<<20)), 0o600))
	var accepted int64
	for ; ; accepted++ {
		if _, err := d.Client.Publish(t.Context(), "queue.in", control.Outgoing{Body: []byte(body)}); errors.Is(err, control.ErrFull) {
			expectText(t, err.Error(), "the disk of the data folder is nearly full")
			break
		} else {
			rig.Must(t, err)
		}
	}
	expectText(t, fmt.Sprint(d.Client.Ready(t.Context())), "nearly full")

	d.Run("start", "listener.amplify")
	d.AwaitLog(`waiting for room.*queue.many has to be worked off first`)
	d.Run("start", "listener.pass")
	d.Run("start", "listener.sink")
	d.Await("all to come through", func(s control.Status) bool { return s.Listeners["sink"].Processed >= 16*accepted })
	d.AwaitEmpty("in", "many", "out")
	if n := d.Status().Listeners["sink"].Processed; n != 16*accepted || accepted < 50 {
		t.Errorf("%d messages became %d", accepted, n)
	}
	// An empty queue keeps up to 2 MiB, and the short run had only one to fill.
	if !*long {
		rig.Must(t, os.Truncate(filepath.Join(v.dir, "others"), 30<<20))
	}
	awaitReady(d)
	d.Send("queue.in", body)
	expectNoFailure(d)
	t.Logf("%d messages became %d, of %d MiB", accepted, 16*accepted, accepted/4)
}

func TestADaemonStartsOnAFullDiskAndCanBeEmptied(t *testing.T) {
	t.Parallel()
	v, site := newTmpfs(t, 32), rig.NewSite(t, `queue "in" {}`)
	d := site.Start("--data-dir", v.data)
	d.Send("queue.in", "a", "b")
	d.Kill()
	v.fill()
	fresh := site.Flowd("", "run", ".", "--until-idle", "--data-dir", filepath.Join(v.dir, "fresh"))
	if expectText(t, fresh.Stderr, "data folder", "no space left on device"); fresh.Code != 1 {
		t.Errorf("with a new folder flowd ended with %d", fresh.Code)
	}

	d = site.Start("--data-dir", v.data)
	expectText(t, d.Try("", "send", "queue.in", "c").Stderr, "nearly full")
	if got := fmt.Sprint(d.Drain("queue.in")); got != "[a b]" {
		t.Errorf("got %s", got)
	}
	v.free()
	awaitReady(d)
	d.Send("queue.in", "d")
	if _, err := os.Stat(filepath.Join(v.data, "reserve")); err != nil {
		t.Errorf("the reserve is not back: %v", err)
	}
	expectNoFailure(d)
}

func TestAReadOnlyFolderIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	v, site := newTmpfs(t, 32), rig.NewSite(t, `queue "in" {}`)
	site.RunUntilIdle("", 0, "--data-dir", v.data)
	rig.Eventually(t, "a remount", func() bool { return v.mount("-o", "remount,ro") == nil })
	for _, dir := range []string{v.data, filepath.Join(v.dir, "new")} {
		expectText(t, site.RunUntilIdle("", 1, "--data-dir", dir).Stderr, "data folder", "read-only file system", "--data-dir")
	}
	expectText(t, site.Flowd("", "repair", "--check", "--data-dir", v.data).Stdout, "Found no damage")
}
