package chaos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/tests/rig"
)

// sabotage is a fault that is put into a build of flowd, and not into its files.
type sabotage struct {
	name, file, right, wrong string
	// breaks is the promise that kills must then show to be broken. Without one it is a leak.
	breaks Promise
}

// But for the leak, none does any harm until there is a crash.
var sabotages = []sabotage{{
	name: "recovery skips what was unfinished", breaks: Loss,
	file: "runtime/store/recover.go", right: "cursor.suspect = last", wrong: "cursor.floor = max(cursor.floor, min(cursor.floor+1, last))",
}, {
	name: "recovery does not relay journals", breaks: Loss,
	file: "runtime/destination/journal.go", right: "strings.HasSuffix(log.Name(), journalSuffix)", wrong: `strings.HasSuffix(log.Name(), "/none")`,
}, {
	name: "transacted sends do not settle their input", breaks: Repeat,
	file: "runtime/destination/post.go", right: ".Settles = parcel.Settles", wrong: ".Settles = (broker.Receipt{})",
}, {
	name: "recovery forgets which keys wait", breaks: Order,
	file: "runtime/container/order.go", right: "o.keyOf(&it).parked++", wrong: "",
}, {
	name: "each write leaves a goroutine",
	file: "runtime/store/log.go", right: "s.workers.Go(l.write)", wrong: "s.workers.Go(l.write); go func() { <-s.ctx.Done() }()",
}}

// source returns the file as the broken build has it.
func (s sabotage) source(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Root(), s.file))
	rig.Must(t, err)
	if n := strings.Count(string(text), s.right); n != 1 {
		t.Fatalf("%s has %q %d times, and not once: fit the sabotage to the code", s.file, s.right, n)
	}
	return strings.Replace(string(text), s.right, s.wrong, 1)
}

func (s sabotage) build(t *testing.T) string {
	t.Helper()
	dir := &rig.Site{T: t, Dir: t.TempDir()}
	dir.Write("broken.go", s.source(t))
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{s.file: filepath.Join(dir.Dir, "broken.go")}})
	rig.Must(t, err)
	dir.Write("overlay.json", string(overlay))
	program := filepath.Join(dir.Dir, "flowd")
	rig.Must(t, rig.Build(program, "./cmd/flowd", "-overlay", filepath.Join(dir.Dir, "overlay.json")))
	return program
}

// Building takes too long for the short run, which only checks that it could.
func TestBrokenBuildsAreCaught(t *testing.T) {
	t.Parallel()
	for _, s := range sabotages {
		t.Run(s.name, func(t *testing.T) {
			if s.source(t); !*long {
				return
			}
			program := s.build(t)
			w := New(t, Options{Seed: *seed, Patience: 10 * time.Second})
			if w.Site.Program = program; s.breaks == "" {
				levels := soakFor(w, 20*time.Second)
				if t.Log(levels); !slices.Contains(levels.rising(), goroutines) {
					t.Error("the leak was not seen")
				}
				return
			}
			killRepeatedly(t, w, 80)
			report := w.Finish()
			if t.Log(report); !report.Has(s.breaks) {
				t.Errorf("no breach of the kind %s was seen", s.breaks)
			}
		})
	}
}
