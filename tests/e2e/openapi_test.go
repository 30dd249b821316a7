package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/tests/rig"
)

// Each thing is named after its kind, so that a path says what fills it.
const describedFlow = `
flowd { api_token = "open-sesame" }
plugin "upper" {}
queue "queues" { max_messages = 1000 }
topic "topics" {}
queue "work" {}
source "http" "sources" {
  listen = "127.0.0.1:0"
  path   = "/"
  handler "send" { to = queue.queues }
}
chain "refuse" {
  handler "fail" { reject = true }
}
listener "listeners" {
  from = queue.work
  handler "upper.upper" { into = "loud" }
  handler "send" { to = topic.topics }
  handler "switch" {
    case {
      when = text != ""
      handler "call" { chain = chain.refuse }
    }
  }
}
trigger "cron" "triggers" {
  schedule = "@yearly"
  handler "send" { to = queue.queues }
}
`

// description is the served OpenAPI file.
type description struct {
	t        *testing.T
	root     map[string]any
	compiler *jsonschema.Compiler
}

func readDescription(t *testing.T, text string) *description {
	var parsed any
	rig.Must(t, yaml.Unmarshal([]byte(text), &parsed))
	asJSON, err := json.Marshal(parsed)
	rig.Must(t, err)
	root, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
	rig.Must(t, err)
	forbidUndescribed(root, "")
	d := &description{t, root.(map[string]any), jsonschema.NewCompiler()}
	d.compiler.AssertFormat()
	rig.Must(t, d.compiler.AddResource("mem:///api", root))
	return d
}

// forbidUndescribed makes each use of a schema refuse members that it does not name.
func forbidUndescribed(node any, within string) {
	switch node := node.(type) {
	case []any:
		for _, element := range node {
			forbidUndescribed(element, within)
		}
	case map[string]any:
		for key, member := range node {
			forbidUndescribed(member, key)
		}
		if node["$ref"] != nil && within != "allOf" {
			node["unevaluatedProperties"] = false
		}
	}
}

// at returns the object at a path, or nil.
func (d *description) at(path ...string) map[string]any {
	node := d.root
	for _, key := range path {
		node, _ = node[key].(map[string]any)
	}
	return node
}

// check holds an answer against its operation. Of a stream it reads two lines,
// and calls stir between them.
func (d *description) check(path, method string, answer *http.Response, stir func()) error {
	at := []string{"paths", path, method, "responses", fmt.Sprint(answer.StatusCode)}
	if d.at(at...) == nil && answer.StatusCode >= http.StatusBadRequest {
		at[4] = "default"
	}
	if ref, ok := d.at(at...)["$ref"].(string); ok {
		at = strings.Split(ref, "/")[1:]
	}
	kind, _, _ := mime.ParseMediaType(answer.Header.Get("Content-Type"))
	switch {
	case d.at(at...) == nil:
		return fmt.Errorf("the status %d is not described", answer.StatusCode)
	case kind == "" && d.at(append(at, "content")...) == nil:
		return nil
	case d.at(append(at, "content", kind)...) == nil:
		return fmt.Errorf("the content type %q is not described", kind)
	case !strings.HasSuffix(kind, "json"):
		return nil
	}
	pointer := "mem:///api#"
	for _, key := range append(at, "content", kind, "schema") {
		pointer += "/" + url.PathEscape(strings.ReplaceAll(key, "/", "~1"))
	}
	schema, err := d.compiler.Compile(pointer)
	rig.Must(d.t, err)
	lines, read := bufio.NewScanner(answer.Body), 0
	for ; (stir == nil || read < 2) && lines.Scan(); read++ {
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(lines.Bytes()))
		if err == nil {
			err = schema.Validate(value)
		}
		if err != nil {
			return fmt.Errorf("%w\n%s", err, lines.Bytes())
		}
		if stir != nil && read == 0 {
			stir()
		}
	}
	if read == 0 {
		return errors.New("there is nothing to check in the answer")
	}
	return lines.Err()
}

