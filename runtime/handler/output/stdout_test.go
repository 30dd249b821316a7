package output

import (
	"bytes"
	"context"
	"io"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

func TestStdoutIsExactUnlessATerminal(t *testing.T) {
	const body = "é\t\x1b[2J\u009b\u202e\xff"
	var piped, shown bytes.Buffer
	outcomes(t, handle(t, start(t, Stdout(&piped), api.Config{}), body, "a\nb"), "ok rejected")
	outcomes(t, handle(t, start(t, stdoutTo(&shown, true), api.Config{}), body), "ok")
	if got := piped.String(); got != body+"\n" {
		t.Errorf("piped %q", got)
	}
	if got := shown.String(); got != "é\t"+`\x1b[2J\u009b\u202e\xff`+"\n" {
		t.Errorf("showed %q", got)
	}
}

// cramped takes only so many bytes.
type cramped struct {
	bytes.Buffer
	room int
}

func (c *cramped) Write(data []byte) (int, error) {
	n, _ := c.Buffer.Write(data[:min(len(data), c.room-c.Len())])
	if n < len(data) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func TestStdoutCompletesAHalfWrittenRecord(t *testing.T) {
	out := &cramped{room: 2}
	handler := start(t, Stdout(out), api.Config{})
	outcomes(t, handle(t, handler, "first"), "unavailable")
	outcomes(t, handle(t, handler, "lost"), "unavailable")
	out.room = 100
	outcomes(t, handle(t, handler, "second"), "ok")
	if got := out.String(); got != "first\nsecond\n" {
		t.Errorf("printed %q", got)
	}
}

func TestStdoutThatNobodyReadsDoesNotHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer reader.Close()
		handler := start(t, Stdout(writer), api.Config{})
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			calls := callsOf("stuck")
			handler.Handle(ctx, calls)
			cancel()
			outcomes(t, calls, "unavailable")
		}
	})
}
