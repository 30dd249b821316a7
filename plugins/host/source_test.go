package host

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/protocol"
)

// ledger is an inlet that notes what a source does. The test sources make one
// request at a time.
type ledger struct {
	events   []string
	position []byte
	// full, if set, is called at message 3, which then waits for the context.
	full func()
}

func (l *ledger) Emit(ctx context.Context, messages []*api.Message) (int, error) {
	for i, message := range messages {
		if message.ID == "3" && l.full != nil {
			l.full()
			<-ctx.Done()
			return i, ctx.Err()
		}
		l.events = append(l.events, fmt.Sprintf("%s:%d", message.ID, len(message.Body)))
	}
	return len(messages), nil
}

func (l *ledger) Reject(_ context.Context, message *api.Message, cause error) error {
	l.events = append(l.events, fmt.Sprintf("%s:%v", message.Body, cause))
	return nil
}

func (l *ledger) Load(context.Context) ([]byte, error) { return l.position, nil }

func (l *ledger) Save(ctx context.Context, position []byte) error {
	l.position = position
	return ctx.Err()
}

func (l *ledger) want(t *testing.T, events, position string) {
	t.Helper()
	if got := strings.Join(l.events, " "); got != events || string(l.position) != position {
		t.Errorf("the source did %q and saved %q, want %q and %q", got, l.position, events, position)
	}
}

func (r running) run(ctx context.Context, fixed string, inlet api.Inlet) error {
	source, err := r.Offer().Sources[0].New(api.Env{Owner: "source.test"}, api.Config{Fixed: []byte(fixed)})
	if err != nil {
		return err
	}
	return source.Run(ctx, inlet)
}

func TestSourceResumesAfterAFailureAndACrash(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		p, inlet := start(t, options), new(ledger)
		err := p.run(t.Context(), `{"to":1,"then":"fail"}`, inlet)
		if kind, wait := api.Classify(err); kind != api.Unavailable || wait != time.Second {
			t.Errorf("the failure is %v: %s for %s", err, kind, wait)
		}
		wantError(t, p.run(t.Context(), `{"to":2,"then":"exit"}`, inlet), "exit status 3")
		eventually(t, "a restart", func() bool { return p.run(t.Context(), `{"to":4,"size":5000000}`, inlet) == nil })
		inlet.want(t, "zero:unreadable 1:0 2:0 3:5000000 4:5000000", "4")
	})
}

func TestOnlyATrueRepeatOfAnUnheardMessageIsSkipped(t *testing.T) {
	memory := newUnheard()
	dead, kill := context.WithCancel(t.Context())
	kill()
	emit := func(run context.Context, wantSafe int, wantRun string, texts ...string) {
		t.Helper()
		var wire []*protocol.Message
		for _, text := range texts {
			id, body, _ := strings.Cut(text, ":")
			wire = append(wire, &protocol.Message{Id: []byte(id), Body: []byte(body)})
		}
		inlet := &ledger{full: func() {}}
		if safe, _ := memory.emit(dead, run, inlet, wire); safe != wantSafe {
			t.Errorf("%d of %q are safe, want %d", safe, texts, wantSafe)
		}
		inlet.want(t, wantRun, "")
	}
	emit(t.Context(), 1, "0:1", "0:a")
	emit(dead, 3, "1:1 2:1 :1", "1:a", "2:a", ":a", "3:a", "4:a")
	for range 2 {
		memory.beginRun()
		emit(t.Context(), 6, "0:1 2:2 :1 4:1 1:1", "0:a", "1:a", "2:bb", ":a", "4:a", "1:a", "3:a", "2:a")
	}
	memory.forget()
	memory.beginRun()
	emit(t.Context(), 1, "1:1", "1:a")
}

func TestStoppedSourceLearnsWhatIsSafeAndSavesIt(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		ctx, stop := context.WithCancel(t.Context())
		p, inlet := start(t, options), &ledger{full: stop}
		if err := p.run(ctx, `{"to":5}`, inlet); err != nil {
			t.Error(err)
		}
		inlet.want(t, "zero:unreadable 1:0 2:0", "2")
	})
}

func TestSourceThatWillNotStopIsKilled(t *testing.T) {
	t.Parallel()
	p := start(t, Options{Command: self("plugin")}, func(limits *timing) { limits.call = time.Second })
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	wantError(t, p.run(ctx, `{"then":"hang"}`, &stopOnSave{stop: stop}), `the source "count" did not stop`)
}

type stopOnSave struct {
	ledger
	stop func()
}

func (s *stopOnSave) Save(context.Context, []byte) error {
	s.stop()
	return nil
}
