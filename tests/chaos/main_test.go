package chaos

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/flowd/flowd/tests/rig"
)

// The defaults make the short run, which is part of make test.
var (
	seed  = flag.Uint64("seed", 1, "fixes the messages and the faults")
	kills = flag.Int("kills", 8, "how often to kill a lone daemon")
	stops = flag.Int("stops", 4, "how often to stop or reload a daemon cleanly")
)

func TestMain(m *testing.M) {
	rig.Main(m, map[string]string{"flowd-plugin-redact": "", "flowd-plugin-upper": ""})
}

// dice returns the chance that picks a test's faults.
func dice() *rand.Rand { return rand.New(rand.NewPCG(*seed, 1<<32)) }

// nap sleeps for up to limit, so that a fault comes at a random moment.
func nap(random *rand.Rand, limit time.Duration) {
	time.Sleep(time.Duration(random.Int64N(int64(limit) + 1)))
}
