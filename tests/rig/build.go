// Package rig runs the real flowd binary for tests: it builds it, starts
// daemons on free loopback ports, and talks to them as users do.
package rig

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"go.uber.org/goleak"
)

// binEnv passes the folder of the built programs from Main to the tests.
const binEnv = "FLOWD_TEST_BIN"

// Root returns the root of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Bin returns the path of a program that Main built.
func Bin(name string) string { return filepath.Join(os.Getenv(binEnv), name) }

// Main builds flowd and the example plugins, with the race detector if the
// tests have it, runs the tests, and checks that they leave no goroutine.
// more maps the names of further programs to their packages; "" leaves one out.
func Main(m *testing.M, more map[string]string) {
	dir, err := os.MkdirTemp("", "flowd-bin")
	if err == nil {
		err = build(dir, more)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		_ = os.RemoveAll(dir)
		os.Exit(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(dir)
		os.Exit(code)
	}))
}

func build(dir string, more map[string]string) error {
	programs := map[string]string{
		"flowd":               "./cmd/flowd",
		"flowd-plugin-redact": "./cmd/flowd-plugin-redact",
		"flowd-plugin-upper":  "./examples/plugins/upper",
	}
	maps.Copy(programs, more)
	maps.DeleteFunc(programs, func(_, source string) bool { return source == "" })
	for name, source := range programs {
		if err := Build(filepath.Join(dir, name), source); err != nil {
			return err
		}
	}
	return os.Setenv(binEnv, dir)
}

// Build builds a package of the checkout as the tests were built, into the file program.
func Build(program, source string, flags ...string) error {
	flags = append([]string{"build", "-ldflags=-w", "-o", program}, flags...)
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
	}
	cmd := exec.Command("go", append(flags, source)...)
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", source, err, output)
	}
	return nil
}
