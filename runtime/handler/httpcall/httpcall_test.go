package httpcall

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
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
	"github.com/flowd/flowd/runtime/handler/handlertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type given = handlertest.Settings

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func call(t *testing.T, url string, more given) (*api.Message, error) {
	all := given{"url": api.Template{url}}
	for name, value := range more {
		all[name] = value
	}
	return handlertest.Start(t, Type(), all).Run(t.Context(), `{"n":1}`)
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s|%s|%s|%s|%s", r.Method, r.Header.Get("Content-Type"), r.Header.Get("Authorization"), r.Header.Get("X-Key"), body)
}

func wantBody(t *testing.T, message *api.Message, err error, want string) {
	t.Helper()
	if err != nil || string(message.Body) != want {
		t.Errorf("got %s and %v, want %s", message.Body, err, want)
	}
}

func TestRequest(t *testing.T) {
	url := serve(t, echo)
	for want, more := range map[string]given{
		`POST|application/json|||{"n":1}`:    nil,
		`GET||||`:                            {"method": "get"},
		`GET|application/json|||[1]`:         {"method": "GET", "body": []int{1}},
		`PUT|text/plain; charset=utf-8|||hi`: {"method": "PUT", "text": "hi"},
		`POST||||`:                           {"text": ""},
		`POST|text/csv||k|{"n":1}`:           {"headers": map[string]any{"content-type": "text/csv", "x-key": "k\n", "Authorization": nil, "Content-Length": "1"}},
		`GET||Bearer t||`:                    {"method": "GET", "auth": given{"bearer": given{"token": "t"}}},
		`GET||Basic YTpi||`:                  {"method": "GET", "auth": given{"basic": given{"username": "a", "password": "b"}}},
	} {
		message, err := call(t, url, more)
		wantBody(t, message, err, want)
	}
	message, err := call(t, strings.Replace(url, "//", "//a:b@", 1), given{"method": "GET"})
	wantBody(t, message, err, "GET||Basic YTpi||")
}

func TestResponseBecomesTheMessage(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Date"] = nil
		w.Header().Set("Set-Cookie", "s=1")
		w.Header()["Link"] = []string{"a", "b"}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, r.RequestURI, r.Header.Get("X-Own"))
	})
	handler := handlertest.Start(t, Type(), given{"url": api.Template{url + "/c/", ""}}, "url")
	c := &api.Call{
		Message: &api.Message{ID: "m", Headers: api.Headers{{Name: "X-Own", Value: "private"}}},
		Args:    []api.Arg{fmt.Appendf(nil, `[%q,"a/b"]`, url+"/c/")},
	}
	handler.Handle(t.Context(), []*api.Call{c})
	wantBody(t, c.Message, c.Err, "/c/a%2Fb")
	if got := fmt.Sprintln(c.Message.ID, c.Message.Status, c.Message.Headers); got != "m 201 [{Content-Type text/plain; charset=utf-8} {Link a, b}]\n" {
		t.Error(got)
	}
}

func TestPerMessageSettingsAreGuarded(t *testing.T) {
	url := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") })
	handler := handlertest.Start(t, Type(), nil, "url", "method", "headers")
	_, err := handler.Run(t.Context(), "", api.Template{"", url}, "GET", nil)
	handlertest.WantFailure(t, err, api.Rejected, "not in allow_hosts")
	_, err = handler.Run(t.Context(), "", api.Template{url}, "GET /x", nil)
	handlertest.WantFailure(t, err, api.Rejected, "is not a method")
	_, err = handler.Run(t.Context(), "", api.Template{url}, "GET", map[string]string{"A": "1\r\nB: 2"})
	handlertest.WantFailure(t, err, api.Rejected, "line break")
}

