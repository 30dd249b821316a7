package remote

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
	"github.com/flowd/flowd/runtime/broker"
	"github.com/flowd/flowd/runtime/broker/brokertest"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

func tryJoin(t *testing.T, options Options) (*Cluster, error) {
	if options.Log = slog.New(slog.DiscardHandler); options.Namespace == "" {
		options.Namespace = "test"
	}
	c, err := Connect(t.Context(), options)
	if err == nil {
		t.Cleanup(c.Close)
	}
	return c, err
}

func join(t *testing.T, options Options) *Cluster {
	t.Helper()
	c, err := tryJoin(t, options)
	rig.Must(t, err)
	return c
}

// seize takes the lease, whoever has it.
func seize(t *testing.T, c *Cluster) (term broker.Term) {
	t.Helper()
	rig.Eventually(t, "the lease", func() bool {
		lease, err := c.Lease(t.Context())
		if err == nil {
			term, err = c.Take(t.Context(), lease)
		}
		return err == nil
	})
	t.Cleanup(term.Release)
	return term
}

func keep(t *testing.T, c *Cluster) broker.Broker {
	t.Helper()
	streams, err := seize(t, c).Open(t.Context())
	rig.Must(t, err)
	return streams
}

func refused(t *testing.T, err error, why string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), why) {
		t.Fatalf("got %v, not %q", err, why)
	}
}

// Each start is another daemon's, which takes the lease from one that goes on.
func TestConformance(t *testing.T) {
	t.Parallel()
	nats := rig.StartNATS(t, servers.NATSOptions{Servers: 3})
	var trials atomic.Int64
	brokertest.Run(t, func(t *testing.T) func() broker.Broker {
		options := Options{URLs: nats.URLs(), Namespace: fmt.Sprint("a-namespace-with-a-long-name-", trials.Add(1))}
		return func() broker.Broker { return keep(t, join(t, options)) }
	})
}

func TestAFormerHolderCannotWrite(t *testing.T) {
	t.Parallel()
	options := Options{URLs: rig.StartNATS(t, servers.NATSOptions{Servers: 1}).URLs()}
	former := keep(t, join(t, options))
	stale, err := former.Open(t.Context(), "queue.a", false)
	rig.Must(t, err)
	small, large := &broker.Record{Body: []byte("x")}, &broker.Record{Body: bytes.Repeat([]byte("y"), 3<<20)}
	_, err = stale.Append(t.Context(), []*broker.Record{small}, false)
	rig.Must(t, err)

	// The new holder has written nothing of its own yet.
	current, err := keep(t, join(t, options)).Open(t.Context(), "queue.a", false)
	rig.Must(t, err)
	for _, records := range [][]*broker.Record{{small}, {large, small}} {
		_, err = stale.Append(t.Context(), records, false)
		refused(t, err, "another daemon has written")
	}
	if _, err = former.Open(t.Context(), "queue.new", false); !errors.Is(err, broker.ErrTaken) {
		t.Fatalf("making a stream gives %v", err)
	}
	if err = former.Delete(t.Context(), "queue.a"); !errors.Is(err, broker.ErrTaken) {
		t.Fatalf("deleting a stream gives %v", err)
	}
	if last, err := current.Append(t.Context(), []*broker.Record{small}, false); err != nil || last != 2 {
		t.Fatalf("the new holder's record is number %d: %v", last, err)
	}
}

// Connections break while writes and their answers are on their way.
func TestAWriteIsStoredOnceThroughReconnects(t *testing.T) {
	t.Parallel()
	nats := rig.StartNATS(t, servers.NATSOptions{Servers: 1})
	way, err := servers.NewLink(nats.Servers[0].Address)
	rig.Must(t, err)
	t.Cleanup(func() { way.Close() })
	stream, err := keep(t, join(t, Options{URLs: []string{"nats://" + way.Address}})).Open(t.Context(), "queue.a", false)
	rig.Must(t, err)
	const count = 120
	for n := range count {
		if n%30 == 15 {
			go way.Reset()
		}
		if last, err := stream.Append(t.Context(), []*broker.Record{{ID: fmt.Sprint(n)}}, false); err != nil || last != uint64(n+1) {
			t.Fatalf("record %d is number %d: %v", n+1, last, err)
		}
	}
	records, err := stream.Fetch(t.Context(), 1, 2*count, 1<<20)
	if rig.Must(t, err); len(records) != count || records[count-1].ID != fmt.Sprint(count-1) {
		t.Fatalf("it holds %d records", len(records))
	}
}

