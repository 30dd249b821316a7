package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

const natsFlow = `
flowd { max_message_size = "64KiB" }
broker { listen = "127.0.0.1:0" }
queue "orders" {}
queue "small" { max_messages = 10 }
queue "relay" {}
topic "news" {}
topic "other" {}
listener "relay" {
  from = queue.relay
  handler "send" { to = topic.news }
}`

// natsClient is a connection that keeps the errors that it is sent.
type natsClient struct {
	*nats.Conn
	t      *testing.T
	js     jetstream.JetStream
	errors chan error
}

func natsAddress(d *rig.Daemon) string { return d.AwaitLog(`msg=listening nats=(\S+)`) }

func connectNATS(t *testing.T, d *rig.Daemon, options ...nats.Option) *natsClient {
	t.Helper()
	c := &natsClient{t: t, errors: make(chan error, 100)}
	var err error
	c.Conn, err = nats.Connect(natsAddress(d), append(options, nats.NoReconnect(), nats.Timeout(rig.Patience),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { c.errors <- err }))...)
	rig.Must(t, err)
	t.Cleanup(c.Close)
	c.js, err = jetstream.New(c.Conn, jetstream.WithDefaultTimeout(rig.Patience))
	rig.Must(t, err)
	return c
}

func (c *natsClient) flush() {
	c.t.Helper()
	rig.Must(c.t, c.FlushTimeout(rig.Patience))
}

func (c *natsClient) send(subject string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		rig.Must(c.t, c.Publish(subject, []byte(body)))
	}
}

func (c *natsClient) subscribe(subject, group string) *nats.Subscription {
	c.t.Helper()
	subscription, err := c.QueueSubscribeSync(subject, group)
	rig.Must(c.t, err)
	c.flush()
	return subscription
}

func (c *natsClient) next(subscription *nats.Subscription) *nats.Msg {
	c.t.Helper()
	message, err := subscription.NextMsg(rig.Patience)
	rig.Must(c.t, err)
	return message
}

func (c *natsClient) take(subscription *nats.Subscription, n int) (bodies []string) {
	c.t.Helper()
	for range n {
		bodies = append(bodies, string(c.next(subscription).Data))
	}
	return bodies
}

func (c *natsClient) expectError(parts ...string) {
	c.t.Helper()
	select {
	case err := <-c.errors:
		contains(c.t, err.Error(), parts...)
	case <-time.After(rig.Patience):
		c.t.Fatalf("no error with %q came", parts)
	}
}

func TestNATSPublishesOutliveAKill(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, natsFlow)
	d := site.Start()
	c := connectNATS(t, d)
	c.send("queue.orders", numbered(0, 1000)...)
	c.send("queue.orders", strings.Repeat("x", 65<<10)) // Its neighbours must not share its fate.
	c.send("queue.orders", numbered(1000, 1500)...)
	c.expectError(`Publish to "queue.orders"`, "max_message_size")
	for range 2 {
		ack, err := c.js.Publish(t.Context(), "queue.orders", []byte(`{"n":1500}`), jetstream.WithMsgID("once"))
		if rig.Must(t, err); ack.Stream != "queue:orders" {
			t.Errorf("the answer is %+v", ack)
		}
	}
	c.send("queue.orders", numbered(1501, 2000)...)
	c.flush()
	d.Kill()
	sameLines(t, site.Start().Drain("queue.orders"), numbered(0, 2000))
}

func TestNATSAndAFullQueue(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, natsFlow).Start()
	plain, asking := connectNATS(t, d), connectNATS(t, d)
	plain.send("queue.small", numbered(0, 60)...)
	d.Await("the queue to fill", func(s control.Status) bool { return s.Queues["small"].Depth == 10 })

	_, err := asking.js.Publish(t.Context(), "queue.small", nil)
	if failure, ok := errors.AsType[*jetstream.APIError](err); !ok || failure.ErrorCode != 10077 || !strings.Contains(failure.Description, "is full") {
		t.Errorf("a publish to the full queue gave %v", err)
	}
	sameLines(t, rig.Lines(d.Run("receive", "queue.small", "--count", "45")), numbered(0, 45))
	d.Await("the queue to fill again", func(s control.Status) bool { return s.Queues["small"].Depth == 10 })
	d.Stop()
	contains(t, d.Log(), "its messages were not stored", "messages=5")
	plain.expectError("is full")
}