func TestLoadErrors(t *testing.T) {
	for want, bad := range map[string]given{
		"url: it must start":         {"url": api.Template{"app/x"}},
		"url: its host depends":      {"url": api.Template{"http://app:80", ""}},
		"list the hosts":             {"url": api.Template{"", "", ""}},
		`allow_hosts: "https://a.b"`: {"allow_hosts": []string{"https://a.b"}},
		`allow_hosts: "*"`:           {"allow_hosts": []string{"*"}},
		"404 is in accept too":       {"accept": []int{404}, "reject": []int{404}},
		"42 is not a status":         {"unavailable": []int{42}},
		"is not a header's name":     {"headers": map[string]string{"a b": ""}},
	} {
		handlertest.WantError(t, Type().Check(handlertest.Config(Type().Component, bad)), want)
	}
}

func TestStatuses(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Retry-After", "3")
		http.Error(w, "no "+r.RequestURI+" \x1b"+r.Header.Get("Authorization")+strings.Repeat("x", 999), status)
	})
	for kind, statuses := range map[api.FailureKind][]int{
		api.Rejected: {400, 413, 415, 422, 418}, api.Failed: {404, 405, 500, 501},
		api.Unavailable: {429, 202}, api.Ambiguous: {401, 403, 408, 502, 503, 504},
	} {
		for _, status := range statuses {
			secret := fmt.Sprintf("%s/%d?key=hunter2", strings.Replace(url, "//", "//ann:hunter2@", 1), status)
			_, err := call(t, secret, given{"reject": []int{418}, "unavailable": []int{202}})
			handlertest.WantFailure(t, err, kind, fmt.Sprintf(`POST %s/%d: %s: "no /%[2]d?[hidden] \x1bBasic [hidden]x`, url, status, statusText(status)))
			if _, wait := api.Classify(err); wait != 3*time.Second || len(err.Error()) > 300 {
				t.Errorf("%v, with a wait of %s", err, wait)
			}
		}
	}
	for _, status := range []int{200, 404, 302} {
		if message, err := call(t, fmt.Sprint(url, "/", status), given{"accept": []int{404, 302}}); err != nil || message.Status != status {
			t.Errorf("%d gave %v", status, err)
		}
	}
}

func TestBrokenExchanges(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/short":
			w.Header().Set("Content-Length", "10")
		case "/large":
			_, _ = w.Write(make([]byte, handlertest.MaxMessageSize+1))
		default:
			panic(http.ErrAbortHandler)
		}
	})
	_, err := call(t, url+"/reset", nil)
	handlertest.WantFailure(t, err, api.Ambiguous, "/reset")
	_, err = call(t, url+"/short", nil)
	handlertest.WantFailure(t, err, api.Ambiguous, "reading the response")
	_, err = call(t, url+"/large", nil)
	handlertest.WantFailure(t, err, api.Rejected, "max_message_size, 1MiB")
	_, err = call(t, strings.Replace(url, "http", "https", 1), nil)
	handlertest.WantFailure(t, err, api.Unavailable, "tls")

	gone := httptest.NewServer(nil)
	gone.Close()
	_, err = call(t, gone.URL, nil)
	handlertest.WantFailure(t, err, api.Unavailable, "refused")
}

// timedOut is a context whose deadline passes when its test says.
type timedOut struct {
	context.Context
	done chan struct{}
}

func (c timedOut) Done() <-chan struct{} { return c.done }

func (c timedOut) Err() error {
	select {
	case <-c.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

func TestTimeOutIsAmbiguous(t *testing.T) {
	ctx := timedOut{context.Background(), make(chan struct{})}
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { close(ctx.done); <-r.Context().Done() })
	_, err := handlertest.Start(t, Type(), given{"url": api.Template{url}}).Run(ctx, "")
	handlertest.WantFailure(t, err, api.Ambiguous, "deadline")
}

func TestRedirects(t *testing.T) {
	other := serve(t, echo)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, err := strconv.Atoi(r.URL.Path[1:])
		if err != nil {
			echo(w, r)
			return
		}
		w.Header().Set("Location", r.URL.RawQuery)
		w.WriteHeader(status)
	})
	secrets := given{"auth": given{"bearer": given{"token": "t"}}, "headers": map[string]string{"X-Key": "k"}}
	message, err := call(t, url+"/307?/here", secrets)
	wantBody(t, message, err, `POST|application/json|Bearer t|k|{"n":1}`)
	_, err = call(t, url+"/302?/here", secrets)
	handlertest.WantFailure(t, err, api.Failed, "would turn POST into GET")
	_, err = call(t, url+"/308?"+other, secrets)
	handlertest.WantFailure(t, err, api.Failed, "not in allow_hosts")
	_, err = call(t, url+"/307?"+strings.Repeat("/307?", 9), nil)
	handlertest.WantFailure(t, err, api.Failed, "after 5 redirects")

	secrets["allow_hosts"] = []string{strings.TrimPrefix(other, "http://")}
	message, err = call(t, url+"/308?"+other, secrets)
	wantBody(t, message, err, `POST|application/json|||{"n":1}`)
	message, err = call(t, url+"/302?/here", given{"method": "GET"})
	wantBody(t, message, err, "GET||||")
}

