package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/flowd/flowd/tests/rig"
)

// The page's first sample is a flow, and its other samples are tests of it.
func TestTheTestsInTheManualPass(t *testing.T) {
	t.Parallel()
	samples := regexp.MustCompile("(?ms)^ *```hcl\n(.*?)^ *```").FindAllStringSubmatch(manualPages(t)["docs/testing.md"], -1)
	site := rig.NewSite(t, samples[0][1])
	var tests strings.Builder
	for _, sample := range samples[1:] {
		tests.WriteString(sample[1])
	}
	site.Write("flow_test.hcl", tests.String())
	if result := site.Flowd("", "test", "."); result.Code != 0 {
		t.Error(result.Stdout, result.Stderr)
	}
	site.Write("flow_test.hcl", strings.Replace(samples[1][1], `"ada", tier = "gold"`, `"ada", tier = "silver"`, 1))
	contains(t, manualPages(t)["docs/testing.md"], "```text\n"+site.Flowd("", "test", ".").Stdout+"```")
}

func TestAPurePluginRunsInATestUnlessItIsMocked(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
plugin "upper" {}
source "stdin" "lines" {
  handler "upper.upper" {}
  handler "stdout" {}
}`)
	site.Write("flow_test.hcl", `
test "both" {
  mock "upper.upper" {
    times = 1
    text  = "mocked"
  }
  send {
    to   = source.lines
    text = "a\nb\n"
  }
  expect "call" {
    handler = "stdout"
    bodies  = ["mocked", "B"]
  }
}`)
	contains(t, site.Flowd("", "test", ".").Stdout, "1 passed, 0 failed.")
}

// flowd test calls synctest.Test from a program that is no test, with a T of its
// own making. Go does not promise that this works, so the built program must show
// that a test runs, that its clock is virtual, and that it can fail.
func TestSynctestWorksInTheBuiltProgram(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
queue "out" {}
trigger "cron" "daily" {
  schedule = "@daily"
  timezone = "UTC"
  handler "send" { to = queue.out }
}`)
	const test = `
test "%s" {
  advance { by = "25h" }
  expect "sent" { body = { scheduled = "%s" } }
}`
	site.Write("flow_test.hcl", fmt.Sprintf(test+test, "wrong", "2030-01-03T00:00:00Z", "right", "2030-01-02T00:00:00Z"))
	result := site.Flowd("", "test", ".")
	if result.Code != 1 || result.Stderr != "" {
		t.Errorf("it ended with %d: %s", result.Code, result.Stderr)
	}
	contains(t, result.Stdout, "FAIL  flow_test.hcl:2  wrong", `+  "scheduled": "2030-01-02T00:00:00Z"`, "1 passed, 1 failed.")
}
