package remote

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/flowd/flowd/tests/rig"
	"github.com/flowd/flowd/tests/servers"
)

func TestAServerThatIsCutOffFromTheOthersIsLeft(t *testing.T) {
	t.Parallel()
	cluster := rig.StartNATS(t, servers.NATSOptions{Servers: 3, Severable: true})
	c := join(t, Options{URLs: cluster.URLs()})
	connections := c.trunk.Load()
	for _, server := range cluster.Servers {
		if server.URL != connections.signals.ConnectedUrl() {
			continue
		}
		for _, route := range server.Routes {
			route.Cut()
		}
		for _, conn := range []*nats.Conn{connections.signals, connections.Writes, connections.Reads} {
			rig.Eventually(t, "a connection to move", func() bool { return conn.ConnectedUrl() != server.URL })
		}
		keep(t, c)
		return
	}
	t.Fatal("it is connected to none of the servers")
}
