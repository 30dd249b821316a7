// Package handlertest runs a built-in handler in a test, with no flow and no
// chain around it.
package handlertest

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/flowd/flowd/plugins/api"
)

// Settings are a component's fixed settings, in their JSON forms. A block is
// Settings too.
type Settings map[string]any

// MaxMessageSize is the limit in Env.
const MaxMessageSize = 1 << 20

// Env returns an environment whose log is discarded.
func Env() api.Env {
	return api.Env{Owner: "listener.test", Log: slog.New(slog.DiscardHandler), MaxMessageSize: MaxMessageSize}
}

// Config fills in the defaults, as a loader does.
func Config(component api.Component, given Settings, perMessage ...string) api.Config {
	fixed, err := json.Marshal(withDefaults(component.Spec.Fields, given))
	if err != nil {
		panic(err)
	}
	return api.Config{Fixed: fixed, PerMessage: perMessage}
}

func withDefaults(fields []api.Field, given Settings) Settings {
	all := Settings{}
	for _, field := range fields {
		value, ok := given[field.Name]
		if block, isBlock := value.(Settings); isBlock {
			all[field.Name] = withDefaults(field.Type.Fields, block)
		} else if ok {
			all[field.Name] = value
		} else if fallback, _ := field.DefaultJSON(); fallback != nil {
			all[field.Name] = fallback
		}
	}
	return all
}

// Handler is a started handler.
type Handler struct{ api.Handler }

// Start checks the settings and starts a handler, which the test's end closes.
func Start(t testing.TB, kind api.HandlerType, given Settings, perMessage ...string) Handler {
	t.Helper()
	config := Config(kind.Component, given, perMessage...)
	if err := kind.Check(config); err != nil {
		t.Fatal(err)
	}
	handler, err := kind.New(t.Context(), Env(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := handler.Close(); err != nil {
			t.Error(err)
		}
	})
	return Handler{handler}
}

// Run handles a message with this body. Each of args is the value of a
// per-message setting.
func (h Handler) Run(ctx context.Context, body string, args ...any) (*api.Message, error) {
	call := &api.Call{Message: &api.Message{ID: "m1", Body: []byte(body)}}
	for _, value := range args {
		arg, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		if text, ok := value.(string); ok {
			arg = []byte(text)
		}
		call.Args = append(call.Args, arg)
	}
	h.Handle(ctx, []*api.Call{call})
	return call.Message, call.Err
}

// WantError fails the test unless err holds text.
func WantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// WantFailure fails the test unless err is of this kind, and holds text.
func WantFailure(t testing.TB, err error, kind api.FailureKind, text string) {
	t.Helper()
	WantError(t, err, text)
	if got, _ := api.Classify(err); got != kind {
		t.Errorf("%v is %s, want %s", err, got, kind)
	}
}
