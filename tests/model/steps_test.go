package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/model"
)

// longestTTL is that of the messages that are meant to expire.
const longestTTL = 150 * time.Millisecond

func (w *world) step() {
	r := w.random
	steps := []struct {
		weight int
		do     func()
	}{
		{30, w.send},
		{4, w.resend},
		{12, func() { time.Sleep(time.Duration(r.IntN(40)) * time.Millisecond) }},
		{8, w.collect},
		{6, func() { w.setOutage(pick(r, ok, ok, ok, away, ambiguous)) }},
		{10, w.stopOrStart},
		{4, w.receive},
		{3, w.purge},
		{4, w.replay},
		{3, w.unsubscribe},
		{4, w.restart},
		{5, w.reload},
		{5, w.crash},
	}
	total := 0
	for _, step := range steps {
		total += step.weight
	}
	n := r.IntN(total)
	for _, step := range steps {
		if n -= step.weight; n < 0 {
			step.do()
			return
		}
	}
}

func (w *world) crash() {
	switch writes := w.random.IntN(30) - 5; {
	case w.gentle:
	case writes > 0:
		w.now().broker.crashAfter(writes)
	default:
		w.now().broker.kill()
	}
}

// reload replaces a listener as it works. The edit is to a setting that no
// promise depends on, since a call in the meantime may be of either version.
func (w *world) reload() {
	f := w.now().clone()
	name := pick(w.random, f.names()...)
	l := f.listeners[name]
	l.batch = !l.batch
	f.listeners[name], w.now().flow = l, f
	w.note("reload %s", name)
	if changes, err := w.engine.Reload(w.t.Context()); w.done(err) && len(changes.Changed) != 1 {
		w.t.Errorf("an edit of %s changed %v", name, changes.Changed)
	}
}

func (w *world) setOutage(a answer) {
	w.note("the app is %s", a)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outage = a
}

func (w *world) stopOrStart() {
	name := pick(w.random, w.now().names()...)
	ref := model.NewRef(model.KindListener, name)
	if w.stopped[name] != 0 {
		w.note("start %s", name)
		delete(w.stopped, name)
		w.done(w.engine.Start(w.t.Context(), ref))
	} else if w.random.IntN(2) == 0 {
		w.note("stop %s", name)
		w.stopped[name] = len(w.diary)
		w.done(w.engine.Stop(w.t.Context(), ref))
	}
}

func (w *world) newMessage(to model.Ref) *message {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.random
	m := &message{
		n: len(w.messages), to: to, key: r.IntN(3), priority: pick(r, 4, 4, 1, 9), colour: pick(r, "red", "green", ""), unique: r.IntN(2) == 0,
		life: len(w.lives) - 1, at: time.Now(), deliveries: map[string]*delivery{},
	}
	if m.unique {
		m.id = fmt.Sprint("id", m.n)
	}
	if r.IntN(6) == 0 {
		m.delay = pick[time.Duration](r, 10, 60, 200) * time.Millisecond
	}
	if r.IntN(6) == 0 {
		m.ttl = pick(r, time.Millisecond, 30*time.Millisecond, longestTTL, time.Hour)
	}
	for _, feed := range feedsOf[to] {
		d := &delivery{message: m, feed: feed, outputs: map[string][]string{}, owed: true, allowed: true, displaced: m.delay > 0}
		if r.IntN(3) == 0 {
			d.script = pick(r, []answer{failed}, []answer{failed, failed}, slices.Repeat([]answer{failed}, attempts), []answer{rejected},
				[]answer{away, away}, []answer{ambiguous}, []answer{ambiguous, failed, away}, slices.Repeat([]answer{ambiguous}, attempts+1))
		}
		if d.pause = w.stopped[map[string]string{"work": "work1", "own": "own"}[feed]]; to == news {
			selector, exists := w.subscriptions[feed]
			d.owed = exists && selectors[selector].matches(m)
			d.allowed = d.owed
		}
		m.deliveries[feed] = d
	}
	w.messages = append(w.messages, m)
	return m
}

func (w *world) send() {
	to := pick(w.random, work, news)
	batch := make([]*message, pick(w.random, 1, 1, 3, 12))
	for i := range batch {
		batch[i] = w.newMessage(to)
		batch[i].request = batch[0].n
	}
	refused := w.publish(batch...)
	for _, m := range batch {
		m.dropped = refused
	}
}

// resend sends an id again: as it was if its answer was lost, and else with a
// new payload, which must never arrive.
func (w *world) resend() {
	var known []*message
	for _, m := range w.messages {
		if m.unique && !m.dropped && (m.accepted || m.to == work) && !w.lives[m.life].destinations[m.to].volatile && !w.now().destinations[m.to].volatile {
			known = append(known, m)
		}
	}
	if len(known) == 0 {
		return
	}
	first := pick(w.random, known...)
	if i := slices.IndexFunc(known, func(m *message) bool { return !m.accepted }); i >= 0 {
		known[i].deliveries["work"].displaced = true
		w.publish(known[i])
		return
	}
	repeat := w.newMessage(first.to)
	repeat.id, repeat.unique, repeat.dropped = first.id, true, true
	w.publish(repeat)
}

