package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

func TestOfferIsCheckedBeforeConfigure(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		p := start(t, options)
		obey, want := p.handlerType("obey"), fixture().Offer().Handlers[0].Spec
		if want.Batch, want.Pure = true, false; !reflect.DeepEqual(obey.Spec, want) {
			t.Errorf("the spec is\n%+v, want\n%+v", obey.Spec, want)
		}
		if got, want := p.Offer().Sources[0].Spec, fixture().Sources[0].Spec; !reflect.DeepEqual(got, want) {
			t.Errorf("the source's spec is\n%+v, want\n%+v", got, want)
		}
		if err := obey.Check(api.Config{Fixed: []byte(`{"number":1}`)}); err != nil {
			t.Error(err)
		}
		err := obey.Check(api.Config{Fixed: []byte(`{"number":13}`)})
		wantError(t, err, "number: unlucky", "and more")
		if setting, ok := errors.AsType[*api.SettingError](err); !ok || setting.Name != "number" {
			t.Errorf("%v is not pinned to its setting", err)
		}
		wantError(t, p.Offer().Config.Check(api.Config{Fixed: []byte(`{"greeting":""}`)}), "greeting: say something")
		_, err = obey.New(t.Context(), api.Env{}, api.Config{Fixed: []byte(`{"refuse":true}`)})
		wantError(t, err, "refuse: refused")
	})
}

func TestOutcomes(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		p := start(t, options)
		closed := filepath.Join(t.TempDir(), "closed")
		h := p.open("obey", fmt.Sprintf(`{"closed":%q}`, closed))
		calls := callsOf("fine", "reject", "fail", "drop", "panic", "grow 8388609", "grow 0", "away", "not tried")
		h.Handle(t.Context(), calls)
		wantOutcomes(t, calls, "ok rejected failed dropped failed rejected ok unavailable unavailable")
		wantError(t, calls[1].Err, "bad \xff")
		wantError(t, calls[4].Err, "boom")
		wantError(t, calls[5].Err, "8388609 bytes", "max_message_size")
		if _, wait := api.Classify(calls[7].Err); wait != 3*time.Second || len(calls[6].Message.Body) != 0 {
			t.Errorf("the wait is %s, and the emptied body %q", wait, calls[6].Message.Body)
		}
		replies := callsOf("x")
		if h.HandleReplies(t.Context(), replies); string(replies[0].Message.Body) != "reply x" {
			t.Errorf("the reply is %q", replies[0].Message.Body)
		}
		if status := p.Status(); status.Restarts != 0 || status.Calls != 2 || status.LatencyMillis <= 0 {
			t.Errorf("the status is %+v", status)
		}
		if err := h.Close(); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(closed); err != nil {
			t.Errorf("the handler was not closed: %v", err)
		}
	})
}

func TestErrorsWithNilInThemCrashNothing(t *testing.T) {
	t.Parallel()
	p, calls := start(t, Options{Command: self("plugin")}), callsOf("no-cause", "nil-pointer", "fine")
	p.open("obey", `{}`).Handle(t.Context(), calls)
	wantOutcomes(t, calls, "rejected failed ok")
	wantError(t, calls[0].Err, "no cause given")
	wantError(t, calls[1].Err, "a nil *fs.PathError")
}

func TestEnvelopeMadeFromNothingKeepsTheIdentity(t *testing.T) {
	sent := time.Now()
	message := &api.Message{ID: "7", Timestamp: sent}
	envelope := &protocol.Message{Headers: []*protocol.Header{{Name: []byte("a")}}}
	if err := apply(&protocol.Result{Envelope: envelope}, message); err != nil || message.ID != "7" || !message.Timestamp.Equal(sent) || len(message.Headers) != 1 {
		t.Errorf("got %+v, %v", message, err)
	}
}

func TestDataCrossesUnchanged(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		p := start(t, options)
		binary := make([]byte, 8<<20-1)
		for i := range 512 {
			binary[i] = byte(i)
		}
		full := api.Message{
			ID: "\xff\x00id", Headers: api.Headers{{Name: "X-\xfe", Value: " \r\n\xff"}, {Name: "empty"}},
			Timestamp: time.Unix(1700000000, 123456789), ExpiresAt: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
			Attempt: 2, Redelivered: true, Destination: "queue.a", Priority: 9, CorrelationID: "\x80", ReplyTo: "queue.b", Status: 201,
			Origin: &api.Origin{RemoteAddr: "a", Method: "GET", Path: "/\xff", Params: map[string]string{"p": "\xff"}, Query: map[string]string{"\xff": ""}, File: "f", Line: math.MaxInt64},
		}
		bodies := [][]byte{{}, binary, []byte(`{"n":9223372036854775807,"d":0.10}`), {0}}
		for _, name := range []string{"obey", "touch"} {
			var calls []*api.Call
			for _, body := range bodies {
				message := full
				message.Body = body
				calls = append(calls, &api.Call{Message: &message})
			}
			p.open(name, "{}").Handle(t.Context(), calls)
			wantOutcomes(t, calls, "ok ok ok ok")
			for i, call := range calls {
				got, want, body := *call.Message, full, bodies[i]
				if name == "touch" {
					want.Headers, body = full.Headers.With("touched", "yes"), append([]byte("!"), body...)
				} else if len(body) > 0 && &got.Body[0] != &body[0] {
					t.Errorf("body %d was sent back, though it did not change", i)
				}
				if !bytes.Equal(got.Body, body) {
					t.Errorf("%s changed body %d", name, i)
				}
				if got.Body = nil; !reflect.DeepEqual(got, want) {
					t.Errorf("%s gave\n%+v, want\n%+v", name, got, want)
				}
			}
		}
	})
}

