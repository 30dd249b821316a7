package chaos

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/flowd/flowd/tests/rig"
)

var cuts = flag.Int("cuts", 0, "how often to cut the power under files (1, or 100), and under the workload (0, or 100)")

// blackout ends a daemon and its volume together, and brings the volume back.
// It returns what flowd then finds damaged.
func blackout(v *volume, d *rig.Daemon, cut int) error {
	v.cutPower(func() { rig.Must(v.t, d.Process().Signal(syscall.SIGKILL)) })
	d.Kill()
	// Under writeback a file's size may reach the disk before its bytes.
	v.remount("-o", "data="+[]string{"writeback", "ordered"}[cut%2])
	if found := d.Flowd("", "repair", "--check", "--data-dir", v.data); found.Code != 0 {
		return errors.New(found.Stdout + found.Stderr)
	}
	return nil
}

func cutUnderWorkload(t *testing.T, program string, times int) error {
	v, random := newExt4(t, t.TempDir(), 512), dice()
	w := New(t, Options{Seed: *seed, Pace: 30 * time.Millisecond})
	w.Site.Program = program
	for cut := range times {
		d := w.Start("--data-dir", v.data)
		w.AwaitProgress(20)
		if nap(random, 300*time.Millisecond); cut%8 == 3 {
			nap(random, 3*time.Second) // Long enough to trim.
		}
		over := w.Fault()
		if err := blackout(v, d, cut); err != nil {
			return err
		}
		over()
	}
	w.Start("--data-dir", v.data)
	w.AwaitProgress(100)
	report := w.Finish()
	if t.Log(report); len(report.Breaches) > 0 {
		return errors.New(report.String())
	}
	return nil
}

const copyingFlow = `
queue "lines" {}

source "file" "in" {
  paths = ["DIR/in.jsonl"]
  handler "file" { path = "DIR/direct/${body.cut}/out.jsonl" }
  handler "send" { to = queue.lines }
}

listener "out" {
  from = queue.lines
  handler "file" { path = "DIR/queued/${body.cut}/out.jsonl" }
}
`

// copying is a daemon's input and output, on the volume with its data folder.
type copying struct {
	*volume
	// settled says of each line that was fed whether its offset was saved before a cut.
	settled map[string]bool
}

func (c *copying) feed(cut, count int) (lines []string) {
	for range count {
		line := fmt.Sprintf(`{"cut":%d,"n":%d,"pad":%q}`, cut, len(c.settled), strings.Repeat("x", len(c.settled)%700))
		lines, c.settled[line] = append(lines, line), false
	}
	file, err := os.OpenFile(filepath.Join(c.dir, "in.jsonl"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	rig.Must(c.t, err)
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	rig.Must(c.t, errors.Join(err, file.Sync(), file.Close()))
	return lines
}

func (c *copying) awaitCopy(cut int, lines []string) {
	rig.Eventually(c.t, "lines to be copied", func() bool {
		text, _ := os.ReadFile(filepath.Join(c.dir, "direct", fmt.Sprint(cut), "out.jsonl"))
		return strings.Contains(string(text), lines[len(lines)-1])
	})
}

// judge holds the files in a folder against what was fed.
func (c *copying) judge(folder string) error {
	files, _ := filepath.Glob(filepath.Join(c.dir, folder, "*", "out.jsonl"))
	copies, repeats := map[string]int{}, 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		rig.Must(c.t, err)
		for _, line := range rig.Lines(string(text)) {
			if _, fed := c.settled[line]; !fed {
				return fmt.Errorf("%s has the line %.80q", file, line)
			}
			copies[line]++
		}
	}
	for line, settled := range c.settled {
		if n := copies[line]; n == 0 || n > 1 && settled && folder == "direct" {
			return fmt.Errorf("%s has %d copies of %.40s", folder, n, line)
		}
		repeats += copies[line] - 1
	}
	c.t.Logf("%s has all %d lines, and %d repeats", folder, len(c.settled), repeats)
	return nil
}

func cutUnderFiles(t *testing.T, program string, times int) error {
	c, random := &copying{newExt4(t, t.TempDir(), 512), map[string]bool{}}, dice()
	site := rig.NewSite(t, strings.ReplaceAll(copyingFlow, "DIR", c.dir))
	site.Program = program
	for cut := range times {
		d := site.Start("--data-dir", c.data)
		early := c.feed(cut, 50)
		c.awaitCopy(cut, early)
		// The source saves its offset before it reads on.
		c.awaitCopy(cut, c.feed(cut, 1))
		for _, line := range early {
			c.settled[line] = true
		}
		c.feed(cut, size(0, 200, 2000))
		nap(random, 40*time.Millisecond)
		if err := blackout(c.volume, d, cut); err != nil {
			return err
		}
	}
	site.RunUntilIdle("", 0, "--data-dir", c.data)
	return errors.Join(c.judge("direct"), c.judge("queued"))
}

func TestPromisesHoldThroughPowerCuts(t *testing.T) {
	onlyLong(t)
	rig.Must(t, cutUnderWorkload(t, "", cmp.Or(*cuts, 100)))
}

func TestFilesAreCopiedWholeThroughPowerCuts(t *testing.T) {
	t.Parallel()
	rig.Must(t, cutUnderFiles(t, "", size(*cuts, 1, 100)))
}

// No kill would show these. The short run only checks that they could be built.
func TestBuildsThatDoNotSyncAreCaught(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		sabotage
		cut func(*testing.T, string, int) error
	}{
		{sabotage{name: "the store", file: "embedded/server/server.go", right: "SyncAlways: true", wrong: "SyncAlways: false"}, cutUnderWorkload},
		{sabotage{name: "the file handler", file: "runtime/handler/output/target.go", right: "err = t.file.Sync()", wrong: "err = nil"}, cutUnderFiles},
	} {
		t.Run(test.name, func(t *testing.T) {
			if test.source(t); !*long {
				return
			}
			err := test.cut(t, test.build(t), 3)
			if t.Logf("%.600v", err); err == nil {
				t.Error("nothing was seen to be wrong")
			}
		})
	}
}
