// Package scaffold writes a new plugin that builds, passes its own test and
// runs in its own flow at once. The folders golang and python are what it
// copies: they are real programs, checked like the rest of the code.
package scaffold

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/flowd/flowd/plugins/python"
)

//go:embed golang/*.go python/*.py
var templates embed.FS

//go:embed flow.hcl.tmpl
var flow string

// Options says what to write.
type Options struct {
	// Dir is the folder to make. Its last part is the plugin's name.
	Dir string
	// Language is "go" or "python".
	Language string
	// Checkout is a folder with flowd's source, whose SDK the plugin uses. If it
	// is empty a Python plugin gets the SDK in this program, and a Go plugin the
	// checkout that this program is in or else the release that it is.
	Checkout string
	// Version is this program's.
	Version string
}

// Program returns the name of the program that flows look for.
func (o Options) Program() string { return "flowd-plugin-" + filepath.Base(o.Dir) }

var pluginName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)

// Create makes the folder, which must not exist. After an error there is none.
func Create(ctx context.Context, options Options) error {
	name := filepath.Base(options.Dir)
	write, known := map[string]func(context.Context, Options) error{"go": writeGo, "python": writePython}[options.Language]
	switch {
	case !known:
		return fmt.Errorf("there is no SDK for %q; the languages are go and python", options.Language)
	case !pluginName.MatchString(name):
		return fmt.Errorf("%q cannot name a plugin: use up to 64 letters, digits, _ and -, and start with a letter", name)
	case options.Checkout != "" && !isCheckout(options.Checkout):
		return fmt.Errorf("%s is not a checkout of flowd: it has no go.mod for %s", options.Checkout, module)
	}
	if err := os.Mkdir(options.Dir, 0o755); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; choose another name", options.Dir)
	} else if err != nil {
		return err
	}
	err := errors.Join(options.write("flow.hcl", strings.ReplaceAll(flow, "NAME", name), 0o644), write(ctx, options))
	if err != nil {
		return errors.Join(err, os.RemoveAll(options.Dir))
	}
	return nil
}

func (o Options) write(name, text string, mode fs.FileMode) error {
	return os.WriteFile(filepath.Join(o.Dir, name), []byte(text), mode)
}

func (o Options) copyTemplate(folder string) error {
	files, err := fs.Sub(templates, folder)
	if err != nil {
		return err
	}
	return os.CopyFS(o.Dir, files)
}

const launcher = `#!/usr/bin/env python3
from main import plugin

plugin.serve()
`

// writePython puts a copy of the SDK beside the plugin, so that there is
// nothing to install but gRPC.
func writePython(_ context.Context, o Options) error {
	var sdk fs.FS = python.SDK
	if o.Checkout != "" {
		sdk = os.DirFS(filepath.Join(o.Checkout, "plugins", "python"))
	}
	files, err := fs.Sub(sdk, "flowd_plugin")
	if err != nil {
		return err
	}
	return errors.Join(
		o.copyTemplate("python"),
		os.CopyFS(filepath.Join(o.Dir, "flowd_plugin"), files),
		o.write(o.Program(), launcher, 0o755),
		o.write(".gitignore", "__pycache__/\nflowd-data/\n", 0o644),
	)
}
