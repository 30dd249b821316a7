package model

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/flowd/flowd/runtime/model"
)

const (
	work model.Ref = "queue.work"
	news model.Ref = "topic.news"
	// attempts is how many each listener gives a message.
	attempts = 3
)

// A feed is one copy of a destination's messages: the queue, or a subscription.
var (
	feedsOf = map[model.Ref][]string{work: {"work"}, news: {"own", "shared"}}
	feedOf  = map[string]string{"work1": "work", "work2": "work", "own": "own", "shared1": "shared", "shared2": "shared"}
)

var selectors = []struct {
	text    string
	matches func(*message) bool
}{
	{"", func(*message) bool { return true }},
	{"colour = 'red'", func(m *message) bool { return m.colour == "red" }},
	{"colour <> 'red'", func(m *message) bool { return m.colour == "green" }},
	{"colour IS NULL OR JMSPriority > 6", func(m *message) bool { return m.colour == "" || m.priority > 6 }},
}

// flow is a configuration. Listeners take from work and news, call the app, and
// send to the queues left, right and errors.
type flow struct {
	destinations map[model.Ref]destination
	listeners    map[string]listener
	rightLimit   int
}

type destination struct {
	priorities, volatile bool
	limit                int
}

type listener struct {
	selector, workers int
	delivery          string
	// fork sends to right as well as left.
	ordered, batch, fork, onError bool
}

func pick[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

func randomDestination(r *rand.Rand) destination {
	return destination{priorities: r.IntN(2) == 0, volatile: r.IntN(10) == 0, limit: pick(r, 0, 0, 25)}
}

func randomListener(r *rand.Rand) listener {
	return listener{
		selector: max(r.IntN(len(selectors)+2)-2, 0), workers: pick(r, 1, 4),
		delivery: pick(r, model.AtLeastOnce, model.AtLeastOnce, model.Transacted, model.Transacted, model.Transacted, model.AtMostOnce),
		ordered:  r.IntN(2) == 0, batch: r.IntN(2) == 0, fork: r.IntN(3) > 0, onError: r.IntN(2) == 0,
	}
}

func randomFlow(r *rand.Rand) flow {
	f := flow{
		destinations: map[model.Ref]destination{work: randomDestination(r), news: randomDestination(r)},
		listeners:    map[string]listener{}, rightLimit: pick(r, 0, 0, 15),
	}
	for _, name := range slices.Sorted(maps.Keys(feedOf)) {
		if name != "work2" || r.IntN(3) == 0 {
			f.listeners[name] = randomListener(r)
		}
	}
	return f.mended()
}

func (f flow) clone() flow {
	f.destinations, f.listeners = maps.Clone(f.destinations), maps.Clone(f.listeners)
	return f
}

// changed returns the flow after an edit.
func (f flow) changed(r *rand.Rand) flow {
	f = f.clone()
	name := pick(r, f.names()...)
	switch l := f.listeners[name]; r.IntN(6) {
	case 0:
		f.destinations[pick(r, work, news)] = randomDestination(r)
	case 1:
		f.listeners[name] = randomListener(r)
	case 2:
		if _, present := f.listeners["own"]; present {
			delete(f.listeners, "own")
		} else {
			f.listeners["own"] = randomListener(r)
		}
	default:
		l.selector = r.IntN(len(selectors))
		f.listeners[name] = l
	}
	return f.mended()
}

// mended takes out the contradictions that the loader would refuse.
func (f flow) mended() flow {
	for _, name := range f.names() {
		l, from := f.listeners[name], f.destinations[fromOf(name)]
		l.ordered = l.ordered && len(f.of(feedOf[name])) == 1 && l.delivery != model.AtMostOnce
		from.priorities = from.priorities && !l.ordered
		from.volatile = from.volatile && l.delivery != model.Transacted
		if name == "shared2" {
			l.selector = f.listeners["shared1"].selector
		}
		f.listeners[name], f.destinations[fromOf(name)] = l, from
	}
	return f
}

func (f flow) names() []string { return slices.Sorted(maps.Keys(f.listeners)) }

// of returns a feed's listeners.
func (f flow) of(feed string) (found []listener) {
	for _, name := range f.names() {
		if feedOf[name] == feed {
			found = append(found, f.listeners[name])
		}
	}
	return found
}

func fromOf(listener string) model.Ref {
	if feedOf[listener] == "work" {
		return work
	}
	return news
}

func (f flow) hcl() string {
	var text strings.Builder
	line := func(holds bool, format string, args ...any) {
		if holds {
			fmt.Fprintf(&text, format+"\n", args...)
		}
	}
	line(true, "queue \"left\" {}\nqueue \"errors\" {}\nqueue \"right\" {")
	line(f.rightLimit > 0, "max_messages = %d", f.rightLimit)
	line(true, "}")
	for ref, d := range f.destinations {
		line(true, "%s %q {\npriorities = %t\npersistent = %t", ref.Kind(), ref.Name(), d.priorities, !d.volatile)
		line(d.limit > 0, "max_messages = %d", d.limit)
		line(true, "}")
	}
	for name, l := range f.listeners {
		line(true, "listener %q {\nfrom = %s\nauto_start = false", name, fromOf(name))
		line(true, "concurrency = \"1-%d\"\ndelivery = %q", l.workers, l.delivery)
		line(l.selector > 0, "selector = %q", selectors[l.selector].text)
		line(feedOf[name] == "shared", `subscription = "shared"`)
		line(l.ordered, "order_by = body.key")
		line(l.delivery != model.AtMostOnce, "retry {\nattempts = %d\ndelay = \"8ms\"\n}", attempts)
		line(true, "backoff {\ndelay = \"2ms\"\nmax_delay = \"20ms\"\n}")
		mark := fmt.Sprintf(`handler "set" { headers = { feed = %q, run = uuid() } }`, feedOf[name])
		line(true, "%s\nhandler \"send\" { to = queue.left }", mark)
		line(l.batch, `handler "batch_app" { listener = %q }`, name)
		line(!l.batch, `handler "app" { listener = %q }`, name)
		line(l.fork, `handler "send" { to = queue.right }`)
		line(l.onError, "on_error {\n%s\nhandler \"send\" { to = queue.errors }\n}", mark)
		line(true, "}")
	}
	return text.String()
}
