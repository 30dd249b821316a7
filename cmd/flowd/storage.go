package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/flowd/flowd/embedded/remote"
	"github.com/flowd/flowd/embedded/server"
	"github.com/flowd/flowd/runtime/bridge"
	"github.com/flowd/flowd/runtime/cluster"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/metrics"
	"github.com/flowd/flowd/runtime/model"
)

// storage is the embedded broker, or a cluster.
type storage interface {
	// prepare returns an engine on it. Any before it must be suspended or closed.
	prepare(ctx context.Context, options engine.Options) (*life, error)
	Close() error
}

// life is an engine, which lasts until its store fails.
type life struct {
	*engine.Engine
	// daemon answers for it, and measured is what its metrics show.
	daemon interface {
		control.Daemon
		bridge.Daemon
		Begin() error
	}
	measured metrics.Daemon
}

func (r *runner) openStorage(ctx context.Context) (storage, error) {
	log := r.log.Logger()
	if !r.definition.Broker.Clustered() {
		dir := r.definition.Daemon.DataDir
		s := &embedded{options: server.Options{Dir: dir, Log: log, Check: refuseDamage(dir)}}
		return s, s.start()
	}
	if server.HoldsStore(r.unusedDir) {
		log.Warn("the messages in the data folder are not used on a cluster: to move them, run without urls, and use flowd backup and restore --cluster", "folder", r.unusedDir)
	}
	fleet, err := connect(ctx, r.definition.Broker, log)
	if err != nil {
		return nil, err
	}
	log.Info("connected to NATS", "namespace", r.definition.Broker.Namespace, "daemon", fleet.Self())
	return clustered{fleet, cluster.New(fleet, r.wheel, log)}, nil
}

type embedded struct {
	options server.Options
	// server is nil after a start that failed. used says that an engine has had it.
	server *server.Server
	used   bool
}

func (s *embedded) start() (err error) {
	s.server, err = server.Start(s.options)
	return err
}

func (s *embedded) prepare(ctx context.Context, options engine.Options) (*life, error) {
	// A stream whose write has failed stays so until its server starts again.
	if s.used {
		s.options.Reopening = true
		if err := s.Close(); err != nil {
			return nil, err
		}
		if err := s.start(); err != nil {
			return nil, err
		}
	}
	options.Broker, s.used = s.server, true
	e, err := engine.Prepare(ctx, options)
	if err != nil {
		return nil, err
	}
	return &life{Engine: e, daemon: e, measured: e}, nil
}

func (s *embedded) Close() (err error) {
	if s.server != nil {
		s.server, err = nil, s.server.Close()
	}
	return err
}

type clustered struct {
	fleet *remote.Cluster
	node  *cluster.Node
}

func (s clustered) prepare(ctx context.Context, options engine.Options) (*life, error) {
	d, err := s.node.Prepare(ctx, options)
	if err != nil {
		return nil, err
	}
	return &life{Engine: d.Engine, daemon: d, measured: cluster.Share{Daemon: d}}, nil
}

func (s clustered) Close() error {
	defer s.fleet.Close()
	return s.node.Close()
}

func connect(ctx context.Context, settings model.Broker, log *slog.Logger) (_ *remote.Cluster, err error) {
	options := remote.Options{URLs: settings.URLs, Namespace: settings.Namespace, Replicas: settings.Replicas, MonitorURLs: settings.MonitorURLs, Log: log}
	if c := settings.Credentials; c != nil {
		options.CredentialsFile, options.NKeyFile, options.User, options.Password, options.Token = c.File, c.NKeyFile, c.User, c.Password, c.Token
	}
	if settings.TLS != nil {
		if options.TLS, err = settings.TLS.Config(log); err != nil {
			return nil, fmt.Errorf("the broker's tls: %w", err)
		}
	}
	return remote.Connect(ctx, options)
}
