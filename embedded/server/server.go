// Package server runs a NATS server inside flowd, on a locked data folder,
// syncing every write before it is acknowledged.
package server

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/flowd/flowd/embedded/jetstream"
	"github.com/flowd/flowd/runtime/broker"
)

// Options configure a Server.
type Options struct {
	Dir string
	Log *slog.Logger
}

// Server is the embedded broker.
type Server struct {
	broker.Broker
	lock *flock.Flock
	nats *server.Server
	// connections are the store's.
	connections jetstream.Connections
}

// Start opens the data folder, and returns once its streams are recovered.
func Start(options Options) (*Server, error) {
	lock, err := claimFolder(options.Dir)
	if err != nil {
		return nil, err
	}
	s := &Server{lock: lock}
	if err := s.start(options); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the data folder %s: %w", options.Dir, err), s.Close())
	}
	return s, nil
}

func (s *Server) start(options Options) (err error) {
	if err := clearUnfinished(options.Dir); err != nil {
		return err
	}
	settings := &server.Options{
		ServerName: "flowd", DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: options.Dir, SyncAlways: true, DisableJetStreamBanner: true,
		MaxPayload: broker.MaxBody + 4*broker.PackSize,
		// flowd bounds what it stores and has in flight. Past its own limits
		// the server would drop messages or the connection.
		JetStreamMaxStore: math.MaxInt64 / 2, JetStreamMaxMemory: math.MaxInt64 / 2,
		MaxPending: math.MaxInt32, WriteDeadline: 24 * time.Hour, MaxPingsOut: math.MaxInt32,
		StreamMaxBufferedMsgs: 2 * broker.MaxAppend, StreamMaxBufferedSize: math.MaxInt32,
		JetStreamLimits: server.JSLimitOpts{
			MaxBatchSize: broker.MaxAppend, MaxBatchInflightTotal: math.MaxInt32,
			MaxBatchTimeout: time.Hour, DefaultMaxConsumers: -1,
		},
	}
	if s.nats, err = server.NewServer(settings); err != nil {
		return err
	}
	log := &logger{log: options.Log.With("part", "broker"), fatal: make(chan error, 1)}
	s.nats.SetLogger(log, false, false)
	s.nats.Start()
	select {
	case err := <-log.fatal:
		return err
	default:
	}
	// A stream that cannot be recovered is only a warning to Start.
	if err := s.health(); err != nil {
		return err
	}
	for _, conn := range []**nats.Conn{&s.connections.Writes, &s.connections.Reads} {
		*conn, err = nats.Connect("", nats.InProcessServer(s.nats), nats.Name("flowd"), nats.NoReconnect(),
			nats.Timeout(time.Minute), nats.FlusherTimeout(0), nats.MaxPingsOutstanding(math.MaxInt32))
		if err != nil {
			return err
		}
	}
	streams, err := jetstream.New(s.connections, (&disk{dir: options.Dir}).room)
	s.Broker = noting{Broker: streams, dir: options.Dir}
	return err
}

// health asks the server, which gives itself a millisecond to see that it has
// started. On a busy machine that can pass before it has looked.
func (s *Server) health() error {
	const tries = 100
	for try := 1; ; try++ {
		problem := s.nats.Healthz(nil).Error
		if problem == "" {
			return nil
		}
		if try == tries || !strings.HasPrefix(problem, "failed to be ready for connections") {
			return errors.New(problem)
		}
	}
}

// Close stops the server and unlocks the folder.
func (s *Server) Close() error {
	s.stop()
	return s.lock.Unlock()
}

func (s *Server) stop() {
	s.connections.Writes.Close()
	s.connections.Reads.Close()
	if s.nats != nil {
		s.nats.Shutdown()
		s.nats.WaitForShutdown()
	}
}