// nats.go does not reconnect after this error, nor after one for max_payload.
func TestAConnectionThatAServerEndsIsReplaced(t *testing.T) {
	t.Parallel()
	c := join(t, Options{URLs: rig.StartNATS(t, servers.NATSOptions{Servers: 1}).URLs()})
	first := seize(t, c)
	rig.Must(t, c.trunk.Load().Writes.Publish(strings.Repeat("long", 2000), nil))
	rig.Eventually(t, "the term to end", func() bool { return first.Context().Err() != nil })
	stream, err := keep(t, c).Open(t.Context(), "queue.a", false)
	rig.Must(t, err)
	_, err = stream.Append(t.Context(), []*broker.Record{{Body: []byte("x")}}, false)
	rig.Must(t, err)
	_, err = c.Dial(c.Self()).Write([]byte("x"))
	rig.Must(t, err)
	rig.Eventually(t, "a link", func() bool { return len(c.Links()) == 1 })
}

func TestANamespaceThatCannotBeUsedIsRefused(t *testing.T) {
	t.Parallel()
	options := Options{URLs: rig.StartNATS(t, servers.NATSOptions{Servers: 1}).URLs()}
	c := join(t, options)
	broken := errors.New("the file is cut short")
	err := c.Restore(t.Context(), func(streams broker.Broker) error {
		_, err := streams.Open(t.Context(), "queue.a", false)
		_, unfinished := (&term{cluster: c}).Open(t.Context())
		refused(t, unfinished, "a restore that did not end")
		return errors.Join(err, broken)
	})
	if !errors.Is(err, broken) {
		t.Fatal(err)
	}
	if names, err := keep(t, c).Streams(t.Context()); err != nil || len(names) > 0 {
		t.Fatalf("a failed restore leaves %q: %v", names, err)
	}
	refused(t, join(t, options).Restore(t.Context(), nil), "a daemon is running")

	_, err = c.trunk.Load().bucket.PutString(t.Context(), formatKey, fmt.Sprint(FormatVersion+1))
	rig.Must(t, err)
	_, err = tryJoin(t, options)
	refused(t, err, "upgrade flowd")
	options.Namespace, options.Replicas = "other", 3
	_, err = tryJoin(t, options)
	refused(t, err, "replicas > 1")
}

func TestAnOldServerIsRefused(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, `INFO {"version":"2.9.10","proto":1,"headers":true,"jetstream":true,"max_payload":1048576}`+"\r\n")
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				if lines.Text() == "PING" {
					fmt.Fprint(conn, "PONG\r\n")
				}
			}
		}
	}()
	_, err = tryJoin(t, Options{URLs: []string{"nats://" + listener.Addr().String()}})
	refused(t, err, "version 2.9.10, and flowd needs 2.15 or later")
}

func TestCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	key := func(pair nkeys.KeyPair, err error) (_ nkeys.KeyPair, public string) {
		rig.Must(t, err)
		public, err = pair.PublicKey()
		rig.Must(t, err)
		return pair, public
	}
	text := func(text string, err error) string {
		rig.Must(t, err)
		return text
	}
	file := func(data []byte, err error) string {
		path := filepath.Join(t.TempDir(), "secret")
		rig.Must(t, errors.Join(err, os.WriteFile(path, data, 0o600)))
		return path
	}
	operator, operatorID := key(nkeys.CreateOperator())
	account, accountID := key(nkeys.CreateAccount())
	_, systemID := key(nkeys.CreateAccount())
	user, userID := key(nkeys.CreateUser())
	seed, _ := user.Seed()
	allowed := jwt.NewAccountClaims(accountID)
	allowed.Limits.DiskStorage = -1
	trust := fmt.Sprintf("operator: %s\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: { %s: %s, %[2]s: %[5]s }",
		text(jwt.NewOperatorClaims(operatorID).Encode(operator)), systemID, accountID, text(allowed.Encode(operator)), text(jwt.NewAccountClaims(systemID).Encode(operator)))
	cert, certKey := tlstest.Pair(t, "localhost")
	secure, err := (&tlsconfig.Client{CAFile: cert, CertFile: cert, KeyFile: certKey}).Config(nil)
	rig.Must(t, err)

	for name, c := range map[string]struct {
		settings, why string
		right         Options
	}{
		"password": {`authorization { user: flowd, password: "p w" }`, "Authorization Violation", Options{User: "flowd", Password: "p w"}},
		"token":    {`authorization { token: s3 }`, "Authorization Violation", Options{Token: "s3"}},
		"nkey":     {`authorization { users: [{ nkey: ` + userID + ` }] }`, "Authorization Violation", Options{NKeyFile: file(seed, nil)}},
		"jwt":      {trust, "Authorization Violation", Options{CredentialsFile: file(jwt.FormatUserConfig(text(jwt.NewUserClaims(userID).Encode(account)), seed))}},
		"tls":      {fmt.Sprintf(`tls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true }`, cert, certKey), "certificate", Options{TLS: secure}},
	} {
		t.Run(name, func(t *testing.T) {
			c.right.URLs = rig.StartNATS(t, servers.NATSOptions{Servers: 1, Settings: c.settings}).URLs()
			_, err := tryJoin(t, Options{URLs: c.right.URLs})
			refused(t, err, c.why)
			_, err = keep(t, join(t, c.right)).Open(t.Context(), "queue.a", false)
			rig.Must(t, err)
		})
	}
}

