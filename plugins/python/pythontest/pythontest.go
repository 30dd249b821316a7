// Package pythontest finds the interpreter for tests that run the Python SDK.
package pythontest

import (
	"os"
	"os/exec"
	"sync"
	"testing"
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
	if err := probe(); err != nil {
		stop := t.Skipf
		if os.Getenv("CI") != "" {
			stop = t.Fatalf
		}
		stop("this test needs %s, 3.11 or later, with gRPC (apt-get install python3-grpcio python3-protobuf): %v", system, err)
	}
	return system
}
