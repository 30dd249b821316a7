package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/need"
	"github.com/flowd/flowd/tests/rig"
)

// fetch makes a request with no body, and returns the status and body of the answer.
func fetch(t *testing.T, method, url string, headers ...string) (int, string) {
	t.Helper()
	request, err := http.NewRequest(method, url, nil)
	rig.Must(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	return response.StatusCode, string(answer)
}

// scrape returns the exposition, and its values by series.
func scrape(t *testing.T, address string) (text string, values map[string]float64) {
	t.Helper()
	status, text := fetch(t, http.MethodGet, "http://"+address+"/metrics")
	if status != http.StatusOK {
		t.Fatalf("/metrics answered %d: %s", status, text)
	}
	values = map[string]float64{}
	for _, match := range regexp.MustCompile(`(?m)^([a-z].*) (\S+)$`).FindAllStringSubmatch(text, -1) {
		value, err := strconv.ParseFloat(match[2], 64)
		rig.Must(t, err)
		values[match[1]] = value
	}
	return text, values
}

// runTool runs a program from a Debian package, which must succeed.
func runTool(t *testing.T, debianPackage, stdin string, command ...string) string {
	t.Helper()
	need.Program(t, command[0], debianPackage)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, output)
	}
	return string(output)
}

func readCheckout(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Root(), path))
	rig.Must(t, err)
	return string(text)
}

const measuredFlow = `
flowd {
  tracing { endpoint = %q }
}
queue "in" {}
queue "waiting" {}
queue "graveyard" {}
topic "news" {}
plugin "upper" {}

listener "work" {
  from        = queue.in
  dead_letter = queue.graveyard
  retry { delay = "1h" }
  handler "filter" { keep = body.n != 0 }
  handler "fail" {
    name   = "say \"no\""
    when   = body.n < 3
    reject = body.n == 1
  }
  handler "upper.upper" {}
  handler "send" { to = topic.news }
}
listener "absent" {
  from       = topic.news
  auto_start = false
  handler "stdout" {}
}
trigger "timer" "tick" {
  every = "5ms"
  count = 3
  handler "send" {
    to    = queue.waiting
    delay = "1h"
  }
}
`

