package connectors

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

type postgresSuite struct{ url string }

func TestPostgres(t *testing.T) {
	t.Parallel()
	server, trust := serve(t, servers.Postgres, "timezone = 'Asia/Kolkata'\ndatestyle = 'German'\n")
	p := postgresSuite{servers.PostgresURL(server)}
	t.Run("values", p.values)
	t.Run("any text", p.anyText)
	t.Run("bad messages", p.badMessages)
	t.Run("outbox rows", p.outboxRows)
	t.Run("late commit", p.lateCommit)
	t.Run("unfit tables", p.unfitTables)
	t.Run("resume", func(t *testing.T) {
		c, _ := p.with(t, "CREATE TABLE resume AS SELECT generate_series(0, 199) AS id; ALTER TABLE resume ADD PRIMARY KEY (id)")
		c.resumes(settings{"table": "resume", "body_column": "id"}, new(inlet), numbered(200))
	})
	t.Run("standby", p.standby)
	t.Run("login", func(t *testing.T) {
		try := func(config settings, want string) {
			h := configured(t, "postgres", config).handler("exec", settings{"sql": "SELECT 1 / ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid()"})
			h.expect([]string{want}, call("a"))
		}
		// PostgreSQL cannot bind a login to a certificate of Ed25519.
		try(settings{"url": "postgres://" + server.Address + "/postgres?channel_binding=disable", "username": servers.User, "password": servers.Password, "tls": trust}, "ok")
		try(settings{"url": servers.URL("postgres", server.Address, "/postgres"), "tls": settings{}}, "unavailable certificate")
		try(settings{"url": p.url, "password": wrongPassword}, "unavailable password")
	})
	t.Run("check", func(t *testing.T) {
		p.with(t, "CREATE TABLE checked (id serial PRIMARY KEY, n int)")
		conforms(t, "postgres", "config.url="+p.url, "exec.sql=INSERT INTO checked (n) VALUES (1)", "query.sql=SELECT 1 AS n", "outbox.table=checked")
	})
	t.Run("example", func(t *testing.T) {
		schema, err := os.ReadFile(filepath.Join(rig.Root(), "examples", "flows", "postgres", "schema.sql"))
		rig.Must(t, err)
		p.with(t, string(schema))
		example(t, "postgres", "url="+p.url, "")
	})
	t.Run("crashes", func(t *testing.T) {
		p.with(t, "CREATE TABLE crash (id bigserial PRIMARY KEY, n int)")
		survives(t, server, "postgres", fmt.Sprintf("url = %q", p.url), "handler \"postgres.exec\" {\nsql = \"INSERT INTO crash (n) VALUES ($1)\"\nargs = [body]\n}",
			"source \"postgres.outbox\" \"import\" {\ntable = \"crash\"\nbody_column = \"n\"\ninterval = \"10ms\"")
	})
}

// with runs statements on a connection of the test's own, and returns the way to run more.
func (p postgresSuite) with(t *testing.T, setup string) (c connector, run func(sql string)) {
	conn, err := pgx.Connect(t.Context(), p.url)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	run = func(sql string) {
		if _, err := conn.Exec(t.Context(), sql); err != nil {
			t.Error(err)
		}
	}
	run(setup)
	return configured(t, "postgres", settings{"url": p.url}), run
}

// answer returns what a query makes of one list of arguments.
func (h handler) answer(args string) string {
	h.t.Helper()
	one := call("", args)
	h.succeed(one)
	return string(one.Message.Body)
}

