//go:build !linux

package mqtt

import "net"

// quickAcks needs an option that only Linux has.
func quickAcks(conn net.Conn) net.Conn { return conn }
