package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/tests/rig"
)

// startWithin starts a daemon that must still be ready when the test ends, and
// must never have had more than that many MiB resident.
func startWithin(t *testing.T, site *rig.Site, mebibytes int) *rig.Daemon {
	d := site.Start()
	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		d.Run("health")
		if runtime.GOOS != "linux" {
			return
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", d.Process().Pid))
		rig.Must(t, err)
		peak, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindStringSubmatch(string(status))[1])
		rig.Must(t, err)
		if t.Logf("the daemon's peak was %d MiB", peak>>10); peak>>10 > mebibytes {
			t.Errorf("that is more than %d MiB", mebibytes)
		}
	})
	return d
}

// listOf returns a JSON list of n times the element.
func listOf(element string, n int) string {
	return "[" + strings.Repeat(element+",", n-1) + element + "]"
}

// objectOf returns a JSON object with n keys.
func objectOf(n int) string {
	members := make([]string, n)
	for i := range members {
		members[i] = fmt.Sprintf(`"k%d":""`, i)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func nested(depth int, inner string) string {
	return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
}

// edge is a chain, a payload that it just takes, and one that it refuses in these words.
type edge struct{ chain, within, past, refusal string }

// checkEdges gives each chain an http source. The refusal comes first, so the
// other payload also shows that the source goes on.
func checkEdges(t *testing.T, settings string, mebibytes int, edges map[string]edge) {
	for name, e := range edges {
		settings += fmt.Sprintf("\nsource \"http\" %q {\nlisten = \"127.0.0.1:0\"\n%s\n}", name, e.chain)
	}
	d := startWithin(t, unrulySite(t, settings), mebibytes)
	for name, e := range edges {
		url := "http://" + d.Address("source."+name)
		if status, answer := post(t, url, e.past); status/100 != 4 || !strings.Contains(answer, e.refusal) {
			t.Errorf("%s: past the limit, got %d %.300s", name, status, answer)
		}
		if status, answer := post(t, url, e.within); status != http.StatusAccepted {
			t.Errorf("%s: within the limit, got %d %.300s", name, status, answer)
		}
	}
}

func computing(expression string) string { return `handler "set" { body = ` + expression + ` }` }

func gzipped(t *testing.T, size int) string {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, err := writer.Write(make([]byte, size))
	rig.Must(t, err)
	rig.Must(t, writer.Close())
	return packed.String()
}

func zstandard(t *testing.T, size int) string {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	rig.Must(t, err)
	return string(encoder.EncodeAll(make([]byte, size), nil))
}

func TestLimitsOfHandlers(t *testing.T) {
	t.Parallel()
	const most = 256 << 10
	const tooLarge = "max_message_size, 256KiB"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked, _ := io.ReadAll(r.Body)
		size, _ := strconv.Atoi(string(asked))
		for ; size > 0 && r.Context().Err() == nil; size -= most {
			_, _ = w.Write(make([]byte, min(size, most)))
		}
	}))
	t.Cleanup(server.Close)
	packed := zstandard(t, most)
	x := func(n int) string { return strings.Repeat("x", n) }
	within, endless := strconv.Itoa(most), "1000000000000"

	checkEdges(t, `
flowd { max_message_size = "256KiB" }
queue "out" {}
locals { large = replace(format("%1024s", ""), " ", format("%1024s", "")) }`, 1024, map[string]edge{
		"payload": {`handler "send" { to = queue.out }`, x(most), x(most + 1), tooLarge},
		"sent":    {`handler "set" { text = "${text}x" }` + "\n" + `handler "send" { to = queue.out }`, x(most - 1), x(most), "max_message_size is 256KiB"},
		"header":  {`handler "set" { headers = { a = text } }` + "\n" + `handler "send" { to = queue.out }`, x(39 << 10), x(40 << 10), "the limit is 40KiB"},
		"headers": {`handler "set" { headers = body }`, objectOf(1000), objectOf(1001), "the limit is 1000"},
		// Each of the refused ones would unpack to hundreds of MiB or more.
		"gzip":   {`handler "decode" { format = "gzip" }`, gzipped(t, most), strings.Repeat(gzipped(t, most), 600), tooLarge},
		"zstd":   {`handler "decode" { format = "zstd" }`, packed, strings.Repeat(packed, most/len(packed)), tooLarge},
		"csv":    {`handler "decode" { format = "csv" }`, x(1000) + strings.Repeat("\n1", 250), x(100_000) + strings.Repeat("\n1", 50_000), "256KiB"},
		"form":   {`handler "decode" { format = "form" }`, "a=1" + strings.Repeat("&", 99_999), "a=1" + strings.Repeat("&", 100_000), "more than 100000 fields"},
		"answer": {`handler "http" { url = "` + server.URL + `" }`, within, endless, tooLarge},
		"output": {`handler "exec" { command = ["head", "-c", text, "/dev/zero"] }`, within, endless, tooLarge},
		"plugin": {`handler "set" { text = "${text}y" }` + "\n" + `handler "unruly.flip" {}`, x(most - 1), x(most), "max_message_size"},

		"depth":   {computing("length(body)"), nested(1000, ""), nested(1001, ""), "nested more than 1000 deep"},
		"digits":  {computing("body - 1"), strings.Repeat("9", 1000), strings.Repeat("9", 1001), "at most 1000 digits"},
		"power":   {computing("body + 1"), "1e999", "1e999999999", "at most 1000 digits"},
		"range":   {computing("length(range(body))"), "1000", "1e15", "more than 1048576 elements"},
		"result":  {computing(`length(replace(text, "x", text))`), x(100), x(most), "larger than 128 MiB"},
		"pattern": {computing(`regexall(text, "")`), strings.Repeat("x{1000}", 65), strings.Repeat("x{1000}", 66), "longer than 64 KiB"},
		"search":  {computing(`regexall("^y${text}", local.large)`), strings.Repeat("x{1000}", 4), strings.Repeat("x{1000}", 5), "512 MiB"},
		"format":  {computing("format(text)"), x(64 << 10), x(64<<10 + 1), "longer than 64 KiB"},

		"schema-depth":  {`handler "validate" { schema = {} }`, nested(200, "1"), nested(201, "1"), "nested more than 200 deep"},
		"schema-digits": {`handler "validate" { schema = { multipleOf = 2 } }`, "1e1000", "1e1001", "more than 1000 digits"},
		"schema-checks": {`handler "validate" { schema = { anyOf = [for least in [2, 1] : { items = { "$ref" = "#" }, minItems = least }] } }`,
			nested(10, "1"), nested(200, "1"), "limit of 4000000 checks"},

		"parts": {`handler "split" { items = body }`, listOf("1", 50_000), listOf("1", 50_001), "at most 50000 parts"},
		"parts-size": {`handler "split" { items = body }` + "\n" + `handler "set" { body = local.large }` + "\n" + `handler "filter" { keep = false }`,
			listOf("1", 511), listOf("1", 512), "at most 512MiB"},
		"state": {`handler "remember" { values = { a = substr(local.large, 0, body) } }`, "1048000", "1048576", "1MiB"},
	})
}

