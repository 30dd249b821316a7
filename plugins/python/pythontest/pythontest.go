// Package pythontest finds the interpreter for tests that run the Python SDK.
package pythontest

import (
	"os/exec"
	"sync"
	"testing"

	"github.com/flowd/flowd/tests/need"
)

// system is the interpreter that a plugin's `#!/usr/bin/env python3` finds, as
// plugins have no PATH.
const system = "/usr/bin/python3"

var probe = sync.OnceValue(func() error {
	return exec.Command(system, "-c", "import sys, grpc, google.protobuf.internal.builder; assert sys.version_info >= (3, 11)").Run()
})

// Interpreter returns a Python that can run the SDK. If there is none the test
// is skipped or, if CI is set, fails.
func Interpreter(t testing.TB) string {
	t.Helper()
	need.Met(t, probe(), system+", 3.11 or later, with gRPC (apt-get install python3-grpcio python3-protobuf)")
	return system
}
