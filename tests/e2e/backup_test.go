package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

// Once restored it waits less, so that what was waiting comes out.
const backedUpFlow = `
variable "wait" { default = "1h" }
queue "in" {}
queue "left" {}
queue "right" {}
queue "events" {}
queue "later" {}
queue "results" {}
queue "lines" {}
topic "news" {}
listener "hop" {
  from        = queue.in
  concurrency = 4
  delivery    = "transacted"
  handler "send" { to = queue.left }
  handler "send" { to = queue.right }
}
listener "events" {
  from = queue.events
  handler "dedupe" {
    key    = body.key
    within = "1h"
  }
  handler "remember" { values = { seen = try(state.seen, 0) + 1 } }
  handler "arm" {
    trigger = trigger.silent
    key     = body.key
  }
  handler "set" { body = "${body.key}${state.seen}" }
  handler "aggregate" {
    count = 3
    wait  = "1h"
  }
  handler "send" { to = queue.results }
}
trigger "deadline" "silent" {
  after = var.wait
  handler "send" { to = queue.later }
}
source "file" "tail" {
  paths = ["input.txt"]
  handler "send" { to = queue.lines }
}`

func TestABackupUnderLoadRestoresAllThatWasUnfinished(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, backedUpFlow)
	site.Write("input.txt", "one\ntwo\n")
	d := site.Start()
	d.Await("the file", func(s control.Status) bool { return s.Queues["lines"].Depth == 2 })
	sameLines(t, d.Drain("queue.lines"), []string{"one", "two"})
	d.Stop() // So that its position is certain to be saved.
	d = site.Start()
	d.Send("queue.events", `{"key":"a"}`, `{"key":"b"}`, "not JSON")
	d.AwaitEmpty("events")
	d.Publish("queue.results", control.Outgoing{ID: "once", Body: []byte("first")})
	d.Drain("queue.results")
	d.Publish("topic.news", control.Outgoing{Body: []byte("tomorrow"), Delay: 24 * time.Hour})
	d.Run("receive", "topic.news", "--subscription", "audit", "--selector", "kind is null", "--wait", "0s")
	d.Send("topic.news", numbered(0, 10)...)
	d.Run("receive", "topic.news", "--subscription", "audit", "--count", "4")
	d.Send("queue.in", numbered(0, 500)...)
	d.AwaitEmpty("in")
	done := rig.Lines(d.Run("receive", "queue.left", "--count", "300"))
	delayed, letters := d.Run("browse", "topic.news", "--json"), d.Run("dead-letters", "list", "--json")

	var accepted atomic.Int64
	var load sync.WaitGroup
	var enough atomic.Bool
	stop := sync.OnceFunc(func() { enough.Store(true); load.Wait() })
	defer stop()
	load.Go(func() {
		for n := 500; !enough.Load(); n++ {
			if _, err := d.Client.Publish(t.Context(), "queue.in", control.Outgoing{Body: []byte(numbered(n, n+1)[0])}); err != nil {
				t.Error(err)
				return
			}
			accepted.Store(int64(n + 1))
		}
	})
	rig.Eventually(t, "the load", func() bool { return accepted.Load() > 600 })
	before := int(accepted.Load())
	contains(t, d.Run("backup", "saved.flowd"), "Saved the backup of", "to saved.flowd")
	stop()
	d.Kill()
	info, err := os.Stat(filepath.Join(site.Dir, "saved.flowd"))
	if rig.Must(t, err); info.Mode().Perm() != 0o600 {
		t.Errorf("the file's mode is %v", info.Mode())
	}

	contains(t, site.Flowd("", "restore", "saved.flowd", "--data-dir", "restored").Stdout, "Restored the backup of")
	site.Write("input.txt", "one\ntwo\nthree\n")
	d = site.Start("--data-dir", "restored", "--var", "wait=1ms")
	d.AwaitEmpty("in")
	right := d.Drain("queue.right")
	sameSet(t, right, numbered(0, max(before, len(right))))
	sameSet(t, slices.Concat(done, d.Drain("queue.left")), right)
	sameLines(t, rig.Lines(d.Run("dead-letters", "list", "--json")), rig.Lines(letters))
	sameLines(t, rig.Lines(d.Run("browse", "topic.news", "--json")), rig.Lines(delayed))
	contains(t, letters+delayed, "not JSON", "tomorrow", `{\"n\":9}`)
	if audit := d.Status().Topics["news"].Subscriptions["audit"]; audit.Depth != 6 || audit.Selector != "kind is null" {
		t.Errorf("the subscription is %+v", audit)
	}
	sameLines(t, rig.Lines(d.Run("receive", "queue.later", "--count", "2")), []string{`{"key":"a"}`, `{"key":"b"}`})
	sameLines(t, rig.Lines(d.Run("receive", "queue.lines", "--count", "1")), []string{"three"})
	d.Publish("queue.results", control.Outgoing{ID: "once", Body: []byte("again")})
	d.Send("queue.events", `{"key":"a"}`, `{"key":"c"}`)
	sameLines(t, rig.Lines(d.Run("receive", "queue.results", "--count", "1")), []string{`["a1","b2","c3"]`})
}