func (p postgresSuite) values(t *testing.T) {
	c, _ := p.with(t, "CREATE TYPE mood AS ENUM ('glad', 'sad')")
	for _, test := range [][3]string{
		{"int8", "9223372036854775807"}, {"numeric", "123456789012345678901234567890.10"}, {"float8", "0.1"}, {"numeric", `"NaN"`}, {"bool", "false"},
		{"int8", "9007199254740993.0", "9007199254740993"}, {"int4", "-1e3", "-1000"}, {"int2", "0.0", "0"}, {"int8[]", "[[5.0,25e1]]", "[[5,250]]"}, {"numeric", "5.0"},
		{"text", `""`}, {"text", "null"}, {"text", `"'; DROP TABLE x; --"`}, {"text", "1.50", `"1.50"`}, {"text", "[1]", `"[1]"`},
		{"json", `{"b":1.10,"a":[9007199254740993]}`}, {"jsonb", `"[1.10]"`, "[1.10]"}, {"jsonb", "[]"}, {"bytea", `"\\x00"`, `"XHgwMA=="`},
		{"timestamptz", `"2030-01-31T09:00:00.123456+01:00"`, `"2030-01-31T08:00:00.123456Z"`}, {"timestamptz", `"infinity"`},
		{"timestamp", `"2030-01-31T09:00:00"`}, {"date", `"2030-01-31"`}, {"uuid", `"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"`},
		{"numeric[]", "[[1.10,null],[3,4]]"}, {"int[]", "[]"}, {"text[]", `["NULL","",null]`}, {"json[]", `[[1],{"a":"\""}]`},
		{"bytea[]", `["\\"]`, `["XA=="]`}, {"mood[]", `["glad"]`, `"{glad}"`},
	} {
		got := c.handler("query", settings{"sql": "SELECT $1::" + test[0] + " AS v"}, "args").answer("[" + test[1] + "]")
		if want := `[{"v":` + cmp.Or(test[2], test[1]) + "}]"; got != want {
			t.Errorf("%s gave %s, not %s", test[0], got, want)
		}
	}
	for rows, want := range map[string][]string{"all": {"[]", `[{"n":1},{"n":2}]`, "[]", `[{"n":1}]`}, "first": {"null", `{"n":1}`, "null", `{"n":1}`}} {
		batch, got := []*api.Call{call("", "[0]"), call("", "[2]"), call("", "[0]"), call("", "[1]")}, []string{}
		c.handler("query", settings{"sql": "SELECT generate_series(1, $1::int) AS n", "rows": rows}, "args").succeed(batch...)
		for _, one := range batch {
			got = append(got, string(one.Message.Body))
		}
		same(t, got, want)
	}
}

func (p postgresSuite) anyText(t *testing.T) {
	c, _ := p.with(t, "")
	h := c.handler("query", settings{"sql": "SELECT $1::text[] AS texts, $2::text AS text", "rows": "first"}, "args")
	text := rapid.StringOf(rapid.OneOf(rapid.RuneFrom([]rune("\"\\{},' \nNUL")), rapid.Rune().Filter(func(r rune) bool { return r != 0 })))
	for seed := range 100 {
		texts, one := rapid.SliceOf(text).Example(seed), text.Example(seed)
		args, err := json.Marshal([]any{texts, one})
		rig.Must(t, err)
		var got struct {
			Texts []string
			Text  string
		}
		rig.Must(t, json.Unmarshal([]byte(h.answer(string(args))), &got))
		same(t, append(got.Texts, got.Text), append(texts, one))
	}
}

func (p postgresSuite) badMessages(t *testing.T) {
	c, run := p.with(t, "CREATE TABLE parts (id int PRIMARY KEY, parent int REFERENCES parts DEFERRABLE INITIALLY DEFERRED)")
	insert := c.handler("exec", settings{"sql": "INSERT INTO parts VALUES ($1, $2)"}, "args")
	insert.expect([]string{"ok", "rejected already exists", "rejected invalid input", "ok", "failed foreign key", "rejected 2 parameters", "rejected 0x00", "ok"},
		call("", "[1,null]"), call("", "[1,null]"), call("", `["x",null]`), call("", "[2,1]"), call("", "[3,9]"), call("", "[4]"), call("", `["\u0000",1]`), call("", "[5,2]"))
	insert.expect(slices.Repeat([]string{"rejected invalid input"}, 3), call("", "[7.5,1]"), call("", "[7.00000000000000000001,1]"), call("", "[1e-999999999,1]"))
	all := c.handler("query", settings{"sql": "SELECT * FROM parts WHERE id > $1 ORDER BY id"}, "args")
	same(t, []string{all.answer("[0]")}, []string{`[{"id":1,"parent":null},{"id":2,"parent":1},{"id":5,"parent":2}]`})
	run("ALTER TABLE parts ADD note text")
	same(t, []string{all.answer("[2]")}, []string{`[{"id":5,"parent":2,"note":null}]`})

	c.handler("query", settings{"sql": "SELECT repeat('x', $1)"}, "args").expect([]string{"rejected max_message_size", "ok"}, call("", "[2000000]"), call("", "[1]"))
	c.handler("query", settings{"sql": "DELETE FROM parts WHERE id = 5 RETURNING id"}).expect([]string{"failed read_only = false"}, call(""))
	upsert := c.handler("query", settings{"sql": "INSERT INTO parts VALUES ($1) ON CONFLICT (id) DO UPDATE SET id = $1 RETURNING parent", "read_only": false}, "args")
	same(t, []string{upsert.answer("[5]")}, []string{`[{"parent":2}]`})
	c.handler("exec", settings{"sql": "SELECT FROM absent"}).expect([]string{"failed does not exist"}, call(""))
	c.handler("exec", settings{"sql": "BEGIN"}).expect([]string{"failed transaction open"}, call(""))
	slow := c.handler("exec", settings{"sql": "SELECT pg_sleep($1)"}, "args")
	slow.succeed(call("", "[0]"))
	slow.timeout = 2 * time.Second
	slow.expect([]string{"ambiguous"}, call("", "[60]"))
	cramped := configured(t, "postgres", settings{"url": p.url + "&work_mem=64&temp_file_limit=0"})
	cramped.handler("exec", settings{"sql": "SELECT count(*) FROM generate_series(1, $1::int)"}, "args").expect(
		[]string{"ok", "ambiguous temp_file_limit", "ok"}, call("", "[1]"), call("", "[20000]"), call("", "[1]"))
	standby := configured(t, "postgres", settings{"url": p.url + "&default_transaction_read_only=on"})
	standby.handler("exec", settings{"sql": "DELETE FROM parts"}).expect([]string{"unavailable read-only"}, call(""))
}

