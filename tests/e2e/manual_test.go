package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/tests/rig"
)

// manualPages returns every Markdown file of the checkout, by its path there.
func manualPages(t *testing.T) map[string]string {
	pages, root := map[string]string{}, os.DirFS(rig.Root())
	rig.Must(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.') {
			return fs.SkipDir
		}
		if err == nil && strings.HasSuffix(path, ".md") {
			var text []byte
			text, err = fs.ReadFile(root, path)
			pages[path] = string(text)
		}
		return err
	}))
	return pages
}

// A sample is loaded as a whole flow, except that:
//   - one that starts with a handler, or another part of a listener, is put in a listener;
//   - one that starts with codec is put in a source;
//   - these, and one whose fence is "```hcl fragment", get the queues, topics,
//     variables and plugins that they name;
//   - tests stand only in docs/testing.md, where TestTheTestsInTheManualPass runs them.
func TestManualSamplesAreValid(t *testing.T) {
	var (
		fenced = regexp.MustCompile("(?ms)^[ >]*(?:```|~~~)([^\n]*)\n(.*?)^[ >]*(?:```|~~~)")
		// The start of a block, as in `queue "orders" {` or `flowd {`.
		opensBlock = regexp.MustCompile(`(?m)^\s*(\w+( "[^"]+")+|flowd|broker|locals) \{`)
	)
	samples := 0
	for path, page := range manualPages(t) {
		for _, at := range fenced.FindAllStringSubmatchIndex(page, -1) {
			place := fmt.Sprintf("%s:%d", path, strings.Count(page[:at[0]], "\n")+1)
			switch label, text := page[at[2]:at[3]], page[at[4]:at[5]]; {
			case label == "hcl" && path == "docs/testing.md":
			case label == "hcl" || label == "hcl fragment":
				samples++
				t.Run(place, func(t *testing.T) {
					t.Parallel()
					checkSample(t, text, label == "hcl fragment")
				})
			case strings.Contains(strings.ToLower(label), "hcl") || opensBlock.MatchString(text):
				t.Errorf("%s looks like a flow, but is checked only if it opens with \"```hcl\" or \"```hcl fragment\"", place)
			}
		}
	}
	if samples == 0 {
		t.Fatal("found no samples")
	}
}

func checkSample(t *testing.T, flow string, isFragment bool) {
	file, diagnostics := hclsyntax.ParseConfig([]byte(flow), "sample", hcl.InitialPos)
	if diagnostics.HasErrors() {
		t.Fatal(diagnostics)
	}
	blocks := file.Body.(*hclsyntax.Body).Blocks
	switch first := append(blocks, &hclsyntax.Block{})[0].Type; {
	case slices.Contains([]string{"handler", "retry", "backoff", "on_error"}, first):
		flow = declareMissing("listener \"sample\" {\nfrom = queue.sample\n" + flow + "handler \"stdout\" {}\n}\n")
	case first == "codec":
		flow = declareMissing("source \"stdin\" \"sample\" {\n" + flow + "handler \"stdout\" {}\n}\n")
	case isFragment:
		flow = declareMissing(flow)
	}

	site := rig.NewSite(t, flow)
	const value = "127.0.0.1:8080"
	for _, block := range blocks {
		if block.Type == "variable" && block.Body.Attributes["default"] == nil {
			site.Env = append(site.Env, "FLOWD_VAR_"+block.Labels[0]+"="+value)
		}
	}
	for _, match := range regexp.MustCompile(`\b(env|file)\("([\w./-]+)"\)`).FindAllStringSubmatch(flow, -1) {
		if match[2] == "DATABASE_URL" {
			site.Env = append(site.Env, "DATABASE_URL=postgres://"+value+"/shop")
		} else if match[1] == "env" {
			site.Env = append(site.Env, match[2]+"="+value)
		} else { // An absolute path is moved into the site.
			site.Write(match[2], "{}")
			flow = strings.ReplaceAll(flow, `file("/`, `file("`)
			site.Write("flow.hcl", flow)
		}
	}
	for _, match := range regexp.MustCompile(`(?m)^\s*plugin "(\w+)"`).FindAllStringSubmatch(flow, -1) {
		name := "flowd-plugin-" + match[1]
		_, unbuilt := os.Stat(rig.Bin(name))
		if _, unknown := os.Stat(filepath.Join(rig.Root(), "cmd", name)); unbuilt != nil && unknown == nil {
			rig.Must(t, rig.Build(filepath.Join(site.Dir, name), "./cmd/"+name))
		}
	}
	if result := site.Flowd("", "validate", "."); result.Code != 0 {
		t.Errorf("%s\nIf it is not meant to be a whole flow, open it with \"```hcl fragment\".", result.Stderr)
	}
}

func declareMissing(flow string) string {
	for _, match := range regexp.MustCompile(`\b(queue|topic|var)\.(\w+)|(?:handler|source) "(\w+)\.`).FindAllStringSubmatch(flow, -1) {
		header, body := fmt.Sprintf("%s %q", match[1], match[2]), "{}"
		switch match[1] {
		case "":
			header = fmt.Sprintf("plugin %q", match[3])
		case "var":
			header, body = fmt.Sprintf("variable %q", match[2]), `{ default = "http://127.0.0.1:8080" }`
		}
		if !strings.Contains(flow, header) {
			flow += header + " " + body + "\n"
		}
	}
	return flow
}

func TestManualLinksResolve(t *testing.T) {
	var (
		fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```")
		code        = regexp.MustCompile("`[^`\n]*`")
		link        = regexp.MustCompile(`\]\(([^):\s]+)\)`)
		heading     = regexp.MustCompile(`(?m)^#+ +(.*)`)
		punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	)
	pages, links := manualPages(t), 0
	hasAnchor := func(page, anchor string) bool {
		return slices.ContainsFunc(heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1), func(match []string) bool {
			return strings.ReplaceAll(strings.ToLower(punctuation.ReplaceAllString(match[1], "")), " ", "-") == anchor
		})
	}
	for path, page := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(fenced.ReplaceAllString(page, ""), ""), -1) {
			links++
			name, anchor, _ := strings.Cut(match[1], "#")
			target := path
			if name != "" {
				target = filepath.Join(filepath.Dir(path), name)
			}
			if _, err := os.Stat(filepath.Join(rig.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", path, match[1])
			} else if text, isPage := pages[target]; isPage && anchor != "" && !hasAnchor(text, anchor) {
				t.Errorf("%s links to %s, but there is no such heading", path, match[1])
			}
		}
	}
	if links == 0 {
		t.Fatal("found no links")
	}
}

func TestDescribeAPlugin(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `plugin "mask" { command = ["flowd-plugin-redact"] }
listener "unfinished" {}`)
	contains(t, site.Flowd("", "describe", "--plugin", rig.Bin("flowd-plugin-redact")).Stdout, `plugin "redact"`, `handler "redact.fields"`, "paths (list of string")
	fromFlows := site.Flowd("", "describe", "--flows", ".", "mask.fields")
	contains(t, fromFlows.Stdout, `handler "mask.fields"`)
	contains(t, fromFlows.Stderr, "The flows have mistakes")
}