func TestBackupAndRestoreRefuse(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `queue "orders" {}`)
	d := site.Start()
	d.Send("queue.orders", numbered(0, 100)...)
	file := d.Run("backup", "-")
	site.Write("whole", file)
	site.Write("short", file[:len(file)-1])
	site.Write("changed", file[:len(file)-20]+string([]byte{^file[len(file)-20]})+file[len(file)-19:])
	site.Write("newer", strings.Replace(file, "backup 1", "backup 99", 1))
	for command, why := range map[string]string{
		"restore whole":                   "in use by another flowd",
		"restore whole --data-dir .":      "is not empty",
		"restore short --data-dir new":    "cut short",
		"restore changed --data-dir new":  "damaged",
		"restore changed --check":         "damaged",
		"restore newer --data-dir new":    "upgrade flowd",
		"restore flow.hcl --data-dir new": "not a flowd backup",
		"restore - --data-dir piped":      "cut short",
		"backup flow.hcl":                 "is not a flowd backup",
		"backup flowd-data":               "not a plain file",
	} {
		if result := d.Try(file[:len(file)-1], strings.Fields(command)...); result.Code != 1 || !strings.Contains(result.Stderr, why) {
			t.Errorf("flowd %s gave %+v", command, result)
		}
	}
	if _, err := os.Stat(filepath.Join(site.Dir, "new")); err == nil {
		t.Error("a bad file made a folder")
	}
	contains(t, d.Run("backup", "short", "--json"), `"taken_at":`, `"records":101`)
	contains(t, d.Run("restore", "short", "--check"), "whole in short")
	d.Stop()
	if result := d.Try("", "backup", "whole"); result.Code != 1 || site.Read("whole") != file {
		t.Errorf("a backup that failed gave %+v, or replaced the one before", result)
	}
	if left, _ := filepath.Glob(filepath.Join(site.Dir, ".flowd-*")); len(left) > 0 {
		t.Errorf("%q is left", left)
	}
	contains(t, site.Flowd(file, "restore", "-", "--data-dir", "piped").Stdout, "into piped")
	sameLines(t, site.Start("--data-dir", "piped").Drain("queue.orders"), numbered(0, 100))
}

func TestAnUnreadBackupHoldsUpNeitherMessagesNorAStop(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `queue "orders" {}`).Start()
	noise := make([]byte, 4<<20)
	for range 6 { // More than the sockets hold.
		_, _ = rand.Read(noise)
		d.Publish("queue.orders", control.Outgoing{Body: noise})
	}
	body, err := d.Client.Backup(t.Context())
	rig.Must(t, err)
	defer body.Close()
	contains(t, d.Run("purge", "queue.orders", "--yes"), "Purged 6 messages")
	d.Send("queue.orders", "next")
	sameLines(t, d.Drain("queue.orders"), []string{"next"})
	contains(t, d.Try("", "backup", "second").Stderr, "a backup is under way")
	contains(t, d.Try("", "delete", "queue.old", "--yes").Stderr, "a backup is under way")
	d.Stop()
	_, err = io.Copy(io.Discard, body)
	contains(t, fmt.Sprint(err, d.Log()), "no whole answer", "a backup broke off")
}
