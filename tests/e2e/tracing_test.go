package e2e

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

// collector takes spans over OTLP.
type collector struct {
	URL string

	mu     sync.Mutex
	spans  []*otlp.Span
	bodies strings.Builder
	header http.Header
}

func newCollector(t *testing.T) *collector {
	c := &collector{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/traces", func(_ http.ResponseWriter, r *http.Request) {
		var data otlp.TracesData // It has the form of an export request.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		if err := proto.Unmarshal(body, &data); err != nil {
			t.Error(err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.header = r.Header
		c.bodies.Write(body)
		for _, resource := range data.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				c.spans = append(c.spans, scope.Spans...)
			}
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

// path names the spans from the root of a traceparent's trace down to its span.
// A span that was not collected is given by its id.
func (c *collector) path(traceparent string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	parts := append(strings.Split(traceparent, "-"), "", "")
	var names []string
	for id := parts[2]; id != ""; {
		i := slices.IndexFunc(c.spans, func(s *otlp.Span) bool {
			return hex.EncodeToString(s.TraceId) == parts[1] && hex.EncodeToString(s.SpanId) == id
		})
		if i < 0 {
			names = append(names, id)
			break
		}
		names, id = append(names, c.spans[i].Name), hex.EncodeToString(c.spans[i].ParentSpanId)
	}
	slices.Reverse(names)
	return strings.Join(names, " > ")
}

func (c *collector) named(name string) (spans []*otlp.Span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.spans), func(s *otlp.Span) bool { return s.Name != name })
}

// newWitness is an app that passes on the headers of each request.
func newWitness(t *testing.T) (url string, next func() http.Header) {
	seen := make(chan http.Header, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header }))
	t.Cleanup(server.Close)
	return server.URL, func() http.Header {
		rig.Eventually(t, "a request", func() bool { return len(seen) > 0 })
		return <-seen
	}
}

const (
	callerSpan = "1234567890abcdef"
	callerID   = "00-0123456789abcdef0123456789abcdef-" + callerSpan
)

func TestOneTraceSpansHTTPAQueueAPluginAndACall(t *testing.T) {
	t.Parallel()
	spans := newCollector(t)
	app, next := newWitness(t)
	site := unrulySite(t, fmt.Sprintf(`
flowd {
  tracing {
    endpoint = %q
    headers  = { "X-Key" = "for-the-collector" }
  }
}
queue "in" {}
queue "after" {}
source "http" "shop" {
  listen = "127.0.0.1:0"
  path   = "/"
  handler "send" { to = queue.in }
}
listener "work" {
  from = queue.in
  handler "fail" {
    name = "never"
    when = text == "never"
  }
  handler "unruly.do" { deed = "trace" }
  handler "http" {
    url     = %q
    headers = { "X-Plugin-Saw" = headers.seen }
  }
  handler "send" { to = queue.after }
}
listener "last" {
  from = queue.after
  handler "split" { items = [1] }
  handler "switch" {
    case {
      when = body == 1
      handler "http" { url = %[2]q }
    }
  }
  handler "fail" {
    message = "no good"
    reject  = true
  }
}`, spans.URL, app))
	d := site.Start()
	if status, answer := post(t, "http://"+d.Address("source.shop"), "{}", "traceparent", callerID+"-01", "tracestate", "shop=1"); status != http.StatusAccepted {
		t.Fatal(status, answer)
	}
	first, second := next(), next()
	d.Await("the dead letter", func(s control.Status) bool { return s.Listeners["last"].DeadLetters == 1 })
	d.Stop() // Which sends the spans that are left.

	const upToWork = callerSpan + " > source.shop > send > listener.work"
	for traceparent, want := range map[string]string{
		first.Get("X-Plugin-Saw"): upToWork + " > unruly.do",
		first.Get("Traceparent"):  upToWork + " > http",
		second.Get("Traceparent"): upToWork + " > send > listener.last > switch > http",
	} {
		if got := spans.path(traceparent); got != want || !strings.HasPrefix(traceparent, callerID[:36]) {
			t.Errorf("%q is at %q, not %q", traceparent, got, want)
		}
	}
	if state, key := second.Get("Tracestate"), spans.header.Get("X-Key"); state != "shop=1" || key != "for-the-collector" {
		t.Errorf("the app got the tracestate %q, and the collector the key %q", state, key)
	}
	if skipped := spans.named("never"); len(skipped) > 0 {
		t.Errorf("a skipped handler has a span: %v", skipped)
	}
	for _, name := range []string{"fail", "listener.last"} {
		if failed := spans.named(name); len(failed) != 1 || failed[0].Status.GetCode() != otlp.Status_STATUS_CODE_ERROR || !strings.Contains(failed[0].Status.Message, "no good") {
			t.Errorf("the spans of %s are %v", name, failed)
		}
	}
}

