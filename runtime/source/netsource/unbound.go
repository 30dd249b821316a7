package netsource

import (
	"bytes"
	"context"
	"net"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/source"
)

// Unbound returns what a tcp source does with each connection, for a flow's
// test: with no port and no TLS. serve returns once the connection has ended.
// stop ends with the source's run.
func Unbound(env source.Env, config api.Config) (serve func(stop context.Context, peer net.Conn, remoteAddr string, inlet source.Inlet), err error) {
	s, err := newServer(env, config)
	return func(stop context.Context, peer net.Conn, remoteAddr string, inlet source.Inlet) {
		defer peer.Close()
		c := &connection{server: s, socket: pipe{peer}, stop: stop, work: context.WithoutCancel(stop), origin: api.Origin{RemoteAddr: remoteAddr}}
		c.converse(inlet)
	}, err
}

// pipe is a wire in memory.
type pipe struct{ net.Conn }

func (p pipe) receive() ([]byte, error) {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	n, err := p.Read(buffer[:])
	return bytes.Clone(buffer[:n]), err
}

func (p pipe) send(data []byte) error {
	_, err := p.Write(data)
	return err
}

func (p pipe) hangUp() { _ = p.Close() }
func (pipe) linger()   {}
