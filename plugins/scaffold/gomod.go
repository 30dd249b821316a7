package scaffold

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
)

const module = "github.com/flowd/flowd"

// releaseTag matches v1.2.3 and v1.2.3-rc.1, and no version of a commit between tags.
var releaseTag = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[a-z]+\.?\d+)?$`)

func isCheckout(dir string) bool {
	text, _ := os.ReadFile(filepath.Join(dir, "go.mod"))
	return strings.HasPrefix(strings.Join(strings.Fields(string(text)), " "), "module "+module+" ")
}

// ownCheckout returns the checkout that this program is in, as bin/flowd is.
func ownCheckout() string {
	self, _ := os.Executable()
	for dir := filepath.Dir(self); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if isCheckout(dir) {
			return dir
		}
	}
	return ""
}

// writeGo leaves go.mod and go.sum complete, so that `go build` is the next step.
func writeGo(ctx context.Context, o Options) error {
	if o.Checkout == "" {
		o.Checkout = ownCheckout()
	}
	require, err := o.requireSDK()
	if err = errors.Join(err, o.copyTemplate("golang"), o.write(".gitignore", "/"+o.Program()+"\nflowd-data/\n", 0o644)); err != nil {
		return err
	}
	// Unlike `go mod tidy`, the last step needs no module that the SDK does not.
	for _, args := range [][]string{{"mod", "init", o.Program()}, require, {"list", "-mod=mod", "-deps", "-test", "."}} {
		var problems strings.Builder
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir, cmd.Env, cmd.Stderr = o.Dir, append(os.Environ(), "GOWORK=off"), &problems
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("a plugin in Go needs a working go command: go %s: %w\n%s", strings.Join(args, " "), err, strings.TrimSpace(problems.String()))
		}
	}
	return nil
}

// requireSDK returns the arguments of the go command that adds the SDK.
func (o Options) requireSDK() ([]string, error) {
	if o.Checkout == "" {
		// Only a program that the go command fetched as a module has a sum.
		if info, ok := debug.ReadBuildInfo(); ok && info.Main.Sum != "" || releaseTag.MatchString(o.Version) {
			return []string{"mod", "edit", "-require=" + module + "@" + o.Version}, nil
		}
		return nil, errors.New("this flowd was built from a checkout, and the plugin needs its Go SDK: give the folder with --sdk")
	}
	checkout, err := filepath.Abs(o.Checkout)
	if err != nil {
		return nil, err
	}
	sums, err := os.ReadFile(filepath.Join(checkout, "go.sum"))
	if err != nil {
		return nil, err
	}
	return []string{"mod", "edit", "-require=" + module + "@v0.0.0", "-replace=" + module + "=" + checkout}, o.write("go.sum", string(sums), 0o644)
}
