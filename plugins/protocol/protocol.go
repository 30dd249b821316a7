// Package protocol is what flowd and a plugin process say to each other: the
// gRPC service of flowd_plugin.proto, the handshake, and the conversions to
// and from package api. It is stable, and only grows.
package protocol

//go:generate sh generate.sh

import (
	"iter"

	"github.com/hashicorp/go-plugin"
)

// Version is the protocol's version. Additions do not change it.
const Version = 1

// PluginName is the name of the one service in go-plugin's plugin set.
const PluginName = "flowd"

// PartSize is how many bytes of messages one gRPC message should carry. A
// message that is larger travels alone.
const PartSize = 1 << 20

// WindowSize is the HTTP/2 flow-control window of both sides. It lets whole
// parts through without a round trip.
const WindowSize = 8 << 20

// BufferSize is the size of both sides' socket buffers.
const BufferSize = 128 << 10

// Handshake returns what both sides give to go-plugin.
func Handshake() plugin.HandshakeConfig {
	return plugin.HandshakeConfig{ProtocolVersion: Version, MagicCookieKey: "FLOWD_PLUGIN", MagicCookieValue: "1"}
}

// Parts cuts items into runs of at most PartSize bytes, or of one item.
func Parts[T any](items []T, size func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		start, total := 0, 0
		for i, item := range items {
			n := size(item)
			if total+n > PartSize && i > start {
				if !yield(items[start:i]) {
					return
				}
				start, total = i, 0
			}
			total += n
		}
		if start < len(items) {
			yield(items[start:])
		}
	}
}
