package netsource

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	bufferSize       = 64 << 10
	handshakeTimeout = 10 * time.Second
	// A closing connection is read until it has been silent for lingerSilence,
	// or for lingerLimit in all.
	lingerSilence = 250 * time.Millisecond
	lingerLimit   = 2 * time.Second
)

// buffers are lent for one read, or for one batch's replies.
var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// errDrained says that a read would have to wait. It is the error of a missed
// deadline, since that is one after which crypto/tls can read on.
var errDrained = os.ErrDeadlineExceeded

// socket is an accepted connection, with or without TLS, that waits for bytes
// without a buffer.
type socket struct {
	*net.TCPConn
	raw    syscall.RawConn
	secure *tls.Conn

	// These pass between receive and poll, which is bound once as onReady.
	onReady func(fd uintptr) bool
	polling bool
	fd      uintptr
	data    []byte
	err     error

	// These pass between Write and push, which is bound once as onRoom.
	onRoom   func(fd uintptr) bool
	unsent   []byte
	writeErr error
}

func newSocket(accepted *net.TCPConn) (*socket, error) {
	raw, err := accepted.SyscallConn()
	s := &socket{TCPConn: accepted, raw: raw}
	s.onReady, s.onRoom = s.poll, s.push
	return s, err
}

// handshake starts TLS, and returns the name in the client's certificate, if any.
func (s *socket) handshake(ctx context.Context, config *tls.Config) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	s.secure = tls.Server(s, config)
	if err := s.secure.HandshakeContext(ctx); err != nil {
		return "", err
	}
	if shown := s.secure.ConnectionState().PeerCertificates; len(shown) > 0 {
		return shown[0].Subject.CommonName, nil
	}
	return "", nil
}

// receive waits for bytes, and returns those that have arrived, for the caller
// to keep. An error may follow some bytes.
func (s *socket) receive() ([]byte, error) {
	if err := s.raw.Read(s.onReady); err != nil {
		return nil, err
	}
	data := s.data
	s.data = nil
	return data, s.err
}

// poll reads without waiting, and returns false if there was nothing.
func (s *socket) poll(fd uintptr) bool {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	s.polling, s.fd, s.err = true, fd, nil
	var n int
	if s.secure == nil {
		n, s.err = s.Read(buffer[:])
	}
	for s.secure != nil && s.err == nil && n < len(buffer) { // Each read gives one record.
		var more int
		more, s.err = s.secure.Read(buffer[n:])
		n += more
	}
	if s.polling = false; errors.Is(s.err, errDrained) {
		s.err = nil
	}
	s.data = bytes.Clone(buffer[:n])
	return n > 0 || s.err != nil
}

// Read reads the bytes on the wire. Within poll it does not wait.
func (s *socket) Read(p []byte) (int, error) {
	if !s.polling {
		return s.TCPConn.Read(p)
	}
	for {
		switch n, err := readNow(s.fd, p); {
		case n > 0:
			return n, nil
		case err == nil:
			return 0, io.EOF
		case errors.Is(err, syscall.EAGAIN):
			return 0, errDrained
		case !errors.Is(err, syscall.EINTR):
			return 0, err
		}
	}
}

// Write writes p to the wire, and waits for room if it must.
func (s *socket) Write(p []byte) (int, error) {
	s.unsent, s.writeErr = p, nil
	err := s.raw.Write(s.onRoom)
	n := len(p) - len(s.unsent)
	s.unsent = nil
	return n, cmp.Or(err, s.writeErr)
}

// push writes without waiting, and returns false if there was no room for all.
func (s *socket) push(fd uintptr) bool {
	for len(s.unsent) > 0 && s.writeErr == nil {
		switch n, err := writeNow(fd, s.unsent); {
		case err == nil:
			s.unsent = s.unsent[n:]
		case errors.Is(err, syscall.EAGAIN):
			return false
		case !errors.Is(err, syscall.EINTR):
			s.writeErr = err
		}
	}
	return true
}

func (s *socket) send(data []byte) (err error) {
	if s.secure != nil {
		_, err = s.secure.Write(data)
	} else {
		_, err = s.Write(data)
	}
	return err
}

// hangUp tells the peer that nothing more will be written.
func (s *socket) hangUp() {
	// Either fails only if the peer has gone.
	if s.secure != nil {
		_ = s.secure.CloseWrite()
	}
	_ = s.CloseWrite()
}

// linger drops what the peer still sends. To close with bytes unread would
// reset the connection, and lose the replies that are on their way.
func (s *socket) linger() {
	s.secure = nil
	for limit := time.Now().Add(lingerLimit); time.Now().Before(limit); {
		_ = s.SetReadDeadline(time.Now().Add(lingerSilence))
		if _, err := s.receive(); err != nil {
			return
		}
	}
}
