package model

import (
	"slices"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// judge checks a history that has come to rest.
func (l *ledger) judge() {
	feeds := map[string][]*delivery{}
	for _, m := range l.messages {
		for _, d := range m.deliveries {
			l.judgeArrival(d)
			l.judgeEnding(d)
			l.judgeOutputs(d)
			l.judgeAttempts(d)
			for _, letter := range d.letters {
				l.judgeLetter(d, letter)
			}
			if len(d.calls) > 0 && !d.displaced {
				feeds[d.feed] = append(feeds[d.feed], d)
			}
		}
	}
	for _, deliveries := range feeds {
		for _, a := range deliveries {
			for _, b := range deliveries {
				if a.n < b.n {
					l.judgeOrder(a, b)
				}
			}
		}
	}
}

func (l *ledger) listenerOf(c *call) listener { return l.lives[c.life].listeners[c.listener] }

// crashedSince says whether a crash ended one of the lives from that one on.
func (l *ledger) crashedSince(first int) bool {
	return slices.ContainsFunc(l.lives[first:], func(one *life) bool { return one.broker.crashed() })
}

func (l *ledger) everyCall(d *delivery, holds func(listener) bool) bool {
	return !slices.ContainsFunc(d.calls, func(c *call) bool { return !holds(l.listenerOf(c)) })
}

// exact says that nothing may come of the delivery twice. A crash may bring a
// message back only if it came in a life in which a listener that is not
// transacted, or a receiver, had the message.
func (l *ledger) exact(d *delivery) bool {
	return !slices.ContainsFunc(d.calls, func(c *call) bool {
		return l.lives[c.life].broker.crashed() && l.listenerOf(c).delivery == model.AtLeastOnce
	}) && (!l.mayBeLost(d) || !l.crashedSince(d.life))
}

// mayBeLost says that the flow has chosen to risk the delivery.
func (l *ledger) mayBeLost(d *delivery) bool {
	return slices.ContainsFunc(l.lives[d.life:], func(one *life) bool {
		once := slices.ContainsFunc(one.of(d.feed), func(l listener) bool { return l.delivery == model.AtMostOnce })
		// What is delayed or replayed goes where the flow then says.
		volatile := one.destinations[d.to].volatile && (one == l.lives[d.life] || d.displaced)
		return once && one.broker.crashed() || volatile && one != l.now()
	})
}

func (d *delivery) endings() int {
	return len(d.outputs["left"]) + len(d.letters) + d.waiting + d.received
}

// judgeArrival: a message reaches only those that it is meant for, with its id.
func (l *ledger) judgeArrival(d *delivery) {
	// A delayed message reaches the subscriptions as they are when it is due.
	if d.to == news && d.delay > 0 {
		for _, one := range l.lives[d.life:] {
			selector, exists := one.subscriptions[d.feed]
			matches := exists && selectors[selector].matches(d.message)
			d.owed, d.allowed = d.owed && matches, d.allowed || matches
		}
	}
	if (d.dropped || !d.allowed) && d.endings()+len(d.calls) > 0 {
		l.breach("arrival", "it was refused, a repeat, or not selected: %s", d)
	}
	if d.ttl > 0 && d.ttl <= d.delay && d.replays == 0 && len(d.calls) > 0 {
		l.breach("ttl", "it ran though it expired before it was due: %s", d)
	}
	for _, c := range d.calls {
		if d.to == work && !selectors[l.listenerOf(c).selector].matches(d.message) && c == d.calls[0] && !l.mayBeLost(d) && d.replays == 0 && l.selectorStood(c) {
			l.breach("selector", "%s took %s", c.listener, d)
		}
		if c.id != d.calls[0].id || d.accepted && c.id != d.id {
			l.breach("id", "it came as %q: %s", c.id, d)
		}
	}
}

// selectorStood says that the caller has had its selector since the message was
// sent. What a listener has once taken stays with it through a change.
func (l *ledger) selectorStood(c *call) bool {
	return !slices.ContainsFunc(l.lives[c.message.life:c.life], func(one *life) bool {
		return one.listeners[c.listener].selector != l.listenerOf(c).selector
	})
}

// judgeEnding: an accepted message succeeds, waits or is a dead letter, once.
func (l *ledger) judgeEnding(d *delivery) {
	if d.endings() == 0 && d.accepted && !d.dropped && d.owed && !d.excused && !l.mayBeLost(d) {
		l.breach("loss", "%s", d)
	}
	if d.endings() > 1 && l.exact(d) {
		l.breach("repeat", "%s", d)
	}
	wanted := d.to == news || slices.ContainsFunc(l.now().of(d.feed), func(l listener) bool { return selectors[l.selector].matches(d.message) })
	if d.waiting > 0 && (wanted || d.gone || d.ttl > 0 && d.ttl <= longestTTL && d.replays == 0) {
		l.breach("progress", "it still waits: %s", d)
	}
	acted := 0
	for i, c := range d.calls {
		if c.answer != away && l.listenerOf(c).delivery == model.AtMostOnce {
			acted++
		}
		if c.answer == ok && i < len(d.calls)-1 && !l.lives[c.life].broker.crashed() && l.exact(d) {
			l.breach("repeat", "it ran again with no crash: %s", d)
		}
	}
	if acted > 1+d.replays && l.exact(d) {
		l.breach("at_most_once", "%s", d)
	}
}

// judgeOutputs: only a chain that succeeded sends, and a transacted one sends
// all from one run.
func (l *ledger) judgeOutputs(d *delivery) {
	left, right := d.outputs["left"], d.outputs["right"]
	for _, run := range slices.Concat(left, right) {
		i := slices.IndexFunc(d.calls, func(c *call) bool { return c.run == run && c.answer == ok })
		if i < 0 {
			l.breach("held", "a run that did not succeed has sent: %s", d)
			continue
		}
		c := d.calls[i]
		whole := l.listenerOf(c).delivery == model.Transacted || !l.lives[c.life].broker.crashed()
		if whole && (count(left, run) != 1 || l.listenerOf(c).fork && count(right, run) != 1) {
			l.breach("transaction", "the run %.6s has not sent once to each queue: %s", run, d)
		}
	}
	failedForGood := slices.ContainsFunc(d.letters, func(letter control.DeadLetter) bool { return letter.Kind != "expired" })
	if reports := len(d.outputs["errors"]); l.exact(d) && (reports > len(d.letters)+d.replays && !l.mayBeLost(d) ||
		reports == 0 && failedForGood && l.everyCall(d, func(l listener) bool { return l.onError })) {
		l.breach("on_error", "%s", d)
	}
}

func count(runs []string, run string) (n int) {
	for _, other := range runs {
		if other == run {
			n++
		}
	}
	return n
}

// spent returns the least and the most attempts that the first n calls can have
// spent. An ambiguous failure spends one only if the listener has succeeded for
// another message since this one first failed so.
func (l *ledger) spent(d *delivery, n int) (least, most int) {
	since := -1
	for i, c := range d.calls[:n] {
		until := len(l.calls)
		if i+1 < len(d.calls) {
			until = d.calls[i+1].index
		}
		switch {
		case c.answer == failed, c.answer == rejected, c.answer == ambiguous && l.listenerOf(c).delivery == model.AtMostOnce:
			least, most = least+1, most+1
		case c.answer != ambiguous:
		case since < 0:
			since = c.index
		case slices.ContainsFunc(l.calls[since:until], func(other *call) bool { return other.answer == ok && other.listener == c.listener }):
			most++
		}
	}
	return least, most
}

// judgeAttempts: a failure spends an attempt, and no outage or stop does.
func (l *ledger) judgeAttempts(d *delivery) {
	for i, c := range d.calls {
		least, most := l.spent(d, i)
		if d.replays > 0 || l.crashedSince(d.life) {
			least = 0
		}
		if c.attempt <= least || c.attempt > min(most+1, attempts) {
			l.breach("attempts", "call %d is attempt %d: %s", i+1, c.attempt, d)
		}
	}
}

// judgeLetter: a dead letter has earned it.
func (l *ledger) judgeLetter(d *delivery, letter control.DeadLetter) {
	once := !l.everyCall(d, func(l listener) bool { return l.delivery != model.AtMostOnce })
	_, most := l.spent(d, len(d.calls))
	var earned bool
	switch letter.Kind {
	case "expired":
		earned = d.ttl > 0 && !letter.FailedAt.Before(d.at.Add(d.ttl))
	case "rejected":
		earned = slices.ContainsFunc(d.calls, func(c *call) bool { return c.answer == rejected })
	case "failed":
		earned = letter.Message.Attempt <= most && (letter.Message.Attempt == attempts || once)
	}
	if !earned {
		l.breach("attempts", "it is a dead letter (%s, after %d attempts): %s", letter.Kind, letter.Message.Attempt, d)
	}
}

// judgeOrder checks two deliveries that have run, of which a was sent first.
func (l *ledger) judgeOrder(a, b *delivery) {
	for _, selector := range selectors {
		if selector.matches(a.message) != selector.matches(b.message) && a.to == work {
			return // A listener may have wanted only one of them at the time.
		}
	}
	firstA, firstB := a.calls[0], b.calls[0]
	lastA := a.calls[len(a.calls)-1]
	throughout := func(holds func(listener) bool) bool {
		first := l.lives[a.life]
		return !slices.ContainsFunc(l.lives[a.life:max(lastA.life, b.calls[len(b.calls)-1].life)+1], func(one *life) bool {
			listeners, d, was := one.of(a.feed), one.destinations[a.to], first.destinations[a.to]
			return len(listeners) > 1 || len(listeners) == 1 && !holds(listeners[0]) || d.priorities != was.priorities || d.volatile != was.volatile
		})
	}
	if a.key == b.key && throughout(func(l listener) bool { return l.ordered }) {
		l.judgeKey(a, b)
	}
	if !throughout(func(l listener) bool { return l.workers == 1 && !l.ordered && l.delivery != model.AtMostOnce }) {
		return
	}
	// Of one request, each priority is stored by itself.
	ranked := l.lives[a.life].destinations[a.to].priorities && a.priority != b.priority
	urgent, paused := ranked && b.priority > a.priority, a.pause != 0 && a.pause == b.pause
	if ranked && a.request == b.request && !paused {
		return
	}
	if !urgent && firstB.index < firstA.index {
		l.breach("order", "one worker took\n  %s\nbefore\n  %s", b, a)
	}
	if urgent && paused && firstA.index < firstB.index {
		l.breach("priority", "one worker took\n  %s\nbefore\n  %s", a, b)
	}
}

// judgeKey: b has no effect until a is done. A crash may repeat a, and then b.
func (l *ledger) judgeKey(a, b *delivery) {
	passed := b.calls[0].index < a.calls[0].index
	for _, early := range b.calls {
		for _, late := range a.calls {
			crashed := slices.ContainsFunc(l.lives[early.life:max(late.life, early.life)], func(one *life) bool { return one.broker.crashed() })
			passed = passed || early.index < late.index && !crashed
		}
	}
	// What is repeated must leave the key as b left it, unless b has gone since.
	lastA, lastB := a.calls[len(a.calls)-1], b.calls[len(b.calls)-1]
	undone := lastB.answer == ok && lastB.index < lastA.index && b.ttl == 0 && !b.excused && !l.mayBeLost(b)
	if passed || undone || 0 < b.place && b.place < a.place && l.exact(a) {
		l.breach("order", "with the same key,\n  %s\npassed\n  %s", b, a)
	}
}
