package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

// deedFlow has the plugin do what each message's "deed" says.
func deedFlow(concurrency int, timeout string) string {
	return fmt.Sprintf(`
queue "in" {}
queue "out" {}
listener "work" {
  from        = queue.in
  concurrency = %d
  retry {
    attempts = 3
    delay    = "10ms"
  }
  backoff { delay = "10ms" }
  handler "unruly.do" {
    deed    = try(body.deed, "")
    once    = try(body.once, true)
    timeout = %q
  }
  handler "set" {
    when = msg.attempt > 1 && !can(body.deed)
    text = "an innocent message spent an attempt"
  }
  handler "send" { to = queue.out }
}`, concurrency, timeout)
}

func deed(name string) string { return fmt.Sprintf(`{"deed":%q}`, name) }

func awaitFile(site *rig.Site, name string) {
	site.T.Helper()
	rig.Eventually(site.T, "the file "+name, func() bool {
		_, err := os.Stat(filepath.Join(site.Dir, name))
		return err == nil
	})
}

func awaitProcessEnd(t *testing.T, pid any) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("this test reads /proc")
	}
	if fmt.Sprint(pid) == "" {
		t.Fatal("there was no process")
	}
	rig.Eventually(t, fmt.Sprint("the end of process ", pid), func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%v/stat", pid))
		return err != nil || bytes.Contains(stat, []byte(") Z "))
	})
}

func TestUnrulyPluginLosesNothingAndOnlyThePoisonDies(t *testing.T) {
	withEachSDK(t, deedFlow(4, "2s"), func(t *testing.T, site *rig.Site) {
		const poison, between = `{"deed":"poison","once":false}`, 150
		d := site.Start()
		var want []string
		for _, name := range []string{"panic", "crash", "exit", "hang", "freeze", "flood", "spawn", "poison"} {
			bodies := numbered(len(want), len(want)+between)
			if bodies[between/2] = deed(name); name == "poison" {
				bodies[between/2] = poison
			}
			d.Send("queue.in", bodies...)
			want = append(want, bodies...)
			awaitFile(site, name+".done") // The next load meets the plugin in that state.
			switch name {
			case "hang", "freeze":
				more := numbered(len(want), len(want)+between)
				d.Send("queue.in", more...)
				want = append(want, more...)
				d.AwaitEmpty("in")
			case "spawn":
				d.AwaitEmpty("in")
			}
		}
		d.AwaitEmpty("in")

		sameSet(t, d.Drain("queue.out"), slices.DeleteFunc(want, func(body string) bool { return body == poison }))
		letters := d.DeadLetters("")
		if len(letters) != 1 || letters[0].Payload() != poison || letters[0].Attempts != 3 {
			t.Fatalf("the dead letters are %+v", letters)
		}
		contains(t, letters[0].Cause, `plugin "unruly"`, "only this message", "exit status 3")
		awaitProcessEnd(t, site.Read("grandchild"))

		status := d.Await("the plugin to be up", func(s control.Status) bool { return len(s.Plugins["unruly"].PIDs) == 1 }).Plugins["unruly"]
		if status.Restarts < 7 || status.Calls == 0 || status.LatencyMillis <= 0 {
			t.Errorf("the plugin's status is %+v", status)
		}
		contains(t, d.Run("status"), "RESTARTS", "plugin.unruly", "exit status 3")
		d.Stop()
		contains(t, d.Log(), "plugin=unruly", "lines were left out")
		if hangs, size := strings.Count(d.Log(), `error="it hung`), len(d.Log()); hangs < 2 || size > 1<<20 {
			t.Errorf("the log has %d bytes, and tells of %d hangs", size, hangs)
		}
	})
}

