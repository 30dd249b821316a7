package connectors

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

type mqttSuite struct {
	*servers.Server
	url string
}

func TestMQTT(t *testing.T) {
	t.Parallel()
	rules := filepath.Join(t.TempDir(), "acl")
	rig.Must(t, os.WriteFile(rules, []byte("user flowd\ntopic deny forbidden\ntopic readwrite #\n"), 0o600))
	server, trust := serve(t, servers.Mosquitto, "max_packet_size 100000\nacl_file "+rules+"\n")
	m := mqttSuite{server, servers.URL("mqtt", server.Address, "")}
	t.Run("with another client", m.withAnotherClient)
	t.Run("bad messages", func(t *testing.T) {
		c, given, in := m.subscribed(t, "good")
		long := call("x", "good")
		long.Message.Headers = headers("long", strings.Repeat("x", 70_000))
		// The forbidden one comes last, as a message right behind it may find the connection reset.
		publish := c.handler("publish", nil, "topic")
		publish.expect(
			[]string{"ok", "rejected wildcard", "rejected control character", "rejected broker allows 100000", "rejected MQTT allows", "ok", "ambiguous Not authorized"},
			call("a", "good"), call("x", "a/+"), call("x", "a\n"), call(strings.Repeat("x", 100_000), "good"), long, call("b", "good"), call("x", "forbidden"))
		publish.expect([]string{"ambiguous", "ok"}, call("x", strings.Repeat("deep/", 300)), call("c", "good"))
		rig.Must(t, c.drain(given, in))
		// What was unanswered when the broker hung up is sent again.
		same(t, slices.Compact(slices.Sorted(slices.Values(in.bodies()))), []string{"a", "b", "c"})
	})
	t.Run("resume", func(t *testing.T) {
		c, given, in := m.subscribed(t, "resume")
		c.handler("publish", settings{"topic": "resume", "qos": 2}).succeed(calls(numbered(30))...)
		c.resumes(given, in, numbered(30))
	})
	t.Run("changed topics", func(t *testing.T) {
		c, _, in := m.subscribed(t, "old")
		c.handler("publish", settings{"topic": "new", "retain": true}).succeed(call("retained"))
		given := settings{"topics": []string{"new"}}
		rig.Must(t, c.drain(given, in))
		c.handler("publish", nil, "topic").succeed(call("unwanted", "old"), call("wanted", "new"))
		rig.Must(t, c.drain(given, in))
		same(t, in.bodies(), []string{"retained", "wanted"})
		same(t, in.taken[0].Headers, headers("mqtt_topic", "new", "mqtt_retained", "true"))
	})
	t.Run("login", func(t *testing.T) {
		try := func(config settings, want string) {
			configured(t, "mqtt", config).handler("publish", settings{"topic": "login"}).expect([]string{want}, call("a"))
		}
		try(settings{"url": "mqtts://" + m.TLSAddress, "username": servers.User, "password": servers.Password, "tls": trust}, "ok")
		try(settings{"url": servers.URL("mqtts", m.TLSAddress, "")}, "unavailable certificate")
		try(settings{"url": m.url, "password": wrongPassword}, "unavailable Not authorized")
	})
	t.Run("check", func(t *testing.T) {
		conforms(t, "mqtt", "config.url="+m.url, "publish.topic=check", "publish.retain=true", `subscribe.topics=["check"]`)
	})
	t.Run("example", func(t *testing.T) { example(t, "mqtt", "url="+m.url, "subscribed") })
	t.Run("crashes", func(t *testing.T) {
		survives(t, server, "mqtt", fmt.Sprintf("url = %q", m.url), `handler "mqtt.publish" { topic = "crash" }`,
			"source \"mqtt.subscribe\" \"import\" {\ntopics = [\"crash\"]")
	})
}

// subscribed leaves a session at the broker, which the inlet remembers.
func (m mqttSuite) subscribed(t *testing.T, topic string) (connector, settings, *inlet) {
	c, given, in := configured(t, "mqtt", settings{"url": m.url}), settings{"topics": []string{topic}}, new(inlet)
	rig.Must(t, c.drain(given, in))
	return c, given, in
}

// withAnotherClient has Paho's ordinary client send back what it is sent.
func (m mqttSuite) withAnotherClient(t *testing.T) {
	c, given, in := m.subscribed(t, "back/#")
	socket, err := net.Dial("tcp", m.Address)
	rig.Must(t, err)
	received := make(chan *paho.Publish, 1)
	client := paho.NewClient(paho.ClientConfig{Conn: packets.NewThreadSafeConn(socket)})
	client.AddOnPublishReceived(func(p paho.PublishReceived) (bool, error) { received <- p.Packet; return true, nil })
	_, err = client.Connect(t.Context(), &paho.Connect{ClientID: "other", CleanStart: true, UsernameFlag: true, Username: servers.User, PasswordFlag: true, Password: []byte(servers.Password)})
	rig.Must(t, err)
	defer func() { _ = client.Disconnect(&paho.Disconnect{}) }()
	_, err = client.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "there", QoS: 2}}})
	rig.Must(t, err)

	sent := call(awkward)
	sent.Message.ID, sent.Message.CorrelationID = "m1", awkward
	sent.Message.Headers = headers("Content-Type", "text/csv", "mqtt_response_topic", "answers", "tag", "a", "tag~2", "flowd-base64:YQ==", "odd", awkward)
	c.handler("publish", settings{"topic": "there"}).succeed(sent)
	got := <-received
	same(t, []any{got.QoS, got.Properties.ContentType, got.Properties.ResponseTopic, got.Properties.User.Get("flowd_id"), len(got.Properties.User.GetAll("tag"))},
		[]any{byte(1), "text/csv", "answers", "m1", 2})
	got.Topic = "back/1"
	_, err = client.Publish(t.Context(), got)
	rig.Must(t, err)

	rig.Must(t, c.drain(given, in))
	back := in.taken[0]
	same(t, []string{string(back.Body), back.ID, back.CorrelationID}, []string{awkward, "m1", awkward})
	same(t, back.Headers, append(headers("mqtt_topic", "back/1"), sent.Message.Headers...))
}
