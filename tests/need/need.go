// Package need ends a test that lacks a program or a right. On a developer's
// machine it is skipped. With CI set it fails, so that CI cannot pass by skipping.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Met ends the test if err is not nil. what says what it needs, and how to get that.
func Met(t testing.TB, err error, what string) {
	t.Helper()
	if err == nil {
		return
	}
	stop := t.Skipf
	if os.Getenv("CI") != "" {
		stop = t.Fatalf
	}
	stop("this test needs %s: %v", what, err)
}

// Program ends the test unless a program from those Debian packages is on PATH.
func Program(t testing.TB, name, packages string) {
	t.Helper()
	_, err := exec.LookPath(name)
	Met(t, err, name+" (apt-get install "+packages+")")
}
