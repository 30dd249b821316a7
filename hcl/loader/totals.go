package loader

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"

	"github.com/flowd/flowd/plugins/api"
)

// for_each and locals multiply what a small file asks for, so these bound a
// whole configuration.
const (
	maxHandlers          = 500_000
	maxLoadWork api.Size = 1 << 30
)

// totals are what a load has counted. Once one is exceeded, expressions and
// handlers are no longer read.
type totals struct {
	handlers int
	work     api.Size
	exceeded bool
}

func (l *loader) countHandlers(count int, at hcl.Range) {
	if l.totals.handlers += count; l.totals.handlers > maxHandlers {
		l.exceed(at, fmt.Sprintf("There are more than %d handlers", maxHandlers),
			"That counts each again for every key of for_each, and for every call of its chain. Spread the owners over several daemons.")
	}
}

func (l *loader) countWork(spent int, at hcl.Range) {
	if l.totals.work += api.Size(spent); l.totals.work > maxLoadWork {
		l.exceed(at, fmt.Sprintf("The expressions build more than %s of values at load", maxLoadWork),
			"That counts each again for every key of for_each. Compute a large value once, in a local.")
	}
}

func (l *loader) exceed(at hcl.Range, summary, detail string) {
	if !l.totals.exceeded {
		l.totals.exceeded = true
		l.fail(at, summary, detail)
	}
}
