package httpsource

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/flowd/flowd/runtime/descriptors"
	"github.com/flowd/flowd/runtime/httplimit"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// maxHeaderBytes leaves room for flowd's own headers in what the broker stores.
	maxHeaderBytes = 32 << 10
	// startWait is how long a request waits for a source that is made but not
	// yet running, as at the start and while a reload lets old work finish.
	startWait = time.Minute
	// closeWait is how long a closing port lets its last answers leave.
	closeWait = time.Second
)

// ports holds each address that has a route.
type ports struct {
	mu        sync.Mutex // Guards byAddress, and changes to each port's table.
	byAddress map[string]*port
}

// port is a listening address. It lives as long as it has a route.
type port struct {
	ports   *ports
	address *net.TCPAddr
	server  *http.Server
	serving sync.WaitGroup
	bodies  httplimit.Bodies
	table   atomic.Pointer[table]
}

// table is a port's routes at one time, the most specific first.
type table struct {
	routes []*route
	// stopped holds the last route of each owner that is stopped. Its callers
	// are told to try again, where 404 would have them give up.
	stopped        []*route
	maxConnections int
	// stale is closed once a route has come, gone or started.
	stale chan struct{}
}

func (ps *ports) add(r *route) error {
	address, err := net.ResolveTCPAddr("tcp", r.Listen)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", r.Listen, err)
	}
	if address.IP.IsUnspecified() {
		address.IP = nil // Its spellings all mean every interface.
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.byAddress[address.String()]
	if address.Port == 0 {
		p = ps.handedOver(r)
	}
	if p == nil {
		return ps.open(address, r)
	}
	routes := p.table.Load().routes
	for _, other := range routes {
		if r.clashes(other) && !other.env.Leaving.Load() {
			return fmt.Errorf("%s already answers %s %s on %s; give one of them another path, method or address",
				other.env.Owner, strings.Join(other.Methods, ", "), other.Path, r.Listen)
		}
		if !reflect.DeepEqual(r.TLS, other.TLS) {
			return fmt.Errorf("%s holds %s with other tls settings; sources on one address need the same, and to change them, stop those sources first or restart flowd",
				other.env.Owner, r.Listen)
		}
	}
	r.port = p
	routes = append([]*route{r}, routes...)
	slices.SortStableFunc(routes, func(a, b *route) int { return a.pattern.compare(b.pattern) })
	p.publish(routes)
	return nil
}

// handedOver returns the port that 0 became for the source that r replaces, if any.
func (ps *ports) handedOver(r *route) *port {
	for _, p := range ps.byAddress {
		if slices.ContainsFunc(p.table.Load().routes, func(old *route) bool {
			return old.env.Owner == r.env.Owner && old.Listen == r.Listen && old.env.Leaving.Load() && reflect.DeepEqual(r.TLS, old.TLS)
		}) {
			return p
		}
	}
	return nil
}

func (ps *ports) open(address *net.TCPAddr, first *route) error {
	log := first.env.Log
	secure, err := first.TLS.Config(log)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address.String())
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("cannot listen on %s: the address is already in use; stop what holds it, or change listen", first.Listen)
	} else if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", first.Listen, errors.Unwrap(err))
	}
	address.Port = listener.Addr().(*net.TCPAddr).Port
	if listener = descriptors.Clients.Guard(listener, log); secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	p := &port{ports: ps, address: address}
	first.port = p
	p.table.Store(&table{routes: []*route{first}, maxConnections: first.MaxConnections, stale: make(chan struct{})})
	gate := httplimit.NewGate(listener, func() int { return p.table.Load().maxConnections }, func(from net.Addr, limit int) []byte {
		log.Warn("refused a connection past max_connections", "remote_addr", from.String(), "max_connections", limit)
		return fmt.Appendf(nil, `{"error":"there are %d connections, which is max_connections; try again"}`, limit)
	})
	p.server = &http.Server{
		ConnState:         gate.Track,
		Handler:           p,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		// Anyone who can connect can cause these lines, with a bad handshake.
		ErrorLog:                     slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		DisableGeneralOptionsHandler: true,
	}
	p.serving.Go(func() {
		if err := p.server.Serve(gate); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer accepting connections", "address", address.String(), "error", err)
		}
	})
	ps.byAddress[address.String()] = p
	return nil
}

func (ps *ports) remove(r *route) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := r.port
	routes := p.table.Load().routes
	i := slices.Index(routes, r)
	if i < 0 {
		return nil
	}
	p.publish(slices.Concat(routes[:i], routes[i+1:]))
	if len(routes) > 1 {
		return nil
	}
	delete(ps.byAddress, p.address.String())
	defer p.serving.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	if p.server.Shutdown(ctx) != nil {
		return p.server.Close()
	}
	return nil
}

// publish replaces the table. The caller holds ports.mu.
func (p *port) publish(routes []*route) {
	old := p.table.Load()
	present := make(map[string]bool, len(routes))
	maxConnections := 1
	for _, r := range routes {
		present[r.env.Owner], maxConnections = true, max(maxConnections, r.MaxConnections)
	}
	stopped := slices.DeleteFunc(slices.Concat(old.stopped, old.routes), func(r *route) bool { return present[r.env.Owner] })
	p.table.Store(&table{routes: routes, stopped: stopped, maxConnections: maxConnections, stale: make(chan struct{})})
	close(old.stale)
}

// announce wakes the requests that wait for a route to run.
func (p *port) announce() {
	p.ports.mu.Lock()
	defer p.ports.mu.Unlock()
	p.publish(p.table.Load().routes)
}

func (p *port) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var patience <-chan time.Time
	for {
		current := p.table.Load()
		if served, claimed := current.serve(w, request); served {
			return
		} else if !claimed {
			current.refuse(w, request)
			return
		}
		if patience == nil {
			patience = time.After(startWait)
		}
		select {
		case <-current.stale:
			continue
		case <-request.Context().Done(): // A client that has only shut its sending side still reads.
		case <-patience:
		}
		notRunning(w)
		return
	}
}

func notRunning(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "1")
	turnAway(w, http.StatusServiceUnavailable, "this source is not running")
}

// serve hands the request to the most specific route that claims it. While
// that one is not running, only one that a reload replaces may stand in.
func (t *table) serve(w http.ResponseWriter, request *http.Request) (served, claimed bool) {
	path := request.URL.EscapedPath()
	for _, r := range t.routes {
		if !r.takes(request.Method) || claimed && !r.env.Leaving.Load() {
			continue
		}
		if params, ok := r.pattern.match(path); ok {
			if r.serve(w, request, params) {
				return true, true
			}
			claimed = true
		}
	}
	return false, claimed
}

// refuse answers a request that no route claims.
func (t *table) refuse(w http.ResponseWriter, request *http.Request) {
	for _, r := range t.stopped {
		if _, ok := r.pattern.match(request.URL.EscapedPath()); ok && r.takes(request.Method) && !r.env.Leaving.Load() {
			notRunning(w)
			return
		}
	}
	var methods []string
	for _, r := range t.routes {
		if _, ok := r.pattern.match(request.URL.EscapedPath()); ok {
			methods = append(methods, r.Methods...)
		}
	}
	if methods == nil {
		turnAway(w, http.StatusNotFound, "no source answers this path")
		return
	}
	slices.Sort(methods)
	allowed := strings.Join(slices.Compact(methods), ", ")
	w.Header().Set("Allow", allowed)
	turnAway(w, http.StatusMethodNotAllowed, "this path takes only "+allowed)
}
