package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

// handle returns each body as it ends up, or its kind of failure.
func handle(ctx context.Context, t *testing.T, kind api.HandlerType, bodies string) string {
	t.Helper()
	h, err := kind.New(ctx, api.Env{}, api.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	var calls []*api.Call
	for body := range strings.FieldsSeq(bodies) {
		calls = append(calls, &api.Call{Message: &api.Message{Body: []byte(body)}})
	}
	h.Handle(ctx, calls)
	var outcomes []string
	for _, call := range calls {
		outcome := string(call.Message.Body)
		if call.Err != nil {
			kind, _ := api.Classify(call.Err)
			outcome = kind.String()
		}
		outcomes = append(outcomes, outcome)
	}
	return strings.Join(outcomes, " ")
}

func obey(_ context.Context, _ *struct{}, message *api.Message) error {
	switch string(message.Body) {
	case "panic":
		panic("boom")
	case "bad":
		return api.Reject(io.EOF)
	case "away":
		return api.Unavailability(io.EOF, 0)
	}
	message.Body = fmt.Appendf(nil, "%s!", message.Body)
	return nil
}

func TestMessagesFailAloneUntilTheDependencyIsAway(t *testing.T) {
	if got := handle(t.Context(), t, api.HandlerFunc(api.Spec{}, obey), "a panic bad b away c"); got != "a! failed rejected b! unavailable unavailable" {
		t.Error(got)
	}
}

func TestMessagesPastTheDeadlineAreNotTried(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for pure, want := range map[bool]string{false: "a! unavailable", true: "a! b!"} {
		if got := handle(ctx, t, api.HandlerFunc(api.Spec{Pure: pure}, obey), "a b"); got != want {
			t.Errorf("pure is %t: got %s", pure, got)
		}
	}
}

type batcher struct {
	sizes  []int
	closed bool
}

func (b *batcher) ProcessBatch(ctx context.Context, items []api.Item[struct{}]) {
	b.sizes = append(b.sizes, len(items))
	for i, item := range items {
		items[i].Err = obey(ctx, item.Settings, item.Message)
	}
}

func (b *batcher) Close() error {
	b.closed = true
	return nil
}

func TestBatchThatPanicsIsRunAgainSingly(t *testing.T) {
	b := new(batcher)
	kind := api.BatchHandlerOf(api.Spec{}, func(context.Context, api.Env, *struct{}) (*batcher, error) { return b, nil })
	got := handle(t.Context(), t, kind, "a bad b") + ", " + handle(t.Context(), t, kind, "a panic b")
	if got != "a! rejected b!, a! failed b!" || !slices.Equal(b.sizes, []int{3, 3, 1, 1, 1}) {
		t.Errorf("got %s, in batches of %v", got, b.sizes)
	}
	if !kind.Spec.Batch || kind.Spec.Outbound || !b.closed {
		t.Errorf("the spec is %+v; closed is %t", kind.Spec, b.closed)
	}
}

func TestClassify(t *testing.T) {
	for err, want := range map[error]string{
		io.EOF: "failed 0s",
		fmt.Errorf("wrapped: %w", api.Unavailability(io.EOF, time.Second)): "unavailable 1s",
		errors.Join(io.EOF, context.DeadlineExceeded):                      "ambiguous 0s",
		api.Reject(context.DeadlineExceeded):                               "rejected 0s",
	} {
		if got := fmt.Sprint(api.Classify(err)); got != want {
			t.Errorf("%v is %s, not %s", err, got, want)
		}
	}
}

func TestHeadersAreNeverWrittenInto(t *testing.T) {
	shared := append(make(api.Headers, 0, 4), api.Header{Name: "Id", Value: "1"}, api.Header{Name: "b", Value: "2"})
	got := fmt.Sprint(shared.With("c", "3"), shared.With("d", "4"), shared.With("ID", "5"), shared.Without("id"), shared.Without("x"), shared)
	if want := "[{Id 1} {b 2} {c 3}] [{Id 1} {b 2} {d 4}] [{ID 5} {b 2}] [{b 2}] [{Id 1} {b 2}] [{Id 1} {b 2}]"; got != want {
		t.Error(got)
	}
	if value, ok := shared.Get("iD"); value != "1" || !ok {
		t.Errorf("got %q, %t", value, ok)
	}
}