func TestNATSSubscribersGetEachMessageOnce(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, natsFlow).Start()
	c := connectNATS(t, d)
	exact, wild, limited := c.subscribe("topic.news", ""), c.subscribe("topic.*", ""), c.subscribe("topic.news", "")
	rig.Must(t, limited.AutoUnsubscribe(2))
	shared := make(chan *nats.Msg, 1000)
	for range 2 {
		member := connectNATS(t, d)
		_, err := member.ChanQueueSubscribe("topic.news", "workers", shared)
		rig.Must(t, err)
		member.flush()
	}

	c.send("topic.news", numbered(0, 100)...)
	c.flush()
	d.Send("topic.news", numbered(100, 200)...)
	c.send("queue.relay", numbered(200, 300)...)
	sameLines(t, c.take(exact, 300), numbered(0, 300))
	sameLines(t, c.take(wild, 300), numbered(0, 300))
	sameLines(t, c.take(limited, 2), numbered(0, 2))

	sent := time.Now()
	rig.Must(t, c.PublishMsg(&nats.Msg{Subject: "topic.news", Data: []byte(`{"n":300}`), Header: nats.Header{"Flowd-Delay": {"200ms"}}}))
	if sameLines(t, c.take(exact, 1), numbered(300, 301)); time.Since(sent) < 200*time.Millisecond {
		t.Error("a delayed message came early")
	}
	c.next(wild)
	c.send("topic.other", "last")
	if last := c.next(wild); last.Subject != "topic.other" {
		t.Errorf("got %q on %s", last.Data, last.Subject)
	}
	rig.Eventually(t, "the group's messages", func() bool { return len(shared) >= 301 })
	var bodies []string
	for len(shared) > 0 {
		bodies = append(bodies, string((<-shared).Data))
	}
	sameSet(t, bodies, numbered(0, 301))

	subscriptions := func(n int) {
		d.Await(fmt.Sprint(n, " subscriptions"), func(s control.Status) bool { return len(s.Topics["news"].Subscriptions) == n })
	}
	subscriptions(3)
	rig.Must(t, exact.Unsubscribe())
	subscriptions(2)
	c.Close()
	subscriptions(1)
}

func TestNATSHeaders(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, natsFlow).Start()
	c := connectNATS(t, d)
	news := c.subscribe("topic.news", "")
	_, err := c.js.PublishMsg(t.Context(), &nats.Msg{Subject: "queue.orders", Header: nats.Header{
		"orderId": {"7"}, "tag": {"a", "b"}, "Status": {"404"}, "Nats-Msg-Id": {"k1"}, "Nats-Rollup": {"all"},
		"flowd-priority": {"8"}, "Flowd-Correlation-Id": {"c1"}, "Flowd-Reply-To": {"queue.small"}, "Flowd-Ttl": {"1h"},
	}})
	rig.Must(t, err)
	stored := d.Run("receive", "queue.orders", "--count", "1", "--json")
	contains(t, stored, `"id":"k1"`, `"orderId":"7"`, `"tag":"a, b"`, `"Status":"404"`, `"priority":8`, `"correlation_id":"c1"`, `"reply_to":"queue.small"`, `"expires_at"`)
	if strings.Contains(stored, "Nats-") {
		t.Errorf("a header of NATS was kept: %s", stored)
	}
	_, err = c.js.PublishMsg(t.Context(), &nats.Msg{Subject: "queue.orders", Header: nats.Header{"Flowd-Delay": {"soon"}}})
	contains(t, fmt.Sprint(err), "code=400", "Flowd-Delay")
	_, err = c.js.Publish(t.Context(), "queue.orders", nil, jetstream.WithExpectLastSequence(7))
	contains(t, fmt.Sprint(err), "code=400", "cannot be checked")

	// What a subscriber gets can be published again, and is then as it was.
	d.Publish("topic.news", control.Outgoing{ID: "k2", CorrelationID: "c2", Priority: new(1), Headers: api.Headers{
		{Name: "Status", Value: "503"}, {Name: "a b", Value: "1"}, {Name: "lines", Value: " x\r\ny: z"}, {Name: "Nats-Rollup", Value: "all"}, {Name: "plain", Value: "50%"},
	}})
	got := c.next(news)
	if got.Header.Get("plain") != "50%" || got.Header.Get("Nats-Msg-Id") != "k2" || len(got.Header) != 5 {
		t.Errorf("the headers are %q", got.Header)
	}
	_, err = c.js.PublishMsg(t.Context(), &nats.Msg{Subject: "queue.orders", Header: got.Header})
	rig.Must(t, err)
	contains(t, d.Run("receive", "queue.orders", "--count", "1", "--json"),
		`"id":"k2"`, `"Status":"503"`, `"a b":"1"`, `"lines":" x\r\ny: z"`, `"Nats-Rollup":"all"`, `"plain":"50%"`, `"priority":1`, `"correlation_id":"c2"`)
}

