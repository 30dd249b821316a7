package sdk

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

// server answers flowd's calls for one plugin.
type server struct {
	protocol.UnimplementedPluginServer
	plugin       Plugin
	offer        *api.Offer
	log          *slog.Logger
	handlerTypes map[string]api.HandlerType
	sourceTypes  map[string]api.SourceType
	handlers     sync.Map // The host's number for it, to *handler.
}

func newServer(p Plugin, log *slog.Logger) *server {
	s := &server{plugin: p, offer: p.Offer(), log: log, handlerTypes: map[string]api.HandlerType{}, sourceTypes: map[string]api.SourceType{}}
	for _, handler := range p.Handlers {
		s.handlerTypes[handler.Spec.Name] = handler
	}
	for _, source := range p.Sources {
		s.sourceTypes[source.Spec.Name] = source
	}
	return s
}

func (s *server) Describe(context.Context, *protocol.DescribeRequest) (*protocol.DescribeResponse, error) {
	encode := func(component api.Component) []byte {
		spec, _ := json.Marshal(component.Spec) // A spec holds only text and booleans.
		return spec
	}
	response := &protocol.DescribeResponse{ConfigSpec: encode(s.offer.Config)}
	for _, handler := range s.offer.Handlers {
		response.HandlerSpecs = append(response.HandlerSpecs, encode(handler.Component))
	}
	for _, source := range s.offer.Sources {
		response.SourceSpecs = append(response.SourceSpecs, encode(source.Component))
	}
	return response, nil
}

func (s *server) Check(_ context.Context, request *protocol.CheckRequest) (*protocol.Verdict, error) {
	component := s.offer.Config
	switch request.Subject {
	case protocol.CheckRequest_HANDLER:
		component = s.handlerTypes[request.Name].Component
	case protocol.CheckRequest_SOURCE:
		component = s.sourceTypes[request.Name].Component
	}
	return s.verdict(func() error {
		if component.Check == nil {
			return nil
		}
		return component.Check(request.Config.API())
	})
}

func (s *server) Configure(_ context.Context, config *protocol.Config) (*protocol.Verdict, error) {
	return s.verdict(func() error { return s.plugin.Configure(config.API()) })
}

func (s *server) OpenHandler(ctx context.Context, request *protocol.OpenHandlerRequest) (*protocol.Verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.TimeoutNanos))
	defer cancel()
	return s.verdict(func() error {
		handlerType, ok := s.handlerTypes[request.Name]
		if !ok {
			return fmt.Errorf("the plugin has no handler %q", request.Name)
		}
		env := s.env(request.Env)
		running, err := handlerType.New(ctx, env, request.Config.API())
		if err == nil {
			s.handlers.Store(request.Handler, &handler{running: running, maxSize: env.MaxMessageSize})
		}
		return err
	})
}

func (s *server) CloseHandler(_ context.Context, request *protocol.CloseHandlerRequest) (*protocol.Verdict, error) {
	return s.verdict(func() error { return s.closeHandler(request.Handler) })
}

func (s *server) closeHandler(id any) error {
	if open, ok := s.handlers.LoadAndDelete(id); ok {
		return open.(*handler).close()
	}
	return nil
}

func (s *server) closeHandlers() {
	for id := range s.handlers.Range {
		if err := s.closeHandler(id); err != nil {
			s.log.Error("closing a handler", "error", err)
		}
	}
}

func (s *server) env(env *protocol.Env) api.Env {
	return api.Env{
		Owner: env.GetOwner(), Log: s.log.With("owner", env.GetOwner()),
		MaxMessageSize: api.Size(env.GetMaxMessageSize()), UntilIdle: env.GetUntilIdle(),
	}
}

func (s *server) verdict(run func() error) (*protocol.Verdict, error) {
	return protocol.VerdictOf(s.guard(run)), nil
}

// guard runs the author's code, and makes an error of its panic.
func (s *server) guard(run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			s.log.Error(err.Error(), "stack", string(debug.Stack()))
		}
	}()
	return api.Usable(run())
}
