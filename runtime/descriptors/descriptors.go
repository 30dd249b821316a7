// Package descriptors keeps connections from taking all the files that a
// process may have open, so that the store and the handlers still get theirs.
package descriptors

import (
	"log/slog"
	"net"
	"syscall"
)

// Share says how much of the limit a port leaves to others: one part in so many.
type Share uint64

const (
	// Clients is for the ports that bring messages.
	Clients Share = 4
	// Operators is for the API and the probes, which answer while those are full.
	Operators Share = 8
)

// mostLimit is the limit past which no more is left than for it.
const mostLimit = 4096

// Refuse resets a connection that was just accepted if too few descriptors are
// left, and says whether it did.
func (s Share) Refuse(conn net.Conn, log *slog.Logger) bool {
	socket, ok := conn.(*net.TCPConn)
	var limit syscall.Rlimit
	if !ok || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return false
	}
	// A new descriptor is the lowest that is free, so all below it are in use.
	var used uint64
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(descriptor uintptr) { used = uint64(descriptor) })
	}
	if used < limit.Cur-min(limit.Cur, mostLimit)/uint64(s) {
		return false
	}
	log.Warn("refused a connection near the limit of open files: raise it (ulimit -n)", "limit", limit.Cur, "address", conn.LocalAddr().String())
	_, _ = socket.SetLinger(0), socket.Close()
	return true
}

// Guard returns a listener that passes over the connections that Refuse resets.
func (s Share) Guard(listener net.Listener, log *slog.Logger) net.Listener {
	return guarded{listener, s, log}
}

type guarded struct {
	net.Listener
	share Share
	log   *slog.Logger
}

func (g guarded) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil || !g.share.Refuse(conn, g.log) {
			return conn, err
		}
	}
}
