package rig

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. It is long, since nothing here tests speed.
const Patience = 90 * time.Second

// Site is a folder with flows and a data folder, in which flowd runs.
type Site struct {
	T   testing.TB
	Dir string
	// Env is added to the environment of every command.
	Env []string
	// Program, if set, is run in place of the flowd that Main built.
	Program string
}

// NewSite returns a site whose flow.hcl holds flow.
func NewSite(t testing.TB, flow string) *Site {
	site := &Site{T: t, Dir: t.TempDir()}
	site.Write("flow.hcl", flow)
	return site
}

// Example returns a site with a copy of a folder of examples/flows.
func Example(t testing.TB, name string) *Site {
	t.Helper()
	site := &Site{T: t, Dir: t.TempDir()}
	Must(t, os.CopyFS(site.Dir, os.DirFS(filepath.Join(Root(), "examples", "flows", name))))
	return site
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until holds returns true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Write puts a file in the site.
func (s *Site) Write(name, text string) {
	s.T.Helper()
	path := filepath.Join(s.Dir, name)
	Must(s.T, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(s.T, os.WriteFile(path, []byte(text), 0o644))
}

// Read returns a file of the site, or nothing if there is none.
func (s *Site) Read(name string) string {
	s.T.Helper()
	text, err := os.ReadFile(filepath.Join(s.Dir, name))
	if !errors.Is(err, os.ErrNotExist) {
		Must(s.T, err)
	}
	return string(text)
}

// Lines splits text into its lines, without their ends.
func Lines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

// Result is what a command left behind.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (s *Site) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, cmp.Or(s.Program, Bin("flowd")), args...)
	cmd.Dir = s.Dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0 halt_on_error=1"}, s.Env...)
	return cmd
}

// Flowd runs a command to its end, with stdin as its input.
func (s *Site) Flowd(stdin string, args ...string) Result {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := s.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil || strings.Contains(stderr.String(), "DATA RACE") {
		s.T.Fatalf("flowd %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// RunUntilIdle runs the site's flows with --until-idle, and expects that code.
func (s *Site) RunUntilIdle(stdin string, code int, args ...string) Result {
	s.T.Helper()
	result := s.Flowd(stdin, append([]string{"run", ".", "--until-idle"}, args...)...)
	if result.Code != code {
		s.T.Fatalf("flowd run ended with %d, not %d:\n%s", result.Code, code, result.Stderr)
	}
	return result
}

// DiskUse returns about how many bytes the data folder holds.
func (s *Site) DiskUse() (total int64) {
	// Files come and go meanwhile, so errors are passed over.
	_ = filepath.Walk(filepath.Join(s.Dir, "flowd-data"), func(_ string, info os.FileInfo, err error) error {
		if err == nil {
			total += info.Size()
		}
		return nil
	})
	return total
}