func TestOAuth2RenewsOn401(t *testing.T) {
	var issued, valid atomic.Int32
	tokens := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "c" || secret != "s" || r.FormValue("scope") != "a b" || r.FormValue("audience") != "x" {
			t.Errorf("asked with %v", r.Form)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%d"}`, issued.Add(1))
	})
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer ", valid.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		echo(w, r)
	})
	handler := handlertest.Start(t, Type(), given{"url": api.Template{url}, "auth": given{"oauth2": given{
		"token_url": tokens, "client_id": "c", "client_secret": "s", "scopes": []string{"a", "b"}, "params": map[string]string{"audience": "x"},
	}}})
	for _, token := range []int32{1, 1, 2, 2} {
		valid.Store(token)
		message, err := handler.Run(t.Context(), "1")
		wantBody(t, message, err, fmt.Sprintf("POST|application/json|Bearer %d||1", token))
	}
	valid.Store(0)
	_, err := handler.Run(t.Context(), "1")
	handlertest.WantFailure(t, err, api.Ambiguous, "401")
	if issued.Load() != 3 {
		t.Errorf("%d tokens were issued, want 3", issued.Load())
	}
}

func TestTLS(t *testing.T) {
	cert, key := tlstest.Pair(t, "server")
	clientCert, clientKey := tlstest.Pair(t, "client")
	server := httptest.NewUnstartedServer(http.HandlerFunc(echo))
	var err error
	if server.TLS, err = (&tlsconfig.Server{CertFile: cert, KeyFile: key, ClientCAFile: clientCert}).Config(handlertest.Env().Log); err != nil {
		t.Fatal(err)
	}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err = call(t, server.URL, nil)
	handlertest.WantFailure(t, err, api.Unavailable, "certificate")
	_, err = call(t, server.URL, given{"method": "GET", "tls": given{"ca_file": cert}})
	if kind, _ := api.Classify(err); kind != api.Unavailable && kind != api.Ambiguous { // A reset can overtake the alert.
		t.Errorf("with no client certificate: %v", err)
	}
	message, err := call(t, server.URL, given{"method": "GET", "tls": given{"ca_file": cert, "cert_file": clientCert, "key_file": clientKey}})
	wantBody(t, message, err, "GET||||")
}

func TestWorkersKeepTheirConnections(t *testing.T) {
	const workers, rounds = 200, 5
	var connections atomic.Int32
	var together sync.WaitGroup
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		together.Done()
		together.Wait()
		http.Error(w, "busy", http.StatusInternalServerError)
	}))
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context { connections.Add(1); return ctx }
	server.Start()
	defer server.Close()
	c, err := start(t.Context(), handlertest.Env(), &settings{URL: api.Template{server.URL}, Method: "POST"})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	c.home.IdleConnTimeout = 0
	for range rounds {
		together.Add(workers)
		var round sync.WaitGroup
		for range workers {
			round.Go(func() {
				handlertest.WantError(t, c.Process(t.Context(), &settings{URL: api.Template{server.URL}, Method: "POST"}, &api.Message{}), "busy")
			})
		}
		round.Wait()
	}
	if got := connections.Load(); got > 2*workers {
		t.Errorf("%d workers opened %d connections", workers, got)
	}
}
