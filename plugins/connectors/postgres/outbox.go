package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/tidwall/gjson"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

const (
	// A fetch grows from firstRows to mostRows, while it stays within fetchBytes.
	firstRows, mostRows, fetchBytes = 64, 4096, 8 << 20
	// stopTime is how long a source that is stopping has to finish its rows.
	stopTime = 5 * time.Second
	// lockClass is the first half of the advisory lock on a table: "flow".
	lockClass = 0x666c6f77
	keyHeader = "postgres_key"
)

type outboxSettings struct {
	Table         string        `json:"table" flowd:"required" doc:"The table, as SQL names it: outbox, or shop.outbox."`
	BodyColumn    string        `json:"body_column" doc:"The column that is the payload, such as one of jsonb, text or bytea. By default the payload is the whole row, as a JSON object like those of query."`
	HeadersColumn string        `json:"headers_column" doc:"A column with a JSON object, whose members are the message's headers."`
	KeyColumn     string        `json:"key_column" doc:"A column that is UNIQUE and NOT NULL. The default is the primary key."`
	OrderColumn   string        `json:"order_column" doc:"The column to read rows in the order of, which should have an index. The default is the key."`
	DoneColumn    string        `json:"done_column" doc:"A timestamp column to set in place of deleting a row. Only rows in which it is NULL are read, so give those a partial index."`
	Interval      time.Duration `json:"interval" default:"250ms" min:"10ms" doc:"How often an empty table is looked at."`
	Channel       string        `json:"channel" doc:"A channel to LISTEN on. A NOTIFY there has the table looked at with no wait."`
}

func outbox(config *sdk.Config[database]) api.SourceType {
	spec := api.Spec{Name: "outbox", Doc: "Makes a message of each row of a table, and deletes the row once the message is safe in flowd. " +
		"It keeps no position and reads whatever is there, so a row that commits late is read late, and never missed. It holds no transaction open.\n\n" +
		"A message's id is `table/key`, and it has the header `postgres_key`. A row that is updated while it is in hand is read again, with the same id. " +
		"Of several sources on one table, in any daemons, one reads and the others stand by, through an advisory lock. That needs a direct connection " +
		"or a pooler in session mode. Under `--until-idle` the source ends once the table is empty."}
	return api.SourceFunc(spec, func(ctx context.Context, env api.Env, settings *outboxSettings, inlet api.Inlet) error {
		resolved, err := config.Get().resolve(env.Log)
		if err != nil {
			return err
		}
		r := &reader{outboxSettings: settings, env: env, inlet: inlet, limit: firstRows}
		resolved.ConnConfig.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) { r.notified = true }
		if r.conn, err = pgx.ConnectConfig(ctx, resolved.ConnConfig); err != nil {
			return err
		}
		finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(stopTime, cancel) })()
		defer r.conn.Close(finishing)
		if err := r.run(ctx, finishing); err != nil {
			return fmt.Errorf("the outbox %s: %w", settings.Table, err)
		}
		return nil
	})
}

type reader struct {
	*outboxSettings
	env   api.Env
	inlet api.Inlet
	conn  *pgx.Conn
	table *table
	// limit is how many rows the next fetch asks for.
	limit    int
	notified bool
}

// row is a fetched row. Its version is the transaction that wrote it.
type row struct {
	key, version string
	message      *api.Message
	// fault is why the row cannot be read.
	fault error
}

func (r *reader) run(ctx, finishing context.Context) (err error) {
	if r.table, err = r.lookUp(ctx, r.conn); err != nil {
		return err
	}
	// Finishing no rows shows whether it could finish any, before one is emitted.
	if err := r.finish(ctx, nil); err != nil {
		return err
	}
	if r.Channel != "" {
		if _, err := r.conn.Exec(ctx, "LISTEN "+pgx.Identifier{r.Channel}.Sanitize()); err != nil {
			return err
		}
	}
	if err := r.lock(ctx); err != nil {
		return err
	}
	var previous row
	for {
		r.notified = false
		rows, err := r.fetch(ctx)
		switch {
		case err != nil || len(rows) == 0 && r.env.UntilIdle:
			return err
		case len(rows) == 0:
			err = r.rest(ctx)
		case rows[0].key == previous.key && rows[0].version == previous.version:
			err = fmt.Errorf("the row %s is still there after it was finished: does a trigger or a policy keep it?", previous.key)
		default:
			var safe int
			safe, err = r.emit(ctx, rows)
			previous, err = rows[0], errors.Join(err, r.finish(finishing, rows[:safe]))
		}
		if err != nil {
			return err
		}
	}
}

