package loader_test

import (
	"bytes"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/flowd/flowd/hcl/loader"
)

func TestFormatTidiesAFileFromWindows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.hcl")
	write(t, path, "\uFEFFqueue \"q\" {\r\nttl=\"1m\"\r\n}")
	if _, after, err := loader.Format(path); err != nil || string(after) != "queue \"q\" {\n  ttl = \"1m\"\n}\n" {
		t.Errorf("got %q, %v", after, err)
	}
}

// A test file is read whole or refused, and formatting it is done in one pass.
func FuzzTestFile(f *testing.F) {
	for _, step := range []string{
		`mock "http" { when = body.a }`, `send { to = queue.q }`, `send { to = listener.l }`, `advance { by = "1s" }`, `stop { owner = listener.l }`,
		`expect "call" { handler = "http" }`, `expect "reply" { from = null }`, `fire { trigger = null }`, `variables { v = 1 }`, `expect "x" "y" {}`,
	} {
		f.Add("locals { a = var.v }\ntest \"t\" {\n" + step + "\nexpect \"sent\" { text = \"a\" }\n}\n")
	}
	dir := f.TempDir()
	path := filepath.Join(dir, "a_test.hcl")
	write(f, filepath.Join(dir, "a.hcl"), `variable "v" { default = 0 }
queue "q" {}
listener "l" {
  from = queue.q
  handler "http" { url = "http://a/" }
}`)
	f.Fuzz(func(t *testing.T, source string) {
		if regexp.MustCompile(`file\w*\s*\(`).MatchString(source) {
			t.Skip("it could read any file")
		}
		write(t, path, source)
		groups, _ := loader.FindTests([]string{dir})
		for _, group := range groups {
			group.Mockable = func(string) bool { return true }
			definition, err := loader.Load(loader.Options{Paths: group.Paths, Tests: group, Catalogue: catalogue()})
			if err != nil {
				continue
			}
			for _, test := range definition.Tests {
				for _, step := range test.Steps {
					if step.Action == nil {
						t.Errorf("the step at %s was passed over", step.Pos)
					}
				}
			}
		}
		if _, once, err := loader.Format(path); err == nil {
			write(t, path, string(once))
			if _, twice, err := loader.Format(path); err != nil || !bytes.Equal(once, twice) {
				t.Errorf("%q became %q, %v", once, twice, err)
			}
		}
	})
}
