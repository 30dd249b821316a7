package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/flowd/flowd/tests/servers"
)

const nettyName = "Netty"

//go:embed Echo.java
var echoJava string

const echoFlow = `source "tcp" "echo" {
  listen = %q
  handler "reply" {}
}
`

// echoLoad measures a line echo at an address.
type echoLoad func(t *trial, server *process, address string) (figures, error)

func (load echoLoad) onFlowd(t *trial) (figures, error) {
	address, err := servers.FreeAddress()
	if err != nil {
		return nil, err
	}
	d, err := t.startFlowd(fmt.Sprintf(echoFlow, address), nil)
	if err != nil {
		return nil, err
	}
	measured, err := load(t, d.process, address)
	return measured, d.explain(err)
}

func (load echoLoad) onNetty() []contender {
	netty := javaPeer{name: nettyName, packages: "libnetty-java", libraries: "netty-buffer netty-codec netty-common netty-resolver netty-transport jctools-core"}
	return []contender{{name: nettyName, needs: netty.missing, run: func(t *trial) (figures, error) {
		address, err := servers.FreeAddress()
		if err != nil {
			return nil, err
		}
		if err := netty.compile(t, "Echo.java", echoJava); err != nil {
			return nil, err
		}
		host, port, _ := net.SplitHostPort(address)
		p, err := netty.start(t, "java", "Echo", host, port)
		if err != nil {
			return nil, err
		}
		if err := p.awaitSuccess(func() error { return withConnections(address, 1, func([]net.Conn) error { return nil }) }); err != nil {
			return nil, err
		}
		measured, err := load(t, p, address)
		return measured, p.explain(err)
	}}}
}

// orderLines returns depth orders, a line each.
func orderLines(first, depth int) (lines []byte) {
	for id := first; id < first+depth; id++ {
		lines = append(append(lines, newOrder(id).json()...), '\n')
	}
	return lines
}

// echo sends lines, and checks that they come back. scratch has room for them.
func echo(conn net.Conn, lines, scratch []byte) error {
	if _, err := conn.Write(lines); err != nil {
		return err
	}
	got := scratch[:len(lines)]
	if _, err := io.ReadFull(conn, got); err != nil || bytes.Equal(got, lines) {
		return err
	}
	return fmt.Errorf("%.100q came back as %.100q", lines, got)
}

// echoing has each connection send depth orders at a time, and await them. Half
// as many again go first and are not timed, which lets the JVM compile its code.
func echoing(connections, depth int) echoLoad {
	return func(t *trial, server *process, address string) (measured figures, err error) {
		requests := make([][]byte, 1024)
		for i := range requests {
			requests[i] = orderLines(i*depth, depth)
		}
		longest := len(slices.MaxFunc(requests, func(a, b []byte) int { return len(a) - len(b) }))
		exchanger := func(conn net.Conn) func(int) error {
			scratch := make([]byte, longest)
			return func(i int) error { return echo(conn, requests[i%len(requests)], scratch) }
		}
		times := make([]time.Duration, max(1, t.count/depth))
		err = withConnections(address, connections, func(conns []net.Conn) error {
			if err := drive(conns, times[:len(times)/2], exchanger); err != nil {
				return err
			}
			finish := server.meter()
			if err := drive(conns, times, exchanger); err != nil {
				return err
			}
			measured, err = finish(len(times) * depth)
			return err
		})
		if err != nil {
			return nil, err
		}
		return measured.withLatencies(times), nil
	}
}

// idleConnections holds a connection for each of the trial's orders. Each has
// echoed its order before the memory is read, and must do so again after.
var idleConnections echoLoad = func(t *trial, server *process, address string) (measured figures, err error) {
	err = withConnections(address, t.count, func(conns []net.Conn) error {
		echoEach := func() error {
			scratch := make([]byte, 1<<10)
			for id, conn := range conns {
				if err := echo(conn, orderLines(id, 1), scratch); err != nil {
					return err
				}
			}
			return nil
		}
		if err := echoEach(); err != nil {
			return err
		}
		if measured, err = idleFigures(server); err != nil {
			return err
		}
		measured[messages] = float64(len(conns))
		return echoEach()
	})
	return measured, err
}