const relayFlow = `
flowd {
  %s
}
queue "in" {}
listener "work" {
  from = queue.in
  handler "http" { url = %q }
}`

func TestTracesFollowTheCallersChoice(t *testing.T) {
	t.Parallel()
	spans := newCollector(t)
	app, next := newWitness(t)
	d := rig.NewSite(t, fmt.Sprintf(relayFlow, fmt.Sprintf("tracing {\nendpoint = %q\nsample = 0\n}", spans.URL), app)).Start()
	publish := func(headers ...string) string {
		post(t, "http://"+d.API+"/v1/queues/in/messages", "{}", headers...)
		return next().Get("Traceparent")
	}
	recorded, declined, fresh := publish("traceparent", callerID+"-01"), publish("traceparent", callerID+"-00"), publish("traceparent", "nonsense")
	d.Publish("queue.in", control.Outgoing{Headers: api.Headers{{Name: "traceparent", Value: callerID + "-01"}, {Name: "tracestate", Value: "a=1\r\nX-Evil: 1"}}})
	if header := next(); header.Get("Tracestate")+header.Get("X-Evil") != "" {
		t.Errorf("a malformed tracestate went on: %v", header)
	}
	d.Stop()
	if got := spans.path(recorded); got != callerSpan+" > listener.work > http" || len(spans.spans) != 4 {
		t.Errorf("the recorded call is at %q, among %d spans", got, len(spans.spans))
	}
	if !strings.HasPrefix(declined, callerID[:36]) || !strings.HasSuffix(declined, "-00") || len(fresh) != len(declined) || !strings.HasSuffix(fresh, "0") {
		t.Errorf("traces that are not recorded went on as %q and %q", declined, fresh)
	}
}

func TestWithoutTracingNoContextLeaves(t *testing.T) {
	t.Parallel()
	app, next := newWitness(t)
	d := rig.NewSite(t, fmt.Sprintf(relayFlow, "", app)).Start()
	post(t, "http://"+d.API+"/v1/queues/in/messages", "{}", "traceparent", callerID+"-01", "Flowd-Header-Region", "eu")
	if header := next(); header.Get("Traceparent")+header.Get("Region") != "" {
		t.Errorf("the call had headers that it was not given: %v", header)
	}
}

func TestACollectorThatHangsHoldsNothingUp(t *testing.T) {
	t.Parallel()
	over := make(chan struct{})
	hanging := newApp(t, func(string) int { <-over; return http.StatusOK })
	defer close(over)
	d := rig.NewSite(t, fmt.Sprintf(`
flowd {
  tracing { endpoint = %q }
}
queue "in" {}
listener "work" {
  from = queue.in
  %s
}`, hanging.URL, strings.Repeat("handler \"filter\" { keep = body.n >= 0 }\n", 19))).Start()
	d.Send("queue.in", numbered(0, 500)...) // More spans than are kept.
	d.AwaitEmpty("in")
	if _, values := scrape(t, d.API); values["flowd_spans_total"] != 10_000 || values["flowd_spans_exported_total"] != 0 {
		t.Errorf("%v spans were recorded, and %v exported", values["flowd_spans_total"], values["flowd_spans_exported_total"])
	}
	d.Stop()
	contains(t, d.Log(), "spans were lost")
}
