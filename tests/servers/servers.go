// Package servers runs the real servers that the connectors and the cluster are
// tested and measured against. Each has a folder of its own, and listens only on
// free loopback ports. NATS is the module's own, and the other programs are
// looked for where Debian puts them.
package servers

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// The one user of every server. The password needs escaping in a URL.
const (
	User     = "flowd"
	Password = "p@ss/w0rd"
)

// patience bounds a server's start and its stop.
const patience = 3 * time.Minute

// ErrMissing is wrapped by the error for a server that is not installed.
var ErrMissing = errors.New("it is not installed")

// Program is the pattern of a program's path, and the Debian package that has it.
type Program struct{ Pattern, Package string }

// Find returns the last path that fits.
func (p Program) Find() (string, error) {
	found, _ := filepath.Glob(p.Pattern)
	if len(found) == 0 {
		return "", fmt.Errorf("%s: %w; on Debian, apt-get install %s", p.Pattern, ErrMissing, p.Package)
	}
	return found[len(found)-1], nil
}

// Options are what a server is started with.
type Options struct {
	// CertFile and KeyFile, if given, turn on TLS. It demands a client
	// certificate, and the same one serves.
	CertFile, KeyFile string
	// Settings are more lines for its configuration file.
	Settings string
}

// Server is a server that has been started. Close ends it.
type Server struct {
	// Address takes plain connections, and TLSAddress those with TLS.
	Address, TLSAddress string
	// Dir holds its files. It is in the temporary folder.
	Dir string

	// start returns once it serves, with the function that interrupts it.
	start func() (stop func(), err error)
	stop  func()
	// process is the one that was started last.
	process *os.Process
	// helper is what runs for as long as the folder exists.
	helper func()
}

// launch makes a server with prepare, and starts it.
func launch(options Options, prepare func(*Server) error) (*Server, error) {
	dir, err := os.MkdirTemp("", "flowd-server")
	if err != nil {
		return nil, err
	}
	s := &Server{Dir: dir}
	s.Address, err = FreeAddress()
	if err == nil && options.CertFile != "" {
		s.TLSAddress, err = FreeAddress()
		err = errors.Join(err, s.copy(options.CertFile, "cert.pem"), s.copy(options.KeyFile, "key.pem"))
	}
	if err == nil {
		err = prepare(s)
	}
	if err == nil {
		err = s.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Start starts a server that was stopped, on the same ports and data.
func (s *Server) Start() (err error) {
	s.stop, err = s.start()
	return err
}

// Stop ends the server in the hardest way from which it promises to recover.
func (s *Server) Stop() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Close stops the server, and removes its files.
func (s *Server) Close() error {
	if s.Stop(); s.helper != nil {
		s.helper()
	}
	return os.RemoveAll(s.Dir)
}

// Log returns what the server has printed.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.path("log")) // There is none before it starts.
	return string(log)
}

func (s *Server) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Server) write(name, text string) error {
	return os.WriteFile(s.path(name), []byte(text), 0o600)
}

func (s *Server) copy(from, name string) error {
	text, err := os.ReadFile(from)
	return errors.Join(err, s.write(name, string(text)))
}

// run starts a program, and returns once ready succeeds. Stopping it sends signal.
func (s *Server) run(cmd *exec.Cmd, signal syscall.Signal, ready func() error) (stop func(), err error) {
	log, err := os.OpenFile(s.path("log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.process = cmd.Process
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // It is ended by a signal.
	}()
	stop = func() {
		_ = cmd.Process.Signal(signal)
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		<-exited
	}
	for deadline := time.After(patience); ; {
		if err = ready(); err == nil {
			return stop, nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		stop()
		return nil, fmt.Errorf("%s did not start: %w\n%s", cmd.Path, err, s.Log())
	}
}

func listening(address string) func() error {
	return func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// FreeAddress returns a port below the range that the system hands out, so
// that nothing takes it while its server restarts.
func FreeAddress() (address string, err error) {
	for range 100 {
		var listener net.Listener
		address = "127.0.0.1:" + strconv.Itoa(12_000+rand.IntN(20_000))
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", err
}

func portOf(address string) int { return int(netip.MustParseAddrPort(address).Port()) }

// URL returns the URL of an address, with the user and the password.
func URL(scheme, address, path string) string {
	return (&url.URL{Scheme: scheme, User: url.UserPassword(User, Password), Host: address, Path: path}).String()
}
