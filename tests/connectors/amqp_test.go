package connectors

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/flowd/flowd/plugins/sdk/sdktest"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

type rabbitSuite struct {
	*servers.Server
	url string
}

func TestRabbitMQ(t *testing.T) {
	t.Parallel()
	server, trust := serve(t, servers.RabbitMQ, "max_message_size = 2000000\n")
	r := rabbitSuite{server, servers.URL("amqp", server.Address, "")}
	t.Run("out", r.out)
	t.Run("in", r.in)
	t.Run("bad messages", r.badMessages)
	t.Run("direct reply", r.directReply)
	t.Run("declared elsewhere", func(t *testing.T) {
		c, _ := r.queue(t, "theirs", amqp091.Table{"x-dead-letter-exchange": "amq.fanout"})
		given, in := settings{"queue": "theirs", "declare": settings{"bind": []settings{{"exchange": "amq.direct", "routing_key": "theirs"}}}}, new(inlet)
		rig.Must(t, c.drain(given, in))
		c.handler("publish", settings{"exchange": "amq.direct", "routing_key": "theirs"}).succeed(call("a"))
		rig.Must(t, c.drain(given, in))
		same(t, in.bodies(), []string{"a"})
	})
	t.Run("resume", func(t *testing.T) {
		for _, kind := range []string{"classic", "quorum"} {
			c, given := configured(t, "amqp", settings{"url": r.url}), settings{"queue": kind, "declare": settings{"type": kind}}
			rig.Must(t, c.drain(given, new(inlet)))
			c.handler("publish", settings{"routing_key": kind}).succeed(calls(numbered(30))...)
			c.resumes(given, new(inlet), numbered(30))
		}
	})
	t.Run("deleted queue", func(t *testing.T) {
		c, ch := r.queue(t, "doomed", nil)
		c.handler("publish", settings{"routing_key": "doomed"}).succeed(call("a"))
		in := &inlet{limit: unlimited, before: func() { _, _ = ch.QueueDelete("doomed", false, false, false) }}
		mentions(t, c.run(t.Context(), sdktest.Config(t, c.Sources[0].Component, settings{"queue": "doomed"}), in, false), "cancelled")
		mentions(t, c.drain(settings{"queue": "doomed"}, new(inlet)), "no queue 'doomed'")
	})
	t.Run("login", func(t *testing.T) {
		r.queue(t, "login", nil)
		try := func(config settings, want string) {
			configured(t, "amqp", config).handler("publish", settings{"routing_key": "login"}).expect([]string{want}, call("a"))
		}
		try(settings{"url": "amqps://" + r.TLSAddress, "username": servers.User, "password": servers.Password, "tls": trust}, "ok")
		try(settings{"url": servers.URL("amqps", r.TLSAddress, "")}, "unavailable certificate")
		try(settings{"url": r.url, "password": wrongPassword}, "unavailable password")
	})
	t.Run("check", func(t *testing.T) {
		r.queue(t, "check", nil)
		conforms(t, "amqp", "config.url="+r.url, "publish.routing_key=check", "consume.queue=check")
	})
	t.Run("example", func(t *testing.T) { example(t, "rabbitmq", "url="+r.url, "consuming") })
	t.Run("crashes", func(t *testing.T) {
		r.queue(t, "crash", nil)
		survives(t, server, "amqp", fmt.Sprintf("url = %q", r.url), `handler "amqp.publish" { routing_key = "crash" }`,
			"source \"amqp.consume\" \"import\" {\nqueue = \"crash\"")
	})
}

// queue declares a queue, with a client of the test's own.
func (r rabbitSuite) queue(t *testing.T, name string, arguments amqp091.Table) (connector, *amqp091.Channel) {
	conn, err := amqp091.Dial(r.url)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	rig.Must(t, err)
	_, err = ch.QueueDeclare(name, true, false, false, false, arguments)
	rig.Must(t, err)
	return configured(t, "amqp", settings{"url": r.url}), ch
}

