package connectors

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

type kafkaSuite struct{ *servers.KafkaServer }

func startKafka(t *testing.T, options ...kfake.Opt) kafkaSuite {
	server, err := servers.Kafka(append(options, kfake.GroupMinSessionTimeout(time.Second))...)
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, server.Close()) })
	return kafkaSuite{server}
}

func TestKafka(t *testing.T) {
	t.Parallel()
	k := startKafka(t, kfake.AllowAutoTopicCreation())
	t.Run("to kcat", k.toKcat)
	t.Run("from kcat", k.fromKcat)
	t.Run("bad messages", k.badMessages)
	t.Run("refusals", k.refusals)
	t.Run("topic unknown for a while", k.unknownForAWhile)
	t.Run("topic made anew", k.madeAnew)
	t.Run("resume", func(t *testing.T) {
		c := k.filled(t, "resume", 1, numbered(30))
		c.resumes(settings{"topics": []string{"resume"}, "group": "resume"}, new(inlet), numbered(30))
	})
	t.Run("rebalance", k.rebalance)
	t.Run("transactions", k.transactions)
	t.Run("start now", k.startNow)
	t.Run("partition added", k.partitionAdded)
	t.Run("retention", k.retention)
	t.Run("huge headers", k.hugeHeaders)
	t.Run("check", func(t *testing.T) {
		k.filled(t, "check", 1, numbered(3))
		conforms(t, "kafka", fmt.Sprintf("config.brokers=[%q]", k.Address), "produce.topic=check", `consume.topics=["check"]`, "consume.group=check")
	})
	t.Run("example", func(t *testing.T) { example(t, "kafka", "broker="+k.Address, "") })
	t.Run("crashes", func(t *testing.T) {
		k.filled(t, "crash", 4, nil)
		survives(t, k.Server, "kafka", fmt.Sprintf("brokers = [%q]", k.Address), "handler \"kafka.produce\" {\ntopic = \"crash\"\nkey = text\n}",
			"source \"kafka.consume\" \"import\" {\ntopics = [\"crash\"]\ngroup = \"crash\"")
	})
	t.Run("away", func(t *testing.T) {
		c := k.filled(t, "away", 1, nil)
		h := c.handler("produce", settings{"topic": "away"})
		h.succeed(call("a"))
		k.Stop()
		h.timeout = 300 * time.Millisecond
		h.expect([]string{"unavailable"}, call("b"))
		h.timeout = rig.Patience
		h.expect([]string{"unavailable refused"}, call("b"))
		mentions(t, c.drain(settings{"topics": []string{"away"}, "group": "away"}, new(inlet)), "refused")
	})
}

// filled creates a topic with a keyed record for each body.
func (k kafkaSuite) filled(t *testing.T, topic string, partitions int32, bodies []string) connector {
	rig.Must(t, k.Cluster.CreateTopic(topic, partitions, nil))
	c := configured(t, "kafka", settings{"brokers": []string{k.Address}})
	batch := calls(bodies)
	for _, one := range batch {
		one.Message.Headers = headers("kafka_key", one.Message.ID)
	}
	c.handler("produce", settings{"topic": topic}).succeed(batch...)
	return c
}

