package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

func expectStatus(t *testing.T, want int, method, url string, headers ...string) {
	t.Helper()
	if got, text := fetch(t, method, url, headers...); got != want {
		t.Errorf("%s %s %q answered %d, not %d: %.300s", method, url, headers, got, want, text)
	}
}

func TestProbesOpenNothingElse(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, `
flowd {
  probes    = "127.0.0.1:0"
  api_token = "for-the-app-alone"
}
queue "in" {}`).Start()
	probes := "http://" + d.AwaitLog(`probes=(\S+)`)
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		expectStatus(t, http.StatusOK, http.MethodGet, probes+path, "Host", "pod.example:7071")
		expectStatus(t, http.StatusForbidden, http.MethodGet, probes+path, "Origin", "https://page.example")
	}
	for _, path := range []string{"/", "/v1/status", "/v1/queues/in/messages", "/v1/openapi.yaml"} {
		expectStatus(t, http.StatusNotFound, http.MethodGet, probes+path, "Authorization", "Bearer for-the-app-alone")
	}
	expectStatus(t, http.StatusNotFound, http.MethodPost, probes+"/v1/queues/in/messages")
	expectStatus(t, http.StatusUnauthorized, http.MethodGet, "http://"+d.API+"/metrics")
}

func TestSIGTERMStopsSourcesAndDeliveriesFirstAndPublishingLast(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	slow := newApp(t, func(string) int { <-release; return http.StatusOK })
	site := rig.NewSite(t, fmt.Sprintf(`
flowd {
  probes           = "127.0.0.1:0"
  shutdown_timeout = "5m"
}
queue "in" {}
queue "other" {}
source "http" "shop" {
  listen = "127.0.0.1:0"
  path   = "/"
  handler "send" { to = queue.other }
}
listener "deliver" {
  from = queue.in
  handler "http" {
    url     = %q
    timeout = "5m"
  }
}`, slow.URL))
	d := site.Start()
	defer close(release)
	probes := "http://" + d.AwaitLog(`probes=(\S+)`)
	d.Send("queue.in", "first", "second")
	rig.Eventually(t, "a delivery", func() bool { return len(slow.Seen()) == 1 })
	rig.Must(t, d.Process().Signal(syscall.SIGTERM))
	d.Await("the source to stop", func(s control.Status) bool { return s.Sources["shop"].State == control.OwnerStopped })

	expectStatus(t, http.StatusServiceUnavailable, http.MethodGet, probes+"/readyz")
	expectStatus(t, http.StatusOK, http.MethodGet, probes+"/healthz")
	expectStatus(t, http.StatusServiceUnavailable, http.MethodPost, "http://"+d.API+"/v1/queues/in/receive")
	d.Send("queue.in", "the app's last words")
	release <- struct{}{}
	awaitCleanExit(d)
	sameLines(t, slow.Seen(), []string{"first"})
	site.Write("flow.hcl", `queue "in" {}`)
	sameLines(t, site.Start().Drain("queue.in"), []string{"second", "the app's last words"})
}

// container is the part of a Kubernetes container that flowd has a say in.
type container struct {
	Args  []string
	Env   []struct{ Name, Value string }
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Startup   probe `yaml:"startupProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// The manifest's container is run as a process: its mounts become folders, and
// its ports free ones on loopback.
func TestTheSidecarExampleIsReadyWithoutTheApp(t *testing.T) {
	t.Parallel()
	var set struct {
		Spec struct {
			Template struct {
				Spec struct {
					Sidecars []container `yaml:"initContainers"`
				}
			}
		}
	}
	rig.Must(t, yaml.NewDecoder(strings.NewReader(readCheckout(t, "examples/deploy/sidecar.yaml"))).Decode(&set))
	c := set.Spec.Template.Spec.Sidecars[0]
	var imageArgs []string
	rig.Must(t, json.Unmarshal([]byte(regexp.MustCompile(`(?m)^CMD (.*)`).FindStringSubmatch(readCheckout(t, "examples/deploy/Dockerfile"))[1]), &imageArgs))
	sameLines(t, c.Args[:len(imageArgs)], imageArgs)

	release := make(chan struct{})
	away := newApp(t, func(string) int {
		select {
		case <-release:
			return http.StatusOK
		default:
			return http.StatusTooManyRequests
		}
	})
	site := &rig.Site{T: t, Dir: t.TempDir(), Env: []string{"FLOWD_VAR_app_url=" + away.URL}}
	site.Write("flow.hcl", readCheckout(t, "examples/deploy/flow.hcl"))
	for _, variable := range c.Env {
		site.Env = append(site.Env, variable.Name+"="+strings.Replace(variable.Value, fmt.Sprint(":", c.Ports[0].Number), "127.0.0.1:0", 1))
	}
	args := slices.Clone(c.Args[2:]) // After "run" and the flows' folder.
	for _, mount := range c.Mounts {
		for i, arg := range args {
			if strings.HasPrefix(arg, mount.Path+"/") {
				args[i] = "volume" + strings.TrimPrefix(arg, mount.Path)
			}
		}
	}
	if !slices.Contains(args, "volume/data") {
		t.Fatalf("the data folder is on no volume: %q", args)
	}
	d := site.Start(args...)
	d.Send("queue.orders", `{"customer": "c1"}`)
	d.Await("an outage", func(s control.Status) bool { return s.Listeners["deliver"].State == control.OwnerBackingOff })
	for _, p := range []probe{c.Startup, c.Readiness, c.Liveness} {
		if p.Get.Port != c.Ports[0].Name {
			t.Errorf("a probe calls the port %q", p.Get.Port)
		}
		expectStatus(t, http.StatusOK, http.MethodGet, "http://"+d.AwaitLog(`"probes":"(.+?)"`)+p.Get.Path)
	}
	close(release)
	d.AwaitEmpty("orders")
}

func TestTheSystemdUnitIsValid(t *testing.T) {
	t.Parallel()
	text := readCheckout(t, "examples/deploy/flowd.service")
	site := rig.NewSite(t, "")
	for _, match := range regexp.MustCompile(`(?m)^Exec\w+=/usr/local/bin/flowd (.*)`).FindAllStringSubmatch(text, -1) {
		if result := site.Flowd("", append(strings.Fields(match[1]), "--help")...); result.Code != 0 {
			t.Errorf("flowd %s: %s", match[1], result.Stderr)
		}
	}
	unit := filepath.Join(site.Dir, "flowd.service")
	rig.Must(t, os.WriteFile(unit, []byte(strings.ReplaceAll(text, "/usr/local/bin/flowd", rig.Bin("flowd"))), 0o644))
	if complaints := runTool(t, "systemd", "", "systemd-analyze", "verify", unit); strings.Contains(complaints, "flowd.service") {
		t.Error(complaints)
	}
}