// lock waits until no other source reads the table. It polls, as a statement
// that waited would hold a snapshot, and so keep VACUUM from the whole database.
func (r *reader) lock(ctx context.Context) error {
	// Were this machine to vanish, the server would otherwise keep its lock for two hours.
	if _, err := r.conn.Exec(ctx, "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"); err != nil {
		return err
	}
	for tries := 0; ; tries++ {
		var held bool
		if err := r.conn.QueryRow(ctx, "SELECT pg_try_advisory_lock($1, $2)", lockClass, int32(r.table.oid)).Scan(&held); err != nil || held {
			return err
		}
		if tries == 0 {
			r.env.Log.Info("standing by, as another source reads the table", "table", r.table.name)
		}
		r.notified = false
		if err := r.rest(ctx); err != nil {
			return err
		}
	}
}

func (r *reader) rest(ctx context.Context) error {
	if r.notified {
		return nil
	}
	resting, cancel := context.WithTimeout(ctx, r.Interval)
	defer cancel()
	if err := r.conn.PgConn().WaitForNotification(resting); resting.Err() == nil {
		return err
	}
	return ctx.Err()
}

func (r *reader) fetch(ctx context.Context) (rows []row, err error) {
	result := r.conn.PgConn().ExecParams(ctx, r.table.fetch, [][]byte{strconv.AppendInt(nil, int64(r.limit), 10)}, nil, nil, nil)
	size := 0
	for size < fetchBytes && result.NextRow() {
		rows = append(rows, r.read(result.FieldDescriptions(), result.Values()))
		size += len(rows[len(rows)-1].message.Body)
	}
	if size >= fetchBytes {
		r.limit = len(rows)
	} else if len(rows) == r.limit && size < fetchBytes/2 {
		r.limit = min(2*r.limit, mostRows)
	}
	_, err = result.Close()
	return rows, err
}

func (r *reader) read(columns []pgconn.FieldDescription, values [][]byte) row {
	const keyAt, versionAt, headersAt, bodyAt = 0, 1, 2, 3
	key := string(values[keyAt])
	read := row{key: key, version: string(values[versionAt]), message: &api.Message{ID: r.table.name + "/" + key}}
	switch {
	case r.BodyColumn == "":
		read.message.Body = appendRow(nil, r.conn.TypeMap(), columns[bodyAt:], values[bodyAt:])
	case columns[bodyAt].DataTypeOID == pgtype.ByteaOID:
		if read.fault = r.conn.TypeMap().Scan(pgtype.ByteaOID, pgtype.TextFormatCode, values[bodyAt], &read.message.Body); read.fault == nil {
			break
		}
		fallthrough
	default:
		read.message.Body = bytes.Clone(values[bodyAt])
	}
	headers := []api.Header{{Name: keyHeader, Value: key}}
	if text := string(values[headersAt]); text != "" && text != "null" {
		if object := gjson.Parse(text); gjson.Valid(text) && object.IsObject() {
			for name, value := range object.ForEach {
				if value.Type != gjson.Null {
					headers = append(headers, api.Header{Name: name.Str, Value: textOf(value)})
				}
			}
		} else {
			headers = append(headers, api.Header{Name: r.HeadersColumn, Value: text})
			read.fault = fmt.Errorf("the column %s does not hold a JSON object", r.HeadersColumn)
		}
	}
	read.message.Headers = sdk.Distinct(headers)
	return read
}

// emit returns how many rows, from the first, are safe. One that cannot be
// read is so as a dead letter.
func (r *reader) emit(ctx context.Context, rows []row) (int, error) {
	done := 0
	for done < len(rows) {
		var messages []*api.Message
		for _, next := range rows[done:] {
			if next.fault != nil {
				break
			}
			messages = append(messages, next.message)
		}
		safe, err := sdk.EmitAll(ctx, r.inlet, messages)
		if done += safe; err != nil || done == len(rows) {
			return done, err
		}
		if err := r.inlet.Reject(ctx, rows[done].message, rows[done].fault); err != nil {
			return done, err
		}
		done++
	}
	return done, nil
}

func (r *reader) finish(ctx context.Context, rows []row) error {
	keys, versions := make([]string, len(rows)), make([]string, len(rows))
	for i, done := range rows {
		keys[i], versions[i] = done.key, done.version
	}
	// The statement has no name, so that it is planned for these very lists.
	_, err := r.conn.PgConn().ExecParams(ctx, r.table.finish, [][]byte{arrayOf(keys), arrayOf(slices.Compact(versions))}, nil, nil, nil).Close()
	return err
}
