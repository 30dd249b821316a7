package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	"google.golang.org/grpc"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

// readOffer makes proxies of the components that a process described.
func (p *Plugin) readOffer(description *protocol.DescribeResponse) (*api.Offer, error) {
	config := description.ConfigSpec
	if len(config) == 0 {
		config = []byte(`{"name":"config"}`)
	}
	configs, configErr := p.components(protocol.CheckRequest_CONFIG, "config block", [][]byte{config})
	handlers, handlerErr := p.components(protocol.CheckRequest_HANDLER, "handler", description.HandlerSpecs)
	sources, sourceErr := p.components(protocol.CheckRequest_SOURCE, "source", description.SourceSpecs)
	if err := errors.Join(configErr, handlerErr, sourceErr); err != nil {
		return nil, err
	}
	offer := &api.Offer{Config: configs[0]}
	for _, component := range handlers {
		if component.Spec.Pure {
			p.pure = append(p.pure, component.Spec.Name)
		}
		// Every call costs a round trip, and may wait on the process.
		component.Spec.Batch, component.Spec.Pure = true, false
		offer.Handlers = append(offer.Handlers, api.HandlerType{
			Component: component,
			New: func(ctx context.Context, env api.Env, config api.Config) (api.Handler, error) {
				return p.newHandler(ctx, component.Spec.Name, env, config)
			},
		})
	}
	for _, component := range sources {
		offer.Sources = append(offer.Sources, api.SourceType{
			Component: component,
			New: func(env api.Env, config api.Config) (api.Source, error) {
				return &source{plugin: p, name: component.Spec.Name, env: wireEnv(env), config: protocol.ConfigOf(config), unheard: newUnheard()}, nil
			},
		})
	}
	return offer, nil
}

// Pure says whether the plugin declares that the named handler only computes.
// The offer's spec never says so, since its proxy waits for a process.
func (p *Plugin) Pure(handler string) bool { return slices.Contains(p.pure, handler) }

func (p *Plugin) components(subject protocol.CheckRequest_Subject, noun string, specs [][]byte) ([]api.Component, error) {
	var components []api.Component
	names := map[string]bool{}
	for _, encoded := range specs {
		var spec api.Spec
		if err := json.Unmarshal(encoded, &spec); err != nil {
			return nil, fmt.Errorf("the spec of a %s cannot be read: %w", noun, err)
		}
		var reserved []string
		if subject == protocol.CheckRequest_HANDLER {
			reserved = []string{"name", "when", "timeout", "into"}
		}
		if err := errors.Join(claimName(spec.Name, names), checkFields(spec.Fields, reserved)); err != nil {
			return nil, fmt.Errorf("its %s %q cannot be used: %w", noun, spec.Name, err)
		}
		components = append(components, api.Component{Spec: spec, Check: func(config api.Config) error {
			return p.check(&protocol.CheckRequest{Subject: subject, Name: spec.Name, Config: protocol.ConfigOf(config)})
		}})
	}
	return components, nil
}

func (p *Plugin) check(request *protocol.CheckRequest) error {
	proc, err := p.instances[0].await(p.life)
	if err != nil {
		return p.named(err)
	}
	return proc.ask(p.life, func(ctx context.Context) (*protocol.Verdict, error) { return proc.client.Check(ctx, request) })
}

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]*$`)

func claimName(name string, taken map[string]bool) error {
	if !identifier.MatchString(name) {
		return errors.New("a name must be letters, digits, _ and -, and start with a letter")
	}
	if taken[name] {
		return errors.New("the name is used twice")
	}
	taken[name] = true
	return nil
}

// checkFields makes sure that a loader can rely on fields as on a built-in's.
func checkFields(fields []api.Field, reserved []string) error {
	names := map[string]bool{}
	for _, field := range fields {
		_, defaultErr := field.DefaultJSON()
		err := errors.Join(claimName(field.Name, names), checkType(field.Type), defaultErr)
		if slices.Contains(reserved, field.Name) {
			err = errors.New("flowd gives every handler a setting of this name; rename it")
		}
		if err != nil {
			return fmt.Errorf("setting %q: %w", field.Name, err)
		}
	}
	return nil
}

func checkType(t api.Type) error {
	switch t.Kind {
	case api.KindString, api.KindBool, api.KindInt, api.KindNumber, api.KindDuration, api.KindSize, api.KindTime, api.KindAny, api.KindTemplate:
		return nil
	case api.KindList, api.KindMap:
		if t.Elem == nil {
			return fmt.Errorf("a %s needs the type of its elements", t.Kind)
		}
		return checkType(*t.Elem)
	case api.KindBlock, api.KindChoice:
		return checkFields(t.Fields, nil)
	}
	return fmt.Errorf("this flowd does not know the kind %q: upgrade flowd", t.Kind)
}

// defaultMaxMessageSize stands in when an Env has no limit.
const defaultMaxMessageSize = 8 << 20

func wireEnv(env api.Env) *protocol.Env {
	return &protocol.Env{Owner: env.Owner, MaxMessageSize: int64(cmp.Or(env.MaxMessageSize, defaultMaxMessageSize)), UntilIdle: env.UntilIdle}
}

// receiveLimit bounds one gRPC message from a plugin. It leaves room for a body
// that is too large to arrive, and be refused by itself.
func receiveLimit(env *protocol.Env) grpc.CallOption {
	return grpc.MaxCallRecvMsgSize(int(min(env.MaxMessageSize+64<<20, math.MaxInt32)))
}
