package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

// planted starts each secret. Quoting and escaping leave it as it is, so a
// secret is found in whatever spelling it leaks.
const planted = "PLANTED"

// plantedFlow has a secret, written $secret, in each setting that takes one.
// The comment beside it is the setting's place in the reference.
const plantedFlow = `
variable "hook" {
  sensitive = true
  default   = $secret
}
locals { key = sensitive($secret) }

flowd {
  api_token = "PLANTED-api-token" # flowd/api_token
  probes    = "127.0.0.1:0"
  log_level = "debug"
  tracing {
    endpoint   = "$collector"
    headers    = { Authorization = $secret } # flowd/tracing/headers
    attributes = { careless = local.key }
  }
}
broker {
  listen = "127.0.0.1:0"
  token  = $secret # broker/token
}

topic "in" {}
queue "kept" {}

source "http" "bearer" {
  listen = "127.0.0.1:0"
  path   = "/bearer"
  auth "bearer" { token = "PLANTED-inbound" } # source http/auth bearer/token
  handler "send" { to = queue.kept }
  handler "fail" {
    when    = text == "fail"
    message = "with ${local.key}"
  }
}
source "http" "basic" {
  listen = "127.0.0.1:0"
  path   = "/basic"
  auth "basic" {
    username = "shop"
    password = $secret # source http/auth basic/password
  }
  handler "send" { to = queue.kept }
}
source "http" "hmac" {
  listen = "127.0.0.1:0"
  path   = "/hmac"
  auth "hmac" { secret = $secret } # source http/auth hmac/secret
  handler "send" { to = queue.kept }
}
`

// plantedHandlers each fail, as the only handler of a listener.
var plantedHandlers = map[string]string{
	"bearer": `handler "http" {
  url = "$echo"
  auth "bearer" { token = $secret } # handler http/auth bearer/token
}`,
	"basic": `handler "http" {
  url = "$echo"
  auth "basic" {
    username = "ab"
    password = $secret # handler http/auth basic/password
  }
}`,
	"hmac": `handler "http" {
  url = "$echo"
  auth "hmac" { secret = $secret } # handler http/auth hmac/secret
}`,
	"oauth2": `handler "http" {
  url = "$echo"
  auth "oauth2" {
    token_url     = "$echo/token"
    client_id     = "ab"
    client_secret = $secret # handler http/auth oauth2/client_secret
  }
}`,
	"url":      `handler "http" { url = "$echo/${urlencode(var.hook)}?key=${urlencode(local.key)}" }`,
	"userinfo": `handler "http" { url = "http://ab:PLANTED-in-the-url@$host" }`,
	"header": `handler "http" {
  url     = "$echo"
  headers = { "X-Custom" = var.hook }
}`,
	"body": `handler "http" {
  url  = "$echo/body"
  body = { key = local.key }
}`,
	"cut": `handler "http" {
  url  = "$echo/body"
  text = "x${format("%185s", "x")}${local.key}"
}`,
	"twice_quoted": `handler "http" {
  url  = "$echo/body"
  text = "a\n${jsonencode(var.hook)}"
}`,
	"exec": `handler "exec" {
  command = ["sh", "-c", "echo \"$1 $KEY\" >&2; exit 65", "sh", var.hook]
  env     = { KEY = local.key }
}`,
	"file":       `handler "file" { path = "flow.hcl/${var.hook}/${body.n}" }`,
	"expression": `handler "set" { body = tonumber("${local.key}${body.n}") }`,
	"plugin": `handler "unruly.do" {
  deed = "tell"
  once = false
}`,
	"tapped": `handler "set" {
  body    = { key = local.key }
  headers = { key = var.hook, at_load = base64encode("ab:${var.hook}"), each_time = base64encode("${body.n}23ab:${var.hook}") }
}
handler "log" { level = "error" }
handler "fail" { message = text }`,
}

// plantedCredentials are for a cluster, which that flow is not on.
var plantedCredentials = []string{
	"user = \"shop\"\npassword = \"PLANTED-password\" # broker/credentials/password\n",
	"token = \"PLANTED-token\" # broker/credentials/token\n",
}

func TestARefusalByNATSShowsNoSecret(t *testing.T) {
	t.Parallel()
	nats := rig.StartNATS(t, servers.NATSOptions{Servers: 1, Settings: "authorization { token: other }"})
	for _, credentials := range plantedCredentials {
		result := rig.NewSite(t, rig.Broker(nats.URLs(), "credentials {\n"+credentials+"}")+`flowd { log_level = "debug" }`).Flowd("", "run", ".", "--until-idle")
		contains(t, result.Stderr, "Authorization Violation")
		expectNoSecret(t, "the refusal", result.Stdout+result.Stderr)
	}
}

