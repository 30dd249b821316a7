package model

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/flowd/flowd/embedded/server"
	"github.com/flowd/flowd/hcl/loader"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/chain"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/engine"
	"github.com/flowd/flowd/runtime/handler/mapping"
	"github.com/flowd/flowd/runtime/handler/messaging"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/wheel"
)

// patience bounds every wait. It is long, since nothing here tests speed.
const patience = 60 * time.Second

// world is a flowd, and what is known of it.
type world struct {
	ledger
	t        *testing.T
	random   *rand.Rand
	dir      string
	steps    int
	sabotage func(*model.Owner)
	diary    []string
	// gentle worlds never crash, so that every repeat is a fault.
	gentle bool

	server *server.Server
	wheel  *wheel.Wheel
	engine *engine.Engine
	// subscriptions has the selector of each that exists.
	subscriptions map[string]int
	// stopped numbers the stop that a listener is in.
	stopped map[string]int
	// unacked counts the outputs whose acknowledgement a crash may have undone.
	unacked   map[string]int
	collected int
}

func newWorld(t *testing.T, seed int) *world {
	return &world{
		ledger: ledger{outage: ok}, t: t, random: rand.New(rand.NewPCG(uint64(seed), 0)), dir: t.TempDir(), steps: 70, gentle: seed%3 == 0,
		subscriptions: map[string]int{}, stopped: map[string]int{}, unacked: map[string]int{},
	}
}

// live runs a history, and returns the promises that it broke.
func (w *world) live() []string {
	defer w.halt()
	w.boot(randomFlow(w.random), 0)
	for range w.steps {
		w.step()
		if w.now().broker.crashed() {
			w.note("crashed")
			w.restart()
		}
	}
	w.now().broker.crashAfter(0)
	if _, present := w.now().listeners["own"]; !present || w.now().broker.crashed() {
		last := w.now().clone()
		last.listeners["own"] = randomListener(w.random)
		w.halt()
		w.boot(last.mended(), 0)
	}
	w.settle()
	w.halt()
	w.judge()
	return w.broken
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.diary = append(w.diary, fmt.Sprintf("#%d ", len(w.calls))+fmt.Sprintf(format, args...))
}

// done says whether a request succeeded. Only a crash may keep it from that.
func (w *world) done(err error) bool {
	w.t.Helper()
	if err != nil && (len(w.lives) == 0 || !w.now().broker.crashed()) {
		w.t.Fatalf("%v\n\n%q", err, w.diary)
	}
	return err == nil
}

func (w *world) options(f flow) engine.Options {
	options := engine.Options{Config: engine.Config{Handlers: map[string]chain.Type{}}, Log: slog.New(slog.DiscardHandler)}
	load := loader.Options{Paths: []string{filepath.Join(w.dir, "flow.hcl")}}
	for _, kind := range []chain.Type{
		messaging.Send(), chain.Adapt(mapping.Set()),
		chain.Adapt(api.HandlerFunc(api.Spec{Name: "app", Doc: "Calls the app."}, w.app)),
		chain.Adapt(api.HandlerFunc(api.Spec{Name: "batch_app", Doc: "Calls the app.", Batch: true}, w.app)),
	} {
		options.Handlers[kind.Spec.Name], load.Catalogue.Handlers = kind, append(load.Catalogue.Handlers, kind.Component)
	}
	err := os.WriteFile(load.Paths[0], []byte(f.hcl()), 0o644)
	if err == nil {
		options.Definition, err = loader.Load(load)
	}
	if err != nil {
		w.t.Fatalf("%v\n%s", err, f.hcl())
	}
	if w.sabotage != nil {
		for _, owner := range options.Definition.Owners {
			w.sabotage(owner)
		}
	}
	return options
}