func TestPerMessageSettings(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		h := start(t, options).open("obey", `{"number":7}`, "text", "number", "value")
		calls := callsOf("settings", "settings", "settings", "settings", "trace")
		calls[0].Args = []api.Arg{[]byte("\xff"), []byte("-9223372036854775808"), []byte("18446744073709551617")}
		calls[1].Args = []api.Arg{{}, nil, []byte("0.10")}
		calls[2].Args = []api.Arg{nil, []byte("9007199254740993"), []byte("1")}
		calls[3].Args = []api.Arg{nil, []byte(`"x"`), nil}
		calls[4].Args, calls[4].Message.Headers = make([]api.Arg, 3), api.Headers{{Name: "Traceparent", Value: "00-ab"}}
		h.Handle(t.Context(), calls)
		wantOutcomes(t, calls, "ok ok ok rejected ok")
		for i, want := range []string{"\xff -9223372036854775808 18446744073709551617", " 7 0.10", "none 9007199254740993 1", "settings", "00-ab"} {
			if got := string(calls[i].Message.Body); got != want {
				t.Errorf("message %d is %q, want %q", i, got, want)
			}
		}
	})
}

func TestLargeBatchesAndResultsTravelInParts(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		p := start(t, options)
		calls := callsOf(slices.Repeat([]string{strings.Repeat("x", 1000)}, 4096)...)
		calls = append(calls, callsOf("grow 900000", "grow 900001", "grow 900002")...)
		p.open("obey", "{}").Handle(t.Context(), calls)
		wantOutcomes(t, calls, "ok"+strings.Repeat(" ok", 4098))
		for i, call := range calls[4096:] {
			if len(call.Message.Body) != 900000+i {
				t.Errorf("result %d has %d bytes", i, len(call.Message.Body))
			}
		}
		if made := p.Status().Calls; made != 5 {
			t.Errorf("a little over 4 MiB went in %d calls", made)
		}
	})
}

func TestBodyWrittenInPlaceIsNotLost(t *testing.T) {
	t.Parallel()
	if got := ask(t, start(t, Options{Command: self("plugin")}).open("obey", "{}"), "scribble"); got != "Scribble" {
		t.Errorf("the body is %q", got)
	}
}

func TestHandlerThatHonoursItsContextIsNotKilled(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		p := start(t, options, func(limits *timing) { limits.grace = time.Minute })
		h, calls := p.open("obey", "{}"), callsOf("wait")
		ctx, cancel := context.WithCancel(t.Context())
		returned := make(chan struct{})
		go func() { h.Handle(ctx, calls); close(returned) }()
		p.awaitLog("waiting")
		cancel()
		<-returned
		wantOutcomes(t, calls, "unavailable")

		ctx, cancel = context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		calls = callsOf("fine", "wait")
		h.Handle(ctx, calls)
		wantOutcomes(t, calls, "ok ambiguous")
		if err := h.Close(); err != nil || p.Status().LastError != "" {
			t.Errorf("Close gave %v, and the status is %+v", err, p.Status())
		}
	})
}

func TestOutputGoesToTheLog(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		p := start(t, options)
		h := p.open("obey", "{}")
		ask(t, h, "log")
		p.awaitLog("level=WARN msg=careful plugin=fixture count=3 owner=listener.test")
		p.awaitLog("msg=printed plugin=fixture stream=stdout")
		began := time.Now()
		ask(t, h, "flood")
		_ = p.Close()
		allowed := lineBurst + linesPerSecond*(time.Since(began).Seconds()+1)
		if lines := strings.Count(p.log.String(), "\n"); float64(lines) > allowed {
			t.Errorf("%d lines were logged", lines)
		}
		p.awaitLog("prints too much")
	})
}

func BenchmarkHandle(b *testing.B) {
	for _, shape := range [][2]int{{1, 280}, {256, 280}, {4096, 280}, {16, 1 << 20}} {
		b.Run(fmt.Sprintf("go/%dx%dB", shape[0], shape[1]), func(b *testing.B) {
			benchmarkHandle(b, Options{Command: self("plugin")}, shape[0], shape[1])
		})
		b.Run(fmt.Sprintf("python/%dx%dB", shape[0], shape[1]), func(b *testing.B) {
			benchmarkHandle(b, pythonFixture(b), shape[0], shape[1])
		})
	}
}

func benchmarkHandle(b *testing.B, options Options, count, size int) {
	h := start(b, options).open("upper", "{}")
	body, calls := bytes.Repeat([]byte(`{"ID":1}`), size/8), callsOf(make([]string, count)...)
	body[2] = 'i'
	b.ReportAllocs()
	for b.Loop() {
		for _, call := range calls {
			*call.Message = api.Message{ID: "0123456789abcdefghijkl", Body: body, Timestamp: time.Unix(1, 0), Attempt: 1, Destination: "queue.in", Priority: 4}
		}
		if h.Handle(b.Context(), calls); calls[0].Err != nil {
			b.Fatal(calls[0].Err)
		}
	}
	b.ReportMetric(float64(b.N*count)/b.Elapsed().Seconds(), "msg/s")
}