func TestMetricsTellWhatHappened(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, fmt.Sprintf(measuredFlow, newCollector(t).URL)).Start()
	began := time.Now()
	d.Send("queue.in", numbered(0, 10)...)
	sent := time.Now()
	d.Await("the work", func(s control.Status) bool {
		return s.Listeners["work"].Processed == 8 && s.Queues["in"].Depth == 1 && s.Queues["graveyard"].Depth == 1 && s.Triggers["tick"].Processed == 3
	})
	least := time.Since(sent).Seconds()
	text, values := scrape(t, d.API)
	most := time.Since(began).Seconds()

	const work, handled = `{owner="listener.work"}`, `flowd_handler_messages_total{handler=%q,outcome=%q,owner="listener.work"}`
	for series, want := range map[string]float64{
		`flowd_ready`: 1,
		`flowd_destination_sent_total{destination="queue.in"}`:                     10,
		`flowd_destination_depth{destination="queue.in"}`:                          1,
		`flowd_destination_delayed{destination="queue.waiting"}`:                   3,
		`flowd_destination_oldest_age_seconds{destination="queue.waiting"}`:        0,
		`flowd_subscription_depth{destination="topic.news",subscription="absent"}`: 7,
		`flowd_owner_state{owner="listener.absent",state="stopped"}`:               1,
		`flowd_owner_waiting{owner="listener.work",reason="retrying"}`:             1,
		`flowd_trigger_lateness_seconds_count{owner="trigger.tick"}`:               3,
		`flowd_plugin_processes{plugin="upper"}`:                                   1,
		`flowd_plugin_restarts_total{plugin="upper"}`:                              0,

		"flowd_owner_workers" + work: 1, "flowd_owner_processed_total" + work: 8, "flowd_owner_failures_total" + work: 2,
		"flowd_owner_dead_lettered_total" + work: 1, "flowd_owner_dead_letters" + work: 0,

		fmt.Sprintf(handled, "filter", "ok"): 9, fmt.Sprintf(handled, "filter", "dropped"): 1,
		fmt.Sprintf(handled, `say "no"`, "rejected"): 1, fmt.Sprintf(handled, `say "no"`, "failed"): 1,
		fmt.Sprintf(handled, `say "no"`, "skipped"): 7, fmt.Sprintf(handled, "upper.upper", "ok"): 7,
	} {
		if got, ok := values[series]; !ok || got != want {
			t.Errorf("%s is %v (present: %t), not %v", series, got, ok, want)
		}
	}
	if age := values[`flowd_destination_oldest_age_seconds{destination="queue.in"}`]; age < least || age > most {
		t.Errorf("the message that awaits a retry is %v s old, not %v to %v", age, least, most)
	}
	for _, series := range []string{
		`flowd_subscription_oldest_age_seconds{destination="topic.news",subscription="absent"}`,
		`flowd_handler_duration_seconds_sum{handler="upper.upper",owner="listener.work"}`,
		"flowd_timer_lateness_seconds_count", "flowd_data_bytes", "flowd_disk_free_bytes", "flowd_spans_total", "go_goroutines",
	} {
		if values[series] <= 0 {
			t.Errorf("%s is %v", series, values[series])
		}
	}

	name := regexp.MustCompile(`\bflowd_[a-z_]+`)
	manual := readCheckout(t, "docs/monitoring.md")
	for _, used := range name.FindAllString(manual+readCheckout(t, "examples/deploy/alerts.yaml"), -1) {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + used + `\b`).MatchString(text) {
			t.Errorf("the manual or a rule names %s, which there is not", used)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (flowd_\w+)`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", match[1])
		}
	}
	t.Run("promtool", func(t *testing.T) { runTool(t, "prometheus", text, "promtool", "check", "metrics") })
}

func TestMetricsFollowReloads(t *testing.T) {
	t.Parallel()
	listener := func(name, handler string) string {
		return fmt.Sprintf("listener %q {\nfrom = queue.in\nhandler \"log\" { name = \"stays\" }\nhandler \"log\" { name = %q }\n}\n", name, handler)
	}
	const queue, stays = "queue \"in\" {}\n", `flowd_handler_messages_total{handler="stays",outcome="ok",owner="listener.a"}`
	d := rig.NewSite(t, queue+listener("a", "old")).Start()
	d.Send("queue.in", "1")
	d.AwaitEmpty("in")
	reload := func(flow string, failed int, present string, absent ...string) {
		t.Helper()
		d.Write("flow.hcl", flow)
		result := d.Try("", "reload")
		text, values := scrape(t, d.API)
		if contains(t, text, present); result.Code != failed || values["flowd_reload_failed"] != float64(failed) || values[stays] != 1 {
			t.Errorf("the reload gave %+v, and the metrics:\n%s", result, text)
		}
		for _, label := range absent {
			if strings.Contains(text, label) {
				t.Errorf("there are still series with %s", label)
			}
		}
	}
	reload(queue+listener("a", "new")+listener("b", "passing"), 0, `"passing"`, `"old"`)
	reload(queue+listener("a", "never")+`listener "z" {
  from = queue.in
  handler "exec" { command = ["./absent"] }
}`, 1, `"passing"`, `"never"`, "listener.z")
	reload(queue+listener("a", "new"), 0, `"new"`, "listener.b")
}

func TestMetricsCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `flowd { metrics = false }`+"\n"+`queue "in" {}`).Start()
	if status, text := fetch(t, http.MethodGet, "http://"+d.API+"/metrics"); status != http.StatusNotFound {
		t.Errorf("/metrics answered %d: %s", status, text)
	}
}

func TestAlertRulesFireAsMeant(t *testing.T) {
	t.Parallel()
	folder := filepath.Join(rig.Root(), "examples", "deploy")
	for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readCheckout(t, "examples/deploy/alerts.yaml"), -1) {
		contains(t, readCheckout(t, "examples/deploy/alerts_test.yaml"), "alertname: "+match[1])
	}
	runTool(t, "prometheus", "", "promtool", "check", "rules", filepath.Join(folder, "alerts.yaml"))
	runTool(t, "prometheus", "", "promtool", "test", "rules", filepath.Join(folder, "alerts_test.yaml"))
}

func TestAnOutageDoesNotFloodTheLog(t *testing.T) {
	t.Parallel()
	away := newApp(t, func(string) int { return http.StatusTooManyRequests })
	d := rig.NewSite(t, fmt.Sprintf(`
flowd { log_format = "json" }
queue "in" {}
queue "bad" {}
listener "deliver" {
  from = queue.in
  backoff {
    delay     = "1ms"
    max_delay = "1ms"
  }
  handler "http" { url = %q }
}
listener "refuse" {
  from = queue.bad
  handler "log" {
    level   = "warn"
    message = "asked for"
  }
  handler "fail" { reject = true }
}`, away.URL)).Start()
	began := time.Now()
	d.Send("queue.in", numbered(0, 100)...)
	d.Send("queue.bad", numbered(0, 200)...)
	d.Await("many failures", func(s control.Status) bool {
		return s.Listeners["deliver"].Failures > 100 && s.Listeners["refuse"].DeadLetters == 200
	})
	d.Stop()
	lines := map[string]int{}
	for _, line := range rig.Lines(d.Log()) {
		var record struct{ Msg string }
		rig.Must(t, json.Unmarshal([]byte(line), &record))
		lines[record.Msg]++
	}
	most := 10 + int(time.Since(began).Minutes())
	for _, text := range []string{"backing off", "dead letter"} {
		if lines[text] < 1 || lines[text] > most {
			t.Errorf("%q was logged %d times, not 1 to %d", text, lines[text], most)
		}
	}
	if lines["asked for"] != 200 {
		t.Errorf("the log handler wrote %d lines of 200", lines["asked for"])
	}
}