func (k kafkaSuite) kcat(t *testing.T, stdin string, args ...string) string {
	program, err := servers.Program{Pattern: "/usr/bin/kcat", Package: "kcat"}.Find()
	started(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, append([]string{"-q", "-b", k.Address}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), t.Output()
	output, err := cmd.Output()
	rig.Must(t, err)
	return string(output)
}

func (k kafkaSuite) toKcat(t *testing.T) {
	c := k.filled(t, "out", 1, nil)
	full, tombstone, empty := call(awkward), call(""), call("")
	full.Message.ID, full.Message.CorrelationID = "m1", "c1"
	full.Message.Headers = headers("Tag", "a", "tag~2", "b\xff", "kafka_offset", "9", "kafka_key", "unused")
	tombstone.Message.Headers = headers("kafka_key", "gone", "kafka_tombstone", "true")
	c.handler("produce", settings{"topic": "out", "key": "k"}).succeed(full)
	c.handler("produce", settings{"topic": "out", "acks": "leader", "compression": "gzip"}).succeed(tombstone, empty)
	same(t, strings.Split(k.kcat(t, "", "-C", "-t", "out", "-c", "3", "-f", "%K %k|%S %s|%h;"), ";"), []string{
		fmt.Sprintf("1 k|%d %s|Tag=a,tag=b\xff,flowd_id=m1,flowd_correlation_id=c1", len(awkward), awkward), "4 gone|-1 |flowd_id=", "-1 |0 |flowd_id=", "",
	})
}

func (k kafkaSuite) fromKcat(t *testing.T) {
	c, in := k.filled(t, "in", 1, nil), new(inlet)
	k.kcat(t, "k="+awkward+";gone=;", "-P", "-t", "in", "-D", ";", "-K", "=", "-Z", "-H", "tag=a", "-H", "TAG=b", "-H", "flowd_correlation_id=c1")
	rig.Must(t, c.drain(settings{"topics": []string{"in"}, "group": "in"}, in))
	if same(t, in.bodies(), []string{awkward, ""}); t.Failed() {
		return
	}
	same(t, []string{in.taken[1].ID, in.taken[0].CorrelationID}, []string{"in/0/1", "c1"})
	same(t, in.taken[1].Headers, headers("kafka_topic", "in", "kafka_partition", "0", "kafka_offset", "1", "kafka_key", "gone", "kafka_tombstone", "true", "tag", "a", "TAG~2", "b"))
	mentions(t, c.drain(settings{"topics": []string{"in", "absent"}, "group": "in"}, in), "the topic absent", "UNKNOWN_TOPIC")
}

func (k kafkaSuite) badMessages(t *testing.T) {
	rig.Must(t, k.Cluster.CreateTopic("small", 1, map[string]string{"max.message.bytes": "2000"}))
	c, in := k.filled(t, "unused", 1, nil), new(inlet)
	c.handler("produce", settings{"compression": "none", "max_batch_size": "64KiB"}, "topic").expect(
		[]string{"ok", "rejected MESSAGE_TOO_LARGE", "ok", "rejected MESSAGE_TOO_LARGE", "rejected not a topic's name", "failed auto_create", "ok"},
		call("a", "small"), call(strings.Repeat("x", 3000), "small"), call("b", "small"), call(strings.Repeat("x", 70_000), "small"),
		call("x", "no good"), call("x", "absent"), call("c", "small"))
	rig.Must(t, c.drain(settings{"topics": []string{"small"}, "group": "small"}, in))
	same(t, in.bodies(), []string{"a", "b", "c"})
}

func (k kafkaSuite) refusals(t *testing.T) {
	k = startKafka(t)
	c := k.filled(t, "refusing", 1, nil)
	var refusal atomic.Pointer[kerr.Error]
	k.Cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		k.Cluster.KeepControl()
		produce := request.(*kmsg.ProduceRequest)
		if produce.Acks != -1 {
			t.Errorf("acks is %d by default", produce.Acks)
		}
		response := produce.ResponseKind().(*kmsg.ProduceResponse)
		partition := kmsg.NewProduceResponseTopicPartition()
		partition.ErrorCode = refusal.Load().Code
		response.Topics = []kmsg.ProduceResponseTopic{{Topic: "refusing", TopicID: produce.Topics[0].TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{partition}}}
		return response, nil, true
	})
	for code, want := range map[*kerr.Error]string{kerr.TopicAuthorizationFailed: "ambiguous", kerr.InvalidRecord: "rejected", kerr.NotEnoughReplicas: "unavailable"} {
		refusal.Store(code)
		h := c.handler("produce", settings{"topic": "refusing"})
		if code.Retriable {
			h.timeout = time.Second
		}
		h.expect([]string{want}, call("a"))
	}
}

// unknownForAWhile has the broker deny a topic, as one that is starting may. A
// client that then numbered its records from 0 again would have them dropped as repeats.
func (k kafkaSuite) unknownForAWhile(t *testing.T) {
	c, in := k.filled(t, "denied", 1, nil), new(inlet)
	h := c.handler("produce", settings{"topic": "denied"})
	h.succeed(call("a"))
	fault := k.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "denied", Err: kerr.UnknownTopicOrPartition, Count: -1})
	h.expect([]string{"failed UNKNOWN_TOPIC"}, call("b"))
	fault.Remove()
	h.succeed(call("b"))
	rig.Must(t, c.drain(settings{"topics": []string{"denied"}, "group": "denied"}, in))
	same(t, in.bodies(), []string{"a", "b"})
}

