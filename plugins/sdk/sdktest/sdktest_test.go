package sdktest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/conformance"
	"github.com/flowd/flowd/plugins/sdk"
	"github.com/flowd/flowd/plugins/sdk/sdktest"
)

type config struct {
	Greeting string `json:"greeting" default:"hello"`
}

type settings struct {
	Who  string        `json:"who" flowd:"required"`
	Wait time.Duration `json:"wait" default:"1s"`
}

type greeter struct{ config *sdk.Config[config] }

func (g greeter) Process(_ context.Context, s *settings, m *api.Message) error {
	m.Body = fmt.Appendf(nil, "%s %s %s", g.config.Get().Greeting, s.Who, s.Wait)
	return nil
}

func (greeter) ProcessReply(context.Context, *settings, *api.Message) error { return api.ErrDrop }

func newPlugin() sdk.Plugin {
	shared := new(sdk.Config[config])
	greet := api.HandlerOf(api.Spec{Name: "greet"}, func(context.Context, api.Env, *settings) (greeter, error) { return greeter{shared}, nil })
	three := api.SourceFunc(api.Spec{Name: "three"}, func(ctx context.Context, _ api.Env, _ *struct{}, inlet api.Inlet) error {
		position, _ := inlet.Load(ctx)
		safe, err := inlet.Emit(ctx, []*api.Message{{ID: "1"}, {ID: "2"}, {ID: "3"}}[len(position):])
		return errors.Join(err, inlet.Save(ctx, make([]byte, len(position)+safe)))
	})
	return sdk.Plugin{Config: shared, Handlers: []api.HandlerType{greet}, Sources: []api.SourceType{three}}
}

func TestHandler(t *testing.T) {
	plugin := newPlugin()
	if got, err := sdktest.Start(t, plugin.Handlers[0], sdktest.Settings{"who": "a"}).Text(""); got != "hello a 1s" || err != nil {
		t.Errorf("with the defaults: %q, %v", got, err)
	}
	sdktest.Configure(t, plugin, sdktest.Settings{"greeting": "hi"})
	greet := sdktest.Start(t, plugin.Handlers[0], nil, "who", "wait").With(sdktest.Settings{"who": "b", "wait": "2m"})
	if got, err := greet.Text(""); got != "hi b 2m0s" || err != nil {
		t.Errorf("with per-message settings: %q, %v", got, err)
	}
	if err := greet.Replies(&api.Message{})[0]; !errors.Is(err, api.ErrDrop) {
		t.Errorf("the reply's outcome is %v", err)
	}
	if err := sdktest.Check(plugin.Handlers[0].Component, nil); err == nil {
		t.Error("a required setting was not missed")
	}
	sdktest.Conform(t, plugin, conformance.Options{Settings: map[string]conformance.Settings{"greet": {"who": "c"}}})
}

func TestRecorderLetsASourceResume(t *testing.T) {
	recorder := new(sdktest.Recorder)
	for _, limit := range []int{2, 3} {
		recorder.Limit = limit
		if err := recorder.Run(t, newPlugin().Sources[0], nil); err != nil || len(recorder.Messages) != limit {
			t.Fatalf("%d messages, and %v", len(recorder.Messages), err)
		}
	}
	if last := recorder.Messages[2].ID; last != "3" {
		t.Errorf("the source resumed at %s", last)
	}
}
