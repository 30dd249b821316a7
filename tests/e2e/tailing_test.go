package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

func TestKillsLoseNoLineOfALogThatGrowsAndIsRotated(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
queue "out" {}
source "file" "in" {
  paths = ["app.log", "app.log.[0-9]"]
  handler "send" { to = queue.out }
}`)
	path := filepath.Join(site.Dir, "app.log")
	write := func(text string) {
		file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
		rig.Must(t, err)
		defer file.Close()
		_, err = file.WriteString(text)
		rig.Must(t, err)
	}
	const rounds, each = 6, 900
	for round := range rounds {
		d := site.Start()
		text := strings.Join(numbered(round*each, (round+1)*each), "\n") + "\n"
		// Both cuts fall within a line.
		first, second := strings.Index(text[len(text)/3:], ":")+len(text)/3, strings.LastIndex(text, ":")
		write(text[:first])
		d.Await("some lines", func(s control.Status) bool { return s.Queues["out"].Sent > 0 })
		write(text[first:second])
		d.Kill()
		write(text[second:])
		if rotated := fmt.Sprint("app.log.", round); round%2 == 0 {
			rig.Must(t, os.Rename(path, filepath.Join(site.Dir, rotated)))
		} else {
			site.Write(rotated, site.Read("app.log"))
			rig.Must(t, os.Truncate(path, 0))
		}
	}
	site.RunUntilIdle("", 0)

	site.Write("flow.hcl", `queue "out" {}`)
	got := map[string]bool{}
	for _, body := range site.Start().Drain("queue.out") {
		got[body] = true
	}
	sameSet(t, slices.Collect(maps.Keys(got)), numbered(0, rounds*each))
}

func TestAReplayNeverTakesABadFrameForAMessage(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
queue "out" {}
source "file" "in" {
  paths = ["app.log"]
  codec "lines" { max_frame = "2KiB" }
  handler "send" { to = queue.out }
}`)
	site.Write("app.log", strings.Repeat("x", 5000)+"\ngood\n")
	d := site.Start()
	d.Await("a dead letter", func(s control.Status) bool { return s.Sources["in"].DeadLetters == 1 })
	d.Run("dead-letters", "replay", "source.in")
	d.AwaitLog(`(?s)dead letter.*frame too large.*dead letter.*frame too large`)
	d.Stop()
	d = site.Start()
	sameLines(t, d.Drain("queue.out"), []string{"good"})
	letters := d.DeadLetters("source.in")
	if len(letters) != 1 {
		t.Fatalf("dead letters: %.200v", letters)
	}
	contains(t, letters[0].Cause, "app.log:1: frame too large")
}
