package mqtt

import (
	"net"
	"sync/atomic"
	"syscall"
)

// quickAcks has TCP acknowledge what has come before each read, while waiters
// is not 0. By default Mosquitto holds its small packets back until then (Nagle's
// algorithm), and Linux, with nothing to send, would take 40 ms over it.
func quickAcks(conn net.Conn, waiters *atomic.Int32) net.Conn {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return conn
	}
	return &quickConn{conn, raw, waiters}
}

type quickConn struct {
	net.Conn
	raw     syscall.RawConn
	waiters *atomic.Int32
}

func (c *quickConn) Read(p []byte) (int, error) {
	if c.waiters.Load() > 0 { // If these fail, so does the read.
		_ = c.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	}
	return c.Conn.Read(p)
}
