package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgresProgram is the server that Postgres starts.
var PostgresProgram = Program{Pattern: "/usr/lib/postgresql/*/bin/postgres", Package: "postgresql"}

const postgresSettings = `listen_addresses = '127.0.0.1'
port = %d
unix_socket_directories = ''
`

const postgresTLS = `ssl = on
ssl_cert_file = '../cert.pem'
ssl_key_file = '../key.pem'
ssl_ca_file = '../cert.pem'
`

const postgresAccess = `hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca
hostnossl all all 127.0.0.1/32 scram-sha-256
`

// PostgresURL returns the URL of a server's database, without TLS.
func PostgresURL(s *Server) string {
	return URL("postgres", s.Address, "/postgres") + "?sslmode=disable"
}

// Postgres starts a new database. It is stopped with SIGQUIT, after which it
// recovers as from a crash.
func Postgres(options Options) (*Server, error) {
	program, err := PostgresProgram.Find()
	if err != nil {
		return nil, err
	}
	return launch(options, func(s *Server) error {
		settings, access := fmt.Sprintf(postgresSettings, portOf(s.Address)), "host all all 127.0.0.1/32 scram-sha-256\n"
		if s.TLSAddress != "" {
			s.TLSAddress, settings, access = s.Address, settings+postgresTLS, postgresAccess
		}
		if err := s.write("password", Password); err != nil {
			return err
		}
		owner, err := s.unprivileged()
		if err != nil {
			return err
		}
		initdb := exec.Command(filepath.Join(filepath.Dir(program), "initdb"), "-D", "data", "-U", User, "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync")
		initdb.Dir, initdb.SysProcAttr = s.Dir, owner
		if output, err := initdb.CombinedOutput(); err != nil {
			return fmt.Errorf("initdb: %w\n%s", err, output)
		}
		s.start = func() (func(), error) {
			cmd := exec.Command(program, "-D", "data")
			cmd.SysProcAttr = owner
			return s.run(cmd, syscall.SIGQUIT, func() error {
				conn, err := pgconn.Connect(context.Background(), PostgresURL(s))
				if err != nil {
					return err
				}
				return conn.Close(context.Background())
			})
		}
		return errors.Join(s.write("data/postgresql.auto.conf", settings+options.Settings), s.write("data/pg_hba.conf", access))
	})
}

// unprivileged hands the folder to the package's own user if this is root, as
// whom PostgreSQL does not run.
func (s *Server) unprivileged() (*syscall.SysProcAttr, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	err = filepath.Walk(s.Dir, func(path string, _ os.FileInfo, err error) error { return errors.Join(err, os.Chown(path, uid, gid)) })
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, errors.Join(uidErr, gidErr, err)
}