func TestDataCrossesBothSDKsUnchanged(t *testing.T) {
	const flow = `
queue "in" {}
queue "out" {}
source "unruly.files" "samples" {
  paths = ["large", "empty", "binary", "most", "least"]
  handler "send" {
    to             = queue.in
    correlation_id = msg.id
  }
}
listener "flip" {
  from = queue.in
  handler "unruly.flip" { number = try(body.n, 0) }
  handler "send" {
    to             = queue.out
    correlation_id = msg.correlation_id
  }
}`
	large := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	numbers := map[string]string{"large": "0", "empty": "0", "binary": "0", "most": "9223372036854775807", "least": "-9223372036854775808"}
	samples := map[string]string{
		"large": string(large), "empty": "", "binary": "\x00\xff\xfe\r\n\xc3",
		"most": `{"n":` + numbers["most"] + `,"price":0.10}`, "least": `{"n":` + numbers["least"] + `}`,
	}
	withEachSDK(t, flow, func(t *testing.T, site *rig.Site) {
		for name, body := range samples {
			site.Write(name, body)
		}
		site.RunUntilIdle("", 0)
		site.Write("flow.hcl", `queue "out" {}`)
		rig.Must(t, os.Remove(filepath.Join(site.Dir, "plugin.hcl")))
		d, left := site.Start(), maps.Clone(samples)
		for len(left) > 0 {
			messages, err := d.Client.Receive(t.Context(), control.Receive{From: "queue.out", Max: 10, Wait: rig.Patience})
			if err != nil || len(messages) == 0 {
				t.Fatalf("%d messages are missing: %v", len(left), err)
			}
			for _, message := range messages {
				name, got := message.CorrelationID, []byte(message.Payload())
				slices.Reverse(got)
				if want, due := left[name]; !due || string(got) != want || message.Headers["number"] != numbers[name] {
					t.Fatalf("%q came as %d bytes, %.40q, with %v", name, len(got), got, message.Headers)
				}
				delete(left, name)
				rig.Must(t, d.Client.Ack(t.Context(), []string{message.Receipt}))
			}
		}
	})
}

func TestPluginSourceGetsPastWhatCannotBeStored(t *testing.T) {
	const flow = `
queue "out" {}
source "unruly.files" "samples" {
  paths = ["first", "headers", "last"]
  handler "send" { to = queue.out }
}`
	withEachSDK(t, flow, func(t *testing.T, site *rig.Site) {
		site.Write("first", "1")
		site.Write("headers", strings.Repeat("x", 64<<10))
		site.Write("last", "2")
		d := site.Start()
		awaitFile(site, "files.done")
		sameLines(t, d.Drain("queue.out"), []string{"1", "2"})
		letters := d.DeadLetters("")
		if len(letters) != 1 {
			t.Fatalf("the dead letters are %+v", letters)
		}
		contains(t, letters[0].Cause, `message "headers"`, "the limit is 40KiB")
	})
}

func TestPluginSourceGetsPastAMessageThatCrashesItsOwnProcess(t *testing.T) {
	const flow = `
queue "out" {}
source "unruly.files" "samples" {
  paths = ["first", "poison", "last"]
  retry {
    attempts = 2
    delay    = "10ms"
  }
  handler "unruly.do" {
    deed = try(body.deed, "")
    once = false
  }
  handler "send" { to = queue.out }
}`
	withEachSDK(t, flow, func(t *testing.T, site *rig.Site) {
		site.Write("first", "1")
		site.Write("poison", deed("exit"))
		site.Write("last", "2")
		d := site.Start()
		awaitFile(site, "files.done")
		rig.Eventually(t, "a dead letter", func() bool { return len(d.DeadLetters("")) > 0 })
		if letters := d.DeadLetters(""); len(letters) != 1 {
			t.Errorf("the dead letters are %+v", letters)
		}
		// A source that crashes may repeat what it had not saved.
		sameLines(t, slices.Compact(slices.Sorted(slices.Values(d.Drain("queue.out")))), []string{"1", "2"})
	})
}

func TestNoProcessOrSocketOutlivesAKilledDaemon(t *testing.T) {
	withEachSDK(t, deedFlow(1, "10m"), func(t *testing.T, site *rig.Site) {
		sockets, err := os.MkdirTemp("/tmp", "s") // Short enough for flowd to use.
		rig.Must(t, err)
		defer os.RemoveAll(sockets)
		site.Env = []string{"TMPDIR=" + sockets}
		d := site.Start()
		pid := d.Status().Plugins["unruly"].PIDs[0]
		// A frozen plugin cannot notice by itself that flowd is gone.
		d.Send("queue.in", deed("spawn"), deed("freeze"))
		awaitFile(site, "freeze.done")
		d.Kill()
		awaitProcessEnd(t, pid)
		awaitProcessEnd(t, site.Read("grandchild"))
		if left, err := os.ReadDir(sockets); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v, %v", left, err)
		}
	})
}

