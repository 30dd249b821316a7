package netsource

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/descriptors"
	"github.com/flowd/flowd/runtime/source"
)

type tcpSettings struct {
	Listen         string            `json:"listen" flowd:"required" doc:"The address to listen on, such as 127.0.0.1:9000. Use 0.0.0.0:PORT to be reached from other machines."`
	MaxConnections int               `json:"max_connections" default:"16384" min:"1" doc:"How many connections may be open. One more is closed as soon as it is made."`
	IdleTimeout    time.Duration     `json:"idle_timeout" min:"1ms" doc:"How long a peer may send nothing before on_idle runs or, without on_idle, its connection is closed. One that takes no replies for this long is closed too. The default is no limit."`
	Codec          codec.Config      `json:"codec" flowd:"choice" default:"lines" doc:"How the bytes are cut into messages, and how replies are framed."`
	TLS            *tlsconfig.Server `json:"tls" doc:"Serves TLS. The common name of a client's certificate is the header Tls-Client-Name."`
}

// Check finds what is wrong with the settings.
func (s *tcpSettings) Check() error {
	return errors.Join(checkListen("tcp", s.Listen), s.Codec.Check())
}

// TCP returns the tcp source. Each has a method Addr() net.Addr, which tells
// the port that 0 became.
func TCP() source.Type {
	open := &ports[*net.TCPListener]{
		bind:     func(listen string) (*net.TCPListener, error) { return as[*net.TCPListener](net.Listen("tcp", listen)) },
		fromFile: func(file *os.File) (*net.TCPListener, error) { return as[*net.TCPListener](net.FileListener(file)) },
	}
	return source.Type{
		Component: api.Describe[tcpSettings](api.Spec{
			Name: "tcp",
			Doc: "Takes TCP connections, and runs each one's frames through the chain in order. Replies go back through the codec. " +
				"A frame that fails is not retried: unless `on_error` recovers it, its connection is closed.\n\n" +
				"The blocks `on_connect`, `on_idle` and `on_disconnect` hold handlers for a connection's events.",
		}),
		New: func(env source.Env, config api.Config) (source.Source, error) {
			s, err := newServer(env, config)
			if err != nil {
				return nil, err
			}
			s.ports = open
			if s.secure, err = s.TLS.Config(env.Log); err != nil {
				return nil, err
			}
			if s.listener, err = open.take(env, s.Listen); err != nil {
				return nil, err
			}
			return s, nil
		},
	}
}

const (
	// leastUnfinished is what the unfinished frames of all a source's
	// connections may hold, unless max_frame asks for more.
	leastUnfinished = 256 << 20
	// acceptPause is the wait after a failed accept, as for want of descriptors.
	acceptPause = 50 * time.Millisecond
)

// server is one tcp source.
type server struct {
	tcpSettings
	env      source.Env
	codec    *codec.Codec
	secure   *tls.Config
	ports    *ports[*net.TCPListener]
	listener *net.TCPListener

	open          atomic.Int64
	unfinished    atomic.Int64
	maxUnfinished int64
}

func newServer(env source.Env, config api.Config) (*server, error) {
	settings, err := api.Decode[tcpSettings](config)
	if err != nil {
		return nil, err
	}
	s := &server{tcpSettings: *settings, env: env}
	if s.codec, err = codec.New(s.Codec, env.MaxMessageSize); err != nil {
		return nil, err
	}
	s.maxUnfinished = max(leastUnfinished, 2*int64(s.codec.Limit()))
	return s, nil
}

// Run takes connections until ctx ends, and then waits for them to finish.
func (s *server) Run(ctx context.Context, inlet source.Inlet) error {
	if err := s.listener.SetDeadline(time.Time{}); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = s.listener.SetDeadline(time.Now()) })()
	s.env.Log.Info("listening", "address", s.Addr().String(), "network", "tcp", "tls", s.secure != nil)

	var connections sync.WaitGroup
	defer connections.Wait()
	work := context.WithoutCancel(ctx)
	for {
		accepted, err := s.listener.AcceptTCP()
		switch {
		case err != nil && ctx.Err() != nil:
			return nil
		case err != nil:
			s.env.Log.Error("cannot accept a connection", "open", s.open.Load(), "error", err)
			time.Sleep(acceptPause)
		case descriptors.Clients.Refuse(accepted, s.env.Log):
		case s.open.Load() >= int64(s.MaxConnections):
			s.env.Log.Warn("refused a connection past max_connections", "remote_addr", accepted.RemoteAddr().String(), "max_connections", s.MaxConnections)
			_, _ = accepted.SetLinger(0), accepted.Close() // A reset tells a peer that only writes.
		default:
			s.open.Add(1)
			connections.Go(func() {
				defer s.open.Add(-1)
				s.serve(ctx, work, accepted, inlet)
			})
		}
	}
}

func (s *server) Addr() net.Addr { return s.listener.Addr() }
func (s *server) Finite() bool   { return false }
func (s *server) Close() error   { return s.ports.release(s.listener) }