func TestNATSClientsInspectAndChangeNothing(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, natsFlow).Start()
	c, ctx := connectNATS(t, d), t.Context()
	onlooker := connectNATS(t, d)
	everything := onlooker.subscribe(">", "")
	d.Send("queue.orders", "one", "two")
	const name = "queue:orders"
	stream, err := c.js.Stream(ctx, name)
	rig.Must(t, err)
	second, err := stream.GetMsg(ctx, 2)
	if rig.Must(t, err); string(second.Data) != "two" {
		t.Errorf("the second message is %q", second.Data)
	}

	_, consuming := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "mine"})
	_, creating := c.js.CreateStream(ctx, jetstream.StreamConfig{Name: "mine"})
	_, updating := c.js.UpdateStream(ctx, jetstream.StreamConfig{Name: name, MaxMsgs: 1})
	for _, err := range []error{consuming, creating, updating, stream.Purge(ctx), stream.DeleteMsg(ctx, 1), stream.DeleteConsumer(ctx, "a"), c.js.DeleteStream(ctx, name)} {
		contains(t, fmt.Sprint(err), "not change or consume")
	}
	const subject = "flowd.store." + name
	c.send(subject, "three")
	c.expectError("Publish to", "queue.NAME")
	rig.Must(t, c.PublishRequest("$JS.API.INFO", subject, nil)) // An answer goes only to the one who asked.
	c.send("queue.ordres", "four")
	c.expectError("queue.ordres")
	if _, err := c.Request("elsewhere", nil, rig.Patience); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("a request to no destination gave %v", err)
	}
	for _, subject := range []string{"queue.orders", "topic.nwes"} {
		c.subscribe(subject, "")
		c.expectError(fmt.Sprintf("Subscription to %q", subject))
	}

	sameLines(t, d.Drain("queue.orders"), []string{"one", "two"})
	c.send("topic.other", "public")
	sameLines(t, onlooker.take(everything, 1), []string{"public"})
}

const inspectedFlow = `
broker { listen = "127.0.0.1:0" }
queue "orders" {
  max_messages = 5000
  ttl          = "2h"
}
queue "work" { persistent = false }
queue "many" { for_each = [for n in range(300) : "n${n}"] }
topic "news" {}
listener "stuck" {
  from     = queue.work
  selector = "kind = 'bad'"
  retry {
    delay     = "1h"
    max_delay = "1h"
  }
  handler "fail" { message = "not now" }
}
listener "idle" {
  from       = topic.news
  auto_start = false
  handler "log" { message = "read" }
}`

