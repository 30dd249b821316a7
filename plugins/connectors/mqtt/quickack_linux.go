package mqtt

import (
	"net"
	"syscall"
)

// quickAcks has TCP acknowledge what has come before each read. By default
// Mosquitto holds its small packets back until then (Nagle's algorithm), and at
// the end of a batch Linux, with nothing to send, would take 40 ms over it.
func quickAcks(conn net.Conn) net.Conn {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return conn
	}
	return &quickConn{conn, raw}
}

type quickConn struct {
	net.Conn
	raw syscall.RawConn
}

func (c *quickConn) Read(p []byte) (int, error) {
	// If these fail, so does the read.
	_ = c.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
	return c.Conn.Read(p)
}
