package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/flowd/flowd/plugins/python/pythontest"
	"github.com/flowd/flowd/tests/rig"
)

// tutorialBlocks returns the fenced blocks of one kind in a section of the page.
func tutorialBlocks(t *testing.T, heading, kind string) string {
	page, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "plugins.md"))
	rig.Must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var blocks string
	for _, block := range regexp.MustCompile("(?s)\n```"+kind+"\n(.*?)```\n").FindAllStringSubmatch(section, -1) {
		blocks += block[1]
	}
	if blocks == "" {
		t.Fatalf("the section %q has no %s block", heading, kind)
	}
	return blocks
}

// followTutorial runs a section's commands outside the checkout. They must end
// by printing what the section says that they do, and the code that it shows
// must be in the file that it names.
func followTutorial(t *testing.T, heading, language, file string) {
	site := &rig.Site{T: t, Dir: t.TempDir()}
	shell := exec.CommandContext(t.Context(), "sh", "-eux", "-c", tutorialBlocks(t, heading, "sh"))
	shell.Dir = site.Dir
	shell.Env = append(os.Environ(), "FLOWD_SRC="+rig.Root(), "PATH="+rig.Bin("")+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	// Built as the tests were, the SDK and what it uses are in Go's cache.
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		shell.Env = append(shell.Env, "GOFLAGS=-race -ldflags=-w")
	}
	var stderr strings.Builder
	shell.Stderr = &stderr
	stdout, err := shell.Output()
	if err != nil || !strings.HasSuffix(string(stdout), tutorialBlocks(t, heading, "text")) {
		t.Fatalf("%v\n%s\n%s", err, stdout, &stderr)
	}
	contains(t, string(stdout), " 0 failed, 0 skipped, 0 warnings")
	contains(t, site.Read(file), tutorialBlocks(t, heading, language))
}

func TestPluginTutorialInGo(t *testing.T) {
	t.Parallel()
	followTutorial(t, "A plugin in Go", "go", "shout/upper.go")
}

func TestPluginTutorialInPython(t *testing.T) {
	t.Parallel()
	pythontest.Interpreter(t)
	followTutorial(t, "A plugin in Python", "python", "shout/main.py")
}

func TestPluginNewRefusesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, "")
	site.Write("taken/notes", "mine")
	for want, args := range map[string][]string{
		"exists already":          {"taken", "--lang", "python"},
		"cannot name a plugin":    {"my plugin"},
		`no SDK for "rust"`:       {"new", "--lang", "rust"},
		"not a checkout of flowd": {"new", "--sdk", "taken"},
		"needs a working go":      {"new", "--sdk", rig.Root()},
	} {
		site.Env = []string{"PATH=" + site.Dir}
		contains(t, site.Flowd("", append([]string{"plugin", "new"}, args...)...).Stderr, want)
	}
	if left, _ := os.ReadDir(site.Dir); len(left) != 2 || site.Read("taken/notes") != "mine" {
		t.Errorf("the folder now has %v", left)
	}
}
