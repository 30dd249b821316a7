package python_test

import (
	"os/exec"
	"testing"

	"github.com/flowd/flowd/plugins/python/pythontest"
)

// The tests of package host run the SDK as a plugin.
func TestUnitTests(t *testing.T) {
	output, err := exec.Command(pythontest.Interpreter(t), "-B", "-m", "unittest", "tests.test_sdk").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