// plant returns the flow with a different secret in each place.
func plant(collector, echo string) string {
	flow := plantedFlow
	for name, handlers := range plantedHandlers {
		flow += fmt.Sprintf("listener %q {\nfrom = topic.in\nretry { attempts = 1 }\n%s\n}\n", name, handlers)
	}
	n := 0
	return regexp.MustCompile(`\$secret`).ReplaceAllStringFunc(strings.NewReplacer("$collector", collector, "$echo", echo, "$host", strings.TrimPrefix(echo, "http://")).Replace(flow), func(string) string {
		n++
		return fmt.Sprintf("%q", fmt.Sprintf(`%s-%d-a+b/"c"<d>&é`, planted, n))
	})
}

func TestEverySecretSettingIsPlanted(t *testing.T) {
	flow, found := plant("", "")+strings.Join(plantedCredentials, ""), 0
	plain := strings.NewReplacer("`", "", `"`, "", " > ", "/").Replace
	for _, page := range []string{"blocks", "handlers", "sources", "triggers"} {
		var block, inner string
		for _, line := range rig.Lines(plain(readCheckout(t, "docs/reference/"+page+".md"))) {
			if title, ok := strings.CutPrefix(line, "## "); ok {
				block, inner = title+"/", ""
			} else if title, ok := strings.CutPrefix(line, "### "); ok {
				inner = title + "/"
			} else if strings.Contains(line, "Secret: ") {
				found++
				if setting := block + inner + strings.Fields(line)[1]; !strings.Contains(flow, "# "+setting+"\n") {
					t.Errorf("no secret is planted in %s", setting)
				}
			}
		}
	}
	if found == 0 {
		t.Error("the reference marks no setting as secret")
	}
}

