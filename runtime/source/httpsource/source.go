// Package httpsource is the http source. Each source is a route on a port that
// it may share with others. A request becomes a message, runs through the chain
// on the connection's goroutine, and is answered with the outcome.
package httpsource

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/runtime/auth"
	"github.com/flowd/flowd/runtime/handler/httpheader"
	"github.com/flowd/flowd/runtime/source"
)

type settings struct {
	Listen         string            `json:"listen" default:"127.0.0.1:8081" doc:"The address to listen on. Sources with the same address share it. Use 0.0.0.0:PORT to be reached from other machines."`
	Path           string            `json:"path" default:"/" doc:"The path to answer. A part {name} matches one segment, and a last part {name...} all the rest; both are read as msg.params.name."`
	Methods        []string          `json:"methods" default:"[\"POST\"]" doc:"The methods to answer."`
	MaxConnections int               `json:"max_connections" default:"16384" min:"1" doc:"How many connections may be open. One more is answered with 503. Of the sources that share an address, the largest counts."`
	ClientTimeout  time.Duration     `json:"client_timeout" default:"30s" min:"1ms" doc:"How long a client may take to send its body, and again to read the answer."`
	AllowOrigins   []string          `json:"allow_origins" doc:"The origins, such as https://shop.example.com, whose pages may post forms here."`
	AllowHosts     []string          `json:"allow_hosts" doc:"The host names under which a proxy brings browsers and GET requests to a loopback source that has no auth."`
	TLS            *tlsconfig.Server `json:"tls" doc:"Serves HTTPS. Sources that share an address need the same block."`
	Auth           *auth.Inbound     `json:"auth" flowd:"choice" doc:"The credentials that requests must carry. Others get 401."`
}

// Check finds what is wrong with the settings.
func (s *settings) Check() error {
	problems := []error{s.Auth.Check()}
	_, port, err := net.SplitHostPort(s.Listen)
	if _, badPort := net.LookupPort("tcp", port); err != nil || badPort != nil || port == "" {
		problems = append(problems, api.Invalid("listen", "%q is not an address such as \"127.0.0.1:8081\"", s.Listen))
	}
	if _, err := parsePattern(s.Path); err != nil {
		problems = append(problems, api.Invalid("path", "%w", err))
	}
	if len(s.Methods) == 0 {
		problems = append(problems, api.Invalid("methods", "name at least one method"))
	}
	for _, method := range s.Methods {
		if _, ok := httpheader.Method(method); !ok {
			problems = append(problems, api.Invalid("methods", "%q is not a method such as \"POST\"", method))
		}
	}
	for _, origin := range s.AllowOrigins {
		if u, err := url.Parse(origin); err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host {
			problems = append(problems, api.Invalid("allow_origins", "%q is not an origin such as \"https://shop.example.com\"", origin))
		}
	}
	return errors.Join(problems...)
}

// Type returns the http source. The sources made from one Type share ports.
// Each has a method Addr() net.Addr, which tells the port that 0 became.
func Type() source.Type {
	open := &ports{byAddress: map[string]*port{}}
	return source.Type{
		Component: api.Describe[settings](api.Spec{
			Name: "http",
			Doc: "Takes HTTP requests. It answers with the chain's `reply`, or else with 202 and the message's id " +
				"once the chain's sends are on disk. A failure is told to the caller, and is not retried.",
		}),
		New: func(env source.Env, config api.Config) (source.Source, error) {
			r, err := newRoute(env, config)
			if err != nil {
				return nil, err
			}
			if err := open.add(r); err != nil {
				return nil, err
			}
			return r, nil
		},
	}
}

// Routes is model.Catalogue.Routes.
func Routes(config api.Config) (routes []string) {
	if r, err := newRoute(source.Env{}, config); err == nil {
		for _, method := range r.Methods {
			routes = append(routes, method+" "+r.shape)
		}
	}
	return routes
}

// stopGrace is how long a stop waits for a client that is still sending or reading.
const stopGrace = 5 * time.Second

// route is one http source.
type route struct {
	settings
	env      source.Env
	pattern  pattern
	shape    string
	verifier *auth.Verifier
	port     *port

	mu      sync.Mutex
	current *run // Nil unless Run is taking requests.
}

// run is one call of Run.
type run struct {
	// ctx outlives the stop and the client's connection, so that neither cuts
	// a chain short.
	ctx      context.Context
	inlet    source.Inlet
	clients  map[http.ResponseWriter]struct{} // Guarded by route.mu.
	inFlight sync.WaitGroup
}

func newRoute(env source.Env, config api.Config) (*route, error) {
	given, err := api.Decode[settings](config)
	if err != nil {
		return nil, err
	}
	if err := given.Check(); err != nil {
		return nil, err
	}
	for i, method := range given.Methods {
		given.Methods[i], _ = httpheader.Method(method)
	}
	pattern, err := parsePattern(given.Path)
	return &route{settings: *given, env: env, pattern: pattern, shape: pattern.shape(), verifier: given.Auth.Verifier()}, err
}

// Run takes requests until ctx ends, and then finishes those in flight.
func (r *route) Run(ctx context.Context, inlet source.Inlet) error {
	this := &run{ctx: context.WithoutCancel(ctx), inlet: inlet, clients: map[http.ResponseWriter]struct{}{}}
	r.mu.Lock()
	r.current = this
	r.mu.Unlock()
	r.port.announce()
	r.env.Log.Info("listening", "address", r.Addr().String(), "path", r.Path, "tls", r.TLS != nil)

	<-ctx.Done()
	r.mu.Lock()
	r.current = nil
	deadline := time.Now().Add(min(stopGrace, r.ClientTimeout))
	for w := range this.clients {
		client := http.NewResponseController(w)
		_, _ = client.SetReadDeadline(deadline), client.SetWriteDeadline(deadline) // A closed connection needs none.
	}
	r.mu.Unlock()
	this.inFlight.Wait()
	return nil
}

// enter counts a request as in flight, or returns nil if r is not running.
func (r *route) enter(w http.ResponseWriter) *run {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(r.ClientTimeout))
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		r.current.clients[w] = struct{}{}
		r.current.inFlight.Add(1)
	}
	return r.current
}

// startAnswer gives the client its time to read, which is short during a stop.
func (r *route) startAnswer(w http.ResponseWriter, in *run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	patience := r.ClientTimeout
	if r.current != in {
		patience = min(patience, stopGrace)
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience))
}

func (r *route) leave(w http.ResponseWriter, in *run) {
	r.mu.Lock()
	delete(in.clients, w)
	r.mu.Unlock()
	in.inFlight.Done()
}

// clashes reports whether a request could be meant for either route.
func (r *route) clashes(other *route) bool {
	return r.shape == other.shape && slices.ContainsFunc(r.Methods, other.takes)
}

func (r *route) takes(method string) bool { return slices.Contains(r.Methods, method) }

func (r *route) Addr() net.Addr { return r.port.address }
func (r *route) Finite() bool   { return false }
func (r *route) Close() error   { return r.port.ports.remove(r) }
