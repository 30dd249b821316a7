package chaos

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/flowd/flowd/tests/rig"
)

var (
	long     = flag.Bool("long", false, "run the whole campaign, and not the short one that is part of make test")
	seed     = flag.Uint64("seed", 1, "fixes the messages and the faults")
	kills    = flag.Int("kills", 0, "how often to kill a lone daemon (5, or with -long 1000)")
	stops    = flag.Int("stops", 0, "how often to stop or reload a daemon cleanly (not at all, or 100)")
	overload = flag.Duration("overload", 0, "how long to overload a daemon (1s, or 10m)")
	soak     = flag.Duration("soak", 0, "how long to soak a daemon (not at all, or 30m)")
)

// size returns what a flag was given, or else the size for this kind of run.
func size[T comparable](given, short, whole T) T {
	if *long {
		return cmp.Or(given, whole)
	}
	return cmp.Or(given, short)
}

func TestMain(m *testing.M) {
	rig.Main(m, map[string]string{"flowd-plugin-redact": "", "flowd-plugin-upper": ""})
}

// dice returns the chance that picks a test's faults.
func dice() *rand.Rand { return rand.New(rand.NewPCG(*seed, 1<<32)) }

// nap sleeps for up to limit, so that a fault comes at a random moment.
func nap(random *rand.Rand, limit time.Duration) {
	time.Sleep(time.Duration(random.Int64N(int64(limit) + 1)))
}
