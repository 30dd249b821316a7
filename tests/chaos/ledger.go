package chaos

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/client"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

// fate is how the app answers a message.
type fate int

const (
	passes fate = iota
	failsOnce
	failsTwice
	// awayOnce finds the app unavailable at first.
	awayOnce
	// failsAlways and rejected become dead letters, and pass once they are cured.
	failsAlways
	rejected
	fates
)

// message is what a lane has sent, or tried to.
type message struct {
	lane, colour              string
	n, key, priority, padding int
	delay, ttl                time.Duration
	fate                      fate
	// disarm is the message that cancels the deadline that this one arms.
	disarm *message

	// sent is before the first try. Unless one was accepted, or left doubtful by
	// a broken connection, all were refused.
	sent               time.Time
	accepted, doubtful bool
	passages           map[string]*passage
}

// body has a number and a text that a careless decoder would alter.
func (m *message) body() []byte {
	return fmt.Appendf(nil, `{"n":%d,"lane":%q,"key":%d,"exact":[12345678901234567890.10,"%s"],"padding":"%s"}`,
		m.n, m.lane, m.key, "e\u0301", strings.Repeat("x", m.padding))
}

func (m *message) String() string {
	return fmt.Sprintf("message %d of %s (key %d, fate %d, delay %s, ttl %s, sent %s, accepted %t)", m.n, m.lane, m.key, m.fate, m.delay, m.ttl, clock(m.sent), m.accepted)
}

func clock(t time.Time) string { return t.UTC().Format("15:04:05.000") }

// passage is all that has been seen of a message in one feed.
type passage struct {
	calls   []call
	effects []effect
	letters []wire.DeadLetter
	cured   bool
	// acked says that a receiver's acknowledgement of it has succeeded.
	acked bool
	// last is when the last of these was seen.
	last time.Time
}

func (p *passage) String() string {
	var text strings.Builder
	for _, c := range p.calls {
		fmt.Fprintf(&text, " [call %s attempt %d: %d]", clock(c.at), c.attempt, c.status)
	}
	for _, e := range p.effects {
		fmt.Fprintf(&text, " [effect %s via %s run %.6s id %s place %d]", clock(e.seen), e.via, e.run, e.id, e.place)
	}
	for _, l := range p.letters {
		fmt.Fprintf(&text, " [letter %s of %s, %s after %d: %.100s]", clock(l.FailedAt), l.Owner, l.Kind, l.Attempts, l.Cause)
	}
	return text.String()
}

// call is a run of a chain, as the app saw it.
type call struct {
	at              time.Time
	attempt, status int
}

// effect is one stored send.
type effect struct {
	via, run, id string
	// place is its number among those of queue.sequenced, and tick a timer's.
	place, tick int
	// due is a trigger's time, and seen when the effect was first received.
	due, seen time.Time
}

// Counts are what a workload has done so far.
type Counts struct {
	// Accepted counts messages, and Refused the requests that were answered with 429.
	Accepted, Refused int
	// Effects counts those of messages, and Firings those of the cron and timer triggers.
	Effects, Firings    int
	DeadLetters, Faults int
}

// span is the time of a fault. Its end is zero while it lasts.
type span struct{ from, to time.Time }

// ledger is all that the senders, the app and the watchers have seen.
type ledger struct {
	mu       sync.Mutex
	messages map[string][]*message
	firings  map[string][]effect
	stamps   map[string]bool
	// latest is when each feed last had an effect, and when a caller was last answered.
	latest map[string]time.Time
	faults []*span
	total  Counts
	// noted has the breaches that were plain as they happened.
	noted []Breach
}

func newLedger() *ledger {
	l := &ledger{messages: map[string][]*message{}, firings: map[string][]effect{}, stamps: map[string]bool{}, latest: map[string]time.Time{"ask": {}}}
	for _, f := range feeds {
		l.latest[f.name] = time.Time{}
	}
	return l
}

func (l *ledger) counts() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total
}

func (l *ledger) note(promise Promise, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.noted = append(l.noted, Breach{promise, fmt.Sprintf(format, args...)})
}

func (l *ledger) fault() (over func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fault := &span{from: time.Now()}
	l.faults = append(l.faults, fault)
	l.total.Faults++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		fault.to = time.Now()
	}
}

// troubled says whether there was a fault between two times.
func (l *ledger) troubled(from, to time.Time) bool {
	return slices.ContainsFunc(l.faults, func(f *span) bool { return !f.from.After(to) && (f.to.IsZero() || !f.to.Before(from)) })
}

// enter numbers a message that is about to be sent.
func (l *ledger) enter(m message) *message {
	l.mu.Lock()
	defer l.mu.Unlock()
	m.n, m.sent, m.passages = len(l.messages[m.lane]), time.Now(), map[string]*passage{}
	for _, f := range feeds {
		if f.lane == m.lane {
			m.passages[f.name] = &passage{}
		}
	}
	l.messages[m.lane] = append(l.messages[m.lane], &m)
	return &m
}

// pair makes the first message arm a deadline, and the second, if any, disarm it.
func (l *ledger) pair(batch []*message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	arm := batch[0]
	arm.key = arm.n
	for _, disarm := range batch[1:] {
		arm.disarm, disarm.key = disarm, arm.n
	}
}

func (l *ledger) answered(batch []*message, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(err, control.ErrFull) {
		l.total.Refused++
		return
	}
	for _, m := range batch {
		if err == nil && !m.accepted {
			m.accepted = true
			l.total.Accepted++
		}
		m.doubtful = m.doubtful || !errors.Is(err, client.ErrNoDaemon)
	}
}

// see calls record with the message that a payload is, and its passage through a
// feed. With no feed given, that is the first that takes it.
func (l *ledger) see(feedName string, payload []byte, record func(*feed, *message, *passage)) {
	var body struct {
		N    int
		Lane string
	}
	err := json.Unmarshal(payload, &body)
	l.mu.Lock()
	defer l.mu.Unlock()
	if sent := l.messages[body.Lane]; err == nil && body.N >= 0 && body.N < len(sent) && bytes.Equal(sent[body.N].body(), payload) {
		for _, f := range feeds {
			if m := sent[body.N]; f.lane == m.lane && (f.name == feedName || feedName == "" && f.takes(m)) {
				m.passages[f.name].last = time.Now()
				record(f, m, m.passages[f.name])
				return
			}
		}
	}
	l.noted = append(l.noted, Breach{Payload, fmt.Sprintf("%.200q came out of %q, and was never sent there", payload, feedName)})
}

// fresh says whether a stamp is seen for the first time.
func (l *ledger) fresh(stamp string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := l.stamps[stamp]
	l.stamps[stamp] = true
	return !seen
}

func (l *ledger) fired(trigger string, e effect) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.firings[trigger] = append(l.firings[trigger], e)
	l.total.Firings++
}

// effect adds one to a passage. The ledger is locked.
func (l *ledger) effect(f *feed, p *passage, e effect) {
	p.effects, l.latest[f.name] = append(p.effects, e), e.seen
	l.total.Effects++
}

func (l *ledger) replied() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest["ask"] = time.Now()
}

// idleSince names the ways out of the flow that nothing has taken since then.
func (l *ledger) idleSince(t time.Time) (names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, at := range l.latest {
		if at.Before(t) {
			names = append(names, name)
		}
	}
	return names
}
