package httpsource

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/handler/handlertest"
	"github.com/flowd/flowd/runtime/source"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type given = handlertest.Settings

// chain stands for an owner's handlers.
type chain func(context.Context, *api.Message) source.Outcome

type inlet struct {
	source.Inlet
	chain chain
}

func (in inlet) Call(ctx context.Context, messages []*api.Message) []source.Outcome {
	messages[0].ID = "m1"
	return []source.Outcome{in.chain(ctx, messages[0])}
}

func accept(context.Context, *api.Message) source.Outcome { return source.Outcome{} }

func says(format func(*api.Message) string) chain {
	return func(_ context.Context, m *api.Message) source.Outcome {
		return source.Outcome{Replies: []api.Message{{Body: []byte(format(m))}}}
	}
}

func prepare(t testing.TB, kind source.Type, owner string, settings given) (*route, error) {
	if settings["listen"] == nil {
		settings["listen"] = "127.0.0.1:0"
	}
	env := handlertest.Env()
	env.Owner = owner
	made, err := kind.New(source.Env{Env: env, Leaving: new(atomic.Bool)}, handlertest.Config(kind.Component, settings))
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { made.Close() })
	return made.(*route), nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// launch runs r, and returns what stops it and waits.
func launch(t testing.TB, r *route, handle chain) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(ctx, inlet{chain: handle}) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func start(t testing.TB, settings given, handle chain) *route {
	r := must(prepare(t, Type(), "source.test", settings))
	launch(t, r, handle)
	return r
}

type answer struct {
	status int
	header http.Header
	body   string
}

