package main

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/flowd/flowd/tests/servers"
)

// postgresBatch is how many rows the bare client has in a transaction.
const postgresBatch = 4096

// postgresSystem is a table that is filled by INSERT, and emptied as an outbox.
var postgresSystem = system{
	plugin: "postgres", scale: 0.4, program: &servers.PostgresProgram,
	start: func(ctx context.Context) (*servers.Server, error) {
		server, err := servers.Postgres(servers.Options{})
		if err != nil {
			return nil, err
		}
		return server, onPostgres(ctx, servers.PostgresURL(server), func(conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, "CREATE TABLE orders (id bigserial PRIMARY KEY, payload text NOT NULL)")
			return err
		})
	},
	address: servers.PostgresURL, put: putPostgres, take: takePostgres,
	workers: 4,
	config:  "url = ADDRESS",
	handler: "handler \"postgres.exec\" {\n  sql = \"INSERT INTO orders (payload) VALUES ($1)\"\n  args = [body]\n}",
	source:  "source \"postgres.outbox\" \"import\" {\n  table = \"orders\"\n  body_column = \"payload\"",
	output: "{ sql_insert: { driver: postgres, dsn: ADDRESS, table: orders, columns: [payload], args_mapping: 'root = [content().string()]', " +
		"max_in_flight: 8, conn_max_idle: 8, batching: { count: 500, period: 10ms } } }",
	// Bento has no outbox. It reads the table once, and deletes each batch that it has stored. The second input keeps it running.
	input: "{ sequence: { inputs: [{ batched: { policy: { count: 200, period: 10ms }, child: { sql_select: { driver: postgres, dsn: ADDRESS, table: orders, columns: [id, payload] } } } }, " +
		"{ generate: { interval: 1h, mapping: 'root = deleted()' } }] }, processors: [{ mapping: \"meta id = this.id\\nroot = this.payload\" }] }",
	finish: "{ sql_raw: { driver: postgres, dsn: ADDRESS, query: 'DELETE FROM orders WHERE id = ANY($1)', args_mapping: 'root = [content().string()]', max_in_flight: 8, conn_max_idle: 8 }, " +
		`processors: [{ mapping: 'root = @id.string()' }, { archive: { format: lines } }, { mapping: 'root = "{" + content().string().replace_all("\n", ",") + "}"' }] }`,
}

func onPostgres(ctx context.Context, url string, use func(*pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(use(conn), conn.Close(ctx))
}

func putPostgres(ctx context.Context, url string, bodies [][]byte) error {
	return onPostgres(ctx, url, func(conn *pgx.Conn) error {
		for part := range slices.Chunk(bodies, postgresBatch) {
			batch := new(pgx.Batch)
			for _, body := range part {
				batch.Queue("INSERT INTO orders (payload) VALUES ($1)", body)
			}
			if err := conn.SendBatch(ctx, batch).Close(); err != nil {
				return err
			}
		}
		return nil
	})
}

func takePostgres(ctx context.Context, url string, _ int) (bodies [][]byte, err error) {
	err = onPostgres(ctx, url, func(conn *pgx.Conn) error {
		for {
			var id int64
			var ids []int64
			var body []byte
			rows, _ := conn.Query(ctx, "SELECT id, payload FROM orders ORDER BY id LIMIT $1", postgresBatch)
			if _, err := pgx.ForEachRow(rows, []any{&id, &body}, func() error {
				ids, bodies = append(ids, id), append(bodies, body)
				return nil
			}); err != nil || len(ids) == 0 {
				return err
			}
			if _, err := conn.Exec(ctx, "DELETE FROM orders WHERE id = ANY($1)", pgx.QueryExecModeExec, ids); err != nil {
				return err
			}
		}
	})
	return bodies, err
}