// Each operation of the file is called so that it succeeds, and in each way
// that must be refused.
func TestTheAPIAnswersAsItsOpenAPIFileSays(t *testing.T) {
	t.Parallel()
	const bearer = "Bearer open-sesame"
	site := rig.NewSite(t, `queue "gone" {}
source "stdin" "in" {
  handler "send" { to = queue.gone }
}`)
	site.RunUntilIdle("an orphan\n", 0)
	site.Write("flow.hcl", describedFlow)
	d := site.Start()
	d.Client = client.New(d.API, "open-sesame")
	_, text := fetch(t, http.MethodGet, "http://"+d.API+"/v1/openapi.yaml", "Authorization", bearer)
	file := readDescription(t, text)

	rich := control.Outgoing{
		Body: []byte{0xff}, Headers: api.Headers{{Name: "a", Value: "b"}, {Name: "raw", Value: "\xff"}},
		TTL: time.Hour, CorrelationID: "c", ReplyTo: "queue.queues",
	}
	stir := func() {
		d.Publish("queue.queues", rich)
		d.Publish("topic.topics", rich)
		d.Send("queue.work", "text")
	}
	call := func(path, method, query string, want func(int) bool, headers ...string) {
		t.Helper()
		receipt := "unused"
		if strings.Contains(path, "receipts") && want(http.StatusNoContent) {
			_, _, receipts := borrow(d, control.Receive{From: "queue.queues", Max: 1, Wait: control.Forever})
			receipt = receipts[0]
		}
		filled := strings.NewReplacer("{name}", strings.Split(path+"/", "/")[2], "{subscription}", "s", "{receipt}", receipt, "{orphan}", "queue.gone").Replace(path)
		body := ""
		if file.at("paths", path, method, "requestBody") != nil {
			body = fmt.Sprintf(`{"receipts": [%q]}`, receipt)
		}
		request, err := http.NewRequestWithContext(t.Context(), strings.ToUpper(method), "http://"+d.API+filled+query, strings.NewReader(body))
		rig.Must(t, err)
		for pair := range slices.Chunk(headers, 2) {
			request.Header.Set(pair[0], pair[1])
		}
		request.Close = true
		answer, err := (&http.Client{Timeout: rig.Patience}).Do(request)
		rig.Must(t, err)
		defer answer.Body.Close()
		var more func()
		if strings.HasSuffix(path, "/tap") && answer.StatusCode == http.StatusOK {
			more = func() {
				stir()
				wantPost(t, http.StatusAccepted, "http://"+d.Address("source.sources"), "{}")
				rig.Must(t, d.Client.Fire(t.Context(), "trigger.triggers"))
			}
		}
		if err := file.check(path, method, answer, more); !want(answer.StatusCode) || err != nil {
			t.Errorf("%s %s%s %q answered %d: %v", method, filled, query, headers, answer.StatusCode, err)
		}
	}
	is := func(want int) func(int) bool { return func(status int) bool { return status == want } }

	// The taps come first, while the source has the port that it was first given.
	paths := slices.Sorted(maps.Keys(file.at("paths")))
	slices.SortStableFunc(paths, func(a, b string) int { return strings.Count(b, "/tap") - strings.Count(a, "/tap") })
	for _, path := range paths {
		for _, method := range []string{"get", "post", "put", "delete"} {
			operation := file.at("paths", path, method)
			if operation == nil {
				continue
			}
			startOwners(d, "listener.listeners", "trigger.triggers")
			borrow(d, control.Receive{From: "topic.topics", Subscription: "s", Max: 1})
			stir()
			rig.Eventually(t, "a dead letter", func() bool { return d.Status().Queues["work"].Depth == 0 })
			call(path, method, "", func(status int) bool { return status/100 == 2 }, "Authorization", bearer)
			call(path, method, "?nonsense=1", is(http.StatusBadRequest), "Authorization", bearer)
			call(path, method, "", is(http.StatusForbidden), "Authorization", bearer, "Origin", "https://page.example")
			if operation["security"] == nil {
				call(path, method, "", is(http.StatusUnauthorized))
			}
		}
	}
	call("/v1/orphans/{orphan}", "delete", "", is(http.StatusNotFound), "Authorization", bearer)
	call("/v1/queues/{name}/messages", "post", "?split=lines", is(http.StatusAccepted), "Authorization", bearer)
	d.Send("queue.queues", numbered(int(d.Status().Queues["queues"].Depth), 1000)...)
	call("/v1/queues/{name}/messages", "post", "", is(http.StatusTooManyRequests), "Authorization", bearer)
}
