package httpapi

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/descriptors"
)

// Probes is the second address, for a kubelet and for Prometheus. It needs no
// token, so it has only the routes that show no message and change nothing.
type Probes struct {
	Address string
	// Ready returns nil while the daemon takes messages.
	Ready   func() error
	Metrics http.Handler
	Log     *slog.Logger
}

// Start answers until the server is closed. It needs no daemon, so a long
// recovery is not taken for a dead process.
func (p Probes) Start() (*Server, error) {
	listener, err := net.Listen("tcp", p.Address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for probes: %w", err)
	}
	s := newServer(Options{Metrics: p.Metrics, Log: p.Log}, guard{anyHost: true}, descriptors.Operators.Guard(listener, p.Log))
	s.http.Handler, s.readiness = s.handler(probeRoutes()), p.Ready
	s.http.MaxHeaderBytes = 32 << 10 // Anyone may call.
	s.accept()
	return s, nil
}

func probeRoutes() []route {
	return []route{
		{pattern: "GET /healthz", serve: (*Server).healthy},
		{pattern: "GET /readyz", serve: (*Server).ready},
		{pattern: "GET /metrics", serve: (*Server).metrics},
	}
}

// ErrStarting is why a daemon is not ready before it has begun.
var ErrStarting = errors.New("flowd is starting")

func (s *Server) metrics(c *call) error {
	if s.options.Metrics == nil {
		return control.Errorf(control.ErrNotFound, "metrics is false in the flowd block")
	}
	s.options.Metrics.ServeHTTP(c.w, c.r)
	return nil
}
