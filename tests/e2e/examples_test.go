package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

// vars returns the flags that set variables, each given as "name=value".
func vars(settings ...string) (flags []string) {
	for _, setting := range settings {
		flags = append(flags, "--var", setting)
	}
	return flags
}

const anyPort = "listen=127.0.0.1:0"

func wantPost(t *testing.T, want int, url, body string, headers ...string) string {
	t.Helper()
	status, answer := post(t, url, body, headers...)
	if status != want {
		t.Fatalf("%.100s got %d %s, want %d", body, status, answer, want)
	}
	return answer
}

// routedApp is an app whose records start with the request's path.
func routedApp(t *testing.T, answer func(request string) int) *app {
	a := &app{}
	record := a.handler(answer)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = io.NopCloser(io.MultiReader(strings.NewReader(r.URL.EscapedPath()+" "), r.Body))
		record.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	a.URL = server.URL
	return a
}

func acceptAll(string) int { return http.StatusOK }

func (a *app) awaitAccepted(t *testing.T, n int) []string {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("the app to accept %d requests", n), func() bool { return len(a.Accepted()) >= n })
	return a.Accepted()
}

func TestExampleGitHubWebhooks(t *testing.T) {
	t.Parallel()
	a, site := routedApp(t, acceptAll), rig.Example(t, "github-webhooks")
	flags := vars(anyPort, "webhook_secret=open sesame", "ci_url="+a.URL+"/builds", "chat_url="+a.URL+"/chat", "chat_rate=20/s")
	d := site.Start(flags...)
	deliver := func(want int, secret, id, event, contentType, body string) {
		t.Helper()
		signature := hmac.New(sha256.New, []byte(secret))
		signature.Write([]byte(body))
		wantPost(t, want, "http://"+d.Address("source.github")+"/github", body, "Content-Type", contentType,
			"X-GitHub-Delivery", id, "X-GitHub-Event", event, "X-Hub-Signature-256", fmt.Sprintf("sha256=%x", signature.Sum(nil)))
	}
	signed := func(id, event, body string) {
		deliver(http.StatusAccepted, "open sesame", id, event, "application/json", body)
	}
	push := func(branch string) string {
		return `{"ref":"refs/heads/` + branch + `","after":"abc","deleted":false,"repository":{"full_name":"acme/shop","default_branch":"main"}}`
	}
	deliver(http.StatusUnauthorized, "a guess", "1", "push", "application/json", push("main"))
	signed("1", "push", push("main"))
	d.Stop()
	d = site.Start(flags...)
	signed("1", "push", push("main"))
	signed("2", "push", push("draft"))
	signed("3", "issues", `{"action":"opened","issue":{"title":"<!channel> & co","html_url":"https://example.com/3","user":{"login":"ada"}}}`)
	signed("4", "issues", `{"action":"closed"}`)
	deliver(http.StatusAccepted, "open sesame", "5", "pull_request", "application/x-www-form-urlencoded",
		"payload="+url.QueryEscape(`{"action":"opened","pull_request":{"title":"Fix it","html_url":"https://example.com/5","user":{"login":"bob"}}}`))

	d.Await("the subscriptions to empty", func(s control.Status) bool { return s.Topics["github"].Depth == 0 })
	sameSet(t, a.awaitAccepted(t, 3), []string{
		`/builds {"repository":"acme/shop","commit":"abc"}`,
		`/chat {"text":"ada opened https://example.com/3: &lt;!channel&gt; &amp; co"}`,
		`/chat {"text":"bob opened https://example.com/5: Fix it"}`,
	})
	days, err := filepath.Glob(filepath.Join(site.Dir, "archive", "*"))
	rig.Must(t, err)
	var archived []string
	for _, path := range days {
		day := filepath.Base(path)
		for _, line := range rig.Lines(site.Read("archive/" + day)) {
			var entry struct{ Delivery, Event string }
			rig.Must(t, json.Unmarshal([]byte(line), &entry))
			contains(t, line, `"received_at":"`+strings.TrimSuffix(day, ".jsonl")+"T", `"payload":{"`)
			archived = append(archived, entry.Delivery+" "+entry.Event)
		}
	}
	sameLines(t, archived, []string{"1 push", "2 push", "3 issues", "4 issues", "5 pull_request"})
}

