package main

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var writeDocs = flag.Bool("write-docs", false, "write docs/reference anew")

func TestDescribe(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata/describe", Setup: func(env *testscript.Env) error {
		env.Setenv("GORACE", "atexit_sleep_ms=0")
		return nil
	}})
}

func TestReferenceIsCurrent(t *testing.T) {
	const owner = "also takes the settings of [every owner](blocks.md#owner)."
	for kind, opening := range map[string]string{
		"blocks": "The blocks of a [configuration](../configuration.md). [Handlers](handlers.md), [sources](sources.md) and [triggers](triggers.md) have pages of their own.",
		"handlers": "Each also takes the settings of [every handler](blocks.md#handler). A setting that is evaluated per message may be an " +
			"[expression](../expressions.md) that reads the message.",
		"sources":   "Each " + owner,
		"triggers":  "Each " + owner,
		"functions": "The functions of [expressions](../expressions.md). A parameter that ends in `?` is optional, and one with `...` repeats.",
	} {
		var page strings.Builder
		page.WriteString("<!-- Made by `make docs` from the components' specs. Edit those. -->\n\n# " + strings.ToUpper(kind[:1]) + kind[1:] + "\n\n" +
			opening + "\n`flowd describe NAME` prints the same at a terminal.\n")
		root := rootCommand()
		root.SetOut(&page)
		root.SetArgs([]string{"describe", kind, "--markdown"})
		if err := root.Execute(); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join("..", "..", "docs", "reference", kind+".md")
		if *writeDocs {
			if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if written, err := os.ReadFile(path); err != nil || string(written) != page.String() {
			t.Errorf("docs/reference/%s.md does not match the specs: run `make docs`, and commit the result", kind)
		}
	}
}
