//go:build !linux

package mqtt

import (
	"net"
	"sync/atomic"
)

// quickAcks needs an option that only Linux has.
func quickAcks(conn net.Conn, _ *atomic.Int32) net.Conn { return conn }