func receive(conn net.Conn) answer {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	return answer{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

// ask sends a request as it is written. It adds Host and Content-Length unless
// headers has them.
func ask(r *route, line, body string, headers ...string) answer {
	conn := must(net.Dial("tcp", r.Addr().String()))
	defer conn.Close()
	all := strings.Join(headers, "\n")
	if !strings.Contains(all, "Host:") {
		headers = append(headers, "Host: "+r.Addr().String())
	}
	if !strings.Contains(all, "Content-Length:") && !strings.Contains(all, "chunked") {
		headers = append(headers, fmt.Sprint("Content-Length: ", len(body)))
	}
	fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n%s", line, strings.Join(headers, "\r\n"), body)
	return receive(conn)
}

func (a answer) want(t *testing.T, status int, text string) answer {
	t.Helper()
	if a.status != status || !strings.Contains(a.body, text) || a.header.Get("X-Content-Type-Options") != "nosniff" {
		t.Errorf("got %d %.200s with %v, want %d %s", a.status, a.body, a.header, status, text)
	}
	return a
}

func TestRequestBecomesAMessage(t *testing.T) {
	r := start(t, given{"path": "/t/{tenant}/{rest...}", "methods": []string{"put"}}, says(func(m *api.Message) string {
		return fmt.Sprintf("%q %v %s %s %v %v", m.Body, m.Headers, m.Origin.Method, m.Origin.Path, m.Origin.Params, m.Origin.Query)
	}))
	ask(r, "PUT /t/a%2Fb/c/d?x=1&x=2&y=%C3%A9", "\xff\r\n",
		"Authorization: Bearer s", "cookie: s", "X-API-Key: s", "Proxy-Authorization: s", "Connection: x-hop", "X-Hop: 1", "X-Tag: 1", "x-tag: 2", "Idempotency-Key: k",
	).want(t, 200, `"\xff\r\n" [{Idempotency-Key k} {X-Tag 1, 2}] PUT /t/a/b/c/d map[rest:c/d tenant:a/b] map[x:1,2 y:é]`)
	ask(r, "PUT /t/a/", "2\r\nhi\r\n0\r\n\r\n", "Transfer-Encoding: chunked").want(t, 200, `"hi" []`)
	ask(r, "PUT /t/a/?x=%zz", "").want(t, 400, "query")
	ask(r, "PUT /t/a/", "zz\r\n", "Transfer-Encoding: chunked").want(t, 400, "malformed")
}

func TestOutcomes(t *testing.T) {
	cause := errors.New("<why>")
	for _, c := range []struct {
		err        error
		status     int
		retryAfter string
	}{
		{nil, 202, ""}, {cause, 500, ""}, {api.Reject(cause), 422, ""}, {api.Ambiguity(cause), 502, ""}, {context.DeadlineExceeded, 504, ""},
		{api.Reject(control.ErrTooLarge), 413, ""}, {api.Unavailability(control.ErrFull, 0), 429, "1"},
		{api.Unavailability(cause, 2500*time.Millisecond), 503, "3"}, {control.ErrStopping, 503, "1"},
	} {
		r := start(t, given{}, func(context.Context, *api.Message) source.Outcome { return source.Outcome{Err: c.err} })
		text := `{"error":"`
		if c.err == nil {
			text = `{"id":"m1"}`
		}
		if got := ask(r, "POST /", "x").want(t, c.status, text); got.header.Get("Retry-After") != c.retryAfter || strings.Contains(got.body, "<") {
			t.Errorf("%v gave %v", c.err, got)
		}
	}
}

func TestReplies(t *testing.T) {
	r := start(t, given{}, func(_ context.Context, m *api.Message) source.Outcome {
		reply := *m
		reply.Status = 201
		reply.Headers = m.Headers.With("location", "/1"+m.Origin.Query["at"]).With("Content-Length", "999").With("Transfer-Encoding", "gzip")
		if kind := m.Origin.Query["type"]; kind != "" {
			reply.Headers = reply.Headers.With("Content-Type", kind)
		}
		return source.Outcome{Replies: []api.Message{reply}}
	})
	got := ask(r, "POST /", "{}", "X-Proxy-User: ann", "Content-Encoding: gzip", "X-Request-Id: 7").want(t, 201, "{}")
	got.header.Del("Date")
	if want := "map[Content-Length:[2] Content-Type:[application/json] Location:[/1] X-Content-Type-Options:[nosniff] X-Request-Id:[7]]"; fmt.Sprint(got.header) != want {
		t.Errorf("got %v", got.header)
	}
	for _, c := range [][4]string{
		{"", "text/html", "<b>", "text/plain; charset=utf-8"},
		{"", "application/json", "ok", "text/plain; charset=utf-8"},
		{"", "application/x-www-form-urlencoded", "[]", "application/json"},
		{"", "text/csv", "a,b", "text/csv"},
		{"", "", "\xff", "application/octet-stream"},
		{"text/html", "text/plain", "<b>", "text/html"},
	} {
		if got := ask(r, "POST /?type="+c[0], c[2], "Content-Type: "+c[1]).header.Get("Content-Type"); got != c[3] {
			t.Errorf("%q gave %s", c, got)
		}
	}
	got = ask(r, "POST /", "\x1f\x8b", "Content-Encoding: gzip", "Content-Type: application/json")
	if got.header.Get("Content-Encoding") != "gzip" || got.header.Get("Content-Type") != "application/json" {
		t.Errorf("a compressed reply has %v", got.header)
	}
	ask(r, "POST /?at=%0D%0AX:1", "").want(t, 500, "does not allow")
}

func TestSizeLimit(t *testing.T) {
	r := start(t, given{}, says(func(m *api.Message) string { return fmt.Sprint(len(m.Body)) }))
	full := strings.Repeat("x", handlertest.MaxMessageSize)
	ask(r, "POST /", full).want(t, 200, "1048576")
	ask(r, "POST /", "", "Content-Length: 1048577").want(t, 413, "1MiB")
	ask(r, "POST /", "", "Content-Length: 1048577", "Expect: 100-continue").want(t, 413, "1MiB")
	ask(r, "POST /", "100001\r\nx"+full+"\r\n0\r\n\r\n", "Transfer-Encoding: chunked").want(t, 413, "1MiB")
}

func TestSlowBody(t *testing.T) {
	r := start(t, given{"client_timeout": 50 * time.Millisecond}, accept)
	ask(r, "POST /", "half", "Content-Length: 8").want(t, 408, "in time")
}

func TestPages(t *testing.T) {
	r := start(t, given{"methods": []string{"GET", "POST"}, "allow_origins": []string{"https://shop.example"}, "allow_hosts": []string{"proxy.example"}}, accept)
	ask(r, "POST /", "", "Origin: https://other.example").want(t, 403, "another origin")
	ask(r, "POST /", "", "Origin: null").want(t, 403, "another origin")
	ask(r, "GET /", "", "Sec-Fetch-Site: cross-site").want(t, 403, "another origin")
	ask(r, "POST /", "", "Origin: http://127.0.0.1:3000", "Sec-Fetch-Site: same-site").want(t, 403, "another origin")
	ask(r, "POST /", "", "Origin: http://other.example", "Host: other.example").want(t, 403, "host name")
	ask(r, "GET /", "", "Host: other.example").want(t, 403, "host name")
	ask(r, "POST /", "", "Host: tunnel.example").want(t, 202, "")
	ask(r, "GET /", "", "Host: proxy.example:443").want(t, 202, "")
	ask(r, "GET /", "", "Host: localhost:1", "Sec-Fetch-Site: none").want(t, 202, "")
	ask(r, "POST /", "", "Origin: http://"+r.Addr().String()).want(t, 202, "")
	ask(r, "POST /", "", "Origin: https://shop.example", "Sec-Fetch-Site: cross-site").want(t, 202, "")
}

func TestAuth(t *testing.T) {
	headers := says(func(m *api.Message) string { return fmt.Sprint(m.Headers) })
	r := start(t, given{"auth": given{"bearer": given{"token": "t"}}}, headers)
	ask(r, "POST /", "", "Authorization: Bearer t").want(t, 200, "[]")
	// The body is never sent, so the answer cannot have waited for it.
	if got := ask(r, "POST /", "", "Content-Length: 999999").want(t, 401, "Authorization"); got.header.Get("WWW-Authenticate") != `Bearer realm="flowd"` {
		t.Error(got.header)
	}
	r = start(t, given{"auth": given{"hmac": given{"secret": "Jefe", "header": "x-sig"}}}, headers)
	const signature = "X-Sig: 5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
	ask(r, "POST /", "what do ya want for nothing?", signature).want(t, 200, "[]")
	ask(r, "POST /", "another body", signature).want(t, 401, "X-Sig")
}

func TestRoutesShareAPort(t *testing.T) {
	kind := Type()
	first := must(prepare(t, kind, "source.one", given{"path": "/o/{id}"}))
	on := func(settings given) given { settings["listen"] = first.Addr().String(); return settings }
	named := func(name string) chain { return says(func(*api.Message) string { return name }) }
	stopFirst := launch(t, first, named("one"))
	second := must(prepare(t, kind, "source.new", on(given{"path": "/o/new"})))
	stopSecond := launch(t, second, named("new"))
	ask(first, "POST /o/7", "").want(t, 200, "one")
	ask(first, "POST /o/new", "").want(t, 200, "new")
	ask(first, "POST /o/", "").want(t, 404, "no source")
	ask(first, "POST /o/7/x", "").want(t, 404, "no source")
	if got := ask(first, "GET /o/new", "").want(t, 405, "POST"); got.header.Get("Allow") != "POST" {
		t.Error(got.header)
	}

	_, err := prepare(t, kind, "source.twin", on(given{"path": "/o/{key}", "methods": []string{"PUT", "POST"}}))
	handlertest.WantError(t, err, "source.one already answers POST /o/{id}")
	_, err = prepare(t, kind, "source.tls", on(given{"tls": given{"cert_file": "c", "key_file": "k"}}))
	handlertest.WantError(t, err, "other tls settings")
	_, err = prepare(t, Type(), "source.elsewhere", on(given{}))
	handlertest.WantError(t, err, "already in use")

	stopFirst()
	first.Close()
	ask(second, "POST /o/new", "").want(t, 200, "new")
	ask(second, "POST /o/7", "").want(t, 503, "not running")
	stopSecond()
	second.Close()
	if conn, err := net.Dial("tcp", second.Addr().String()); err == nil {
		conn.Close()
		t.Error("the port outlived its last route")
	}
}

func TestReloadRefusesNothing(t *testing.T) {
	kind := Type()
	current := must(prepare(t, kind, "source.a", given{}))
	stop := launch(t, current, accept)
	first := current
	for i := range 20 {
		var clients sync.WaitGroup
		for range 4 {
			clients.Go(func() { ask(first, "POST /", "x").want(t, 202, "m1") })
		}
		current.env.Leaving.Store(true)
		next := must(prepare(t, kind, "source."+strconv.Itoa(i/2), given{"listen": current.Addr().String()}))
		stop()
		current.Close()
		current, stop = next, launch(t, next, accept)
		clients.Wait()
	}
}

func TestASemicolonIsPartOfAQuery(t *testing.T) {
	r := start(t, given{}, says(func(m *api.Message) string { return m.Origin.Query["q"] }))
	ask(r, "POST /?q=a;b=c", "").want(t, 200, "a;b=c")
}

func TestAHalfClosedRequestThatReachesNoChainIsRefused(t *testing.T) {
	r := must(prepare(t, Type(), "source.a", given{}))
	conn := must(net.DialTCP("tcp", nil, r.port.address))
	defer conn.Close()
	fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	_ = conn.CloseWrite()
	receive(conn).want(t, 503, "not running")
}

func TestStopFinishesRequests(t *testing.T) {
	r := must(prepare(t, Type(), "source.a", given{}))
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = r.Run(ctx, inlet{chain: func(ctx context.Context, _ *api.Message) source.Outcome {
			cancel()
			select {
			case <-stopped:
				t.Error("Run returned with a request in flight")
			case <-time.After(50 * time.Millisecond):
			}
			return source.Outcome{Err: ctx.Err()}
		}})
		r.Close()
	}()
	ask(r, "POST /", "x").want(t, 202, "m1")
	<-stopped
}

func TestTLS(t *testing.T) {
	cert, key := tlstest.Pair(t, "server")
	r := start(t, given{"tls": given{"cert_file": cert, "key_file": key}}, accept)
	transport := &http.Transport{TLSClientConfig: must((&tlsconfig.Client{CAFile: cert}).Config(nil))}
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport}).Post("https://"+r.Addr().String(), "", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusAccepted {
		t.Error(response.Status)
	}
}

