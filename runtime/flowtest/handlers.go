package flowtest

import (
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/handler/execcall"
	"github.com/flowd/flowd/runtime/handler/httpcall"
	"github.com/flowd/flowd/runtime/handler/output"
	"github.com/flowd/flowd/runtime/model"
)

// request is the one handler of the engine's own that can be mocked: an app
// outside may be what answers it.
const request = "request"

// harmless are the handlers that are not pure, and yet do nothing outside a test.
var harmless = []string{"log", "stdout", "throttle", request}

// Mockable says whether a test can stand in for a type of handler, given Options.Plain.
func Mockable(plain []api.HandlerType, handlerType string) bool {
	return handlerType == request || strings.Contains(handlerType, ".") ||
		slices.ContainsFunc(plain, func(kind api.HandlerType) bool { return kind.Spec.Name == handlerType })
}

// handlerTypes puts a stand-in before each handler that can be mocked.
func (r *run) handlerTypes(builtIn []chain.Type) map[string]chain.Type {
	types := map[string]chain.Type{}
	for _, kind := range builtIn {
		types[kind.Spec.Name] = kind
	}
	types[request] = r.standBeforeStep(types[request])
	for _, kind := range r.Plain {
		types[kind.Spec.Name] = r.standBefore(kind)
	}
	for _, kind := range r.Plugins {
		types[kind.Spec.Name] = r.standBefore(r.errands.relay(kind))
	}
	return types
}

// standIn takes the calls of one handler block.
type standIn struct {
	run      *run
	declared *model.Handler
	spec     api.Spec
	owner    model.Ref
	// outside says that the handler must not run, and watched that the test
	// expects something of its calls.
	outside, watched bool
	// real is the handler, if it may run. For one that may not it is the part
	// that does nothing outside, if there is such a part.
	real api.Handler
}

func (r *run) newStandIn(env api.Env, spec api.Spec, declared *model.Handler) *standIn {
	return &standIn{
		run: r, declared: declared, spec: spec, owner: model.Ref(env.Owner), outside: !spec.Pure && !slices.Contains(harmless, spec.Name),
		watched: slices.ContainsFunc(r.test.Steps, func(step model.Step) bool {
			want, ok := step.Action.(*model.Expectation)
			return ok && want.Kind == model.ExpectCall && declared.Named(want.Handler)
		}),
	}
}

func (r *run) standBefore(kind api.HandlerType) chain.Type {
	return chain.Type{Component: kind.Component, New: func(ctx context.Context, env chain.Env, declared *model.Handler) (_ chain.Step, err error) {
		s := r.newStandIn(env.Env, kind.Spec, declared)
		switch {
		case !s.outside:
			s.real, err = kind.New(ctx, env.Env, declared.Config)
		case declared.Type == "http":
			s.real, err = httpcall.Offline(server{s}).New(ctx, env.Env, declared.Config)
		case declared.Type == "file" || declared.Type == "socket":
			// It frames messages as they do, and so rejects the same ones.
			s.real, err = output.Stdout(io.Discard).New(ctx, env.Env, api.Config{Fixed: declared.Config.Fixed})
		}
		return chain.Adapt(api.HandlerType{New: func(context.Context, api.Env, api.Config) (api.Handler, error) { return s, err }}).New(ctx, env, declared)
	}}
}

func (r *run) standBeforeStep(kind chain.Type) chain.Type {
	return chain.Type{Component: kind.Component, New: func(ctx context.Context, env chain.Env, declared *model.Handler) (chain.Step, error) {
		s := r.newStandIn(env.Env, kind.Spec, declared)
		step, err := kind.New(ctx, env, declared)
		return chain.StepFunc(func(ctx context.Context, batch []*chain.Exchange) {
			for _, x := range batch {
				if !s.intercept(ctx, &x.Call) {
					step.Run(ctx, []*chain.Exchange{x})
				}
			}
		}), err
	}}
}

