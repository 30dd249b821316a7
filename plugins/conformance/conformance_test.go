package conformance_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/conformance"
)

func wantResult(t *testing.T, report conformance.Report, want string) {
	t.Helper()
	if !slices.ContainsFunc(report, func(r conformance.Result) bool {
		return strings.HasPrefix(fmt.Sprintf("%s: %s: %s", r.Verdict, r.Check, r.Detail), want)
	}) || (report.Err() != nil) != strings.HasPrefix(want, "failed") {
		t.Errorf("want %q in %+v", want, report)
	}
}

func handler(process func(context.Context, *api.Message) error) api.HandlerType {
	return api.HandlerFunc(api.Spec{Name: "h", Doc: "Doc."}, func(ctx context.Context, _ *struct{}, m *api.Message) error { return process(ctx, m) })
}

// allOrNothing fails a whole batch for one empty message.
type allOrNothing struct{}

func (allOrNothing) ProcessBatch(_ context.Context, items []api.Item[struct{}]) {
	if slices.ContainsFunc(items, func(item api.Item[struct{}]) bool { return len(item.Message.Body) == 0 }) {
		for i := range items {
			items[i].Err = api.Reject(errors.New("empty"))
		}
	}
}

func TestFaultyHandlersAreFound(t *testing.T) {
	type needy struct {
		URL string `json:"url" flowd:"required"`
	}
	needsURL := api.HandlerFunc(api.Spec{Name: "h", Doc: "Doc."}, func(context.Context, *needy, *api.Message) error { return nil })
	for want, kind := range map[string]api.HandlerType{
		"failed: survives an empty payload: panic": handler(func(_ context.Context, m *api.Message) error {
			m.Body = m.Body[:1]
			return nil
		}),
		"failed: takes the sample: it wrote into": handler(func(_ context.Context, m *api.Message) error {
			clear(m.Body)
			return nil
		}),
		"failed: takes the sample: it did not return": handler(func(context.Context, *api.Message) error {
			time.Sleep(time.Minute)
			return nil
		}),
		"warning: survives a binary payload: it is failed": handler(func(_ context.Context, m *api.Message) error {
			if len(m.Body) == 256 {
				return errors.New("unreadable")
			}
			return nil
		}),
		"failed: keeps a batch's messages apart": api.BatchHandlerOf(api.Spec{}, func(context.Context, api.Env, *struct{}) (allOrNothing, error) {
			return allOrNothing{}, nil
		}),
		"skipped: accepts its settings: give it settings: url": needsURL,
		`warning: is documented: the setting "url"`:            needsURL,
	} {
		synctest.Test(t, func(t *testing.T) {
			wantResult(t, conformance.Handler(t.Context(), kind, conformance.Options{}), want)
			time.Sleep(time.Hour) // Of the fake clock, for the handler that is stuck.
		})
	}
}

func TestFaultySourcesAreFound(t *testing.T) {
	emit := func(ctx context.Context, inlet api.Inlet, ids ...string) error {
		var messages []*api.Message
		for _, id := range ids {
			messages = append(messages, &api.Message{ID: id})
		}
		_, err := inlet.Emit(ctx, messages)
		return err
	}
	for want, run := range map[string]func(context.Context, api.Inlet) error{
		"ok: saves no position past": func(ctx context.Context, inlet api.Inlet) error { return emit(ctx, inlet, "1") },
		"failed: saves no position past": func(ctx context.Context, inlet api.Inlet) error {
			position, _ := inlet.Load(ctx)
			_ = inlet.Save(ctx, append(position, 'x'))
			return emit(ctx, inlet, "1"+string(position))
		},
		"failed: gives its messages ids":  func(ctx context.Context, inlet api.Inlet) error { return emit(ctx, inlet, "1", "1") },
		"warning: gives its messages ids": func(ctx context.Context, inlet api.Inlet) error { return emit(ctx, inlet, "") },
		"warning: repeats an id":          func(ctx context.Context, inlet api.Inlet) error { return emit(ctx, inlet, rand.Text()) },
		"skipped: gives its messages ids": func(ctx context.Context, _ api.Inlet) error { <-ctx.Done(); return ctx.Err() },
		"failed: runs, and stops":         func(context.Context, api.Inlet) error { time.Sleep(time.Minute); return nil },
	} {
		kind := api.SourceFunc(api.Spec{Name: "s", Doc: "Doc."}, func(ctx context.Context, _ api.Env, _ *struct{}, inlet api.Inlet) error {
			return run(ctx, inlet)
		})
		synctest.Test(t, func(t *testing.T) {
			wantResult(t, conformance.Source(t.Context(), kind, conformance.Options{}), want)
			time.Sleep(time.Hour)
		})
	}
}

func TestOffer(t *testing.T) {
	pid := 1
	dies := handler(nil)
	dies.New = func(context.Context, api.Env, api.Config) (api.Handler, error) { pid = 2; return nil, io.EOF }
	offer := &api.Offer{Handlers: []api.HandlerType{dies}}
	status := func() api.PluginStatus { return api.PluginStatus{PIDs: []int{pid}, LastError: "exit status 3"} }
	wantResult(t, conformance.Offer(t.Context(), offer, conformance.Options{Status: status}), "failed: starts: the plugin's process died: exit status 3")
	misspelt := conformance.Options{Settings: map[string]conformance.Settings{"g": {}}}
	wantResult(t, conformance.Offer(t.Context(), offer, misspelt), `failed: offers what is named: settings are given for "g"`)
	wantResult(t, conformance.Offer(t.Context(), &api.Offer{}, conformance.Options{}), "failed: offers what is named: it has no handler")
}