func TestMissingPermissionsEndTheStart(t *testing.T) {
	t.Parallel()
	const all = `"flowd.test.>", "_INBOX.>", "$JS.API.>", "$KV.flowd-test.>"`
	user := func(name, publish, subscribe string) string {
		return fmt.Sprintf(`{ user: %s, password: p, permissions: { publish: [%s], subscribe: [%s] } }`, name, publish, subscribe)
	}
	without := func(subject string) string { return strings.Replace(all, subject, "other", 1) }
	users := []string{
		user("listed", all, `"flowd.test.>", "_INBOX.>"`), user("lease", without("flowd-test"), all), user("api", without("$JS"), all),
		user("mute", without("flowd.test"), all), user("deaf", all, without("flowd.test")), user("inbox", all, without("_INBOX")),
	}
	options := Options{User: "listed", Password: "p"}
	options.URLs = rig.StartNATS(t, servers.NATSOptions{Servers: 1, Settings: "authorization { users: [" + strings.Join(users, ", ") + "] }"}).URLs()
	_, err := keep(t, join(t, options)).Open(t.Context(), "queue.a", false)
	rig.Must(t, err)
	for _, options.User = range []string{"lease", "api", "mute", "deaf", "inbox"} {
		_, err = tryJoin(t, options)
		refused(t, err, "Permissions Violation")
	}
}

func TestOneServerThatSyncsDoesNotSpeakForAll(t *testing.T) {
	t.Parallel()
	monitor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/silent/varz" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprintf(w, `{"jetstream": {"config": {"sync_always": %v}}}`, r.URL.Path != "/lax/varz")
	}))
	defer monitor.Close()
	for _, trial := range []struct {
		servers         string
		replicas, known int
	}{{"a b c", 3, 3}, {"a b silent", 1, 0}, {"a", 3, 0}, {"a lax silent", 3, 1}} {
		c := &Cluster{ctx: t.Context(), options: Options{Replicas: trial.replicas, Log: slog.New(slog.DiscardHandler)}}
		c.health.said, c.health.missed = map[string]bool{}, map[string]bool{}
		for name := range strings.FieldsSeq(trial.servers) {
			c.options.MonitorURLs = append(c.options.MonitorURLs, monitor.URL+"/"+name)
		}
		if c.askServers(monitor.Client()); len(c.Syncs()) != trial.known {
			t.Errorf("%+v gives %v", trial, c.Syncs())
		}
	}
}

func TestServersSayWhetherTheySyncAndAreFull(t *testing.T) {
	t.Parallel()
	nats := rig.StartNATS(t, servers.NATSOptions{Servers: 1, JetStream: "max_file_store: 8MB"})
	c := join(t, Options{URLs: nats.URLs(), MonitorURLs: []string{nats.Servers[0].Monitor}})
	rig.Eventually(t, "the server's answer", func() bool { return len(c.Syncs()) == 1 })
	streams := keep(t, c)
	if c.Syncs()[nats.Servers[0].Monitor] || streams.Room() != nil {
		t.Fatalf("it syncs: %v, and has no room: %v", c.Syncs(), streams.Room())
	}
	stream, err := streams.Open(t.Context(), "queue.a", false)
	rig.Must(t, err)
	_, err = stream.Append(t.Context(), []*broker.Record{{Body: make([]byte, 7_500_000)}}, false)
	rig.Must(t, err)
	rig.Eventually(t, "a refusal", func() bool { return streams.Room() != nil && streams.(broker.Gauge).Space().Tight })
	rig.Must(t, stream.Trim(t.Context(), 1))
	rig.Eventually(t, "room", func() bool { return streams.Room() == nil })
}
