// Package httplimit bounds what the callers of an HTTP server can make it hold:
// their connections, and their bodies. The API and the http source share it.
package httplimit

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxTold is how many refused callers are answered at a time. Others are
	// only disconnected, so that refusals are bounded too.
	maxTold = 64
	// tellingTime is how long a refused caller has to ask, and to read the answer.
	tellingTime = 2 * time.Second
)

// Gate is a listener that answers 503 on each connection past a limit. Its
// server must call Track as its ConnState.
type Gate struct {
	net.Listener
	limit   func() int
	refusal func(from net.Addr, limit int) []byte

	open    atomic.Int64
	told    chan struct{}
	closed  context.Context
	close   context.CancelFunc
	mu      sync.Mutex // Keeps a refusal from starting while Close waits.
	telling sync.WaitGroup
}

// NewGate wraps a listener, outside any TLS. refusal gives the JSON of an answer.
func NewGate(listener net.Listener, limit func() int, refusal func(from net.Addr, limit int) []byte) *Gate {
	g := &Gate{Listener: listener, limit: limit, refusal: refusal, told: make(chan struct{}, maxTold)}
	g.closed, g.close = context.WithCancel(context.Background())
	return g
}

// Track counts the connections that the server holds.
func (g *Gate) Track(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		g.open.Add(1)
	case http.StateClosed, http.StateHijacked:
		g.open.Add(-1)
	}
}

// Accept returns the next connection that there is room for.
func (g *Gate) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		limit := g.limit()
		if g.open.Load() < int64(limit) {
			return conn, nil
		}
		g.refuse(conn, g.refusal(conn.RemoteAddr(), limit))
	}
}

func (g *Gate) refuse(conn net.Conn, answer []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed.Err() != nil || len(g.told) == maxTold {
		conn.Close()
		return
	}
	g.told <- struct{}{}
	g.telling.Go(func() {
		defer func() { <-g.told }()
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(tellingTime))
		defer context.AfterFunc(g.closed, func() { _ = conn.SetDeadline(time.Now()) })()
		// Clients drop an answer that comes before their request.
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			return
		}
		fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 1\r\n"+
			"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s\n", len(answer)+1, answer)
		// To close with input unread would reset the connection, and lose the answer.
		_, _ = io.Copy(io.Discard, conn)
	})
}

// Close closes the listener, and the connections that are being refused.
func (g *Gate) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.close()
	g.telling.Wait()
	return g.Listener.Close()
}