func (k kafkaSuite) madeAnew(t *testing.T) {
	c, in := k.filled(t, "anew", 1, nil), new(inlet)
	h := c.handler("produce", settings{"topic": "anew"})
	h.succeed(call("old"))
	rig.Must(t, k.Cluster.DeleteTopic("anew"))
	rig.Must(t, k.Cluster.CreateTopic("anew", 1, nil))
	h.succeed(call("a"))
	h.succeed(call("b"))
	rig.Must(t, c.drain(settings{"topics": []string{"anew"}, "group": "anew"}, in))
	same(t, in.bodies(), []string{"a", "b"})
}

// rebalance holds one member up with records in hand, while another joins.
func (k kafkaSuite) rebalance(t *testing.T) {
	bodies := numbered(400)
	c, given := k.filled(t, "shared", 4, bodies), settings{"topics": []string{"shared"}, "group": "shared", "session_timeout": "3s"}
	stuck, other := &inlet{limit: 30}, &inlet{limit: unlimited}
	stopStuck := c.start(given, stuck)
	stuck.awaitBlocked(t)
	stopOther := c.start(given, other)
	other.await(t, 1)
	stopStuck()
	other.await(t, len(bodies)-30)
	stopOther()
	same(t, slices.Sorted(slices.Values(append(stuck.bodies(), other.bodies()...))), slices.Sorted(slices.Values(bodies)))
	if members := k.Cluster.GroupInfo("shared").Members; len(members) > 0 {
		t.Errorf("%d members have not left", len(members))
	}
}

func (k kafkaSuite) transactions(t *testing.T) {
	c, in := k.filled(t, "transacted", 1, nil), new(inlet)
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Address), kgo.TransactionalID("test"), kgo.DefaultProduceTopic("transacted"))
	rig.Must(t, err)
	defer client.Close()
	for _, body := range []string{"aborted", "committed", "aborted"} {
		rig.Must(t, client.BeginTransaction())
		rig.Must(t, client.ProduceSync(t.Context(), kgo.StringRecord(body)).FirstErr())
		rig.Must(t, client.EndTransaction(t.Context(), body == "committed"))
	}
	rig.Must(t, c.drain(settings{"topics": []string{"transacted"}, "group": "transacted"}, in))
	same(t, in.bodies(), []string{"committed"})
}

// tick waits for the next of the milliseconds by which Kafka tells records' times apart.
func tick(t *testing.T) {
	then := time.Now().UnixMilli()
	rig.Eventually(t, "the next millisecond", func() bool { return time.Now().UnixMilli() > then })
}

func (k kafkaSuite) startNow(t *testing.T) {
	c, in := k.filled(t, "now", 1, []string{"before"}), new(inlet)
	tick(t)
	given := settings{"topics": []string{"now"}, "group": "now", "start": "now"}
	rig.Must(t, c.drain(given, in))
	c.handler("produce", settings{"topic": "now"}).succeed(call("between two runs"))
	tick(t)
	// The partition goes to a member that has never run, and the group has read nothing of it.
	heir := new(inlet)
	rig.Must(t, c.drain(given, heir))
	same(t, append(in.bodies(), heir.bodies()...), []string{"between two runs"})

	// A group that has a member takes no offsets from one that has yet to join.
	k.filled(t, "later", 1, []string{"before"})
	tick(t)
	c.start(given, &inlet{limit: unlimited})
	_, err := k.Cluster.WaitGroupStable(t.Context(), "now", 1)
	rig.Must(t, err)
	late := &inlet{limit: unlimited}
	c.start(settings{"topics": []string{"later"}, "group": "now", "start": "now"}, late)
	admin := kadm.NewClient(k.client(t))
	rig.Eventually(t, "the group to have its start", func() bool {
		committed, _ := admin.FetchOffsets(t.Context(), "now")
		at, _ := committed.Lookup("later", 0)
		return at.At == 1
	})
	c.handler("produce", settings{"topic": "later"}).succeed(call("after"))
	late.await(t, 1)
	same(t, late.bodies(), []string{"after"})
}

func (k kafkaSuite) client(t *testing.T) *kgo.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Address), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	rig.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

func (k kafkaSuite) partitionAdded(t *testing.T) {
	c, given := k.filled(t, "grown", 1, []string{"before"}), settings{"topics": []string{"grown"}, "group": "grown", "start": "now"}
	tick(t)
	rig.Must(t, c.drain(given, new(inlet)))
	_, err := kadm.NewClient(k.client(t)).CreatePartitions(t.Context(), 1, "grown")
	rig.Must(t, err)
	rig.Must(t, k.client(t).ProduceSync(t.Context(), &kgo.Record{Topic: "grown", Partition: 1, Value: []byte("added")}).FirstErr())
	tick(t)
	heir := new(inlet)
	rig.Must(t, c.drain(given, heir))
	same(t, heir.bodies(), []string{"added"})
}

