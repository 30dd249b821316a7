package chaos

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/tests/rig"
)

// The listeners print whose each message is, and its name.
const damageFlow = `
variable "deliver" {
  type    = bool
  default = false
}

queue "orders" {}
queue "later" {}
queue "bad" {}
topic "news" {}

listener "orders" {
  from       = queue.orders
  auto_start = var.deliver
  handler "set" { text = "queue.orders ${body.name}" }
  handler "stdout" {}
}

listener "news" {
  for_each     = var.deliver ? ["a", "b", "recovered"] : ["a", "b"]
  from         = topic.news
  subscription = each.key
  auto_start   = var.deliver
  handler "set" { text = "topic.news/${each.key} ${body.name}" }
  handler "stdout" {}
}

listener "bad" {
  from = queue.bad
  handler "fail" {
    message = "bad"
    reject  = true
  }
}
`

// onlyLong leaves a test out of the short run.
func onlyLong(t *testing.T) {
	t.Helper()
	if t.Parallel(); !*long {
		t.Skip("it is part of make chaos")
	}
}

// hoard is a data folder whose contents are known.
type hoard struct {
	dir     string
	crashed bool
	// owed has the names of the unfinished messages, by what they are of, and
	// finished those that were received.
	owed     map[string][]string
	finished []string
}

const deadLetters, delayed = 6, 6

func newHoard(t *testing.T, crashed bool, padding int) hoard {
	site := rig.NewSite(t, damageFlow)
	h, d := hoard{dir: filepath.Join(site.Dir, "flowd-data"), crashed: crashed}, site.Start()
	send := func(to model.Ref, packs, each, padding int) (names []string) {
		for range packs {
			var bodies []string
			for range each {
				names = append(names, fmt.Sprint(len(names)))
				bodies = append(bodies, fmt.Sprintf(`{"name":"%d","pad":%q}`, len(names)-1, strings.Repeat("x", padding)))
			}
			d.Send(to, bodies...)
		}
		return names
	}
	orders, news := send("queue.orders", 40, 5, padding), send("topic.news", 10, 3, 100)
	send("queue.bad", deadLetters, 1, 0)
	for range delayed {
		d.Publish("queue.later", control.Outgoing{Delay: 24 * time.Hour})
	}
	d.Run("receive", "queue.orders", "--count", "32")
	d.Await("the dead letters", func(s control.Status) bool { return s.Listeners["bad"].DeadLetters == deadLetters })
	h.owed, h.finished = map[string][]string{"queue.orders": orders[32:], "topic.news/a": news, "topic.news/b": news}, orders[:32]
	// Trimming follows a checkpoint, and writes an index.
	rig.Eventually(t, "a trim", func() bool {
		_, err := os.Stat(filepath.Join(h.dir, streams, "queue:orders", "msgs", "index.db"))
		return err == nil
	})
	if crashed {
		d.Send("queue.later", "its first message makes a checkpoint")
		d.Kill()
	} else {
		d.Stop()
	}
	rig.Must(t, os.Remove(filepath.Join(h.dir, "reserve"))) // It is slow to copy.
	return h
}

const streams = "jetstream/$G/streams"

// injury is one way to spoil a file or folder, at an offset.
type injury struct {
	path, kind string
	offset     int
}

func (h injury) String() string {
	return fmt.Sprintf("%s %s at %d", h.kind, strings.TrimPrefix(h.path, streams+"/"), h.offset)
}

func (h injury) do(t *testing.T, dir string) {
	path := filepath.Join(dir, h.path)
	if h.kind == "remove" {
		rig.Must(t, os.RemoveAll(path))
		return
	}
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	switch at := min(h.offset, len(data)); h.kind {
	case "cut":
		data = data[:at]
	case "flip":
		data[at] ^= 0x40
	case "zero":
		clear(data[at:min(at+4096, len(data))])
	case "extend":
		data = append(data, "\x00\x00junk that was never flowd's, of some length"...)
	}
	rig.Must(t, os.WriteFile(path, data, 0o600))
}

