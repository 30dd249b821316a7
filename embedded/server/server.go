// Package server runs a NATS server inside flowd, on a locked data folder,
// syncing every write before it is acknowledged.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"strings"
	"sync"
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
	// Check, if set, is shown what the folder holds before anything touches it,
	// and refuses the start with an error. A file's fault refuses it anyway.
	Check func(broker.Remains) error
	// Reopening says that the folder has been in use. If it is empty now, its
	// volume has gone.
	Reopening bool

	unreserved bool
}

// Server is the embedded broker.
type Server struct {
	broker.Broker
	lock *flock.Flock
	disk *disk
	nats *server.Server
	// connections are the store's.
	connections jetstream.Connections
}

// Start opens the data folder, and returns once its streams are recovered.
func Start(options Options) (*Server, error) {
	if options.Reopening && !exists(filepath.Join(options.Dir, formatFile)) && !HoldsStore(options.Dir) {
		return nil, fmt.Errorf("the data folder %s has gone", options.Dir)
	}
	if err := checkWritable(options.Dir); err != nil {
		return nil, err
	}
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

// prepare checks the folder, and then clears what a crash left in it.
func (s *Server) prepare(options Options) (*survey, error) {
	dir := options.Dir
	found, err := surveyFolder(dir)
	if err == nil && options.Check != nil {
		err = options.Check(found.Remains)
	}
	if err == nil {
		err = found.fault()
	}
	if err != nil {
		return nil, err
	}
	s.disk = &disk{dir: dir, log: options.Log, unreserved: options.unreserved}
	_ = s.disk.room() // It frees the reserve if that is needed.
	if !found.Used {
		if err := prepareFormat(dir); err != nil {
			return nil, err
		}
	}
	for _, stream := range found.streams {
		if stream.Torn {
			options.Log.Warn("dropping a write that was cut off", "stream", stream.Name)
		}
		if err := stream.settle(); err != nil {
			return nil, err
		}
	}
	return found, errors.Join(keepPrivate(dir), clearUnfinished(dir))
}

func (s *Server) start(options Options) error {
	found, err := s.prepare(options)
	if err != nil {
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
	failed, fail := context.WithCancelCause(context.Background())
	s.nats.SetLogger(&logger{log: options.Log.With("part", "broker"), fail: fail}, false, false)
	if s.nats.Start(); failed.Err() != nil {
		return context.Cause(failed)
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
	streams, err := jetstream.New(s.connections, s.disk.room)
	if err != nil {
		return err
	}
	stamp := func() error { return nil }
	if !found.Used {
		stamp = sync.OnceValue(func() error { return commitFile(filepath.Join(options.Dir, formatFile)) })
	}
	s.Broker = &watched{Broker: noting{Broker: streams, dir: options.Dir}, disk: s.disk, failed: failed, stamp: stamp}
	// Nor does the server say so if it could not list its streams.
	names, err := s.Streams(failed)
	if err == nil && len(names) != len(found.Streams) {
		err = fmt.Errorf("the broker could open only %d of its %d streams", len(names), len(found.Streams))
	}
	return err
}

// Space implements broker.Gauge.
func (s *Server) Space() broker.Space {
	space, _ := s.disk.look()
	return space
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
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		s.stop()
	}()
	select {
	case <-stopped:
		return s.lock.Unlock()
	case <-time.After(time.Minute):
		return ErrStuck
	}
}

// ErrStuck says that the server does not stop. Its folder stays locked, so only
// another process can open it again.
var ErrStuck = errors.New("the embedded broker does not stop, and needs a restart of flowd")

func (s *Server) stop() {
	s.connections.Writes.Close()
	s.connections.Reads.Close()
	if s.nats != nil {
		s.nats.Shutdown()
		s.nats.WaitForShutdown()
	}
}
