package e2e

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/tests/rig"
)

const tappedFlow = `
variable "key" {
  default   = "k<3y&\"secret"
  sensitive = true
}
queue "in" {}
queue "out" {}
listener "work" {
  from = queue.in
  handler "set" {
    when    = body.n == 1
    body    = { key = var.key }
    headers = { key = var.key }
  }
  handler "send" { to = queue.out }
}
`

// openTap returns what reads a tap's next event, once it has started.
func openTap(t *testing.T, d *rig.Daemon, request control.Tap) func() wire.TapEvent {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	pull, stop := iter.Pull2(d.Client.Tap(ctx, request))
	t.Cleanup(func() { cancel(); stop() })
	next := func() wire.TapEvent {
		event, err, _ := pull()
		rig.Must(t, err)
		return event
	}
	if first := next(); first.Event != control.TapStarted {
		t.Fatalf("the first event is %+v", first)
	}
	return next
}

func TestTapCommand(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, tappedFlow+`trigger "timer" "feed" {
  every = "50ms"
  handler "set" { text = "{\"n\":1,\"bell\":\"\u009b\"}" }
  handler "send" { to = queue.in }
}`).Start()
	text := d.Run("tap", "listener.work", "--count", "1")
	contains(t, text, `{"n":1,"bell":"\u009b"}`, "> set  ok", `after: {"key":"(sensitive)"}`, "key=(sensitive)", "> send  ok  to queue.out")
	if text += d.Run("tap", "queue.out", "--count", "1", "--json"); strings.Contains(text, "secret") {
		t.Errorf("the secret is in:\n%s", text)
	}
	contains(t, d.Try("", "tap", "listener.nope").Stderr, "listener.nope")
	contains(t, d.Try("", "tap", "queue.in", "--selector", "a =").Stderr, "selector")
	contains(t, d.Run("status"), "trigger.feed", "next firing: ")
}

func TestTracingIsNoChangeInATap(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, tappedFlow+"flowd {\ntracing { endpoint = \""+newCollector(t).URL+"\" }\n}").Start()
	next := openTap(t, d, control.Tap{Target: "listener.work"})
	d.Send("queue.in", `{"n":1}`)
	steps := next().Steps
	if len(steps) != 2 || steps[0].Before != nil || steps[0].After == nil || steps[1].Before != nil || steps[1].After != nil {
		t.Errorf("only set changes the message, but the steps are %+v", steps)
	}
}

func TestTapThatIsNotReadHoldsNothingUp(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `queue "in" {}
listener "work" {
  from = queue.in
  handler "filter" { keep = false }
}`).Start()
	next := openTap(t, d, control.Tap{Target: "listener.work", Rate: 60})
	// JSON takes six bytes for each of these, so a second's worth fills the sockets' buffers.
	const total = 250
	d.Send("queue.in", slices.Repeat([]string{strings.Repeat("\x01", 16<<10)}, total)...)
	d.AwaitEmpty("in")

	var shown, missed int64
	for shown+missed < total {
		event := next()
		if missed += event.Missed; event.Message != nil {
			shown++
		}
	}
	if shown+missed != total || shown == 0 || missed == 0 {
		t.Errorf("of %d, it showed %d and counted %d as left out", total, shown, missed)
	}
}

func TestTapHidesASecretAcrossItsCutAndAfterAReload(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `queue "in" {}`).Start()
	next := openTap(t, d, control.Tap{Target: "queue.in"})
	d.Write("flow.hcl", tappedFlow)
	d.Run("reload")
	start := strings.Repeat("x", 16<<10-4)
	d.Send("queue.in", start+`k<3y&"secret and more`)
	if m := next().Message; m.Payload() != start || !m.Truncated {
		t.Errorf("it ends in %q", strings.TrimLeft(m.Payload(), "x"))
	}

	for range 15 {
		openTap(t, d, control.Tap{Target: "queue.out"})
	}
	for _, err := range d.Client.Tap(t.Context(), control.Tap{Target: "queue.out"}) {
		if !errors.Is(err, control.ErrConflict) {
			t.Fatalf("a 17th tap: %v", err)
		}
	}
}
