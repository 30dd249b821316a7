package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowd/flowd/runtime/flowtest"
)

const loopingFlow = `
queue "ring" {}
listener "ring" {
  from = queue.ring
  handler "send" { to = queue.ring }
}
trigger "cron" "pages" {
  schedule = "0 0 29 2 *"
  handler "again" {}
}
trigger "timer" "beat" {
  every      = "1s"
  auto_start = false
  handler "filter" { keep = false }
}`

func TestLimitsEndATestAndTheNextOneRuns(t *testing.T) {
	small := flowtest.Limits{Messages: 200, Bytes: 4096, Timeout: time.Minute}
	for name, c := range map[string]struct {
		limits      flowtest.Limits
		steps, want string
	}{
		"a ring":           {small, "send {\nto = queue.ring\nbody = 1\n}", "more than 200 "},
		"a heavy ring":     {small, fmt.Sprintf("send {\nto = queue.ring\ntext = \"%01000d\"\n}", 0), "more than 4.0 KiB of "},
		"an endless again": {flowtest.Limits{Messages: 200, Bytes: 1 << 20, Timeout: time.Minute}, "fire { trigger = trigger.pages }", "trigger.pages has run more than 200 messages"},
		"many in time":     {small, "start { owner = trigger.beat }\nadvance { by = \"5m\" }", "2 passed"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, out, cmd := t.TempDir(), new(bytes.Buffer), new(cobra.Command)
			const nothing = "\nexpect \"sent\" { count = 0 }\n}\n"
			for file, text := range map[string]string{"flow.hcl": loopingFlow, "flow_test.hcl": "test \"first\" {\n" + c.steps + nothing + `test "next" {` + nothing} {
				if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			cmd.SetContext(t.Context())
			cmd.SetOut(out)
			cmd.SetErr(out)
			jsonFlag(cmd)
			err := (&tester{limits: c.limits}).run(cmd, []string{dir})
			if !strings.Contains(out.String(), c.want) || !strings.Contains(out.String(), "  next\n") || (err == nil) != (c.want == "2 passed") {
				t.Errorf("got %v and\n%s", err, out)
			}
		})
	}
}
