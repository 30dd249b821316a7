// Package sdktest runs a plugin's handlers and sources in a Go test, with no
// daemon and no process. Settings get the defaults and checks that a flow's do.
package sdktest

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/conformance"
	"github.com/flowd/flowd/plugins/internal/settings"
	"github.com/flowd/flowd/plugins/sdk"
)

// Settings are spelled as in a flow ("5s"). A block is a map.
type Settings = map[string]any

// timeout is the deadline of a call, and of a source's run.
const timeout = 20 * time.Second

func env(t testing.TB) api.Env {
	return api.Env{Owner: "listener.test", Log: slog.New(slog.NewTextHandler(t.Output(), nil)), MaxMessageSize: 8 << 20}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Check returns the error that a flow with these settings would get at load.
func Check(component api.Component, given Settings) error {
	_, err := settings.Config(component, given)
	return err
}

// Config returns the checked config of a component, for a test that starts it
// itself. perMessage names the settings that each call will bring.
func Config(t testing.TB, component api.Component, given Settings, perMessage ...string) api.Config {
	t.Helper()
	config, err := settings.Config(component, given, perMessage...)
	must(t, err)
	return config
}

// Configure checks and sets the plugin's config block.
func Configure(t testing.TB, plugin sdk.Plugin, given Settings) {
	t.Helper()
	must(t, plugin.Configure(Config(t, plugin.Offer().Config, given)))
}

// Conform runs the suite of `flowd plugin check`. A check that fails fails the
// test; warnings and skipped checks are logged.
func Conform(t testing.TB, plugin sdk.Plugin, options conformance.Options) {
	t.Helper()
	options.Configure = func(_ context.Context, config api.Config) error { return plugin.Configure(config) }
	report := conformance.Offer(t.Context(), plugin.Offer(), options)
	for _, result := range report {
		if result.Verdict == conformance.Warned || result.Verdict == conformance.Skipped {
			t.Logf("%s: %s: %s: %s", result.Verdict, result.Component, result.Check, result.Detail)
		}
	}
	must(t, report.Err())
}

// Handler is a started handler.
type Handler struct {
	t          testing.TB
	running    api.Handler
	spec       api.Spec
	perMessage []string
	values     Settings
}

// Start starts a handler, which the end of the test closes. perMessage names
// the settings whose values With gives.
func Start(t testing.TB, kind api.HandlerType, fixed Settings, perMessage ...string) Handler {
	t.Helper()
	config, err := settings.Config(kind.Component, fixed, perMessage...)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	running, err := kind.New(ctx, env(t), config)
	must(t, err)
	t.Cleanup(func() { must(t, running.Close()) })
	return Handler{t: t, running: running, spec: kind.Spec, perMessage: perMessage}
}

// With returns the same handler, with these values of its per-message settings.
func (h Handler) With(values Settings) Handler {
	h.t.Helper()
	for name := range values {
		if !slices.Contains(h.perMessage, name) {
			h.t.Fatalf("the setting %q was not named to Start as per message", name)
		}
	}
	h.values = values
	return h
}

// Text handles a message with this body, and returns the body that goes on.
// api.Classify gives the kind of its error.
func (h Handler) Text(body string) (string, error) {
	h.t.Helper()
	message := &api.Message{ID: "test", Body: []byte(body), Timestamp: time.Now(), Attempt: 1, Priority: api.DefaultPriority}
	err := h.Handle(message)[0]
	return string(message.Body), err
}

// Handle runs the messages as one batch, changing them, and returns their outcomes.
func (h Handler) Handle(messages ...*api.Message) []error {
	h.t.Helper()
	return h.run(h.running.Handle, messages)
}

// Replies is Handle for the outbound side.
func (h Handler) Replies(replies ...*api.Message) []error {
	h.t.Helper()
	return h.run(h.running.HandleReplies, replies)
}

func (h Handler) run(handle func(context.Context, []*api.Call), messages []*api.Message) []error {
	h.t.Helper()
	var args []api.Arg
	for _, name := range h.perMessage {
		arg, err := settings.Arg(h.spec, name, h.values[name])
		must(h.t, err)
		args = append(args, arg)
	}
	calls, outcomes := make([]*api.Call, len(messages)), make([]error, len(messages))
	for i, message := range messages {
		calls[i] = &api.Call{Message: message, Args: args}
	}
	ctx, cancel := context.WithTimeout(h.t.Context(), timeout)
	defer cancel()
	handle(ctx, calls)
	for i, call := range calls {
		outcomes[i] = call.Err
	}
	return outcomes
}
