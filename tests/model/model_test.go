// Package model checks flowd's promises against random histories. Each seed
// runs the loader, the engine and the embedded broker in this process, does
// random things to them (world_test.go, steps_test.go), writes down what was
// seen from outside (ledger_test.go), and then judges that (promises_test.go).
//
// A seed fixes the flows and the steps, but not how goroutines interleave.
// FLOWD_MODEL_SEEDS=100-400 runs those seeds in place of the usual few.
package model

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/flowd/flowd/runtime/model"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPromisesHoldThroughRandomHistories(t *testing.T) {
	first, last := 1, 5
	if seeds := os.Getenv("FLOWD_MODEL_SEEDS"); seeds != "" {
		if _, err := fmt.Sscanf(seeds, "%d-%d", &first, &last); err != nil {
			t.Fatalf("FLOWD_MODEL_SEEDS is %q, and not a range such as 100-400", seeds)
		}
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			if broken := w.live(); len(broken) > 0 {
				t.Errorf("%s\n\n%s", strings.Join(broken[:min(len(broken), 5)], "\n"), strings.Join(w.diary, "\n"))
			}
		})
	}
}

// An engine that is handed something else than the flow says stands in for one
// that gets the feature wrong.
func TestABrokenEngineIsCaught(t *testing.T) {
	for promise, sabotage := range map[string]func(*model.Owner){
		"order":    func(o *model.Owner) { o.Listener.Key = nil },
		"attempts": func(o *model.Owner) { o.Retry.Attempts-- },
	} {
		t.Run(promise, func(t *testing.T) {
			t.Parallel()
			for seed := 1; seed <= 20; seed++ {
				w := newWorld(t, seed)
				w.sabotage, w.steps = sabotage, 25
				if slices.ContainsFunc(w.live(), func(broken string) bool { return strings.HasPrefix(broken, promise+":") }) {
					return
				}
			}
			t.Error("no history showed it")
		})
	}
}
