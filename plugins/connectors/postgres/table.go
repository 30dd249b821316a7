package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// table is an outbox as the catalogue has it, with the statements that read it.
type table struct {
	oid uint32
	// name is as PostgreSQL prints it.
	name string
	// fetch takes a limit. It gives each row's key and version, its headers, and its body's columns.
	fetch string
	// finish takes the keys and versions of rows. A row that has changed since it
	// was fetched has a version that is not among those, and so is read again.
	finish string
}

// uniqueColumns lists the columns that alone tell a table's rows apart.
const uniqueColumns = `
SELECT a.attname, i.indisprimary
FROM pg_index i JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
WHERE i.indrelid = $1 AND i.indisunique AND i.indisvalid AND i.indnkeyatts = 1 AND i.indpred IS NULL AND a.attnotnull`

func (s *outboxSettings) lookUp(ctx context.Context, conn *pgx.Conn) (*table, error) {
	t := new(table)
	if err := conn.QueryRow(ctx, `SELECT $1::text::regclass::oid, $1::text::regclass::text`, s.Table).Scan(&t.oid, &t.name); err != nil {
		return nil, err
	}
	var key, column string
	var primary bool
	rows, _ := conn.Query(ctx, uniqueColumns, t.oid)
	if _, err := pgx.ForEachRow(rows, []any{&column, &primary}, func() error {
		if column == s.KeyColumn || primary && s.KeyColumn == "" {
			key = column
		}
		return nil
	}); err != nil {
		return nil, err
	}
	if key == "" {
		return nil, errors.New("it needs a primary key of one column, or a key_column that is UNIQUE and NOT NULL")
	}

	// With the table's alias, ORDER BY cannot take a name for that of an output column.
	of := func(column string) string { return "o." + pgx.Identifier{column}.Sanitize() }
	body, headers, due := "o.*", "NULL", ""
	if s.BodyColumn != "" {
		body = of(s.BodyColumn)
	}
	if s.HeadersColumn != "" {
		headers = of(s.HeadersColumn) + "::text"
	}
	t.finish = fmt.Sprintf("DELETE FROM %s o", t.name)
	if s.DoneColumn != "" {
		due = fmt.Sprintf("WHERE %s IS NULL", of(s.DoneColumn))
		t.finish = fmt.Sprintf("UPDATE %s o SET %s = now()", t.name, pgx.Identifier{s.DoneColumn}.Sanitize())
	}
	t.finish += fmt.Sprintf(" WHERE %s = ANY($1) AND o.xmin = ANY($2)", of(key))
	t.fetch = fmt.Sprintf("SELECT %s, o.xmin, %s, %s FROM %s o %s ORDER BY %s, %[1]s LIMIT $1", of(key), headers, body, t.name, due, of(cmp.Or(s.OrderColumn, key)))
	return t, nil
}