func (s *standIn) Handle(ctx context.Context, calls []*api.Call) {
	var passed []*api.Call
	for _, call := range calls {
		if s.declared.Type == "http" {
			s.exchange(ctx, call)
		} else if !s.intercept(ctx, call) {
			passed = append(passed, call)
		}
	}
	if len(passed) > 0 {
		s.real.Handle(ctx, passed)
	}
}

func (s *standIn) HandleReplies(ctx context.Context, calls []*api.Call) {
	if !s.outside {
		s.real.HandleReplies(ctx, calls)
	}
}

func (s *standIn) Close() error {
	if s.real == nil {
		return nil
	}
	return s.real.Close()
}

// intercept notes a call, and answers it unless the real handler is to.
func (s *standIn) intercept(ctx context.Context, call *api.Call) (answered bool) {
	if call.Err = s.refusal(ctx, call); call.Err != nil {
		return true
	}
	s.note(call, event{message: *call.Message})
	answer, err := s.answer(ctx, call.Message)
	if call.Err = err; answer == nil {
		return err != nil
	}
	if s.declared.Type == "exec" {
		if call.Err = execcall.Exited(s.declared.Config, answer.Status); call.Err != nil {
			return true
		}
	}
	if payload := payloadOf(answer.Body, answer.Text); payload != nil || s.declared.Type == "exec" {
		call.Message.Body = payload
	}
	call.Message.Status, call.Message.Headers = answer.Status, withHeaders(call.Message.Headers, answer.Headers)
	return true
}

// refusal returns why a handler that writes would reject the message.
func (s *standIn) refusal(ctx context.Context, call *api.Call) error {
	if !s.outside || s.real == nil {
		return nil
	}
	if s.declared.Type == "file" {
		var path api.Template
		_ = json.Unmarshal(s.settings(call)["path"], &path) // CheckPath refuses an empty one.
		if err := output.CheckPath(path); err != nil {
			return err
		}
	}
	framed := api.Call{Message: call.Message}
	s.real.Handle(ctx, []*api.Call{&framed})
	return framed.Err
}

// note puts a call in the journal, if the test will ask for it.
func (s *standIn) note(call *api.Call, e event) {
	if !s.watched {
		return
	}
	e.kind, e.owner, e.handler, e.settings = model.ExpectCall, s.owner, s.declared, map[string]any{}
	for name, value := range s.settings(call) {
		e.settings[name] = s.spell(s.field(name), parseJSON(value))
	}
	s.run.record(&e)
}

func (s *standIn) field(name string) api.Field {
	return s.spec.Fields[slices.IndexFunc(s.spec.Fields, func(field api.Field) bool { return field.Name == name })]
}

// settings returns the handler's settings for one call, as JSON.
func (s *standIn) settings(call *api.Call) map[string]json.RawMessage {
	settings := map[string]json.RawMessage{}
	_ = json.Unmarshal(s.declared.Config.Fixed, &settings) // The loader made it.
	for i, name := range s.declared.Config.PerMessage {
		switch arg := call.Args[i]; {
		case arg == nil:
		case s.field(name).Type.Kind == api.KindString:
			settings[name], _ = json.Marshal(string(arg))
		default:
			settings[name] = json.RawMessage(arg)
		}
	}
	return settings
}

// spell returns a setting's value as the flow would write it.
func (s *standIn) spell(field api.Field, value any) any {
	parts, _ := value.([]any)
	switch field.Type.Kind {
	case api.KindList:
		field.Type = *field.Type.Elem
		for i, part := range parts {
			parts[i] = s.spell(field, part)
		}
	case api.KindTemplate:
		var whole strings.Builder
		for _, part := range parts {
			whole.WriteString(part.(string))
		}
		value = whole.String()
	}
	if path, ok := value.(string); ok && field.Path {
		if folder, err := filepath.Abs(filepath.Dir(s.declared.Pos.File)); err == nil {
			return strings.TrimPrefix(path, folder+string(filepath.Separator))
		}
	}
	return value
}