func TestLoadErrors(t *testing.T) {
	for want, bad := range map[string]given{
		`listen: "8081"`: {"listen": "8081"}, `listen: ":99999"`: {"listen": ":99999"},
		"starts with a slash": {"path": "orders"}, `":id" is neither`: {"path": "/o/:id"}, "two parts": {"path": "/{a}/{a}"},
		"the last part": {"path": "/{a...}/b"}, "at least one": {"methods": []string{}}, "is not an origin": {"allow_origins": []string{"a.example"}},
		"auth.token: it is empty": {"auth": given{"bearer": given{"token": ""}}},
	} {
		handlertest.WantError(t, Type().Check(handlertest.Config(Type().Component, bad)), want)
	}
}

func FuzzPattern(f *testing.F) {
	f.Add("/a/{b}/{c...}", "/a/%2F/x/y")
	f.Fuzz(func(t *testing.T, text, path string) {
		parsed, err := parsePattern(text)
		if err != nil {
			return
		}
		if _, ok := parsed.match(text); !ok {
			t.Errorf("%q does not match its own text", text)
		}
		if params, ok := parsed.match(path); ok && len(params) != strings.Count(text, "{") {
			t.Errorf("%q in %q gave %v", text, path, params)
		}
	})
}

// BenchmarkRequests measures the source with no chain behind it, and includes
// its clients' own work.
func BenchmarkRequests(b *testing.B) {
	for _, connections := range []int{1, 64, 256} {
		b.Run(fmt.Sprint(connections), func(b *testing.B) {
			r := start(b, given{}, accept)
			request := fmt.Appendf(nil, "POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: bench\r\nContent-Type: application/json\r\nContent-Length: 280\r\n\r\n%280s", "1")
			var clients sync.WaitGroup
			b.ReportAllocs()
			for range connections {
				clients.Go(func() {
					conn := must(net.Dial("tcp", r.Addr().String()))
					defer conn.Close()
					reader := bufio.NewReader(conn)
					for range b.N/connections + 1 {
						must(conn.Write(request))
						must(reader.ReadSlice('}'))
					}
				})
			}
			clients.Wait()
		})
	}
}