func (k kafkaSuite) retention(t *testing.T) {
	c, given := k.filled(t, "brief", 1, []string{"0"}), settings{"topics": []string{"brief"}, "group": "brief"}
	producer, admin, in := c.handler("produce", settings{"topic": "brief"}), kadm.NewClient(k.client(t)), new(inlet)
	deleteBelow := func(offset int64) {
		_, err := admin.DeleteRecords(t.Context(), kadm.OffsetsList{{Topic: "brief", At: offset}}.Offsets())
		rig.Must(t, err)
	}
	rig.Must(t, c.drain(given, in))

	// While the source is away, all that it has not read goes. That is told once.
	producer.succeed(call("1"), call("2"))
	deleteBelow(3)
	rig.Must(t, c.drain(given, in))
	rig.Must(t, c.drain(given, in))

	// While it runs, its fetches are held up.
	producer.succeed(call("3"))
	stop := c.start(given, in)
	in.await(t, 2)
	fault := k.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "brief", Err: kerr.NotLeaderForPartition, Count: -1})
	producer.succeed(call("4"))
	rig.Eventually(t, "a fetch to be refused", func() bool { return fault.Hits() > 0 })
	producer.succeed(call("5"), call("6"))
	deleteBelow(6)
	fault.Remove()
	rig.Eventually(t, "the last record", func() bool { return slices.Contains(in.bodies(), "6") })
	stop()

	// A fetch that was already waiting may have brought record 4.
	read, firstLost := []string{"0", "3", "6"}, 4
	if slices.Contains(in.bodies(), "4") {
		read, firstLost = []string{"0", "3", "4", "6"}, 5
	}
	var told []string
	for _, letter := range in.rejected {
		told = append(told, string(letter.Body))
	}
	same(t, in.bodies(), read)
	same(t, told, []string{
		`{"topic":"brief","partition":0,"first_offset":1,"last_offset":2}`,
		fmt.Sprintf(`{"topic":"brief","partition":0,"first_offset":%d,"last_offset":5}`, firstLost),
	})
}

func (k kafkaSuite) hugeHeaders(t *testing.T) {
	huge := call("huge")
	huge.Message.Headers = headers("trace", strings.Repeat("x", 50_000))
	k.filled(t, "huge", 1, nil).handler("produce", settings{"topic": "huge"}).succeed(call("a"), huge, call("b"))
	site := withPlugins(rig.NewSite(t, fmt.Sprintf(`plugin "kafka" {
  config { brokers = [%q] }
}
source "kafka.consume" "in" {
  topics = ["huge"]
  group  = "huge"
  handler "stdout" {}
}`, k.Address)))
	d := site.Start()
	rig.Eventually(t, "the others", func() bool { return d.Stdout() == "a\nb\n" })
	mentions(t, *d.DeadLetters("")[0].Body, `id: "huge/0/1"`, fmt.Sprintf(`"trace": %q`, huge.Message.Headers[0].Value), "\n\nhuge")
}

func TestKafkaLogin(t *testing.T) {
	t.Parallel()
	cert, key := tlstest.Pair(t, "localhost")
	secure, err := (&tlsconfig.Server{CertFile: cert, KeyFile: key, ClientCAFile: cert}).Config(slog.Default())
	rig.Must(t, err)
	k := startKafka(t, kfake.TLS(secure), kfake.SeedTopics(1, "t"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "plain", servers.Password),
		kfake.Superuser("SCRAM-SHA-256", "scram_sha_256", servers.Password), kfake.Superuser("SCRAM-SHA-512", "scram_sha_512", servers.Password))
	try := func(mechanism, password string, trust settings, want string) {
		auth := settings{mechanism: settings{"username": mechanism, "password": password}}
		c := configured(t, "kafka", settings{"brokers": []string{k.Address}, "tls": trust, "auth": auth})
		c.handler("produce", settings{"topic": "t"}).expect([]string{want}, call("a"))
	}
	trust := settings{"ca_file": cert, "cert_file": cert, "key_file": key}
	for _, mechanism := range []string{"plain", "scram_sha_256", "scram_sha_512"} {
		try(mechanism, servers.Password, trust, "ok")
	}
	try("plain", wrongPassword, trust, "unavailable connecting")
	try("plain", servers.Password, settings{}, "unavailable certificate")
}