// harms lists each kind for each file and folder, at both ends and at random.
func (h hoard) harms(t *testing.T, random *rand.Rand) (all []injury) {
	rig.Must(t, fs.WalkDir(os.DirFS(h.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := entry.Info()
		if all = append(all, injury{path, "remove", 0}); err != nil || entry.IsDir() {
			return err
		}
		size := int(info.Size())
		if all = append(all, injury{path, "extend", size}); size == 0 {
			return nil
		}
		offsets := []int{random.IntN(size)}
		if filepath.Ext(path) == ".blk" {
			offsets = append(offsets, 0, 3, size-1, random.IntN(size), random.IntN(size))
		}
		for _, offset := range offsets {
			all = append(all, injury{path, "cut", offset}, injury{path, "flip", offset}, injury{path, "zero", offset})
		}
		return nil
	}))
	return all
}

type damageReport struct {
	Damaged      bool
	ProgressLost bool   `json:"progress_lost"`
	OldFiles     string `json:"old_files"`
	Losses       []struct {
		Of, What string
		Count    int
		More     bool `json:"or_more"`
	}
}

func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	rig.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && path != "lock" {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, path))
			files[path] = string(data)
		}
		return err
	}))
	return files
}

// mend sees that a damaged folder is refused as it is, and repairs it.
func mend(site *rig.Site, t *testing.T, dir string) (report damageReport) {
	before := contents(t, dir)
	start := site.Flowd("", "run", ".", "--until-idle")
	if start.Code == 0 {
		return report
	}
	if !reflect.DeepEqual(before, contents(t, dir)) {
		t.Error("a refused start changed the folder")
	}
	repair := site.Flowd("", "repair", "--json")
	if err := json.Unmarshal([]byte(repair.Stdout), &report); err != nil || repair.Code != 0 || !report.Damaged {
		t.Fatalf("the start said:\n%s\nand the repair %+v", start.Stderr, repair)
	}
	for _, part := range []string{"the store is damaged", "Damaged: ", "flowd repair"} {
		if !strings.Contains(start.Stderr, part) {
			t.Errorf("%q is missing from:\n%s", part, start.Stderr)
		}
	}
	for _, loss := range report.Losses {
		if !strings.Contains(start.Stderr, fmt.Sprintf("Lost: %d %s", loss.Count, loss.What)) || !strings.Contains(start.Stderr, " of "+loss.Of) {
			t.Errorf("%+v is missing from:\n%s", loss, start.Stderr)
		}
	}
	after, aside := contents(t, dir), contents(t, filepath.Join(site.Dir, report.OldFiles))
	for path, data := range before {
		if name, ours := strings.CutPrefix(path, streams+"/"); ours && after[path] != data && aside[name] != data {
			t.Errorf("%s was not kept", path)
		}
	}
	return report
}