func TestSlowPluginFillsEveryWorkerAndCtrlCDrainsThem(t *testing.T) {
	const workers = 8
	withEachSDK(t, deedFlow(workers, "10m"), func(t *testing.T, site *rig.Site) {
		d := site.Start()
		bodies := slices.Repeat([]string{`{"deed":"wait","once":false}`}, workers)
		d.Send("queue.in", bodies...)
		d.AwaitLog(fmt.Sprint("waiting ", workers))

		// A terminal signals flowd's process group, which the plugin must not be in.
		pid := d.Status().Plugins["unruly"].PIDs[0]
		if group, err := syscall.Getpgid(pid); group != pid {
			t.Fatalf("process %d is in group %d: %v", pid, group, err)
		}
		rig.Must(t, d.Process().Signal(syscall.SIGINT))
		d.AwaitLog("msg=stopping")
		if _, err := os.Stat(filepath.Join(site.Dir, "closed")); err == nil {
			t.Error("the handler was closed while it had messages")
		}
		site.Write("go-on", "")
		if code := d.End(0); code != 0 || strings.Contains(d.Log(), "restarted") {
			t.Fatalf("flowd ended with %d:\n%s", code, d.Log())
		}
		awaitFile(site, "closed")
		awaitProcessEnd(t, pid)

		site.Write("flow.hcl", "queue \"in\" {}\nqueue \"out\" {}")
		d = site.Start()
		sameLines(t, d.Drain("queue.out"), bodies)
		sameLines(t, d.Drain("queue.in"), nil)
	})
}

func TestPluginSettingsAndSecretsAreAsABuiltIns(t *testing.T) {
	withEachSDK(t, deedFlow(1, "10m"), func(t *testing.T, site *rig.Site) {
		site.Env = []string{"DAEMON_SECRET=inherited", "FLOWD_VAR_token=hunter2-first\nhunter2-second"}
		d := site.Start()
		d.Send("queue.in", deed("tell"))
		d.AwaitEmpty("in")
		d.AwaitLog(`"\(sensitive\)  in all" plugin=unruly`)
		shown, err := json.Marshal([]any{d.DeadLetters(""), d.Status(), d.Log()})
		rig.Must(t, err)
		if contains(t, string(shown), `"cause":"refused (sensitive)"`); bytes.Contains(shown, []byte("hunter2")) {
			t.Errorf("the secret shows in %s", shown)
		}
		d.Stop()

		site.Write("flow.hcl", `
source "unruly.files" "s" {
  handler "unruly.flip" { numbr = 1 }
  handler "unruly.flip" { number = "many" }
}`)
		contains(t, site.Flowd("", "validate", ".").Stderr, "flow.hcl:2:", "needs paths", "flow.hcl:3:27", `Did you mean "number"`, "flow.hcl:4:36", "3 errors")
	})
}

func TestWhatIsNoPluginIsAClearError(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `
plugin "absent" {}
plugin "other" { command = ["echo", "hello"] }
plugin "upper" { sha256 = "`+strings.Repeat("0", 64)+`" }`)
	result := site.Flowd("", "validate", ".")
	contains(t, strings.Join(strings.Fields(result.Stderr), " "),
		filepath.Join(site.Dir, "flowd-plugin-absent"), rig.Bin("flowd-plugin-absent"), "then PATH", "not a flowd plugin", "has the sha256", "3 errors")
}

func TestPluginCheckMasksSecrets(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	rig.Must(t, err)
	result := rig.NewSite(t, "").Flowd("", "plugin", "check", "--env", "GORACE=atexit_sleep_ms=0",
		"--set", "config.token=open-sesame", "--set", "do.deed=tell", "--set", "do.once=false", "--", self, "unruly")
	contains(t, result.Stdout, "refused (sensitive)")
	contains(t, result.Stderr, "told (sensitive)")
	if output := result.Stdout + result.Stderr; strings.Contains(output, "open-sesame") {
		t.Errorf("the secret is in %s", output)
	}
}

func TestPluginCheckFailsAFaultyPlugin(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	rig.Must(t, err)
	site := rig.NewSite(t, "")
	result := site.Flowd("", "plugin", "check", "--env", "GORACE=atexit_sleep_ms=0", "--set", "do.deed=exit", "--set", "do.once=true", "--", self, "unruly")
	if result.Code != 1 {
		t.Errorf("it ended with %d", result.Code)
	}
	contains(t, result.Stdout, "failed   handler do: takes the sample: the plugin's process died", "ok       handler flip: starts", "skipped  source files")
	contains(t, result.Stderr, "does not conform")
}