func (p postgresSuite) outboxRows(t *testing.T) {
	c, run := p.with(t, `CREATE SCHEMA shop;
		CREATE TABLE shop."Events" (id text PRIMARY KEY, n int, raw bytea, meta jsonb, sent timestamptz);
		INSERT INTO shop."Events" VALUES ('b"', 1, '\x00ff', '{"n": 9007199254740993, "s": "x"}'), ('c', 2, 'x', '[]'), ('a', 3, NULL, NULL)`)
	in, given := new(inlet), settings{"table": `shop."Events"`, "body_column": "raw", "headers_column": "meta", "order_column": "n", "done_column": "sent"}
	rig.Must(t, c.drain(given, in))
	same(t, in.bodies(), []string{"\x00\xff", ""})
	same(t, []string{in.taken[0].ID, in.rejected[0].ID}, []string{`shop."Events"/b"`, `shop."Events"/c`})
	same(t, in.taken[0].Headers, headers("postgres_key", `b"`, "n", "9007199254740993", "s", "x"))

	// The rows are still there. One is updated while it is in hand.
	run(`DELETE FROM shop."Events" WHERE id <> 'c'; ALTER TABLE shop."Events" DROP sent`)
	in = &inlet{before: sync.OnceFunc(func() { run(`UPDATE shop."Events" SET n = 20`) })}
	rig.Must(t, c.drain(settings{"table": `shop."Events"`}, in))
	same(t, in.bodies(), []string{`{"id":"c","n":2,"raw":"eA==","meta":[]}`, `{"id":"c","n":20,"raw":"eA==","meta":[]}`})
}

func (p postgresSuite) lateCommit(t *testing.T) {
	c, early := p.with(t, "CREATE TABLE late (id serial PRIMARY KEY, body text)")
	_, late := p.with(t, "BEGIN; INSERT INTO late (body) VALUES ('late')")
	early("INSERT INTO late (body) VALUES ('early')")
	in := &inlet{limit: unlimited}
	c.start(settings{"table": "late", "body_column": "body", "interval": "1h", "channel": "Wake"}, in)
	in.await(t, 1)
	late(`NOTIFY "Wake"; COMMIT`)
	in.await(t, 2)
	same(t, []string{in.taken[0].ID, in.taken[1].ID}, []string{"late/2", "late/1"})
}

func (p postgresSuite) unfitTables(t *testing.T) {
	c, _ := p.with(t, `CREATE TABLE keyless (id int); CREATE TABLE kept (id int PRIMARY KEY); INSERT INTO kept VALUES (1);
		CREATE RULE keep AS ON DELETE TO kept DO INSTEAD NOTHING`)
	mentions(t, c.drain(settings{"table": "absent"}, new(inlet)), "does not exist")
	mentions(t, c.drain(settings{"table": "keyless", "key_column": "id"}, new(inlet)), "UNIQUE and NOT NULL")
	mentions(t, c.drain(settings{"table": "kept", "body_column": `id" FROM kept; --`}, new(inlet)), "does not exist")
	mentions(t, c.drain(settings{"table": "kept"}, new(inlet)), "still there")
}

func (p postgresSuite) standby(t *testing.T) {
	c, _ := p.with(t, "CREATE TABLE shared (id int PRIMARY KEY); INSERT INTO shared VALUES (0), (1), (2)")
	given, first, second := settings{"table": "shared", "body_column": "id", "interval": "10ms"}, &inlet{limit: 1}, &inlet{limit: unlimited}
	stop := c.start(given, first)
	first.awaitBlocked(t)
	c.start(given, second)
	waiting := c.handler("query", settings{"sql": "SELECT count(*) FROM pg_stat_activity WHERE query LIKE $1"}, "args")
	rig.Eventually(t, "the second to stand by", func() bool { return waiting.answer(`["SELECT pg_try_advisory_lock%"]`) == `[{"count":1}]` })
	stop()
	second.await(t, 2)
	same(t, append(first.bodies(), second.bodies()...), numbered(3))
}