func (r rabbitSuite) out(t *testing.T) {
	c, ch := r.queue(t, "out", nil)
	sent := call(awkward, `{"count":9007199254740993,"price":10.50,"long":0.12345678901234567890,"more":{"list":[true,null]}}`)
	sent.Message.ID, sent.Message.CorrelationID = "m1", "c1"
	sent.Message.Headers = headers("Odd", awkward, "content-type", "text/csv", "amqp_routing_key", "out", "amqp_reply_to", "back", "amqp_user_id", "another")
	c.handler("publish", settings{"ttl": "1h"}, "headers").succeed(sent)
	got, _, err := ch.Get("out", true)
	rig.Must(t, err)
	same(t, []string{string(got.Body), got.MessageId, got.CorrelationId, got.ContentType, got.ReplyTo, got.UserId, got.Expiration},
		[]string{awkward, "m1", "c1", "text/csv", "back", "", "3600000"})
	want := amqp091.Table{
		"Odd": awkward, "count": int64(9007199254740993), "price": amqp091.Decimal{Scale: 2, Value: 1050},
		"long": "0.12345678901234567890", "more": amqp091.Table{"list": []any{true, nil}},
	}
	if !reflect.DeepEqual(got.Headers, want) || got.DeliveryMode != amqp091.Persistent {
		t.Errorf("the delivery mode is %d, and the headers are %#v", got.DeliveryMode, got.Headers)
	}
}

func (r rabbitSuite) in(t *testing.T) {
	c, ch := r.queue(t, "in", nil)
	rig.Must(t, ch.Confirm(false))
	at := time.Unix(1_800_000_000, 0)
	confirmation, err := ch.PublishWithDeferredConfirm("", "in", true, false, amqp091.Publishing{
		Body: []byte(awkward), MessageId: "m1", CorrelationId: "c1", Timestamp: at, ContentType: "text/csv", Priority: 7,
		Headers: amqp091.Table{
			"CC": []any{"nowhere"}, "at": at, "big": int64(math.MaxInt64), "price": amqp091.Decimal{Scale: 3, Value: 50},
			"raw": []byte(awkward), "single": float32(0.1), "table": amqp091.Table{"n": int64(9007199254740993), "raw": []byte{0xff}},
		},
	})
	rig.Must(t, err)
	confirmation.Wait()
	in := new(inlet)
	rig.Must(t, c.drain(settings{"queue": "in"}, in))
	got := in.taken[0]
	same(t, []any{string(got.Body), got.ID, got.CorrelationID, got.Timestamp.Unix()}, []any{awkward, "m1", "c1", at.Unix()})
	same(t, got.Headers, headers("amqp_exchange", "", "amqp_routing_key", "in", "Content-Type", "text/csv", "amqp_priority", "7", "amqp_cc", `["nowhere"]`,
		"at", "2027-01-15T08:00:00Z", "big", "9223372036854775807", "price", "0.050", "raw", awkward, "single", "0.1", "table", `{"n":9007199254740993,"raw":"/w=="}`))
}

// directReply answers a caller with its own request, which has no priority.
func (r rabbitSuite) directReply(t *testing.T) {
	const direct = "amq.rabbitmq.reply-to"
	c, ch := r.queue(t, "requests", nil)
	replies, err := ch.Consume(direct, "", true, false, false, false, nil)
	rig.Must(t, err)
	rig.Must(t, ch.Publish("", "requests", true, false, amqp091.Publishing{Body: []byte("a"), ReplyTo: direct}))
	in := &inlet{limit: unlimited}
	c.start(settings{"queue": "requests"}, in)
	in.await(t, 1)
	answer := call("a")
	answer.Message.Headers = in.taken[0].Headers
	caller, _ := answer.Message.Headers.Get("amqp_reply_to")
	c.handler("publish", settings{"routing_key": caller}).succeed(answer)
	select {
	case reply := <-replies:
		same(t, []any{string(reply.Body), reply.Priority}, []any{"a", uint8(0)})
	case <-time.After(rig.Patience):
		t.Error("no reply came")
	}
}

func (r rabbitSuite) badMessages(t *testing.T) {
	r.queue(t, "full", amqp091.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	c, _ := r.queue(t, "good", nil)
	copied := call("x", "", "good")
	copied.Message.Headers = headers("CC", "someone")
	c.handler("publish", nil, "exchange", "routing_key").expect(
		[]string{"ok", "ok", "failed no queue", "ok", "failed no exchange", "ok", "rejected larger than", "rejected 256 bytes", "rejected CC", "unavailable full", "ambiguous internal exchange", "ok"},
		call("a", "", "good"), call("b", "", "good"), call("x", "", "nowhere"), call("c", "", "good"), call("x", "absent", "good"), call("d", "", "good"),
		call(strings.Repeat("x", 2_000_001), "", "good"), call("x", "", strings.Repeat("k", 256)), copied, call("x", "", "full"),
		call("x", "amq.rabbitmq.trace", "good"), call("e", "", "good"))
	c.handler("publish", settings{"routing_key": "nowhere", "mandatory": false}).succeed(call("x"))
	in := new(inlet)
	rig.Must(t, c.drain(settings{"queue": "good"}, in))
	same(t, in.bodies(), []string{"a", "b", "c", "d", "e"})
}