// newEcho is a careless server, which refuses each request and repeats it.
func newEcho(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if w.WriteHeader(http.StatusBadRequest); r.URL.Path != "/body" {
			_, password, _ := r.BasicAuth()
			fmt.Fprintln(w, r.Header.Get("Authorization"), password, r.Header.Get("X-Custom"), r.RequestURI, r.URL.Query().Get("key"))
		}
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func expectNoSecret(t *testing.T, where, text string) {
	t.Helper()
	encoded := base64.StdEncoding.EncodeToString([]byte("ab:" + planted[:6]))
	if !strings.Contains(text, planted) && !strings.Contains(text, encoded) {
		return // The pattern is slow on a whole data folder.
	}
	for _, leak := range regexp.MustCompile(`.{0,150}(`+planted+`|`+encoded+`).{0,40}`).FindAllString(text, 5) {
		t.Errorf("%s shows a secret: %s", where, leak)
	}
}

func TestNoOutputShowsASecret(t *testing.T) {
	t.Parallel()
	const token = planted + "-api-token"
	spans := newCollector(t)
	site := unrulySite(t, plant(spans.URL, newEcho(t)))
	site.Env = []string{"FLOWD_VAR_token=" + planted + "-plugin", "DAEMON_SECRET=" + planted + "-environment", "FLOWD_API_TOKEN=" + token}
	d := site.Start()
	d.Client = client.New(d.API, token)

	outputs := map[string]string{}
	var tapping sync.WaitGroup
	var mu sync.Mutex
	for name := range plantedHandlers {
		started := make(chan struct{})
		begin := sync.OnceFunc(func() { close(started) })
		tapping.Go(func() {
			defer begin()
			ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
			defer cancel()
			for event, err := range d.Client.Tap(ctx, control.Tap{Target: model.NewRef(model.KindListener, name)}) {
				if begin(); err != nil || event.Event == control.TapMessage {
					text, _ := json.Marshal(event)
					mu.Lock()
					defer mu.Unlock()
					if outputs["the tap on "+name] = string(text); event.Error == "" {
						t.Errorf("the tap on %s shows no failure: %v", name, err)
					}
					return
				}
			}
		})
		<-started
	}
	d.Send("topic.in", `{"n": 1}`)
	tapping.Wait()
	d.Await("every listener to fail", func(s control.Status) bool {
		for _, listener := range s.Listeners {
			if listener.Failures == 0 || listener.InFlight > 0 && listener.State != control.OwnerBackingOff {
				return false
			}
		}
		return true
	})

	for _, source := range []string{"bearer", "basic", "hmac"} {
		url := "http://" + d.Address("source."+source) + "/" + source
		_, outputs["the refusal of "+source] = post(t, url, "{}", "Authorization", "Bearer "+planted+"-wrong", "X-Signature", planted)
	}
	url, credentials := "http://"+d.Address("source.bearer")+"/bearer", []string{"Authorization", "Bearer PLANTED-inbound", "Cookie", "session=" + planted}
	wantPost(t, http.StatusAccepted, url, "{}", credentials...)
	_, outputs["a failed call's answer"] = post(t, url, "fail", credentials...)
	wantPost(t, http.StatusAccepted, "http://"+d.API+"/v1/queues/kept/messages", "{}", "Authorization", "Bearer "+token, "Cookie", "session="+planted)
	_, outputs["the API's refusal"] = post(t, "http://"+d.API+"/v1/queues/kept/messages", "{}", "Authorization", "Bearer "+planted+"-wrong")
	outputs["the NATS port's refusal"] = talkNATS(t, d, `CONNECT {"auth_token":"PLANTED-wrong"}`+"\r\nPING\r\n")
	// This reload is refused over a secret that the running flows do not have.
	site.Write("more.hcl", `listener "more" {
  from = queue.kept
  handler "exec" { command = [sensitive("./PLANTED-by-a-reload")] }
}`)
	refused := d.Try("", "reload")
	outputs["flowd reload"] = refused.Stderr
	for _, path := range []string{"/v1/status", "/v1/flows", "/v1/dead-letters", "/v1/queues/kept/messages", "/v1/topics/in/messages", "/metrics"} {
		var status int
		if status, outputs[path] = fetch(t, http.MethodGet, "http://"+d.API+path, "Authorization", "Bearer "+token); status != http.StatusOK {
			t.Errorf("%s answered %d", path, status)
		}
	}
	for _, args := range [][]string{{"status"}, {"dead-letters", "show"}} {
		outputs["flowd "+args[0]] = d.Run(args...)
	}
	d.Stop()
	outputs["the log"], outputs["standard output"], outputs["the spans"] = d.Log(), d.Stdout(), spans.bodies.String()
	rig.Must(t, filepath.WalkDir(filepath.Join(site.Dir, "flowd-data"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var stored []byte
			stored, err = os.ReadFile(path)
			outputs[path] = string(stored)
		}
		return err
	}))
	for where, text := range outputs {
		expectNoSecret(t, where, text)
	}
	// The secrets did reach these, and were hidden.
	for _, where := range []string{"the log", "the spans", "/v1/status", "/v1/dead-letters", "the tap on tapped", "flowd dead-letters", "flowd reload"} {
		contains(t, outputs[where], "(sensitive)")
	}
}

func TestNoMistakeInAFlowShowsASecret(t *testing.T) {
	t.Parallel()
	flow := plant(newCollector(t).URL, newEcho(t))
	secretLine := regexp.MustCompile(`(?m)(\w+)( *= *(?:\{ Authorization = )?"` + planted + `-.*?")( \}| #|$)`)
	for name, broken := range map[string]string{
		"unknown settings": secretLine.ReplaceAllString(flow, "${1}_x$2$3"),
		"wrong types":      regexp.MustCompile(`= ("`+planted+`-(?:[^"\\]|\\.)*")( \}| #)`).ReplaceAllString(flow, "= [$1]$2"),
		"a wrong URL":      strings.Replace(flow, "http://ab:", "htp://ab:", 1),
		"wrong syntax":     strings.Replace(flow, `api-token"`, `api-token`, 1),
		"wrong use":        flow + "queue \"q\" { ttl = var.hook }\nqueue \"r\" { max_messages = upper(local.key) }",
		"a failed start":   flow + "source \"http\" \"s\" {\nlisten = \"127.0.0.1:0\"\npath = \"/\"\ntls {\ncert_file = var.hook\nkey_file = local.key\n}\nhandler \"stdout\" {}\n}",
	} {
		site := unrulySite(t, broken)
		for _, args := range [][]string{{"run", ".", "--until-idle"}, {"validate", ".", "--json"}} {
			result := site.Flowd("", args...)
			if result.Code != 1 && !slices.Contains(args, "validate") {
				t.Errorf("with %s flowd ended with %d:\n%s", name, result.Code, result.Stderr)
			}
			expectNoSecret(t, args[0]+" with "+name, result.Stdout+result.Stderr)
		}
	}
}