func TestExampleOrderedSidecar(t *testing.T) {
	t.Parallel()
	event := func(customer string, n int) string {
		return fmt.Sprintf(`{"id":"%s-%d","customer_id":%q}`, customer, n, customer)
	}
	var failed sync.Map
	a := newApp(t, func(body string) int {
		if _, before := failed.LoadOrStore(body, true); !before && strings.Contains(body, `-2"`) {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	d := rig.Example(t, "ordered-sidecar").Start(vars(anyPort, "app_url="+a.URL, "retry_delay=50ms")...)
	door := "http://" + d.Address("source.events") + "/events"
	want := map[string][]string{}
	for n := range 8 {
		for _, customer := range []string{"ada", "bob", "cyd"} {
			wantPost(t, http.StatusAccepted, door, event(customer, n))
			want[customer] = append(want[customer], event(customer, n))
		}
	}
	wantPost(t, http.StatusAccepted, door, event("ada", 0))
	wantPost(t, http.StatusUnprocessableEntity, door, `{"id":"x"}`)
	d.AwaitEmpty("events")
	for customer, events := range want {
		sameLines(t, slices.DeleteFunc(a.Accepted(), func(body string) bool { return !strings.Contains(body, customer) }), events)
	}
	if tries := count(a.Seen(), event("ada", 2)); tries != 2 {
		t.Errorf("the event that fails once was tried %d times", tries)
	}
}

func TestExampleUnpaidOrders(t *testing.T) {
	t.Parallel()
	shop, site := routedApp(t, acceptAll), rig.Example(t, "unpaid-orders")
	d := site.Start(vars(anyPort, "shop_url="+shop.URL)...)
	door := "http://" + d.Address("source.events") + "/events"
	for _, event := range []string{"placed A1", "placed A2", "placed A3", "paid A1", "placed A1", "withdrawn A3", "placed A/4"} {
		kind, order, _ := strings.Cut(event, " ")
		wantPost(t, http.StatusAccepted, door, fmt.Sprintf(`{"type":%q,"order_id":%q}`, kind, order))
	}
	d.AwaitEmpty("events")
	d.Kill()
	sameLines(t, shop.Seen(), nil)

	// A shorter time applies to the deadlines that are armed, which have now passed.
	d = site.Start(vars(anyPort, "shop_url="+shop.URL, "time_to_pay=1ms")...)
	shop.awaitAccepted(t, 2)
	d.Stop()
	const reason = ` {"reason":"not paid within 1ms"}`
	sameSet(t, shop.Seen(), []string{"/orders/A2/cancel" + reason, "/orders/A%2F4/cancel" + reason})
}

func TestExamplePartnerCSV(t *testing.T) {
	t.Parallel()
	api, site := newApp(t, acceptAll), rig.Example(t, "partner-csv")
	file := "\ufeff" + strings.ReplaceAll(site.Read("stock.csv"), "\n", "\r\n") + "too;few\r\n;;;\r\n"
	want := []string{
		`{"sku":"A-100","name":"Café crème","price":12.50,"quantity":3}`,
		`{"sku":"A-101","name":"Bolt; hex","price":0.08,"quantity":1200}`,
		`{"sku":"B-200","name":"Tape","price":7,"quantity":0}`,
	}
	for n := range 1100 {
		file += fmt.Sprintf("C-%d;Part;1.5;%[1]d\r\n", n)
		want = append(want, fmt.Sprintf(`{"sku":"C-%d","name":"Part","price":1.5,"quantity":%[1]d}`, n))
	}
	site.Write("inbox/monday.csv", file)
	contains(t, site.RunUntilIdle("", 3, vars("api_url="+api.URL)...).Stderr, "monday.csv:4")

	var batches []string
	for rows := range slices.Chunk(want, 500) {
		batches = append(batches, "["+strings.Join(rows, ",")+"]")
	}
	sameSet(t, api.Seen(), batches)
	if site.Read("done/monday.csv") != file || site.Read("inbox/monday.csv") != "" {
		t.Error("the file was not moved to done")
	}
	var bad []string
	d := site.Start()
	contains(t, d.Run("dead-letters", "list", "source.partner"), "monday.csv:4: the payload does not fit")
	for _, letter := range d.DeadLetters("source.partner") {
		bad = append(bad, fmt.Sprintf("%s:%d %t", filepath.Base(letter.File), letter.Line, strings.Contains(letter.Cause, "/price")))
	}
	sameSet(t, bad, []string{"monday.csv:4 true", "monday.csv:6 false"})
}

func TestExampleDeviceProtocol(t *testing.T) {
	t.Parallel()
	site := rig.Example(t, "device-protocol")
	d := site.Start(vars(anyPort)...)
	address := d.Address("source.devices")
	frames := func(bodies ...string) string {
		var all []byte
		for _, body := range bodies {
			all = append(binary.BigEndian.AppendUint16(all, uint16(len(body))), body...)
		}
		return string(all)
	}
	const (
		login  = "\x01\x04demo\x09change-me"
		warm   = "\x02\x00\x00\x00\x01\x70\xdb\xd8\x80\x08\x66"
		frosty = "\x02\x00\x00\x00\x02\x70\xdb\xd8\xbc\xff\x6a"
	)
	device := call(t, "tcp", address).say(frames(login, warm, "\x03", warm, frosty))
	device.hear(frames("\x81", "\x82\x00\x00\x00\x01", "\x83", "\x82\x00\x00\x00\x01", "\x82\x00\x00\x00\x02"))
	for _, first := range []string{warm, "\x01\x04demo\x05wrong", "\x01\x04nemo\x00", ""} {
		call(t, "tcp", address).say(frames(first, warm)).hearLast(frames("\xfflogin failed"))
	}
	device.say(frames("\x02short")).hearLast(frames("\xffbad frame"))

	d.AwaitLog(`demo.*online.*false.*error`)
	d.AwaitEmpty("readings")
	sameLines(t, rig.Lines(site.Read("readings/demo.jsonl")), []string{
		`{"device":"demo","sequence":1,"taken_at":"2030-01-01T00:00:00Z","celsius":21.5}`,
		`{"device":"demo","sequence":2,"taken_at":"2030-01-01T00:01:00Z","celsius":-1.5}`,
	})
	if sent := d.Status().Topics["presence"].Sent; sent != 2 || strings.Contains(d.Log(), "change-me") {
		t.Errorf("presence got %d messages, and the log is:\n%s", sent, d.Log())
	}
}

func TestExampleRequestReply(t *testing.T) {
	t.Parallel()
	site := rig.Example(t, "request-reply")
	d := site.Start(vars(anyPort, "patience=1m")...)
	door := "http://" + d.Address("source.quotes") + "/quotes"
	var callers sync.WaitGroup
	for quantity := 1; quantity <= 20; quantity++ {
		callers.Go(func() {
			_, answer := post(t, door, fmt.Sprintf(`{"sku":"B-200","quantity":%d}`, quantity))
			contains(t, answer, fmt.Sprintf(`{"sku":"B-200","quantity":%d,"total":%d}`, quantity, 7*quantity))
		})
	}
	callers.Wait()
	contains(t, wantPost(t, http.StatusOK, door, `{"sku":"A-101","quantity":111}`), `"total":7.99}`)
	wantPost(t, http.StatusNotFound, door, `{"sku":"Z-1","quantity":1}`)
	wantPost(t, http.StatusUnprocessableEntity, door, `{"sku":"B-200","quantity":0}`)
	d.Stop()

	d = site.Start(vars(anyPort, "patience=50ms")...)
	d.Run("stop", "listener.price")
	wantPost(t, http.StatusGatewayTimeout, "http://"+d.Address("source.quotes")+"/quotes", `{"sku":"B-200","quantity":1}`)
}

// invoiceAPI serves its invoices two to a page, to whoever has its latest token.
type invoiceAPI struct {
	invoices, token atomic.Int64
	mu              sync.Mutex
	cursors         []string
}

func invoice(n int) string {
	return fmt.Sprintf(`{"id":"in_%d","updated_at":"2030-01-01T00:00:00Z"}`, n)
}

func (a *invoiceAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if _, secret, _ := r.BasicAuth(); r.URL.Path == "/token" && secret == "open-sesame" {
		fmt.Fprintf(w, `{"access_token":"token-%d","token_type":"bearer","expires_in":3600}`, a.token.Add(1))
		return
	}
	if r.Header.Get("Authorization") != fmt.Sprintf("Bearer token-%d", a.token.Load()) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	cursor := r.URL.Query().Get("after")
	first, _ := strconv.Atoi(strings.TrimPrefix(cursor, "a&b=")) // No cursor is 0.
	total, next := int(a.invoices.Load()), "null"
	var page []string
	for n := first; n < min(first+2, total); n++ {
		page, next = append(page, invoice(n)), fmt.Sprintf(`"a&b=%d"`, n+1)
	}
	fmt.Fprintf(w, `{"data":[%s],"next_cursor":%s,"has_more":%t}`, strings.Join(page, ","), next, first+2 < total)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cursors = append(a.cursors, strconv.Itoa(first))
}

func TestExamplePagedAPI(t *testing.T) {
	t.Parallel()
	api, site := &invoiceAPI{}, rig.Example(t, "paged-api")
	server := httptest.NewServer(api)
	defer server.Close()
	flags := vars("api_url="+server.URL, "token_url="+server.URL+"/token", "client_secret=open-sesame", "schedule=0 0 29 2 *")
	d := site.Start(flags...)
	poll := func(invoices, pagesSinceStart int64) {
		api.invoices.Store(invoices)
		d.Run("fire", "trigger.poll")
		d.Await("the poll", func(s control.Status) bool { return s.Triggers["poll"].Processed >= pagesSinceStart })
		d.AwaitEmpty("invoices")
	}
	poll(5, 3)
	api.token.Add(1) // Revokes the one that flowd has.
	poll(5, 4)
	d.Stop()
	d = site.Start(flags...)
	poll(6, 1)

	var want []string
	for n := range 6 {
		want = append(want, invoice(n))
	}
	sameLines(t, rig.Lines(site.Read("invoices.jsonl")), want)
	api.mu.Lock()
	defer api.mu.Unlock()
	sameLines(t, api.cursors, []string{"0", "2", "4", "5", "5"})
}

func TestExampleMultiTenant(t *testing.T) {
	t.Parallel()
	var recovered atomic.Bool
	a := routedApp(t, func(request string) int {
		if strings.HasPrefix(request, "/tenants/globex/") && !recovered.Load() {
			return http.StatusTooManyRequests
		}
		return http.StatusOK
	})
	site := rig.Example(t, "multi-tenant")
	site.Write("tenants.json", strings.Replace(site.Read("tenants.json"), `"globex": {}`, `"globex": {"backlog": 1}`, 1))
	site.Env = []string{`FLOWD_VAR_tokens={ acme = "acme-token", globex = "globex-token" }`}
	d := site.Start(vars(anyPort, "app_url="+a.URL)...)
	send := func(want int, tenant, token string) {
		t.Helper()
		door := "http://" + d.Address("source.intake."+tenant) + "/tenants/" + tenant + "/events"
		wantPost(t, want, door, `{"type":"x","tenant":"other"}`, "Authorization", "Bearer "+token)
	}
	send(http.StatusUnauthorized, "acme", "globex-token")
	send(http.StatusAccepted, "globex", "globex-token")
	send(http.StatusTooManyRequests, "globex", "globex-token")
	send(http.StatusAccepted, "acme", "acme-token")
	acme, globex := `/tenants/acme/events {"type":"x","tenant":"acme"}`, `/tenants/globex/events {"type":"x","tenant":"globex"}`
	sameLines(t, a.awaitAccepted(t, 1), []string{acme})
	recovered.Store(true)
	sameLines(t, a.awaitAccepted(t, 2), []string{acme, globex})
}