func TestNATSStreamsAreTheUnfinishedMessages(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, inspectedFlow).Start()
	c, ctx := connectNATS(t, d), t.Context()
	d.Send("queue.orders", numbered(0, 100)...)
	d.Run("receive", "queue.orders", "--count", "40")
	d.Publish("queue.orders", control.Outgoing{ID: "late", Body: []byte(`{"n":100}`), Delay: time.Hour, Headers: api.Headers{{Name: "tag", Value: "x"}}})
	d.Send("queue.work", "unwanted", "unwanted")
	d.Publish("queue.work", control.Outgoing{Headers: api.Headers{{Name: "kind", Value: "bad"}}})
	d.Run("receive", "topic.news", "--subscription", "audit", "--wait", "0s")
	d.Send("topic.news", numbered(0, 5)...)
	d.Run("receive", "topic.news", "--subscription", "audit", "--count", "3")
	d.Publish("topic.news", control.Outgoing{Body: []byte(`{"n":5}`), Delay: time.Hour})
	d.Await("the retry", func(s control.Status) bool {
		return s.Listeners["stuck"].Retrying == 1 && s.Listeners["stuck"].InFlight == 0
	})

	depths, list := map[string]uint64{}, c.js.ListStreams(ctx)
	for info := range list.Info() {
		depths[info.Config.Name] = info.State.Msgs
	}
	if rig.Must(t, list.Err()); len(depths) != 303 || depths["queue:orders"] != 61 || depths["queue:work"] != 3 || depths["topic:news"] != 6 {
		t.Errorf("the depths are %v", depths)
	}
	account, err := c.js.AccountInfo(ctx)
	if rig.Must(t, err); account.Streams != 303 || account.Consumers != 3 || account.Memory != 16 || account.Store != 60*8+9+6*7 {
		t.Errorf("the account is %+v", account)
	}
	for subject, want := range map[string][]string{"queue.orders": numbered(40, 101), "topic.news": numbered(0, 6), "queue.many.n7": nil} {
		name, err := c.js.StreamNameBySubject(ctx, subject)
		rig.Must(t, err)
		stream, err := c.js.Stream(ctx, name)
		rig.Must(t, err)
		var bodies []string
		for seq := range stream.CachedInfo().State.LastSeq {
			message, err := stream.GetMsg(ctx, seq+1)
			rig.Must(t, err)
			bodies = append(bodies, string(message.Data))
		}
		if _, err := stream.GetMsg(ctx, uint64(len(want)+1)); !errors.Is(err, jetstream.ErrMsgNotFound) {
			t.Errorf("a get past the end of %s gave %v", name, err)
		}
		sameLines(t, bodies, want)
	}
	orders, err := c.js.Stream(ctx, "queue:orders")
	if rig.Must(t, err); orders.CachedInfo().Config.MaxMsgs != 5000 || orders.CachedInfo().Config.MaxAge != 2*time.Hour {
		t.Errorf("the settings are %+v", orders.CachedInfo().Config)
	}
	first, err := orders.GetMsg(ctx, 1)
	if rig.Must(t, err); first.Time.IsZero() || !first.Time.Equal(orders.CachedInfo().State.FirstTime) {
		t.Errorf("the first message is of %s, and the state is %+v", first.Time, orders.CachedInfo().State)
	}
	idle, err := c.js.Consumer(ctx, "topic:news", "idle")
	rig.Must(t, err)
	_, err = idle.Next()
	contains(t, fmt.Sprint(err), "not change or consume")
	last, err := orders.GetLastMsgForSubject(ctx, "queue.*")
	if rig.Must(t, err); last.Sequence != 61 || last.Subject != "queue.orders" || last.Header.Get("Nats-Msg-Id") != "late" || last.Header.Get("tag") != "x" {
		t.Errorf("the last message is %+v", last)
	}

	for name, want := range map[string][]string{"queue:work": {"stuck 2 1 1"}, "topic:news": {"audit 2 0 0", "idle 5 0 0"}, "queue:orders": nil} {
		stream, err := c.js.Stream(ctx, name)
		rig.Must(t, err)
		var got []string
		for info := range stream.ListConsumers(ctx).Info() {
			got = append(got, fmt.Sprintln(info.Name, info.NumPending, info.NumAckPending, info.NumRedelivered))
		}
		sameLines(t, rig.Lines(strings.Join(got, "")), want)
	}
	for _, ask := range [][3]string{
		{"CONSUMER.INFO.queue:work.stuck", "", `"listener.stuck":"running","processed":"0","selector":"kind = 'bad'"`},
		{"CONSUMER.NAMES.topic:news", `{"offset":1}`, `"consumers":["idle"]`},
		{"STREAM.INFO.queue:orders", `{"subjects_filter":">"}`, `"subjects":{"queue.orders":61}`},
		{"STREAM.MSG.GET.queue:orders", `{"next_by_subj":"queue.orders"}`, `"seq":1,`},
		{"STREAM.NAMES", `{"offset":-1,"subject":"topic.>"}`, `"streams":["topic:news"]`},
		{"CONSUMER.INFO.queue:work.idle", "", "consumer not found"},
		{"STREAM.INFO.flowd:state", "", "stream not found"},
		{"STREAM.MSG.GET.queue:orders", `{"last_by_subj":"topic.news"}`, "no message found"},
		{"STREAM.MSG.GET.queue:orders", "", "by seq"},
		{"STREAM.LIST", "{", "invalid JSON"},
		{"DIRECT.GET.queue:orders", `{"seq":1}`, "not change or consume"},
	} {
		answer, err := c.Request("$JS.API."+ask[0], []byte(ask[1]), rig.Patience)
		rig.Must(t, err)
		contains(t, string(answer.Data), ask[2])
	}
	sameLines(t, d.Drain("queue.orders"), numbered(40, 100))
}

