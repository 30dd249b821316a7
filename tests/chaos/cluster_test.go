package chaos

import (
	"flag"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

var (
	faults    = flag.Int("faults", 0, "how many faults to cause in a cluster (1, or with -long 100)")
	handovers = flag.Int("handovers", 0, "how often to stop or reload a cluster's daemons cleanly (not at all, or 30)")
)

// harm is a kind of fault. begin causes it, and returns what undoes it.
type harm struct {
	name  string
	begin func(*fleet, *rand.Rand) (undo func())
}

var harms = []harm{
	toDaemon("the keeper is killed", (*fleet).keeper, killDaemon),
	toServers("a server is killed", 1, killServer),
	toDaemon("a lease holder is paused", (*fleet).holder, pauseDaemon),
	toDaemon("the keeper is paused", (*fleet).keeper, pauseDaemon),
	toDaemon("a lease holder is killed", (*fleet).holder, killDaemon),
	toDaemon("the keeper is cut off", (*fleet).keeper, cutDaemon),
	toDaemon("a lease holder is cut off", (*fleet).holder, cutDaemon),
	toServers("a server is paused", 1, pauseServer),
	toServers("a server is cut off from the others", 1, cutServer),
	toServers("a server is stopped", 1, stopServer),
	toServers("two servers are killed", 2, killServer),
	toServers("all servers are killed", 3, killServer),
	{"a daemon stalls for about as long as a lease lasts", func(f *fleet, random *rand.Rand) func() {
		undo := []daemonHarm{pauseDaemon, cutDaemon}[random.IntN(2)](f, f.members[random.IntN(len(f.members))], random)
		nap(random, 8*time.Second)
		return undo
	}},
	{"all daemons are killed", func(f *fleet, _ *rand.Rand) func() {
		for _, m := range f.members {
			m.Kill()
		}
		return func() { f.start(f.members...) }
	}},
	{"the keeper and a server are killed", func(f *fleet, random *rand.Rand) func() {
		m := f.keeper()
		undoServer, undoDaemon := killServer(f, f.nats.Servers[random.IntN(3)], random), killDaemon(f, m, random)
		f.timed("leases move after the keeper and a server are killed", func() { f.awaitMove(m) })
		return func() {
			undoDaemon()
			undoServer()
		}
	}},
}

type (
	daemonHarm func(*fleet, *member, *rand.Rand) (undo func())
	serverHarm func(*fleet, *servers.NATSServer, *rand.Rand) (undo func())
)

// toDaemon lasts until the others have taken over, and have worked a little.
func toDaemon(name string, victim func(*fleet) *member, do daemonHarm) harm {
	return harm{name, func(f *fleet, random *rand.Rand) func() {
		m := victim(f)
		undo := do(f, m, random)
		f.timed("leases move after "+name, func() { f.awaitMove(m) })
		nap(random, time.Second)
		return undo
	}}
}

// toServers lasts, if a majority is left, until the fleet works without them.
func toServers(name string, victims int, do serverHarm) harm {
	return harm{name, func(f *fleet, random *rand.Rand) func() {
		var undos []func()
		for _, i := range random.Perm(len(f.nats.Servers))[:victims] {
			undos = append(undos, do(f, f.nats.Servers[i], random))
		}
		if victims == 1 {
			f.timed("messages flow after "+name, func() { f.AwaitProgress(20) })
		} else {
			nap(random, 8*time.Second)
		}
		return func() {
			for _, undo := range undos {
				undo()
			}
		}
	}}
}

func killDaemon(f *fleet, m *member, _ *rand.Rand) func() {
	m.Kill()
	return func() { f.start(m) }
}

func pauseDaemon(f *fleet, m *member, _ *rand.Rand) func() {
	f.signal(m, syscall.SIGSTOP)
	return func() { f.signal(m, syscall.SIGCONT) }
}

func cutDaemon(_ *fleet, m *member, random *rand.Rand) func() { return cut(m.links, random) }

func cutServer(_ *fleet, s *servers.NATSServer, random *rand.Rand) func() {
	return cut(s.Routes, random)
}

// cut ends, half of the time, with the late arrival of all that was held up.
func cut(links []*servers.Link, random *rand.Rand) func() {
	for _, link := range links {
		link.Cut()
	}
	reset := random.IntN(2) == 0
	return func() {
		for _, link := range links {
			if reset {
				link.Reset()
			}
			link.Mend()
		}
	}
}

func killServer(f *fleet, s *servers.NATSServer, _ *rand.Rand) func() {
	s.Stop()
	return func() { rig.Must(f.t, s.Start()) }
}

func stopServer(f *fleet, s *servers.NATSServer, _ *rand.Rand) func() {
	s.Shutdown()
	return func() { rig.Must(f.t, s.Start()) }
}

func pauseServer(_ *fleet, s *servers.NATSServer, _ *rand.Rand) func() {
	s.Pause()
	return s.Resume
}

func TestPromisesHoldThroughFaultsInACluster(t *testing.T) {
	t.Parallel()
	// Three servers with the race detector are too much for the short run.
	times, daemons, natsServers := size(*faults, 1, 100), 3, 3
	if times == 1 {
		daemons, natsServers = 2, 1
	}
	f, random := newFleet(t, daemons, natsServers), dice()
	handOver(f, random, 1)
	// Each kind comes once in each round, and the first round is in order.
	order := slices.Clone(harms)
	for fault := range times {
		if fault > 0 && fault%len(order) == 0 {
			random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		}
		h := order[fault%len(order)]
		nap(random, time.Second)
		t.Logf("%s fault %d: %s", clock(time.Now()), fault+1, h.name)
		over := f.Fault()
		h.begin(f, random)()
		f.settle()
		over()
	}
	f.finish()
}

// handOver stops the keeper, reloads all, and stops a lease holder, in turns.
func handOver(f *fleet, random *rand.Rand, turns int) {
	f.settle()
	for turn := range turns {
		nap(random, time.Second)
		switch turn % 3 {
		case 0:
			stopCleanly(f, "the keeper", f.keeper())
		case 1:
			// As in a rolling deploy, they run different flows for a while.
			f.Edit()
			for _, m := range f.members {
				m.Run("reload")
				nap(random, 500*time.Millisecond)
			}
		case 2:
			stopCleanly(f, "a lease holder", f.holder())
		}
		f.settle()
	}
}

func stopCleanly(f *fleet, name string, m *member) {
	f.timed("leases move after "+name+" is told to stop", func() {
		m.Stop()
		f.awaitMove(m)
	})
	f.start(m)
}

func TestCleanStopsAndReloadsInAClusterRepeatNothing(t *testing.T) {
	turns := size(*handovers, 0, 30)
	if turns == 0 {
		t.Skip("this is for -long or -handovers")
	}
	t.Parallel()
	f := newFleet(t, 3, 3)
	handOver(f, dice(), turns)
	f.finish()
}
