package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/sdk"
)

type statement struct {
	SQL  string          `json:"sql" flowd:"required,fixed" instead:"args" doc:"One statement, with $1, $2 and so on where the values of args go."`
	Args json.RawMessage `json:"args" doc:"A list of the values of $1, $2 and so on. They never become part of the statement's text."`
}

func (s *statement) Check() error {
	if strings.TrimSpace(s.SQL) == "" {
		return api.Invalid("sql", "it must not be empty")
	}
	if _, err := listOf(s.Args); err != nil {
		return &api.SettingError{Name: "args", Err: err}
	}
	return nil
}

type querySettings struct {
	statement
	Rows     string `json:"rows" flowd:"fixed" default:"all" enum:"all,first" doc:"What the payload becomes: a list of all rows, or the first row alone, which is null if there is none."`
	ReadOnly bool   `json:"read_only" flowd:"fixed" default:"true" doc:"Whether the server refuses to let the statement write. One that writes is committed first, and runs again if its message does, so it must then give the same rows, as an upsert does."`
}

func exec(shared *pool) api.HandlerType {
	spec := api.Spec{Name: "exec", Doc: "Runs a statement for the message, and succeeds once it is committed. The message goes on unchanged.\n\n" +
		"The statements of a batch run in order in one transaction. If one fails, the others are run again without it.\n\n" +
		"| In `args` | The parameter gets |\n|---|---|\n" +
		"| A string | That text, read as the parameter's type, as a quoted literal would be. So for `json` it must be JSON. A `bytea` gets its bytes; for those that are not UTF-8, give `base64encode(text)` to `decode($1, 'base64')`. |\n" +
		"| A number, a boolean | Its exact value. An integer takes `5.0` and `1e3`, and rejects `5.5`. |\n| An object | Its JSON. |\n| A list | An array, or for `json` and text its JSON. |\n| `null` | NULL. |\n\n" +
		"| Outcome | When |\n|---|---|\n" +
		"| Rejected | A value does not fit its type, breaks a constraint or passes a limit of size (SQLSTATE 22, 23, 44, 54), or `args` has the wrong length. |\n" +
		"| Failed | A foreign key has no row, a function raises an exception, the statement is wrong or deadlocks, or any other error. |\n" +
		"| Unavailable | The server is away, full, shutting down or read-only, or refuses the login. |\n" +
		"| Failed or unavailable | A privilege is missing, the statement times out or runs out of memory or temporary files, or the connection breaks during it. |"}
	return sdk.WriterOf(spec, func(_ context.Context, env api.Env, settings *statement) (*runner[statement], error) {
		connections, err := shared.join(env.Log)
		return &runner[statement]{shared: shared, connections: connections, sql: settings.SQL, args: func(s *statement) []byte { return s.Args }}, err
	})
}

func query(shared *pool) api.HandlerType {
	spec := api.Spec{Name: "query", Doc: "Runs a statement for the message, and makes its rows the payload: a JSON list with an object for each. " +
		"Use `into` to keep the message. Arguments, batches and failures are as for `exec`, and a result past `max_message_size` is rejected. " +
		"It only reads: to take rows out of a table, use `outbox`.\n\n" +
		"| Column | In JSON |\n|---|---|\n" +
		"| Integers, `numeric`, floats | A number with every digit. `NaN` and `Infinity` are strings. |\n| `boolean`, `json`, `jsonb`, NULL | As they are. |\n" +
		"| `timestamptz`, `timestamp` | RFC 3339: the first in UTC, the second with no zone. |\n| `bytea` | Base64. |\n" +
		"| An array of a built-in type | A list. |\n| Any other | PostgreSQL's text for it. |"}
	return sdk.WriterOf(spec, func(_ context.Context, env api.Env, settings *querySettings) (*runner[querySettings], error) {
		connections, err := shared.join(env.Log)
		return &runner[querySettings]{
			shared: shared, connections: connections, sql: settings.SQL, args: func(s *querySettings) []byte { return s.Args },
			result: &resultForm{first: settings.Rows == "first", limit: env.MaxMessageSize}, readOnly: settings.ReadOnly,
		}, err
	})
}

// runner runs one statement for many messages.
type runner[C any] struct {
	shared      *pool
	connections *pgxpool.Pool
	sql         string
	args        func(*C) []byte
	// result is nil if rows are of no interest.
	result   *resultForm
	readOnly bool
}

func (r *runner[C]) Close() error {
	r.shared.leave()
	return nil
}

func (r *runner[C]) Write(ctx context.Context, all []*api.Item[C]) {
	conn, err := r.connections.Acquire(ctx)
	if err != nil {
		sdk.FailAll(all, api.Unavailability(err, 0))
		return
	}
	defer conn.Release()
	prepared, err := conn.Conn().Prepare(ctx, r.sql, r.sql)
	if err != nil {
		sdk.FailAll(all, r.failure(ctx, conn, err))
		return
	}
	batch, items, binder := new(pgconn.Batch), make([]*api.Item[C], 0, len(all)), newBinder(prepared.ParamOIDs)
	if r.readOnly { // SET TRANSACTION would warn of a transaction that has no BEGIN.
		batch.ExecParams("SELECT set_config('transaction_read_only', 'on', true)", nil, nil, nil, nil)
	}
	for _, item := range all {
		if values, err := binder.bind(r.args(item.Settings)); err != nil {
			item.Err = api.Reject(fmt.Errorf("args: %w", err))
		} else {
			batch.ExecPrepared(prepared.Name, values, binder.formats, nil)
			items = append(items, item)
		}
	}

	// A batch is one transaction, which Close sees committed.
	results, bodies := conn.Conn().PgConn().ExecBatch(ctx, batch), make([][]byte, len(items))
	if r.readOnly && results.NextResult() {
		_, _ = results.ResultReader().Close() // The batch has the error too.
	}
	for i := 0; r.result != nil && i < len(items) && results.NextResult(); i++ {
		bodies[i], items[i].Err = r.result.read(results.ResultReader(), conn.Conn().TypeMap())
	}
	if err := results.Close(); err != nil {
		failure := r.failure(ctx, conn, err)
		if kind, _ := api.Classify(failure); kind != api.Unavailable && !conn.Conn().IsClosed() {
			failure = sdk.Together(failure)
		}
		sdk.FailAll(items, failure)
		return
	}
	if conn.Conn().PgConn().TxStatus() != 'I' { // The pool closes such a connection.
		sdk.FailAll(items, errors.New("the statement left a transaction open"))
		return
	}
	for i, item := range items {
		if r.result != nil && item.Err == nil {
			item.Message.Body, item.Message.Headers = bodies[i], item.Message.Headers.With("Content-Type", "application/json")
		}
	}
}

// failure classifies an error, and forgets what it shows to be out of date.
func (r *runner[C]) failure(ctx context.Context, conn *pgxpool.Conn, err error) error {
	failure := classify(err)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && r.readOnly && refusal.Code == readOnlyTransaction {
		failure = fmt.Errorf("%w: the rows of a statement that writes would be lost in a crash; use exec or outbox, or read_only = false if it can run twice", err)
	}
	switch kind, _ := api.Classify(failure); {
	case ctx.Err() != nil:
	case kind == api.Unavailable || conn.Conn().IsClosed():
		// After a restart or a failover, the other connections are no better.
		r.connections.Reset()
	default:
		// The types of its parameters or columns may have changed with a table.
		if conn.Conn().Deallocate(ctx, r.sql) != nil {
			_ = conn.Conn().Close(ctx)
		}
	}
	return failure
}