// suffer does the harm to a copy, and holds what flowd says is lost against
// what it then delivers. It returns the kind of outcome.
func (h hoard) suffer(t *testing.T, harm injury) string {
	site := rig.NewSite(t, damageFlow)
	dir := filepath.Join(site.Dir, "flowd-data")
	rig.Must(t, os.CopyFS(dir, os.DirFS(h.dir)))
	harm.do(t, dir)
	report := mend(site, t, dir)

	d := site.Start("--var", "deliver=true")
	d.Send("queue.orders", `{"name":"new"}`)
	status := d.Await("all to be delivered", func(s control.Status) bool {
		return s.Queues["orders"].Depth+s.Topics["news"].Depth+s.Queues["bad"].Depth == 0
	})
	d.Stop()
	if orders := status.Queues["orders"]; orders.Bytes != 0 {
		t.Errorf("an empty queue has %d bytes", orders.Bytes)
	}
	delivered := rig.Lines(d.Stdout())
	if !slices.Contains(delivered, "queue.orders new") {
		t.Error("a new message was not delivered")
	}
	missing := map[string]int{
		"listener.bad": deadLetters - int(status.Listeners["bad"].DeadLetters), "queue.later": delayed - int(status.Queues["later"].Delayed),
	}
	for of, names := range h.owed {
		for _, name := range names {
			if !slices.Contains(delivered, of+" "+name) && (of == "queue.orders" || !slices.Contains(delivered, "topic.news/recovered "+name)) {
				missing[of]++
			}
		}
	}
	// With the whole store gone, nothing says what it had.
	gone := strings.HasPrefix(streams, harm.path) && report.ProgressLost
	for _, loss := range report.Losses {
		if loss.Of != "queue.later" || loss.What != "message" {
			missing[loss.Of] -= loss.Count
		}
	}
	// Nothing shows that the newest checkpoints before a crash were ever written.
	repeats := report.ProgressLost || h.crashed && strings.Contains(harm.path, "flowd:state")
	for of, n := range missing {
		if n > 0 && !gone || n < 0 && !repeats {
			t.Errorf("%s lacks %d more than it should by the report %+v", of, n, report)
		}
	}
	for _, name := range h.finished {
		if slices.Contains(delivered, "queue.orders "+name) && !repeats {
			t.Fatalf("%s came again, and the report is %+v", name, report)
		}
	}
	switch {
	case !report.Damaged:
		return "harmless"
	case report.ProgressLost:
		return "progress lost"
	case len(report.Losses) > 0:
		return "messages lost"
	}
	return "repaired whole"
}

func TestDamageIsReportedAndTheRestIsKept(t *testing.T) {
	t.Parallel()
	if !*long {
		h := newHoard(t, false, 100)
		for harm, want := range map[injury]string{
			{streams + "/queue:orders/msgs/1.blk", "flip", 15_000}: "messages lost",
			{streams + "/flowd:state", "remove", 0}:                "progress lost",
		} {
			if got := h.suffer(t, harm); got != want {
				t.Errorf("%s: %s, not %s", harm, got, want)
			}
		}
		return
	}
	for name, crashed := range map[string]bool{"stopped": false, "killed": true} {
		t.Run(name, func(t *testing.T) { sufferAll(t, crashed) })
	}
}

func sufferAll(t *testing.T, crashed bool) {
	t.Parallel()
	outcomes := map[string]int{}
	// The larger orders fill three blocks.
	for padding, files := range map[int]string{100: "", 50_000: "queue:orders/msgs/"} {
		h := newHoard(t, crashed, padding)
		for _, harm := range h.harms(t, dice()) {
			if strings.Contains(harm.path, files) {
				t.Run(fmt.Sprint(padding, " ", strings.ReplaceAll(harm.String(), "/", " ")), func(t *testing.T) { outcomes[h.suffer(t, harm)]++ })
			}
		}
	}
	t.Log(outcomes)
}

func TestDamageUnderARunningDaemonEndsIt(t *testing.T) {
	onlyLong(t)
	site := rig.NewSite(t, `queue "in" {}`)
	d := site.Start()
	// The broker loads only the first block and the last.
	for _, body := range []string{"first", strings.Repeat("x", 4<<20), "last"} {
		d.Send("queue.in", body)
	}
	d.Stop()
	d = site.Start()
	injury{streams + "/queue:in/msgs/2.blk", "flip", 1000}.do(t, filepath.Join(site.Dir, "flowd-data"))
	d.Try("", "browse", "queue.in")
	rig.Eventually(t, "flowd to end", d.Exited)
	if code := d.End(syscall.SIGKILL); code != 1 || !strings.Contains(d.Log(), "Lost: 1 message of queue.in") {
		t.Fatalf("flowd ended with %d:\n%s", code, d.Log())
	}
	site.Flowd("", "repair")
	if got := site.Start().Drain("queue.in"); !slices.Equal(got, []string{"first", "last"}) {
		t.Errorf("got %.100q", got)
	}
}
