package chaos

import (
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/model"
)

// A watcher's request may meet any fault, so one that fails is only made again.

// serveApp is the app that listeners call.
func (w *Workload) serveApp(answer http.ResponseWriter, request *http.Request) {
	payload, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	c := call{status: http.StatusOK}
	c.attempt, _ = strconv.Atoi(request.Header.Get("attempt"))
	w.ledger.see(request.Header.Get("feed"), payload, func(f *feed, m *message, p *passage) {
		switch {
		case !f.app || p.cured:
		case m.fate == rejected:
			c.status = http.StatusUnprocessableEntity
		case m.fate == awayOnce && len(p.calls) == 0:
			c.status = http.StatusTooManyRequests
		case m.fate == failsAlways, m.fate == failsOnce && c.attempt <= 1, m.fate == failsTwice && c.attempt <= 2:
			c.status = http.StatusInternalServerError
		}
		c.at = time.Now()
		p.calls = append(p.calls, c)
	})
	time.Sleep(time.Duration(rand.IntN(4)) * time.Millisecond) // So that workers pass each other, and faults meet calls.
	answer.WriteHeader(c.status)
}

func receive(ctx context.Context, d target, from model.Ref) (messages []wire.Delivery, receipts []string) {
	messages, _ = d.Client.Receive(ctx, control.Receive{From: from, Max: 1000, Lease: callTimeout})
	for _, m := range messages {
		receipts = append(receipts, m.Receipt)
	}
	return messages, receipts
}

// collect takes the stamped effects.
func (w *Workload) collect(ctx context.Context, d target) {
	messages, receipts := receive(ctx, d, "queue.out")
	for _, m := range messages {
		if !w.ledger.fresh(m.Headers["stamp"]) {
			continue
		}
		e := effect{via: m.Headers["via"], run: m.Headers["run"], id: m.Headers["id"], seen: time.Now()}
		e.place, _ = strconv.Atoi(m.Headers["place"])
		e.due, _ = time.Parse(time.RFC3339Nano, m.Headers["at"])
		if name := m.Headers["feed"]; name == "cron" || name == "timer" {
			var body struct{ Tick int }
			_ = json.Unmarshal([]byte(m.Payload()), &body) // A timer's tick 0 is a breach.
			e.tick = body.Tick
			w.ledger.fired(name, e)
		} else {
			w.ledger.see(name, []byte(m.Payload()), func(f *feed, _ *message, p *passage) { w.ledger.effect(f, p, e) })
		}
	}
	_ = d.Client.Ack(ctx, receipts)
}

// pull is a receiver that gives some messages back. One counts as a repeat only
// if it comes after its acknowledgement has succeeded.
func (w *Workload) pull(ctx context.Context, d target) {
	messages, receipts := receive(ctx, d, "queue.ranked.pulled")
	for _, got := range messages {
		w.ledger.see("pulled", []byte(got.Payload()), func(f *feed, m *message, p *passage) {
			if got.Priority != m.priority {
				w.ledger.noted = append(w.ledger.noted, Breach{Payload, m.String() + " came with another priority"})
			}
			if len(p.effects) == 0 || p.acked {
				p.acked = false
				w.ledger.effect(f, p, effect{via: "receiver", id: got.ID, seen: time.Now()})
			}
		})
	}
	for i := 1; i < len(messages); i++ {
		if low, high := messages[i-1], messages[i]; low.Priority < high.Priority && !low.Redelivered && !high.Redelivered && high.Timestamp.Before(low.Timestamp) {
			w.ledger.note(Order, "%s, of priority %d, was received before the older %s, of priority %d", low.ID, low.Priority, high.ID, high.Priority)
		}
	}
	if rand.IntN(8) == 0 {
		_ = d.Client.Nack(ctx, receipts)
	} else if d.Client.Ack(ctx, receipts) == nil {
		for _, got := range messages {
			w.ledger.see("pulled", []byte(got.Payload()), func(_ *feed, _ *message, p *passage) { p.acked = true })
		}
	}
}

// tendDeadLetters writes dead letters down, and then replays or purges them.
func (w *Workload) tendDeadLetters(ctx context.Context, d target) {
	replay, purge := map[model.Ref][]string{}, map[model.Ref][]string{}
	for letter, err := range d.Client.DeadLetters(ctx, control.Filter{}) {
		if err != nil {
			break
		}
		// A listener has its feed's name, but for the two that share a queue.
		name, _, _ := strings.Cut(letter.Owner.Name(), ".")
		if name == "timed" || name == "ranked" {
			name = ""
		}
		w.ledger.see(name, []byte(letter.Payload()), func(f *feed, _ *message, p *passage) {
			if !slices.ContainsFunc(p.letters, func(known wire.DeadLetter) bool { return known.FailedAt.Equal(letter.FailedAt) }) {
				p.letters = append(p.letters, letter)
				w.ledger.total.DeadLetters++
			}
			if p.cured = f.replayed; p.cured {
				replay[letter.Owner] = append(replay[letter.Owner], letter.ID)
			} else {
				purge[letter.Owner] = append(purge[letter.Owner], letter.ID)
			}
		})
	}
	for owner, ids := range replay {
		_, _ = d.Client.Replay(ctx, control.Filter{Of: owner, IDs: ids})
	}
	for owner, ids := range purge {
		_, _ = d.Client.PurgeDeadLetters(ctx, control.Filter{Of: owner, IDs: ids})
	}
	sleep(ctx, 2*w.options.Pace)
}
