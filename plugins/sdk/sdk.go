// Package sdk turns handlers and sources into a plugin that flowd can run.
//
// Write them with api.HandlerFunc, api.HandlerOf and api.SourceFunc, and give
// them to Serve:
//
//	func main() {
//		sdk.Serve(sdk.Plugin{Handlers: []api.HandlerType{upper()}})
//	}
//
// Package sdktest runs them in a test, with no daemon.
package sdk

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/pacing"
	"github.com/flowd/flowd/plugins/protocol"
)

// Plugin is what one program offers to flowd.
type Plugin struct {
	// Doc says what the plugin is for, in Markdown.
	Doc string
	// Config is the plugin's own config block: a *Config, or nil for none.
	Config   Configurable
	Handlers []api.HandlerType
	Sources  []api.SourceType
}

// Offer returns the plugin's components, as flowd sees them.
func (p Plugin) Offer() *api.Offer {
	return &api.Offer{Config: p.config().describe(api.Spec{Name: "config", Doc: p.Doc}), Handlers: p.Handlers, Sources: p.Sources}
}

// Configure sets the plugin's config block. Serve does it when flowd asks.
func (p Plugin) Configure(config api.Config) error { return p.config().set(config) }

func (p Plugin) config() Configurable {
	if p.Config == nil {
		return new(Config[struct{}])
	}
	return p.Config
}

// Serve runs the plugin until flowd stops it. What the plugin prints, or logs
// with log/slog, goes to flowd's log. Unless GOGC is set, it paces the garbage
// collector as flowd does its own.
func Serve(p Plugin) {
	handshake := protocol.Handshake()
	if os.Getenv(handshake.MagicCookieKey) != handshake.MagicCookieValue {
		fmt.Fprintln(os.Stderr, "This is a flowd plugin, which flowd starts. Name it in a flow's plugin block, or try it with `flowd plugin check`.")
		os.Exit(1)
	}
	// flowd filters by level, so everything goes to it.
	log := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	slog.SetDefault(log)
	go exitWithHost()
	pacing.Collector(context.Background())

	service := newServer(p, log)
	defer service.closeHandlers()
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{protocol.PluginName: registration{service: service}},
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: os.Stderr, DisableTime: true}),
		GRPCServer: func(base []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(base,
				grpc.ForceServerCodecV2(protocol.Codec()),
				grpc.MaxRecvMsgSize(math.MaxInt32),
				grpc.StaticStreamWindowSize(protocol.WindowSize), grpc.StaticConnWindowSize(protocol.WindowSize),
				grpc.ReadBufferSize(protocol.BufferSize), grpc.WriteBufferSize(protocol.BufferSize),
			)...)
		},
	})
}

// exitWithHost ends the plugin and its children once flowd, which holds the
// other end of stdin, is gone. It runs as long as the process does.
func exitWithHost() {
	_, _ = io.Copy(io.Discard, os.Stdin)
	if syscall.Getpgrp() == os.Getpid() {
		_ = syscall.Kill(0, syscall.SIGKILL)
	}
	os.Exit(1)
}

type registration struct {
	plugin.NetRPCUnsupportedPlugin
	service protocol.PluginServer
}

func (r registration) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	protocol.RegisterPluginServer(server, r.service)
	return nil
}

func (registration) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return protocol.NewPluginClient(conn), nil
}