// boot starts flowd, to crash at that write. If that comes as it recovers, it
// starts again.
func (w *world) boot(f flow, fuse int) {
	w.note("life %d: %+v", len(w.lives), f)
	options := w.options(f)
	var err error
	if w.server, err = server.Start(server.Options{Dir: filepath.Join(w.dir, "data"), Log: options.Log}); err != nil {
		w.t.Fatal(err)
	}
	for name, l := range f.listeners {
		if fromOf(name) == news {
			w.subscriptions[feedOf[name]] = l.selector
		}
	}
	disk := &mortal{Broker: w.server, fuse: fuse, random: rand.New(rand.NewPCG(w.random.Uint64(), 0))}
	w.lives = append(w.lives, &life{flow: f, broker: disk, subscriptions: maps.Clone(w.subscriptions)})
	w.wheel = wheel.New()
	options.Broker, options.Wheel = disk, w.wheel
	options.Reread = func(_ context.Context, apply func(engine.Config) error) error {
		return apply(w.options(w.now().flow).Config)
	}
	if w.engine, err = engine.Prepare(w.t.Context(), options); !w.done(err) {
		w.halt()
		w.boot(f, 0)
		return
	}
	w.done(w.engine.Begin())
	for _, name := range f.names() {
		if w.stopped[name] == 0 {
			w.done(w.engine.Start(w.t.Context(), model.NewRef(model.KindListener, name)))
		}
	}
}

func (w *world) halt() {
	if e := w.engine; e != nil {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		w.engine = nil
		if err := e.Drain(ctx); err != nil {
			w.t.Error(err)
		}
		defer w.done(e.Close())
	}
	if w.server != nil {
		w.wheel.Close()
		if err := w.server.Close(); err != nil {
			w.t.Error(err)
		}
		w.server = nil
	}
}

// restart stops flowd, unless it has crashed, and starts it, perhaps changed.
func (w *world) restart() {
	w.halt()
	f, fuse := w.now().flow, 0
	if w.random.IntN(2) == 0 {
		f = f.changed(w.random)
	}
	if !w.gentle && w.random.IntN(4) == 0 {
		fuse = 1 + w.random.IntN(25)
	}
	w.boot(f, fuse)
}

// settle lets everything finish, and writes down what is left.
func (w *world) settle() {
	w.note("settling")
	w.setOutage(ok)
	for _, name := range w.now().names() {
		w.done(w.engine.Start(w.t.Context(), model.NewRef(model.KindListener, name)))
	}
	for began := time.Now(); ; {
		expired := time.Since(began) > longestTTL
		status := w.status()
		ctx, cancel := context.WithTimeout(w.t.Context(), 50*time.Millisecond)
		err := w.engine.AwaitIdle(ctx)
		cancel()
		if w.collect(); err == nil && expired && status.Queues["work"].Delayed+status.Topics["news"].Delayed == 0 {
			break
		}
		if err != nil && !errors.Is(err, context.DeadlineExceeded) || time.Since(began) > patience {
			w.breach("progress", "%v: %+v", err, status)
			break
		}
	}
	for _, letter := range w.letters() {
		d := w.deliveryOf(letter)
		d.letters = append(d.letters, letter)
	}
	status := w.status()
	depths := map[string]int64{"work": status.Queues["work"].Depth}
	for name, subscription := range status.Topics["news"].Subscriptions {
		depths[name] = subscription.Depth
	}
	for ref := range feedsOf {
		for stored, err := range w.engine.Browse(w.t.Context(), control.Filter{Of: ref}) {
			w.done(err)
			feed := feedIn(stored.Subscription)
			w.find(feed, stored.Message.Body).waiting++
			depths[feed]--
		}
	}
	for feed, extra := range depths {
		if extra != 0 {
			w.breach("depth", "status counts %d more in %s than browsing finds", extra, feed)
		}
	}
}

func feedIn(subscription string) string {
	if subscription == "" {
		return "work"
	}
	return subscription
}

func (w *world) status() control.Status {
	status, err := w.engine.Status(w.t.Context())
	w.done(err)
	return status
}

func (w *world) letters() (letters []control.DeadLetter) {
	for letter, err := range w.engine.DeadLetters(w.t.Context(), control.Filter{}) {
		if w.done(err) {
			letters = append(letters, letter)
		}
	}
	return letters
}

func (w *world) deliveryOf(letter control.DeadLetter) *delivery {
	if letter.Owner.Kind() == model.KindListener {
		return w.find(feedOf[letter.Owner.Name()], letter.Message.Body)
	}
	return w.find(feedIn(letter.Subscription), letter.Message.Body)
}
