package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

const fleetBlocks = `
variable "urls" {}
broker {
  urls     = split(",", var.urls)
  replicas = length(split(",", var.urls))
}`

// fleet is a workload on daemons that share NATS servers. Every
// connection between two of them passes through a link that can be cut.
type fleet struct {
	*Workload
	t       *testing.T
	nats    *servers.NATS
	members []*member
	// times has how long it took to get over each kind of fault.
	times map[string][]time.Duration
}

// member is a place for a daemon.
type member struct {
	*rig.Daemon
	// name is what the cluster calls the one that is there now.
	name string
	// listen is for its http sources.
	listen string
	links  []*servers.Link
}

func newFleet(t *testing.T, daemons, natsServers int) *fleet {
	f := &fleet{t: t, nats: rig.StartNATS(t, servers.NATSOptions{Servers: natsServers, Severable: true}), times: map[string][]time.Duration{}}
	for range daemons {
		listen, err := servers.FreeAddress()
		rig.Must(t, err)
		m := &member{listen: listen}
		for _, server := range f.nats.Servers {
			link, err := servers.NewLink(server.Address)
			rig.Must(t, err)
			t.Cleanup(link.Close)
			m.links = append(m.links, link)
		}
		f.members = append(f.members, m)
	}
	f.Workload = New(t, Options{Seed: *seed, Pace: time.Second, Blocks: fleetBlocks})
	f.start(f.members...)
	return f
}

// start starts daemons all at once.
func (f *fleet) start(members ...*member) {
	for _, m := range members {
		var urls []string
		for _, link := range m.links {
			urls = append(urls, "nats://"+link.Address)
		}
		m.Daemon = f.Site.Launch("--var", "urls="+strings.Join(urls, ","), "--var", "listen="+m.listen)
	}
	for _, m := range members {
		m.AwaitReady()
		m.name = m.AwaitLog(`msg="connected to NATS".* daemon=(\S+)`)
	}
	for _, m := range members {
		f.Attach(m.Daemon)
	}
}

// until asks a daemon for its status until it gives one that is as wanted.
func (f *fleet) until(m *member, what string, wanted func(control.Status) bool) (status control.Status) {
	f.t.Helper()
	defer func() {
		if f.t.Failed() {
			f.t.Logf("the last status from %s: %+v\n%v", m.name, status.Cluster, holders(status))
		}
	}()
	rig.Eventually(f.t, what, func() bool {
		ctx, cancel := context.WithTimeout(f.t.Context(), callTimeout)
		defer cancel()
		var err error
		if status, err = m.Client.Status(ctx); err == nil && wanted(status) {
			return true
		}
		time.Sleep(50 * time.Millisecond)
		return false
	})
	return status
}

// holders returns who runs each owner that needs a lease.
func holders(s control.Status) map[string][]string {
	all := map[string][]string{"source.lines": s.Sources["lines"].Daemons}
	for _, name := range []string{"ordered", "all", "groups", "twice", "deadlines", "lines", "count"} {
		all["listener."+name] = s.Listeners[name].Daemons
	}
	for name, trigger := range s.Triggers {
		all["trigger."+name] = trigger.Daemons
	}
	return all
}

func keeperOf(s control.Status) string {
	for _, d := range s.Cluster.Daemons {
		if d.Keeper {
			return d.Name
		}
	}
	return ""
}

// carriedBy waits until the keeper and every lease holder are among some members.
func (f *fleet) carriedBy(members []*member) control.Status {
	f.t.Helper()
	among := func(name string) bool {
		return slices.ContainsFunc(members, func(m *member) bool { return m.name == name })
	}
	return f.until(members[0], "the store and each lease to be with one daemon that runs", func(s control.Status) bool {
		for _, names := range holders(s) {
			if len(names) != 1 || !among(names[0]) {
				return false
			}
		}
		return among(keeperOf(s))
	})
}

// settle waits until all are back, and messages flow.
func (f *fleet) settle() {
	f.t.Helper()
	rig.Must(f.t, f.nats.AwaitHealthy())
	for _, m := range f.members {
		f.until(m, "a daemon to be back", func(s control.Status) bool {
			return len(s.Cluster.Daemons) == len(f.members) && m.Client.Ready(f.t.Context()) == nil
		})
	}
	f.carriedBy(f.members)
	f.AwaitProgress(20)
}

// keeper and holder pick a victim.
func (f *fleet) keeper() *member { return f.named(keeperOf(f.carriedBy(f.members))) }

func (f *fleet) holder() (found *member) {
	f.until(f.members[0], "a daemon other than the keeper to hold a lease", func(s control.Status) bool {
		all := holders(s)
		for _, owner := range slices.Sorted(maps.Keys(all)) {
			if names := all[owner]; len(names) == 1 && names[0] != keeperOf(s) && found == nil {
				found = f.named(names[0])
			}
		}
		return found != nil
	})
	return found
}

func (f *fleet) named(name string) *member {
	for _, m := range f.members {
		if m.name == name {
			return m
		}
	}
	return nil
}

// awaitMove waits until the others have taken over from a daemon.
func (f *fleet) awaitMove(from *member) {
	f.t.Helper()
	f.carriedBy(slices.DeleteFunc(slices.Clone(f.members), func(m *member) bool { return m == from }))
}

func (f *fleet) timed(kind string, do func()) {
	began := time.Now()
	do()
	f.times[kind] = append(f.times[kind], time.Since(began))
}

func (f *fleet) signal(m *member, signal syscall.Signal) { rig.Must(f.t, m.Process().Signal(signal)) }

func (f *fleet) finish() {
	f.t.Helper()
	text := ""
	for _, kind := range slices.Sorted(maps.Keys(f.times)) {
		times := slices.Sorted(slices.Values(f.times[kind]))
		text += fmt.Sprintf("\n%s: %d times, median %.1f s, at most %.1f s", kind, len(times), times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
	}
	f.t.Log(text)
	f.Finish().Require(f.t)
}
