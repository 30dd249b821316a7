// Package httpapi serves a control.Daemon over HTTP, as openapi.yaml describes.
// routes.go lists the operations, and guard.go decides who may call them.
package httpapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/console"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/descriptors"
	"github.com/flowd/flowd/runtime/history"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/httplimit"
	"github.com/flowd/flowd/runtime/logging"
)

const (
	maxConnections = 4096
	// bodyTimeout is how long a large body may take to arrive, and so keep its room.
	bodyTimeout = 5 * time.Minute
)

// Options are a server's settings.
type Options struct {
	// Address is a host and a port. Port 0 takes a free one.
	Address string
	// Token is the bearer token that requests must carry. Only a loopback
	// address may go without one.
	Token string
	// MaxMessageSize is the largest payload; 0 is 8 MiB.
	MaxMessageSize api.Size
	// TLS, if it is set, is the only way in.
	TLS *tls.Config
	// Metrics answers /metrics, if there are any.
	Metrics http.Handler
	// Log is told of faults; nil discards them.
	Log *slog.Logger
}

// Server is the HTTP API on one address.
type Server struct {
	options   Options
	guard     guard
	listener  *httplimit.Gate
	bodies    httplimit.Bodies
	http      *http.Server
	current   atomic.Pointer[control.Daemon]
	readiness func() error
	recorder  history.Recorder
	serving   sync.WaitGroup
	// closing ends when Close is called.
	closing      context.Context
	beginClosing context.CancelFunc
	// unused holds the connections that have sent no request yet, for which
	// http.Server.Shutdown would wait five seconds.
	unused sync.Map
}

// Listen binds the address. Callers who connect wait until Serve.
func Listen(options Options) (*Server, error) {
	options.MaxMessageSize = cmp.Or(options.MaxMessageSize, 8<<20)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	host, _, err := net.SplitHostPort(options.Address)
	if err != nil {
		return nil, fmt.Errorf("the API's address %q is not a host and port such as 127.0.0.1:7070", options.Address)
	}
	address, err := net.ResolveTCPAddr("tcp", options.Address)
	if err != nil {
		return nil, fmt.Errorf("the API cannot listen on %s: %w", options.Address, err)
	}
	if !address.IP.IsLoopback() && options.Token == "" {
		return nil, fmt.Errorf("the API's address %s is open to other machines: set api_token in the flowd block, or listen on 127.0.0.1", options.Address)
	}
	if !address.IP.IsLoopback() && options.TLS == nil {
		options.Log.Warn("the API is open to other machines without api_tls, so its token and messages travel unencrypted", "api", options.Address)
	}
	var listener net.Listener
	listener, err = net.ListenTCP("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("the API's address %s is in use, perhaps by another flowd: stop that, or choose another address with --api", options.Address)
	}
	if err != nil {
		return nil, fmt.Errorf("the API cannot listen: %w", err)
	}
	if listener = descriptors.Operators.Guard(listener, options.Log); options.TLS != nil {
		listener = tls.NewListener(listener, options.TLS)
	}
	s := newServer(options, newGuard(host, options.Token), listener)
	mux := s.handler(routes())
	console.Register(mux)
	s.http.Handler = mux
	return s, nil
}

func newServer(options Options, guard guard, listener net.Listener) *Server {
	s := &Server{options: options, guard: guard, bodies: httplimit.Bodies{Trusting: true}} // A body is read only after its token.
	s.listener = httplimit.NewGate(listener, func() int { return maxConnections }, s.refuseConnection)
	s.closing, s.beginClosing = context.WithCancel(context.Background())
	s.http = &http.Server{
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          log.New(logging.Lines{Log: options.Log, Text: "a connection to the API failed"}, "", 0),
		MaxHeaderBytes:    int(wire.MaxHead),
		ConnState:         s.track,
	}
	return s
}

func (s *Server) refuseConnection(from net.Addr, limit int) []byte {
	s.options.Log.Warn("refused a connection to the API past its limit", "remote_addr", from.String(), "limit", limit)
	failure, _ := wire.NewFailure(control.Errorf(wire.ErrBusy, "the API has its limit of %d connections; try again", limit))
	answer, _ := json.Marshal(failure) // It holds only strings.
	return answer
}

// Addr returns the host and port that the server is bound to.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Serve starts answering requests, and returns at once. Call it at most once.
func (s *Server) Serve(daemon control.Daemon) {
	s.Replace(daemon)
	s.readiness = func() error { return s.daemon().Ready() }
	s.serving.Go(func() {
		s.recorder.Run(s.closing, func(ctx context.Context) (control.Status, error) { return s.daemon().Status(ctx) })
	})
	s.accept()
}

// Replace has another daemon answer the requests that come from now on.
func (s *Server) Replace(daemon control.Daemon) { s.current.Store(&daemon) }

func (s *Server) daemon() control.Daemon { return *s.current.Load() }

func (s *Server) accept() {
	s.serving.Go(func() {
		if err := s.http.Serve(s.listener); s.closing.Err() == nil {
			s.options.Log.Error("the API has stopped answering", "error", err)
		}
	})
}

// Close frees the address, ends waiting receives, and waits for the other
// requests in flight. If ctx ends first, it cuts them off and says so. It is
// safe without Serve, and twice.
func (s *Server) Close(ctx context.Context) error {
	s.beginClosing()
	s.listener.Close()
	s.serving.Wait()
	for conn := range s.unused.Range {
		conn.(net.Conn).Close()
	}
	if err := s.http.Shutdown(ctx); err != nil {
		s.http.Close()
		return fmt.Errorf("API requests were still in flight: %w", err)
	}
	return nil
}

func (s *Server) track(conn net.Conn, state http.ConnState) {
	if s.listener.Track(conn, state); state == http.StateNew {
		s.unused.Store(conn, nil)
	} else if state != http.StateIdle {
		s.unused.Delete(conn)
	}
}
