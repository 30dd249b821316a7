package host

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

func TestOnlyThePoisonFails(t *testing.T) {
	t.Parallel()
	for poison, cause := range map[string]string{"exit": "exit status 3", "crash": "panic: boom", "hang": "it hung", "freeze": "it hung"} {
		t.Run(poison, func(t *testing.T) {
			t.Parallel()
			p := start(t, Options{Command: self("plugin")}, func(limits *timing) {
				if cause == "it hung" {
					limits.grace = 500 * time.Millisecond
				}
			})
			h := p.open("obey", "{}")
			grandchild := ask(t, h, "spawn")
			limit := time.Minute
			if cause == "it hung" {
				limit = 500 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			calls := callsOf(poison, "grow 1", "reject", "grow 2")
			h.Handle(ctx, calls)
			wantOutcomes(t, calls, "failed ok rejected ok")
			wantError(t, calls[0].Err, `plugin "fixture"`, "only this message", cause)
			if got := string(calls[3].Message.Body); got != "xx" {
				t.Errorf("an innocent message's body is %q", got)
			}
			if status := p.Status(); status.Restarts != 2 || !strings.Contains(status.LastError, cause) {
				t.Errorf("the status is %+v", status)
			}
			awaitDeath(t, grandchild)
		})
	}
}

func TestRestartedProcessIsConfiguredAgain(t *testing.T) {
	eachSDK(t, func(t *testing.T, options Options) {
		p := start(t, options)
		if err := p.Configure(t.Context(), api.Config{Fixed: []byte(`{"greeting":"hi"}`)}); err != nil {
			t.Fatal(err)
		}
		calls := callsOf("exit", "greet")
		p.open("obey", "{}").Handle(t.Context(), calls)
		wantOutcomes(t, calls, "failed ok")
		if got := string(calls[1].Message.Body); got != "hi listener.test" {
			t.Errorf("the greeting is %q", got)
		}
	})
}

func TestRetryOfPoisonRunsAlone(t *testing.T) {
	t.Parallel()
	p := start(t, Options{Command: self("plugin")})
	h, calls := p.open("obey", "{}"), callsOf("exit", "exit", "fine")
	h.Handle(t.Context(), calls)
	wantOutcomes(t, calls, "failed failed ok")

	// Both stay guilty though nothing succeeds between their retries.
	before := p.Status().Restarts
	h.Handle(t.Context(), calls[:2])
	wantOutcomes(t, calls[:2], "failed failed")
	ask(t, h, "fine")
	if crashes := p.Status().Restarts - before; crashes != 2 {
		t.Errorf("two retries cost %d crashes", crashes)
	}
}

func TestPluginThatDiesOnEverythingSpendsNoAttempts(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Command: self("plugin")}).open("obey", "{}")
	calls := callsOf(slices.Repeat([]string{"exit"}, 5)...)
	h.Handle(t.Context(), calls)
	wantOutcomes(t, calls, "ambiguous ambiguous ambiguous unavailable unavailable")
	h.Handle(t.Context(), calls[:1])
	wantOutcomes(t, calls[:1], "ambiguous")
}

func TestMessageIsNotBlamedForAProcessThatDiesByItself(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Command: self("plugin")}).open("obey", "{}")
	// It dies with the batch, and again alone, but after another message.
	calls := callsOf("fine", "exit-unless "+filepath.Join(t.TempDir(), "deaths")+" 2")
	h.Handle(t.Context(), calls)
	wantOutcomes(t, calls, "ok ok")
}

func TestInnocentMessagesSpendNoAttemptUnderLoad(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Command: self("plugin"), Instances: 2}).open("obey", "{}")
	var workers sync.WaitGroup
	for worker := range 6 {
		workers.Go(func() {
			for round := range 20 {
				calls := callsOf(slices.Repeat([]string{"grow 1"}, 10)...)
				if worker < 2 && round%10 == 5 {
					calls[4].Message.Body = []byte([]string{"exit", "crash"}[worker])
				}
				for len(calls) > 0 && !t.Failed() {
					h.Handle(t.Context(), calls)
					calls = slices.DeleteFunc(calls, func(call *api.Call) bool {
						got := fmt.Sprint(outcome(call), " ", string(call.Message.Body))
						if outcome(call) != "unavailable" && !slices.Contains([]string{"ok x", "failed exit", "failed crash"}, got) {
							t.Errorf("a message ended as %q: %v", got, call.Err)
						}
						return outcome(call) != "unavailable"
					})
					time.Sleep(time.Duration(len(calls)) * time.Millisecond) // A container's back-off.
				}
			}
		})
	}
	workers.Wait()
}

func TestWrongAnswersAreLaidToTheirMessage(t *testing.T) {
	t.Parallel()
	h := start(t, Options{Command: self("miscounter", `{"name":"wrong"}`)}).open("wrong", "{}")
	calls := callsOf("skip", "fine", "large", "twice", "twice", "fine")
	h.Handle(t.Context(), calls)
	wantOutcomes(t, calls, "failed ok rejected failed failed ok")
	wantError(t, calls[0].Err, "0 results for 1 messages")
	wantError(t, calls[2].Err, "max_message_size (8MiB)")
	wantError(t, calls[3].Err, "2 results for 1 messages")

	calls = callsOf("for ever")
	h.Handle(t.Context(), calls)
	if kind, wait := api.Classify(calls[0].Err); kind != api.Unavailable || wait != time.Hour {
		t.Errorf("the failure is %v, with a wait of %s", kind, wait)
	}
}

func TestCulpritsAreCapped(t *testing.T) {
	c := newCulprits()
	for i := range 2 * maxCulprits {
		c.accuse(fmt.Sprint(i))
	}
	if len(c.guilty) != maxCulprits || !c.has(fmt.Sprint(2*maxCulprits-1)) {
		t.Errorf("%d culprits are kept", len(c.guilty))
	}
}
