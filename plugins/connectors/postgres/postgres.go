// Package postgres is the connector for PostgreSQL, on pgx. Values cross in
// PostgreSQL's text forms, so that no number passes through a float.
package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/plugins/sdk"
)

const (
	connectTime = 10 * time.Second
	// readOnlyTransaction is the SQLSTATE of a write that is refused.
	readOnlyTransaction = "25006"
)

// Plugin returns the connector.
func Plugin() sdk.Plugin {
	config := new(sdk.Config[database])
	shared := &pool{config: config}
	return sdk.Plugin{
		Doc:    "Runs statements in a PostgreSQL database, and reads its outbox tables. The handlers share a pool of connections, and each source has one more.",
		Config: config, Handlers: []api.HandlerType{exec(shared), query(shared)}, Sources: []api.SourceType{outbox(config)},
	}
}

type database struct {
	URL            string            `json:"url" flowd:"required,secret" doc:"As postgres://user:password@host:5432/database, with libpq's parameters such as sslmode, or as libpq's host=… dbname=… pairs. It may name several hosts."`
	Username       string            `json:"username" doc:"The user, in place of the URL's."`
	Password       string            `json:"password" flowd:"secret" doc:"The password, in place of the URL's. It needs no escaping."`
	MaxConnections int32             `json:"max_connections" default:"8" min:"1" doc:"The most connections that the handlers have at once."`
	TLS            *tlsconfig.Client `json:"tls" doc:"Demands TLS and checks the server's certificate, whatever sslmode says. An empty block trusts the system's authorities."`
}

func (d *database) Check() error {
	_, err := d.parse()
	return errors.Join(err, d.TLS.Check())
}

func (d *database) parse() (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(d.URL)
	if err == nil && d.URL != "" && !spillsPassword(d.URL, config.ConnConfig) {
		return config, nil
	}
	if missing, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, &api.SettingError{Name: "url", Err: missing}
	}
	// The parser's error may quote the password.
	return nil, api.Invalid("url", "write it as postgres://user:password@host:5432/database?sslmode=verify-full, with special characters percent-encoded")
}

// spillsPassword says whether a password's special characters have put part of it
// in the host or the database. The parser, like libpq's, ends it at the first @ or
// slash, and lets it have ? and #.
func spillsPassword(url string, parsed *pgx.ConnConfig) bool {
	isURL := strings.HasPrefix(url, "postgres://") || strings.HasPrefix(url, "postgresql://")
	inHost := strings.Contains(parsed.Host, "@") && !strings.HasPrefix(parsed.Host, "/")
	return isURL && (inHost || strings.Contains(parsed.Database, "@") && sdk.StrayAt(url))
}

func (d *database) resolve(log *slog.Logger) (*pgxpool.Config, error) {
	config, err := d.parse()
	if err != nil {
		return nil, err
	}
	config.MaxConns = d.MaxConnections
	conn := config.ConnConfig
	conn.User, conn.Password = cmp.Or(d.Username, conn.User), cmp.Or(d.Password, conn.Password)
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTime)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "flowd")
	conn.RuntimeParams["client_encoding"], conn.RuntimeParams["DateStyle"] = "UTF8", "ISO"
	if d.TLS == nil {
		return config, nil
	}
	trust, err := d.TLS.Config(log)
	if err != nil {
		return nil, err
	}
	forHost := func(host string) *tls.Config {
		named := trust.Clone()
		named.ServerName = cmp.Or(named.ServerName, host)
		return named
	}
	conn.TLSConfig = forHost(conn.Host)
	for _, fallback := range conn.Fallbacks {
		fallback.TLSConfig = forHost(fallback.Host)
	}
	return config, nil
}

// pool is open while any handler is. It connects only when it is used.
type pool struct {
	config *sdk.Config[database]

	mu    sync.Mutex
	users int
	open  *pgxpool.Pool
}

func (p *pool) join(log *slog.Logger) (*pgxpool.Pool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users == 0 {
		config, err := p.config.Get().resolve(log)
		if err != nil {
			return nil, err
		}
		if p.open, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
			return nil, err
		}
	}
	p.users++
	return p.open, nil
}

func (p *pool) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users--; p.users == 0 {
		p.open.Close()
	}
}

// classify sorts an error by its SQLSTATE. One with none is a broken connection
// or a time-out, which the statement may have caused.
func classify(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return api.Ambiguity(err)
	}
	if refusal.Detail != "" {
		err = fmt.Errorf("%w: %s", err, refusal.Detail)
	}
	switch refusal.Code {
	case "23503": // The row that a foreign key names may be on its way.
		return err
	case "42501", "55P03", "57014": // No privilege; a lock's or a statement's time-out.
		return api.Ambiguity(err)
	case "53200", "53400": // The memory or the temporary files that this statement needed.
		return api.Ambiguity(err)
	case readOnlyTransaction: // A standby, as during a failover.
		return api.Unavailability(err, 0)
	}
	switch refusal.Code[:min(2, len(refusal.Code))] {
	case "22", "23", "44", "54": // Bad data; a constraint; a view's check; a limit of size.
		return api.Reject(err)
	case "08", "28", "3D", "53", "57", "58": // The connection; the login; the database; resources; a shutdown; the system.
		return api.Unavailability(err, 0)
	}
	return err
}
