package main

import (
	"bytes"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

func TestProgressShowsOnlyForLongWorkAtATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		after := func(d time.Duration, start func(*bytes.Buffer) *progress) string {
			var out bytes.Buffer
			p := start(&out)
			p.add(50)
			time.Sleep(d)
			p.stop()
			p.stop()
			return out.String()
		}
		bar := func(out *bytes.Buffer) *progress {
			return drawProgress(out, "Sending\x1b", 200, progressbar.OptionShowCount())
		}
		if got := after(progressDelay/2, bar); got != "" {
			t.Errorf("quick work drew %q", got)
		}
		if got := after(time.Second, bar); !strings.Contains(got, `Sending\u001b  25%`) || !strings.Contains(got, "50/200") || !strings.HasSuffix(got, "  \r") {
			t.Errorf("long work drew %q", got)
		}
		if got := after(3*time.Second, func(out *bytes.Buffer) *progress { return drawProgress(out, "Purging", 0) }); !strings.Contains(got, "Purging  [2s]") {
			t.Errorf("a wait drew %q", got)
		}
		if got := after(time.Second, func(out *bytes.Buffer) *progress {
			cmd := new(cobra.Command)
			cmd.SetErr(out)
			return showBytes(cmd, "Sending", 200)
		}); got != "" {
			t.Errorf("a pipe got %q", got)
		}
	})
}
