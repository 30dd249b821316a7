package httpapi

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/httpapi/fakedaemon"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func serve(t testing.TB, daemon control.Daemon, options Options) (*Server, *client.Client) {
	t.Helper()
	options.Address = "127.0.0.1:0"
	server, err := Listen(options)
	if err != nil {
		t.Fatal(err)
	}
	server.Serve(daemon)
	c := client.New(server.Addr(), options.Token)
	t.Cleanup(func() {
		c.Close()
		if err := server.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return server, c
}

// ask sends "METHOD PATH" with headers given as "Name: value", and returns the
// answer as "STATUS BODY".
func ask(t *testing.T, server *Server, line, body string, headers ...string) string {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, "http://"+server.Addr()+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Close = true
	for _, header := range headers {
		switch name, value, _ := strings.Cut(header, ": "); name {
		case "Host":
			request.Host = value
		case "Transfer-Encoding":
			request.ContentLength = -1
		default:
			request.Header.Add(name, value)
		}
	}
	response, err := (&http.Transport{}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%d %s", response.StatusCode, answer)
}

func expect(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %q, want %q in it", got, part)
		}
	}
}

func TestListenRefuses(t *testing.T) {
	busy, _ := serve(t, &fakedaemon.Daemon{}, Options{})
	for address, want := range map[string]string{
		busy.Addr(): "choose another address with --api",
		"0.0.0.0:0": "set api_token",
		":0":        "set api_token",
		"7070":      "not a host and port",
	} {
		_, err := Listen(Options{Address: address})
		expect(t, fmt.Sprint(err), want)
	}
}