func (w *world) publish(batch ...*message) (refused bool) {
	to, outgoing := batch[0].to, make([]control.Outgoing, len(batch))
	for i, m := range batch {
		if outgoing[i] = (control.Outgoing{Body: m.body(), ID: m.id, Priority: &m.priority, Delay: m.delay, TTL: m.ttl}); m.colour != "" {
			outgoing[i].Headers = api.Headers{{Name: "colour", Value: m.colour}}
		}
	}
	ids, err := w.engine.Publish(w.t.Context(), to, outgoing)
	w.note("send %d to %d to %s: %v", batch[0].n, batch[len(batch)-1].n, to, err)
	limit := int64(w.now().destinations[to].limit)
	if refused = limit > 0 && errors.Is(err, control.ErrFull); refused || !w.done(err) {
		return refused
	}
	status := w.status()
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, m := range batch {
		m.id, m.accepted = ids[i], true
	}
	if depth := status.Queues[to.Name()].Depth + status.Topics[to.Name()].Depth; limit > 0 && depth > limit {
		w.breach("limit", "%s took message %d, and then held %d", to, batch[0].n, depth)
	}
	return false
}

func (w *world) borrow(request control.Receive) (deliveries []control.Delivery, receipts []string) {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	e := w.engine
	go func() {
		select {
		case <-e.Failed():
			cancel()
		case <-ctx.Done():
		}
	}()
	deliveries, err := e.Receive(ctx, request)
	w.done(err)
	for _, delivery := range deliveries {
		receipts = append(receipts, delivery.Receipt)
	}
	return deliveries, receipts
}

// collect takes what the listeners have sent.
func (w *world) collect() {
	for _, queue := range []string{"left", "right", "errors"} {
		for acked := true; acked; {
			outputs, receipts := w.borrow(control.Receive{From: model.NewRef(model.KindQueue, queue), Max: 500})
			acked = len(outputs) > 0 && w.done(w.engine.Ack(w.t.Context(), receipts))
			w.mu.Lock()
			for _, output := range outputs {
				feed, run := header(&output.Message, "feed"), header(&output.Message, "run")
				if seen := queue + run; w.unacked[seen] > 0 {
					w.unacked[seen]--
				} else {
					d := w.find(feed, output.Message.Body)
					d.outputs[queue] = append(d.outputs[queue], run)
					if w.collected++; queue == "left" && d.place == 0 {
						d.place = w.collected
					}
				}
				if !acked {
					w.unacked[queue+run]++
				}
			}
			w.mu.Unlock()
		}
	}
}

// receive competes with the queue's listeners.
func (w *world) receive() {
	if w.now().listeners["work1"].ordered {
		return
	}
	selector, keep := pick(w.random, selectors...), w.random.IntN(2) == 0
	borrowed, receipts := w.borrow(control.Receive{From: work, Selector: selector.text, Max: 3})
	finish := w.engine.Nack
	if keep {
		finish = w.engine.Ack
	}
	finished := w.done(finish(w.t.Context(), receipts))
	w.note("receive %d, and keep them: %t", len(borrowed), keep)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, one := range borrowed {
		d := w.find("work", one.Message.Body)
		if d.displaced, d.excused = true, d.excused || keep && !finished; keep && finished {
			d.received++
		}
		if !selector.matches(d.message) {
			w.breach("selector", "a receiver with %q got %s", selector.text, d)
		}
	}
}

func (w *world) purge() {
	of, selector := pick(w.random, work, news), pick(w.random, selectors[1:]...)
	filter := control.Filter{Of: of, Selector: selector.text}
	if of == news && w.random.IntN(2) == 0 {
		filter.Subscription = "shared"
	}
	count, err := w.engine.Purge(w.t.Context(), filter)
	w.note("purge %+v: %d", filter, count)
	purged := w.done(err)
	w.each(func(d *delivery) {
		if d.to != of || !selector.matches(d.message) || filter.Subscription != "" && filter.Subscription != d.feed {
			return
		}
		// A delayed message may be on its way, and a listener that is not in the
		// flow keeps its retries. One whose answer was lost may be sent again.
		d.excused, d.gone = true, purged && d.accepted && d.delay == 0 && len(w.now().of(d.feed)) > 0
	})
}

func (w *world) each(do func(*delivery)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.messages {
		for _, d := range m.deliveries {
			do(d)
		}
	}
}

func (w *world) replay() {
	letters := w.letters()
	if len(letters) == 0 {
		return
	}
	filter := control.Filter{Of: pick(w.random, letters...).Owner}
	w.mu.Lock()
	for _, letter := range letters {
		if d := w.deliveryOf(letter); letter.Owner == filter.Of {
			w.judgeLetter(d, letter)
			filter.IDs = append(filter.IDs, letter.Message.ID)
			d.replays, d.displaced, d.gone = d.replays+1, true, false
			// Its twin may expire between the listing and the replay.
			for _, twin := range d.deliveries {
				if filter.Of == news && twin != d {
					twin.replays, twin.displaced, twin.gone = twin.replays+1, true, false
				}
			}
		}
	}
	w.mu.Unlock()
	count, err := w.engine.Replay(w.t.Context(), filter)
	w.note("replay %+v: %d, %v", filter, count, err)
	if _, present := w.now().listeners["own"]; present || !errors.Is(err, control.ErrConflict) {
		w.done(err)
	}
}

// unsubscribe deletes the subscription of the listener that is not in the flow.
func (w *world) unsubscribe() {
	const name = "topic.news/own"
	_, present := w.now().listeners["own"]
	if _, exists := w.subscriptions["own"]; present || !exists {
		return
	}
	if !slices.ContainsFunc(w.status().Orphans, func(orphan control.Orphan) bool { return orphan.Name == name }) {
		w.t.Errorf("%s is not among the orphans", name)
	}
	w.note("delete %s", name)
	w.each(func(d *delivery) { d.excused = d.excused || d.feed == "own" })
	for err := w.engine.Delete(w.t.Context(), name); !errors.Is(err, control.ErrNotFound) && !w.done(err); {
		w.halt()
		w.boot(w.now().flow, 0)
		err = w.engine.Delete(w.t.Context(), name)
	}
	delete(w.subscriptions, "own")
}
