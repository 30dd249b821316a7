package connectors

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/flowd/flowd/tests/rig"
)

// An example without a *_test.hcl fails here, as flowd test finds none. The
// test is in this package since some examples need the connectors' specs.
func TestEveryExamplePassesItsOwnTests(t *testing.T) {
	t.Parallel()
	examples, err := os.ReadDir(filepath.Join(rig.Root(), "examples", "flows"))
	rig.Must(t, err)
	for _, example := range examples {
		if !example.IsDir() {
			continue
		}
		t.Run(example.Name(), func(t *testing.T) {
			site := withPlugins(rig.Example(t, example.Name()))
			for _, args := range [][]string{{"test", "."}, {"fmt", "--check", "--diff", "."}} {
				if result := site.Flowd("", args...); result.Code != 0 {
					t.Errorf("flowd %s:\n%s%s", args[0], result.Stdout, result.Stderr)
				}
			}
		})
	}
}