func TestNATSTokenAndTLS(t *testing.T) {
	t.Parallel()
	cert, key := tlstest.Pair(t, "flowd")
	d := rig.NewSite(t, fmt.Sprintf(`queue "orders" {}
broker {
  listen = "127.0.0.1:0"
  token  = "open-sesame"
  listen_tls {
    cert_file = %q
    key_file  = %q
  }
}`, cert, key)).Start()
	for _, token := range []string{"", "open-sesam"} {
		if _, err := nats.Connect(natsAddress(d), nats.RootCAs(cert), nats.Token(token), nats.Timeout(rig.Patience)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("the token %q gave %v", token, err)
		}
	}
	contains(t, talkNATS(t, d, "CONNECT {\"auth_token\":\"open-sesame\"}\r\nPUB queue.orders 5\r\nplain\r\n"), `"tls_required":true`)
	c := connectNATS(t, d, nats.RootCAs(cert), nats.Token("open-sesame"))
	c.send("queue.orders", "secure")
	c.flush()
	sameLines(t, d.Drain("queue.orders"), []string{"secure"})

	busy := rig.NewSite(t, fmt.Sprintf("broker { listen = %q }", natsAddress(d))).Flowd("", "run", ".", "--api", "127.0.0.1:0")
	if contains(t, busy.Stderr, "cannot listen for NATS clients on", "address already in use"); busy.Code != 1 || len(rig.Lines(busy.Stderr)) != 1 {
		t.Errorf("a busy port gave %+v", busy)
	}
}

// talkNATS sends text, and returns all that comes back.
func talkNATS(t *testing.T, d *rig.Daemon, text string) string {
	t.Helper()
	socket, err := net.Dial("tcp", natsAddress(d))
	rig.Must(t, err)
	defer socket.Close()
	rig.Must(t, socket.SetDeadline(time.Now().Add(rig.Patience)))
	in := bufio.NewReader(socket)
	info, err := in.ReadString('\n')
	rig.Must(t, err)
	_, err = io.WriteString(socket, text)
	rig.Must(t, errors.Join(err, socket.(*net.TCPConn).CloseWrite()))
	rest, _ := io.ReadAll(in) // A reset ends it too.
	return info + string(rest)
}

func TestNATSBadInput(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, natsFlow).Start()
	const connect = "CONNECT {}\r\n"
	for text, answer := range map[string]string{
		"POST / HTTP/1.1\r\n\r\n" + connect + "PUB queue.orders 1\r\nx\r\n": "-ERR 'Unknown Protocol Operation'",
		"PUB queue.orders 0\r\n\r\n":                                        "-ERR 'Parser Error'",
		connect + "PUB queue.orders 1\r\nxyz\r\n":                           "-ERR 'Parser Error'",
		"CONNECT {\"protocol\":1}\r\nPING\r\n":                              "PONG\r\nINFO {",
		connect + "PUB queue.orders 999999999\r\n":                          "-ERR 'Maximum Payload Violation'",
		connect + "SUB " + strings.Repeat("a", 5000) + " 1\r\n":             "-ERR 'Maximum Control Line Exceeded'",
		connect + "HPUB queue.orders 4 4\r\njunk\r\nping\r\n":               "form of NATS/1.0'\r\nPONG\r\n",
		connect + "PUB queue.orders 9\r\ncut":                               "+OK\r\n",
		connect + "pub queue.orders 4\r\nkept\r\nNONSENSE\r\n":              "+OK\r\n+OK\r\n-ERR 'Unknown Protocol Operation'",
	} {
		contains(t, talkNATS(t, d, text), answer)
	}
	sameLines(t, d.Drain("queue.orders"), []string{"kept"})
}

func TestANATSSubscriberThatStopsReadingIsDropped(t *testing.T) {
	t.Parallel()
	d := rig.NewSite(t, natsFlow).Start()
	socket, err := net.Dial("tcp", natsAddress(d))
	rig.Must(t, err)
	defer socket.Close()
	_, err = io.WriteString(socket, "CONNECT {}\r\nSUB topic.other 1\r\n")
	rig.Must(t, err)
	d.Await("the subscription", func(s control.Status) bool { return len(s.Topics["other"].Subscriptions) == 1 })
	c, body := connectNATS(t, d), strings.Repeat("x", 64<<10)
	for range 256 { // More than the sockets hold.
		c.send("topic.other", body)
	}
	c.flush()
	d.AwaitLog("disconnected a NATS client.*has not read for")
	d.Await("the topic to empty", func(s control.Status) bool {
		return len(s.Topics["other"].Subscriptions) == 0 && s.Topics["other"].Depth == 0
	})
}
