// Package netsource has the tcp and udp sources.
//
// A TCP connection is one goroutine on Go's network poller. It reads what has
// arrived, runs those frames through the chain as one batch, writes their
// replies together, and only then reads again. So it is not read while its
// chain or its peer is behind, and it holds no buffer while it waits.
package netsource

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/source"
)

func checkListen(network, listen string) error {
	_, port, err := net.SplitHostPort(listen)
	if _, badPort := net.LookupPort(network, port); err != nil || badPort != nil || port == "" {
		return api.Invalid("listen", "%q is not an address such as \"127.0.0.1:9000\"", listen)
	}
	return nil
}

// port is a bound socket.
type port interface {
	comparable
	File() (*os.File, error)
	Close() error
}

// ports holds the bound sockets of one network. A reload makes a new source
// beside the one that is leaving, so the new one gets a copy of the old one's
// socket, and nothing that arrives between the two is refused.
type ports[P port] struct {
	bind     func(listen string) (P, error)
	fromFile func(*os.File) (P, error)

	mu   sync.Mutex
	held []holding[P]
}

type holding[P port] struct {
	listen  string
	leaving *atomic.Bool
	port    P
}

func (ps *ports[P]) take(env source.Env, listen string) (taken P, err error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	holders := slices.DeleteFunc(slices.Clone(ps.held), func(h holding[P]) bool { return h.listen != listen })
	if len(holders) == 1 && holders[0].leaving.Load() {
		taken, err = ps.duplicate(holders[0].port)
	} else {
		taken, err = ps.bind(listen)
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return taken, fmt.Errorf("cannot listen on %s: the address is already in use; stop what holds it, or change listen", listen)
	} else if failed, ok := errors.AsType[*net.OpError](err); ok {
		return taken, fmt.Errorf("cannot listen on %s: %w", listen, failed.Err)
	} else if err == nil {
		ps.held = append(ps.held, holding[P]{listen, env.Leaving, taken})
	}
	return taken, err
}

func (ps *ports[P]) duplicate(original P) (twin P, err error) {
	file, err := original.File()
	if err != nil {
		return twin, err
	}
	defer file.Close()
	return ps.fromFile(file)
}

func (ps *ports[P]) release(taken P) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.held = slices.DeleteFunc(ps.held, func(h holding[P]) bool { return h.port == taken })
	return taken.Close()
}

// as gives the result of one of net's constructors its concrete type.
func as[P port](opened any, err error) (P, error) {
	concrete, _ := opened.(P)
	return concrete, err
}