func TestLimitsOfWaysIn(t *testing.T) {
	t.Parallel()
	const most = 64 << 10
	within, past := strings.Repeat("x", most), strings.Repeat("x", most+1)
	site := rig.NewSite(t, `
flowd { max_message_size = "64KiB" }
broker { listen = "127.0.0.1:0" }
queue "in" {}
source "http" "web" {
  listen = "127.0.0.1:0"
  handler "send" { to = queue.in }
}
source "tcp" "stream" {
  listen = "127.0.0.1:0"
  handler "set" { body = bytelength(text) }
  handler "reply" {}
}
source "udp" "datagrams" {
  listen = "127.0.0.1:0"
  codec "lines" { max_frame = "1KiB" }
  handler "set" { body = bytelength(text) }
  handler "reply" {}
}
source "file" "log" {
  paths = ["in.log"]
  handler "filter" { keep = false }
}`)
	site.Write("in.log", past+"\n"+within+"\n")
	d := startWithin(t, site, 512)
	api, web := "http://"+d.API+"/v1/queues/in/messages", "http://"+d.Address("source.web")
	answers := func(want int, words, url, body string, headers ...string) {
		t.Helper()
		if status, answer := post(t, url, body, headers...); status != want || !strings.Contains(answer, words) {
			t.Errorf("got %d %.300s, not %d and %q", status, answer, want, words)
		}
	}
	refuses := func(words, stdin string, args ...string) {
		t.Helper()
		if result := d.Try(stdin, args...); result.Code == 0 || !strings.Contains(result.Stderr, words) {
			t.Errorf("flowd %s ended with %d and %.300s", args[0], result.Code, result.Stderr)
		}
	}

	answers(413, "limit of 64KiB", api, past)
	answers(202, "", api, within)
	// A client that is still sending must get the answer, and no reset.
	answers(413, "limit of 64KiB", api, strings.Repeat(within, 256))
	answers(413, "max_message_size, 64KiB", web, strings.Repeat(within, 256))
	answers(413, "the limit is 40KiB", api, "", "Flowd-Header-A", within[:40<<10])
	answers(202, "", api, "", "Flowd-Header-A", within[:39<<10])
	answers(431, "Header Fields Too Large", api, "", "X", strings.Repeat(within, 5))
	answers(413, "headers of all the lines take more than 64MiB", api+"?split=lines", strings.Repeat("1\n", 100_000), "Flowd-Header-A", within[:39<<10])
	answers(431, "Header Fields Too Large", web, "", "X", within[:37<<10])
	answers(202, "", web, "", "X", within[:31<<10])
	selecting := "http://" + d.API + "/v1/queues/in/receive?selector="
	answers(400, "200", selecting+strings.Repeat("NOT+", 201)+"TRUE", "")
	answers(200, "", selecting+strings.Repeat("NOT+", 199)+"TRUE", "")
	refuses("max_message_size", past, "send", "queue.in", "--lines", "-")
	refuses("limit of 256KiB", "", "browse", "queue.in", "--selector", strings.Repeat("(", 100_000))

	// A length that is only declared is refused without waiting for it.
	for _, address := range []string{d.API, d.Address("source.web")} {
		path := map[bool]string{true: "/v1/queues/in/messages", false: "/"}[address == d.API]
		call(t, "tcp", address).say("POST " + path + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000000000\r\n\r\n").hear("HTTP/1.1 413").Close()
	}

	call(t, "tcp", d.Address("source.stream")).say(within + "\n").hear("65536\n").say(past)
	d.AwaitLog(`owner=source.stream.*more than 64KiB`)
	call(t, "udp", d.Address("source.datagrams")).say(within[:1025]).say(within[:1024]).hear("1024")
	d.AwaitLog(`owner=source.datagrams.*more than 1KiB`)
	log := d.Await("the file to be read", func(s control.Status) bool {
		return s.Sources["log"].Processed == 1 && s.Sources["log"].DeadLetters == 1
	})
	contains(t, log.Sources["log"].LastError, "64KiB")

	client := connectNATS(t, d)
	_, err := client.js.Publish(t.Context(), "queue.in", []byte(past))
	contains(t, fmt.Sprint(err), "max_message_size")
	_, err = client.js.PublishMsg(t.Context(), &nats.Msg{Subject: "queue.in", Header: nats.Header{"A": {within[:40<<10]}}})
	contains(t, fmt.Sprint(err), "the limit is 40KiB")
	_, err = client.js.Publish(t.Context(), "queue.in", []byte(within))
	rig.Must(t, err)
}

// readRefusal asks on a new connection, and returns the whole of an answer that ends it.
func readRefusal(t *testing.T, address, request string) string {
	conn := call(t, "tcp", address).say(request).halfClose()
	answer, _ := io.ReadAll(conn) // A reset shows as an answer that lacks its words.
	conn.Close()
	return string(answer)
}

func TestLimitsOfConnections(t *testing.T) {
	t.Parallel()
	d := startWithin(t, rig.NewSite(t, `
broker { listen = "127.0.0.1:0" }
queue "in" {}
source "http" "web" {
  listen          = "127.0.0.1:0"
  max_connections = 2
  handler "send" { to = queue.in }
}
source "tcp" "stream" {
  listen          = "127.0.0.1:0"
  max_connections = 2
  handler "reply" {}
}`), 1024)

	// What the API holds of large bodies is given back when their callers go.
	upload := "POST /v1/queues/in/messages?split=lines HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 67108864\r\n\r\n"
	var uploads []caller
	for range 4 {
		uploads = append(uploads, call(t, "tcp", d.API).say(upload).hear("HTTP/1.1 100"))
	}
	contains(t, readRefusal(t, d.API, upload), "503", "Retry-After", `"busy"`, "limit of 256MiB")
	contains(t, readRefusal(t, d.API, "POST /v1/queues/in/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\n1"), "202 Accepted")
	for _, conn := range uploads {
		_, _ = io.Copy(io.Discard, conn.halfClose())
	}
	contains(t, readRefusal(t, d.API, upload), "the body broke off")

	crowd := func(address string, most int, ask, taken string, refusal ...string) {
		t.Helper()
		var open []caller
		for range most {
			open = append(open, call(t, "tcp", address).say(ask).hear(taken))
		}
		contains(t, readRefusal(t, address, ask), refusal...)
		for _, conn := range open {
			conn.Close()
		}
		rig.Eventually(t, "room for a connection", func() bool {
			answer := readRefusal(t, address, ask)
			return strings.HasPrefix(answer, taken) && !strings.Contains(answer, refusal[0])
		})
	}
	crowd(d.Address("source.web"), 2, "POST / HTTP/1.1\r\nHost: localhost\r\n\r\n", "HTTP/1.1 202", "max_connections", "503", "Retry-After")
	stream := d.Address("source.stream")
	call(t, "tcp", stream).say("a\n").hear("a\n")
	call(t, "tcp", stream).say("b\n").hear("b\n")
	if conn, err := net.Dial("tcp", stream); err == nil { // The reset may come that soon.
		defer conn.Close()
	}
	d.AwaitLog(`past max_connections.*owner=source.stream`)
	if *fullSize {
		crowd(d.API, 4096, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", "HTTP/1.1 200", "limit of 4096 connections", "503")
		crowd(natsAddress(d), 1024, "CONNECT {}\r\n", "INFO", "Maximum Connections Exceeded")
	}
}

// The payloads here share one constant, so that they count as large and cost nothing.
func TestABatchThatGrowsIsPutOffInOrder(t *testing.T) {
	t.Parallel()
	d := startWithin(t, rig.NewSite(t, `
locals { large = replace(format("%1024s", ""), " ", format("%1024s", "")) }
queue "in" {}
queue "bad" {}
queue "out" {}
chain "swell" {
  handler "set" { headers = { sent = text } }
  handler "switch" {
    case {
      when = body.n >= 2000 && body.n % 2 == 1
      handler "set" { body = local.large }
      handler "filter" { keep = true }
    }
  }
  handler "set" { text = headers.sent }
}
listener "work" {
  from = queue.in
  backoff {
    delay     = "1h"
    max_delay = "1h"
  }
  handler "call" { chain = chain.swell }
  handler "send" { to = queue.out }
}
listener "rescue" {
  from = queue.bad
  handler "fail" {
    message = "bad"
    reject  = true
  }
  on_error {
    handler "call" { chain = chain.swell }
    handler "send" { to = queue.out }
  }
}
source "tcp" "stream" {
  listen = "127.0.0.1:0"
  handler "call" { chain = chain.swell }
  handler "reply" {}
}`), 512)
	lines := strings.Join(numbered(2000, 3000), "\n") + "\n"
	call(t, "tcp", d.Address("source.stream")).say(lines).hear(lines)
	contains(t, readRefusal(t, d.API, "GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n"), `outcome="unavailable"`)

	// A listener does not back off for it, and on_error still runs for each.
	for _, queue := range []string{"in", "bad"} {
		d.Send(model.Ref("queue."+queue), numbered(0, 3000)...)
		d.AwaitEmpty(queue)
		sameLines(t, d.Drain("queue.out"), numbered(0, 3000))
	}
}

// reloadWith reloads a daemon with one more file, and returns what was wrong with it.
func reloadWith(d *rig.Daemon, flow string) string {
	d.Write("more.hcl", flow)
	if result := d.Try("", "reload"); result.Code != 0 {
		return "refused: " + result.Stderr
	}
	return ""
}

func checkFlows(t *testing.T, mebibytes int, edges map[string]edge) {
	d := startWithin(t, rig.NewSite(t, `queue "in" {}`), mebibytes)
	for name, e := range edges {
		if problem := reloadWith(d, e.past); !strings.Contains(problem, e.refusal) {
			t.Errorf("%s: past the limit, got %.500q", name, problem)
		}
		if problem := reloadWith(d, e.within); problem != "" {
			t.Errorf("%s: within the limit, got %.500q", name, problem)
		}
	}
}

// locals returns n of them. In the form, NEXT stands for the next.
func locals(n int, form, last string) string {
	var flow strings.Builder
	for i := range n {
		fmt.Fprintf(&flow, "a%d = %s\n", i, strings.ReplaceAll(form, "NEXT", fmt.Sprint("local.a", i+1)))
	}
	return fmt.Sprintf("locals {\n%sa%d = %s\n}", &flow, n, last)
}

func TestLimitsOfFlows(t *testing.T) {
	t.Parallel()
	local := func(value string) string { return locals(0, "", value) }
	comment := func(size int) string { return "#" + strings.Repeat("x", size-1) }
	checkFlows(t, 512, map[string]edge{
		"size":         {"", comment(2 << 20), comment(2<<20 + 1), "larger than 2MiB"},
		"nesting":      {"", local(nested(99, "")), local(nested(100, "")), "nest more than 100 deep"},
		"operators":    {"", local("1" + strings.Repeat("+1", 999)), local("1" + strings.Repeat("+1", 2001)), "more than 2000 operators"},
		"digits":       {"", local(strings.Repeat("9", 1000)), local(strings.Repeat("9", 1001)), "more than 1000 digits"},
		"dependencies": {"", locals(998, "NEXT", "1"), locals(1001, "NEXT", "1"), "1000"},
		"doubling":     {"", locals(21, "[NEXT, NEXT]", "1"), locals(80, "[NEXT, NEXT]", "1"), "larger than 128 MiB"},
		"depth":        {"", locals(20, nested(50, "NEXT"), "1"), locals(20, nested(50, "NEXT"), "[]"), "nested more than 1000 deep"},
	})
}