func TestCloseWithoutServeFreesThePort(t *testing.T) {
	server, err := Listen(Options{Address: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := client.New(server.Addr(), "").Ready(t.Context()); !errors.Is(err, client.ErrNoDaemon) {
		t.Errorf("got %v", err)
	}
}

func TestCloseEndsReceivesAndFinishesPublishes(t *testing.T) {
	entered, proceed := make(chan string), make(chan struct{})
	server, c := serve(t, &fakedaemon.Daemon{Entered: func(operation string) {
		entered <- operation
		if operation == "publish" {
			<-proceed
		}
	}}, Options{})
	received, published, closed := make(chan error), make(chan error), make(chan error)
	go func() {
		_, err := c.Receive(t.Context(), control.Receive{From: "queue.q", Max: 1, Wait: control.Forever})
		received <- err
	}()
	go func() {
		_, err := c.Publish(t.Context(), "queue.q", control.Outgoing{})
		published <- err
	}()
	<-entered
	<-entered
	go func() { closed <- server.Close(t.Context()) }()
	if err := <-received; !errors.Is(err, control.ErrStopping) {
		t.Errorf("the receive ended with %v", err)
	}
	close(proceed)
	if err := errors.Join(<-published, <-closed); err != nil {
		t.Error(err)
	}
}

func TestGuard(t *testing.T) {
	open, _ := serve(t, &fakedaemon.Daemon{}, Options{})
	locked, _ := serve(t, &fakedaemon.Daemon{}, Options{Token: "s3cret\n"})
	for _, test := range []struct {
		server        *Server
		request, want string
		headers       []string
	}{
		{open, "GET /v1/status", "200", []string{"Host: localhost:7070"}},
		{open, "GET /v1/status", "200", []string{"Host: [::1]:7070"}},
		{open, "GET /v1/status", "200", []string{"Origin: http://" + open.Addr(), "Sec-Fetch-Site: same-origin"}},
		{open, "GET /v1/status", "403", []string{"Host: other.example:7070"}},
		{open, "GET /v1/status", "403", []string{"Host: 127.0.0.1.other.example"}},
		{open, "GET /v1/status", "403", []string{"Sec-Fetch-Site: same-site"}},
		{open, "POST /v1/queues/q/messages", "403", []string{"Origin: http://localhost:3000"}},
		{open, "POST /v1/queues/q/messages", "403", []string{"Origin: null"}},
		{locked, "GET /v1/status", "401", nil},
		{locked, "GET /v1/status", "401", []string{"Authorization: Bearer s3cre"}},
		{locked, "GET /v1/status", "401", []string{"Authorization: Basic s3cret"}},
		{locked, "GET /v1/status", "200", []string{"Authorization: bearer s3cret", "Host: flowd.example"}},
		{locked, "GET /v1/status", "403", []string{"Authorization: Bearer s3cret", "Origin: https://other.example"}},
		{locked, "GET /healthz", "200", nil},
		{locked, "GET /readyz", "200", nil},
	} {
		if got := ask(t, test.server, test.request, "", test.headers...); !strings.HasPrefix(got, test.want) {
			t.Errorf("%s %q: got %s, want %s", test.request, test.headers, got, test.want)
		}
	}
}

func TestPublishReadsItsHeaders(t *testing.T) {
	daemon := &fakedaemon.Daemon{}
	server, _ := serve(t, daemon, Options{})
	got := ask(t, server, "POST /v1/topics/orders.acme/messages", "hi",
		"flowd-header-x-region: eu", "Flowd-Headers: orderId=a%0Ab", "Flowd-Delay: 1d", "Flowd-TTL: 2s", "Flowd-Priority: 0",
		"Flowd-Correlation-Id: c", "Flowd-Reply-To: queue.answers", "Idempotency-Key: k", "Cookie: private")
	expect(t, got, `202 {"count":1,"id":"k"}`)
	want := control.Outgoing{
		Body: []byte("hi"), Headers: api.Headers{{Name: "X-Region", Value: "eu"}, {Name: "orderId", Value: "a\nb"}},
		ID: "k", Priority: new(0), Delay: 24 * time.Hour, TTL: 2 * time.Second, CorrelationID: "c", ReplyTo: "queue.answers",
	}
	if sent := daemon.Sent(); !reflect.DeepEqual(sent[0], want) || daemon.Requests()[0] != "publish topic.orders.acme" {
		t.Errorf("got %+v by %q", sent, daemon.Requests())
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	daemon := &fakedaemon.Daemon{Capacity: 1}
	server, _ := serve(t, daemon, Options{MaxMessageSize: 4})
	const publish = "POST /v1/queues/q/messages"
	for _, test := range [][]string{
		{"404 ", "POST /v1/queues/missing/messages", ""},
		{"413 ", publish, "12345"},
		{"413 ", publish, "12345", "Transfer-Encoding: chunked"},
		{"message 2 is larger", publish + "?split=lines", "1\n12345"},
		{"at most 100000 lines", publish + "?split=lines", strings.Repeat("1\n", wire.MaxLines+1)},
		{"429 ", publish + "?split=lines", "1\n2"},
		{"split must be", publish + "?split=words", ""},
		{"from 0 to 9", publish, "", "Flowd-Priority: 10"},
		{"not a duration", publish, "", "Flowd-Delay: 5"},
		{"no such request header", publish, "", "Flowd-Dealy: 5s"},
		{"given twice", publish, "", "Flowd-Headers: a=1&A=2"},
		{"no parameter", "DELETE /v1/queues/q/messages?selecter=a", ""},
		{"is empty", "DELETE /v1/queues/q/messages?id=", ""},
		{"not percent-encoded", "DELETE /v1/dead-letters?selector=a;b", ""},
		{"takes no body", "DELETE /v1/dead-letters", "selector=a"},
		{"from 1 to 10000", "POST /v1/queues/q/receive?max=0", ""},
		{"forever", "POST /v1/queues/q/receive?wait=-1", ""},
		{"must be JSON", "POST /v1/receipts/ack", `["r"]`},
	} {
		expect(t, ask(t, server, test[1], test[2], test[3:]...), test[0])
	}
	if got := daemon.Requests(); len(daemon.Sent()) > 0 || !slices.Equal(got, []string{"publish queue.missing", "publish queue.q"}) {
		t.Errorf("the daemon was asked %q", got)
	}
}

func TestOversizedBodyIsRefusedUnread(t *testing.T) {
	server, _ := serve(t, &fakedaemon.Daemon{}, Options{})
	conn, err := net.Dial("tcp", server.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "POST /v1/queues/q/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n")
	status, _ := bufio.NewReader(conn).ReadString('\n')
	expect(t, status, "413")
}

func TestSplitLines(t *testing.T) {
	for _, text := range []string{"a\né", "\uFEFFa\r\n\r\n\né\r\n", "\xff\xfea\x00\n\x00\xe9\x00"} {
		daemon := &fakedaemon.Daemon{}
		server, _ := serve(t, daemon, Options{})
		expect(t, ask(t, server, "POST /v1/queues/q/messages?split=lines", text, "Idempotency-Key: k"), `202 {"count":2,"ids":["k/0","k/1"]}`)
		if sent := daemon.Sent(); string(sent[0].Body) != "a" || string(sent[1].Body) != "é" {
			t.Errorf("%q gave %+v", text, sent)
		}
	}
}

func TestBytesCrossExactly(t *testing.T) {
	_, c := serve(t, &fakedaemon.Daemon{}, Options{})
	anyText := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
	rapid.Check(t, func(t *rapid.T) {
		body := anyText.Draw(t, "body")
		headers := api.Headers{{Name: "orderID" + rapid.String().Draw(t, "name"), Value: anyText.Draw(t, "value")}}
		if _, err := c.Publish(t.Context(), "queue.q", control.Outgoing{Body: []byte(body), Headers: headers}); err != nil {
			t.Fatal(err)
		}
		got, err := c.Receive(t.Context(), control.Receive{From: "queue.q", Max: 1})
		if err != nil || got[0].Payload() != body || !slices.Equal(got[0].AllHeaders(), headers) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestOperationsReachTheDaemon(t *testing.T) {
	daemon := &fakedaemon.Daemon{}
	server, _ := serve(t, daemon, Options{})
	ask(t, server, "POST /v1/queues/q/messages?split=lines", "<a>\n\xff\nc")
	for _, test := range [][4]string{
		{"GET /v1/topics/t/messages?subscription=s&id=1&id=2", "", "browse {Of:topic.t Subscription:s IDs:[1 2] Selector:}", `"body_base64":"/w=="`},
		{"POST /v1/queues/q/receive", "{}", "receive {From:queue.q Subscription: Selector: Max:1 Wait:0s Lease:30s}", `"body":"<a>"`},
		{"POST /v1/topics/t/subscriptions/s/receive?max=5&wait=2s&lease=1m&selector=a", "", "receive {From:topic.t Subscription:s Selector:a Max:5 Wait:2s Lease:1m0s}", `"receipt":"r-m3"`},
		{"POST /v1/queues/q/receive", "", "receive", `200 {"messages":[]}`},
		{"POST /v1/receipts/r-m1/extend?lease=5s", "", "extend 5s [r-m1]", "204"},
		{"POST /v1/receipts/extend", `{"receipts":["r-m1","r-m2"]}`, "extend 30s [r-m1 r-m2]", "204"},
		{"POST /v1/receipts/r-m1/ack", "", "ack [r-m1]", "204"},
		{"POST /v1/receipts/ack", `{"receipts":["r-m1"]}`, "ack [r-m1]", `"code":"not_found"`},
		{"POST /v1/receipts/r-m2/nack", "", "nack [r-m2]", "204"},
		{"POST /v1/receipts/nack", `{"receipts":["r-m3"]}`, "nack [r-m3]", "204"},
		{"DELETE /v1/queues/q/messages?selector=a", "", "purge {Of:queue.q Subscription: IDs:[] Selector:a}", `{"count":2}`},
		{"GET /v1/dead-letters?of=listener.l", "", "dead-letters {Of:listener.l", "200"},
		{"POST /v1/dead-letters/replay?id=1", "", "replay {Of: Subscription: IDs:[1]", `{"count":0}`},
		{"DELETE /v1/dead-letters", "", "purge-dead-letters", `{"count":0}`},
		{"POST /v1/sources/s/start", "", "start source.s", "204"},
		{"POST /v1/triggers/t/stop", "", "stop trigger.t", "204"},
		{"DELETE /v1/topics/t/subscriptions/s", "", "delete topic.t/s", "204"},
		{"DELETE /v1/orphans/topic.t/old", "", "delete topic.t/old", "204"},
	} {
		expect(t, ask(t, server, test[0], test[1]), test[3])
		requests := daemon.Requests()
		expect(t, requests[len(requests)-1], test[2])
	}
}

func TestListReportsAnErrorInMidStream(t *testing.T) {
	server, c := serve(t, &fakedaemon.Daemon{
		Dead: make([]control.DeadLetter, 2), ListError: control.ErrStopping, NotReady: errors.New("the disk is full"),
	}, Options{})
	var got []error
	for _, err := range c.DeadLetters(t.Context(), control.Filter{}) {
		got = append(got, err)
	}
	if len(got) != 3 || got[0] != nil || got[1] != nil || !errors.Is(got[2], control.ErrStopping) {
		t.Errorf("got %v", got)
	}
	expect(t, ask(t, server, "GET /v1/queues/missing/messages", ""), "404 ")
	expect(t, ask(t, server, "GET /readyz", ""), "503 ", "the disk is full")
}
