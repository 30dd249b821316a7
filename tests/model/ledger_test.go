package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// ledger is all that senders, the app and receivers have seen.
type ledger struct {
	mu       sync.Mutex
	lives    []*life
	messages []*message
	calls    []*call
	// outage, unless it is ok, is how the app answers every call.
	outage answer
	broken []string
}

// life is one run of the engine, from a start to a stop or a crash.
type life struct {
	flow
	broker *mortal
	// subscriptions has the selector of each that existed in it.
	subscriptions map[string]int
}

type message struct {
	n, key, priority int
	to               model.Ref
	id, colour       string
	// unique says that the sender gave the id.
	unique     bool
	delay, ttl time.Duration
	// It was sent in that request and life, no sooner than at.
	request, life int
	at            time.Time
	// accepted and dropped are both false if a crash took the answer. A dropped
	// one was refused, or is a repeat.
	accepted, dropped bool
	deliveries        map[string]*delivery
}

func (m *message) body() []byte { return fmt.Appendf(nil, `{"n": %d, "key": %d}`, m.n, m.key) }

// delivery is a message in one feed.
type delivery struct {
	*message
	feed string
	// script has the app's answers to its first calls; then come ok.
	script []answer
	// owed says that the feed must get it, and allowed that it may.
	owed, allowed bool
	// pause numbers the stop of the feed's listeners that it was sent in, or is 0.
	pause int

	calls []*call
	// outputs has, for each queue that listeners send to, the runs that did.
	outputs map[string][]string
	// place counts the outputs up to its first in left.
	place             int
	letters           []control.DeadLetter
	waiting, received int
	replays           int
	// excused says that it may have been removed, gone that it must have been,
	// and displaced that it has lost its place in line.
	excused, gone, displaced bool
}

func (d *delivery) String() string {
	text := fmt.Sprintf("message %d in %s (life %d, key %d, priority %d, colour %q, delay %s, ttl %s, accepted %t, replays %d): outputs %.6s, %d letters, %d waiting, %d received; calls",
		d.n, d.feed, d.life, d.key, d.priority, d.colour, d.delay, d.ttl, d.accepted, d.replays, d.outputs, len(d.letters), d.waiting, d.received)
	for _, c := range d.calls {
		text += fmt.Sprintf(" [#%d life %d %s attempt %d %s %.6s]", c.index, c.life, c.listener, c.attempt, c.answer, c.run)
	}
	return text
}

type answer string

const (
	ok        answer = "ok"
	failed    answer = "failed"
	rejected  answer = "rejected"
	away      answer = "away"
	ambiguous answer = "ambiguous"
)

func (a answer) err() error {
	err := errors.New(string(a))
	return map[answer]error{failed: err, rejected: api.Reject(err), away: api.Unavailability(err, 0), ambiguous: api.Ambiguity(err)}[a]
}

// call is a run of a listener's chain, as the app saw it.
type call struct {
	*delivery
	index, life, attempt int
	listener, run, id    string
	answer               answer
}

func (l *ledger) breach(promise, format string, args ...any) {
	l.broken = append(l.broken, promise+": "+fmt.Sprintf(format, args...))
}

func (l *ledger) now() *life { return l.lives[len(l.lives)-1] }

// find returns the delivery that a payload belongs to.
func (l *ledger) find(feed string, payload []byte) *delivery {
	var body struct{ N int }
	if json.Unmarshal(payload, &body) == nil && body.N < len(l.messages) {
		if m := l.messages[body.N]; string(m.body()) == string(payload) && m.deliveries[feed] != nil {
			return m.deliveries[feed]
		}
	}
	l.breach("payload", "%q was never sent to %s", payload, feed)
	return &delivery{message: &message{}, outputs: map[string][]string{}}
}

type appSettings struct {
	Listener string `json:"listener" doc:"The listener that calls."`
}

// app is the handler that listeners call.
func (l *ledger) app(_ context.Context, settings *appSettings, m *api.Message) error {
	c := l.called(settings.Listener, m)
	if c == nil {
		return away.err()
	}
	if c.index%4 == 0 {
		time.Sleep(time.Millisecond) // So that workers pass each other.
	}
	return c.answer.err()
}

func (l *ledger) called(listener string, m *api.Message) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.now().broker.crashed() {
		return nil // A process that has crashed calls nobody.
	}
	d := l.find(feedOf[listener], m.Body)
	c := &call{delivery: d, index: len(l.calls), life: len(l.lives) - 1, attempt: m.Attempt, listener: listener, run: header(m, "run"), id: m.ID, answer: l.outage}
	if c.answer == ok && len(d.script) > 0 {
		c.answer, d.script = d.script[0], d.script[1:]
	}
	l.calls, d.calls = append(l.calls, c), append(d.calls, c)
	if d.gone {
		l.breach("purge", "it ran after it was purged: %s", d)
	}
	if time.Since(d.at) < d.delay && d.replays == 0 {
		l.breach("delay", "it ran early: %s", d)
	}
	return c
}

func header(m *api.Message, name string) string {
	value, _ := m.Headers.Get(name)
	return value
}
